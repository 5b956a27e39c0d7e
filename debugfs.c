// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Opcode, context, NQ and listener files. Without CONFIG_DEBUG_FS the compiler drops it all. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "debugfs.h"

static struct dentry *qprnic_debugfs_root;

struct opcode_total {
	u64 packets;
	u64 bytes;
};

static struct opcode_total sum_opcode(const struct qplib_nq *nqs, u32 nq_count,
				      enum qprnic_direction direction, u32 opcode)
{
	struct opcode_total total = {};
	u32 i;

	for (i = 0; i < nq_count; i++) {
		const struct qprnic_opcode_block *block = nqs[i].opcode_block.cpu;

		total.packets += le64_to_cpu(READ_ONCE(block->count[direction][opcode].packets));
		total.bytes += le64_to_cpu(READ_ONCE(block->count[direction][opcode].bytes));
	}
	return total;
}

static int show_opcodes(struct seq_file *file, const struct qplib_nq *nqs, u32 nq_count,
			enum qprnic_direction direction)
{
	u32 opcode;

	for (opcode = 0; opcode < QPRNIC_OPCODES; opcode++) {
		struct opcode_total total = sum_opcode(nqs, nq_count, direction, opcode);

		if (total.packets)
			seq_printf(file, "%02x %llu/%llu\n", opcode, total.packets, total.bytes);
	}
	return 0;
}

static int opcode_stats_show(struct seq_file *file, void *unused)
{
	const struct qplib *hw = file->private;

	return show_opcodes(file, hw->nqs, hw->nq_count, QPRNIC_RX);
}
DEFINE_SHOW_ATTRIBUTE(opcode_stats);

static int tx_opcode_stats_show(struct seq_file *file, void *unused)
{
	const struct qplib *hw = file->private;

	return show_opcodes(file, hw->nqs, hw->nq_count, QPRNIC_TX);
}
DEFINE_SHOW_ATTRIBUTE(tx_opcode_stats);

static int ctx_opcode_stats_show(struct seq_file *file, void *unused)
{
	return show_opcodes(file, file->private, 1, QPRNIC_RX);
}
DEFINE_SHOW_ATTRIBUTE(ctx_opcode_stats);

static int ctx_stats_show(struct seq_file *file, void *unused)
{
	const struct qplib *hw = file->private;
	u32 i, opcode;

	seq_puts(file, "Ctx:npkts\n");
	for (i = 0; i < hw->nq_count; i++) {
		u64 packets = 0;

		for (opcode = 0; opcode < QPRNIC_OPCODES; opcode++)
			packets += sum_opcode(&hw->nqs[i], 1, QPRNIC_RX, opcode).packets;
		if (packets)
			seq_printf(file, "  %u:%llu\n", hw->nqs[i].number, packets);
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ctx_stats);

static int nq_stats_show(struct seq_file *file, void *unused)
{
	const struct qplib *hw = file->private;
	const struct qplib_nq *nq;
	u32 i;

	seq_puts(file, "nq irq cpu");
	for (i = 0; i < QPRNIC_NQ_COUNTERS; i++)
		seq_printf(file, " %s", qprnic_nq_counters[i].name);
	seq_putc(file, '\n');
	for (nq = hw->nqs; nq < hw->nqs + hw->nq_count; nq++) {
		seq_printf(file, "%u %d %u", nq->number, pci_irq_vector(hw->pdev, nq->number),
			   nq->cpu);
		for (i = 0; i < QPRNIC_NQ_COUNTERS; i++)
			seq_printf(file, " %llu",
				   qprnic_nq_counter_read(nq, &qprnic_nq_counters[i]));
		seq_putc(file, '\n');
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(nq_stats);

static int listeners_show(struct seq_file *file, void *unused)
{
	struct qprnic_cm *cm = file->private;
	struct qprnic_listener *listener;
	unsigned long number;

	guard(mutex)(&cm->lock);

	xa_for_each(&cm->listeners.objects, number, listener)
		seq_printf(file, "%pISpc backlog %u pending %u\n", &listener->cm_id->m_local_addr,
			   listener->backlog, listener->pending_count);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(listeners);

void qprnic_debugfs_add(struct qprnic_dev *dev)
{
	struct qplib *hw = &dev->hw;
	struct dentry *dir;
	u32 i;

	dir = debugfs_create_dir(pci_name(hw->pdev), qprnic_debugfs_root);
	dev->debugfs = dir;
	debugfs_create_file("opcode_stats", 0444, dir, hw, &opcode_stats_fops);
	debugfs_create_file("tx_opcode_stats", 0444, dir, hw, &tx_opcode_stats_fops);
	debugfs_create_file("ctx_stats", 0444, dir, hw, &ctx_stats_fops);
	debugfs_create_file("nq_stats", 0444, dir, hw, &nq_stats_fops);
	debugfs_create_file("listeners", 0444, dir, &dev->cm, &listeners_fops);
	for (i = 0; i < hw->nq_count; i++) {
		char name[16];

		snprintf(name, sizeof(name), "ctx%u", hw->nqs[i].number);
		debugfs_create_file("opcode_stats", 0444, debugfs_create_dir(name, dir),
				    &hw->nqs[i], &ctx_opcode_stats_fops);
	}
}

void qprnic_debugfs_remove(struct qprnic_dev *dev)
{
	debugfs_remove(dev->debugfs);
}

void qprnic_debugfs_init(void)
{
	qprnic_debugfs_root = debugfs_create_dir(KBUILD_MODNAME, NULL);
}

void qprnic_debugfs_exit(void)
{
	debugfs_remove(qprnic_debugfs_root);
}
