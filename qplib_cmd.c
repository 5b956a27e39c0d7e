// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/iopoll.h>
#include <linux/random.h>

#include "qplib_cmd.h"
#include "trace.h"

#define START_TIMEOUT_US	(2 * USEC_PER_SEC)
#define CMD_TIMEOUT_SECONDS	5
/* Most answers come sooner than an interrupt could. */
#define CMD_SPIN_US		100
#define WATCHDOG_PERIOD		HZ
#define EQ_ENTRIES		128

static const char *const fault_texts[] = {
	[QPRNIC_FAULT_NONE] = "it does not answer",
	[QPRNIC_FAULT_VERSION] = "it is of another release than the driver",
	[QPRNIC_FAULT_BUS_MASTER] = "bus mastering is off",
	[QPRNIC_FAULT_MEMORY] = "it cannot reach system memory, which must be shared with it",
	[QPRNIC_FAULT_RING] = "it found a corrupt ring",
	[QPRNIC_FAULT_INTERNAL] = "it failed internally",
};

const struct qplib_register qplib_snapshot_registers[] = {
	{ "status", QPRNIC_REG_STATUS },
	{ "fault", QPRNIC_REG_FAULT },
	{ "heartbeat", QPRNIC_REG_HEARTBEAT },
	{ "features", QPRNIC_REG_FEATURES },
	{ "port_control", QPRNIC_REG_PORT_CONTROL },
	{ "port_mtu", QPRNIC_REG_PORT_MTU },
	{ "link_speed", QPRNIC_REG_LINK_SPEED },
	{ "link_pause", QPRNIC_REG_LINK_PAUSE },
};

static const char *fault_text(const struct qplib *hw)
{
	u32 fault = qplib_read(hw, QPRNIC_REG_FAULT);

	return fault_texts[fault < ARRAY_SIZE(fault_texts) ? fault : QPRNIC_FAULT_NONE];
}

static bool status_is_running(u32 status)
{
	return status != U32_MAX && (status & QPRNIC_STATUS_RUNNING);
}

/* Returns whether the adapter has confirmed the reset. */
static bool reset_adapter(struct qplib *hw)
{
	u32 status;

	qplib_write(hw, QPRNIC_REG_CONTROL, 0);
	if (read_poll_timeout(qplib_read, status, !status_is_running(status), USEC_PER_MSEC,
			      START_TIMEOUT_US, false, hw, QPRNIC_REG_STATUS))
		dev_warn(hw->dev, "the adapter ignores a reset\n");
	return !(status & QPRNIC_STATUS_RUNNING);
}

/* An unreachable adapter may only be paused, and could resume its DMA. See QPRNIC_LEASE_MS. */
static void revoke_lease(struct qplib *hw)
{
	WRITE_ONCE(hw->cmd_ring.control->lease, 0);
	msleep(QPRNIC_LEASE_MS);
}

static struct qplib_ring_indices indices_of(const struct qprnic_ring *ring)
{
	return (struct qplib_ring_indices){
		.host = qprnic_load_acquire(&ring->control->host_index),
		.adapter = qprnic_ring_adapter_index(ring),
	};
}

void qplib_take_snapshot(const struct qplib *hw, struct qplib_snapshot *snapshot)
{
	unsigned int i;
	u32 value = 0;

	/* All ones mean no answer. Each further read could then take as long to time out. */
	for (i = 0; i < QPLIB_SNAPSHOT_REGISTERS; i++) {
		if (value != U32_MAX)
			value = qplib_read(hw, qplib_snapshot_registers[i].offset);
		snapshot->registers[i] = value;
	}
	snapshot->cmd_ring = indices_of(&hw->cmd_ring);
	snapshot->eq = indices_of(&hw->eq);
	snapshot->last_opcode = READ_ONCE(hw->last_opcode);
}

static void qplib_reset(struct qplib *hw)
{
	lockdep_assert_held(&hw->reset_lock);

	if (!reset_adapter(hw))
		revoke_lease(hw);
	pci_clear_master(hw->pdev);
	if (!hw->dead)
		hw->death_pending = true;
	/* Pairs with qplib_dead(). */
	smp_store_release(&hw->dead, true);
	/* Pairs with qplib_stopped(). */
	smp_store_release(&hw->stopped, true);
	wake_up(&hw->cmd_wait);
	queue_work(hw->wq, &hw->event_work);
}

void qplib_fail(struct qplib *hw, const char *cause, ...)
{
	va_list args;

	guard(mutex)(&hw->reset_lock);

	if (hw->stopped)
		return;
	va_start(args, cause);
	vsnprintf(hw->failure.cause, sizeof(hw->failure.cause), cause, args);
	va_end(args);
	dev_err(hw->dev, "%s\n", hw->failure.cause);
	/* The reset clears the registers. */
	qplib_take_snapshot(hw, &hw->failure);
	hw->failed = true;
	qplib_reset(hw);
}

static void reset_failed_adapter(struct qplib *hw)
{
	if (!qplib_stopped(hw))
		qplib_fail(hw, "the adapter has stopped: %s", fault_text(hw));
}

void qplib_invalidate(struct qplib *hw)
{
	/* The adapter must see the cleared entries before it answers. */
	mb();
	/* An adapter that does not answer may only be paused, in the middle of a copy. */
	if (!qplib_dead(hw) && qplib_read(hw, QPRNIC_REG_INVALIDATE))
		reset_failed_adapter(hw);
}

static void watchdog(struct work_struct *work)
{
	struct qplib *hw = container_of(work, struct qplib, watchdog.work);
	u32 heartbeat = qplib_read(hw, QPRNIC_REG_HEARTBEAT);

	if (qplib_stopped(hw))
		return;
	if (heartbeat == hw->heartbeat || (heartbeat == U32_MAX && !qplib_answers(hw))) {
		reset_failed_adapter(hw);
		return;
	}
	hw->heartbeat = heartbeat;

	wake_up(&hw->cmd_wait);
	if (qplib_ring_pending(&hw->eq))
		queue_work(hw->wq, &hw->event_work);
	local_bh_disable();
	hw->ops->poll(hw);
	local_bh_enable();
	queue_delayed_work(hw->wq, &hw->watchdog, WATCHDOG_PERIOD);
}

static bool cmd_answered(const struct qplib *hw)
{
	return qprnic_ring_adapter_index(&hw->cmd_ring) == hw->cmd_ring.index;
}

static bool wait_for_answer(struct qplib *hw)
{
	ktime_t spin_end = ktime_add_us(ktime_get(), CMD_SPIN_US);
	int seconds;

	while (!cmd_answered(hw) && ktime_before(ktime_get(), spin_end))
		cpu_relax();
	if (cmd_answered(hw))
		return true;

	qprnic_ring_arm(&hw->cmd_ring, false);
	/*
	 * Count rounds, not time. If the adapter is paused, as by a debugger on its host, the
	 * register read blocks, and the whole pause counts as one round. Each round also checks the
	 * ring, in case the interrupt was lost.
	 */
	for (seconds = 0; seconds < CMD_TIMEOUT_SECONDS; seconds++) {
		if (wait_event_timeout(hw->cmd_wait, cmd_answered(hw) || qplib_stopped(hw), HZ))
			break;
		if (!status_is_running(qplib_read(hw, QPRNIC_REG_STATUS)))
			reset_failed_adapter(hw);
	}
	return cmd_answered(hw);
}

static int status_to_errno(u16 status)
{
	switch (status) {
	case QPRNIC_CMD_OK:
		return 0;
	case QPRNIC_CMD_UNSUPPORTED:
		return -EOPNOTSUPP;
	case QPRNIC_CMD_BAD_MEMORY:
		return -EFAULT;
	case QPRNIC_CMD_IN_USE:
		return -EBUSY;
	case QPRNIC_CMD_NO_RESOURCES:
		return -ENOMEM;
	case QPRNIC_CMD_ADDRESS_IN_USE:
		return -EADDRINUSE;
	case QPRNIC_CMD_PEER_GONE:
		return -ECONNRESET;
	default:
		return -EINVAL;
	}
}

/* These run as soon as the adapter does. The others wait until no RDMA object is dead. */
static bool is_function_cmd(const struct qprnic_cmd *cmd)
{
	switch (le16_to_cpu(cmd->opcode)) {
	case QPRNIC_CMD_CREATE_EQ:
	case QPRNIC_CMD_START_ETH:
	case QPRNIC_CMD_STOP_ETH:
		return true;
	default:
		return false;
	}
}

int qplib_cmd(struct qplib *hw, struct qprnic_cmd *cmd)
{
	struct qprnic_cmd *entry;

	guard(mutex)(&hw->cmd_lock);

	if (is_function_cmd(cmd) ? qplib_stopped(hw) : qplib_dead(hw))
		return -EIO;
	entry = qprnic_ring_entry(&hw->cmd_ring, hw->cmd_ring.index++);
	*entry = *cmd;
	WRITE_ONCE(hw->last_opcode, le16_to_cpu(cmd->opcode));
	if (!(current->flags & PF_KTHREAD))
		entry->pid = cpu_to_le32(task_tgid_nr(current));
	/* Tell the adapter that this is the clean-up after an exit, and no verb of the program. */
	if (current->flags & PF_EXITING)
		entry->exiting_pid = cpu_to_le32(task_tgid_nr(current));
	qplib_ring_kick(hw, &hw->cmd_ring, QPRNIC_DOORBELL_CMD, 0);
	if (!wait_for_answer(hw)) {
		/* The caller will free memory that the command may name. */
		qplib_fail(hw, "command %#x timed out", le16_to_cpu(cmd->opcode));
		return -EIO;
	}
	*cmd = *entry;
	return status_to_errno(le16_to_cpu(cmd->status));
}

void qplib_reset_if_refused(struct qplib *hw, enum qprnic_cmd_opcode opcode, u32 id, int err)
{
	if (!err || err == -EIO)
		return;
	qplib_fail(hw, "the adapter refused command %#x on %u: %pe", opcode, id, ERR_PTR(err));
}

void qplib_cmd_destroy(struct qplib *hw, enum qprnic_cmd_opcode opcode, u32 id)
{
	struct qprnic_cmd cmd = qplib_cmd_init(opcode, id);

	qplib_reset_if_refused(hw, opcode, id, qplib_cmd(hw, &cmd));
}

static void take_events(struct qplib *hw)
{
	u32 ready = qprnic_ring_ready(&hw->eq);

	lockdep_assert_held(&hw->event_lock);

	if (!ready || hw->stop_notified)
		return;
	while (ready--) {
		struct qprnic_event event;

		memcpy(&event, qprnic_ring_entry(&hw->eq, hw->eq.index++), sizeof(event));
		trace_qprnic_event(hw, &event);
		hw->ops->event(hw, &event);
	}
	qplib_ring_kick(hw, &hw->eq, QPRNIC_DOORBELL_EQ, 0);
}

static void notify_stop(struct qplib *hw)
{
	bool died;

	hw->stop_notified = true;
	scoped_guard(mutex, &hw->reset_lock) {
		died = hw->death_pending;
		hw->death_pending = false;
	}
	if (died)
		hw->ops->died(hw);
	hw->ops->stopped(hw);
}

static void event_work(struct work_struct *work)
{
	struct qplib *hw = container_of(work, struct qplib, event_work);

	guard(mutex)(&hw->event_lock);

	/* Arm first, so that an event which this pass misses raises an interrupt. */
	qprnic_ring_arm(&hw->eq, false);
	take_events(hw);
	if (qplib_stopped(hw) && !hw->stop_notified)
		notify_stop(hw);
}

void qplib_control_interrupt(struct qplib *hw)
{
	u32 written = qprnic_ring_adapter_index(&hw->eq);

	trace_qprnic_interrupt(hw, QPRNIC_CONTROL_VECTOR);
	wake_up(&hw->cmd_wait);
	/* Not eq.index: qplib_number_retire() may have taken the events without arming again. */
	if (written != hw->eq_seen) {
		hw->eq_seen = written;
		queue_work(hw->wq, &hw->event_work);
	}
}

void qplib_numbers_init(const struct qplib *hw, struct qplib_numbers *numbers, u32 first, u32 count)
{
	xa_init_flags(&numbers->objects, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	numbers->limit = XA_LIMIT(first, count - 1);
	qplib_shares_init(&numbers->shares, qplib_shared(hw, count - first));
}

void qplib_number_free(struct qplib_numbers *numbers, u32 number)
{
	qplib_share_return(&numbers->shares, number);
	xa_erase_irq(&numbers->objects, number);
}

int qplib_number_alloc(struct qplib_numbers *numbers, u32 *number, void *object)
{
	int err = xa_alloc_cyclic_irq(&numbers->objects, number, object, numbers->limit,
				      &numbers->next, GFP_KERNEL);

	if (err < 0)
		return err == -EBUSY ? -ENOSPC : err;
	err = qplib_share_take(&numbers->shares, *number);
	if (err)
		qplib_number_free(numbers, *number);
	return err;
}

void qplib_number_retire(struct qplib *hw, struct qplib_numbers *numbers, u32 number)
{
	guard(mutex)(&hw->event_lock);

	/* Storing NULL keeps the number taken while its last events go by. */
	xa_store_irq(&numbers->objects, number, NULL, GFP_KERNEL);
	take_events(hw);
	qplib_number_free(numbers, number);
}

static void write_address(const struct qplib *hw, enum qprnic_register low, dma_addr_t address)
{
	qplib_write(hw, low, lower_32_bits(address));
	qplib_write(hw, low + sizeof(u32), upper_32_bits(address));
}

static int enable_adapter(struct qplib *hw)
{
	u32 status;

	reset_adapter(hw);
	pci_set_master(hw->pdev);
	qplib_write(hw, QPRNIC_REG_DRIVER_VERSION, QPRNIC_INTERFACE_VERSION);
	qplib_write(hw, QPRNIC_REG_OPTIONAL_COUNTERS, 0);
	write_address(hw, QPRNIC_REG_CMD_RING_LO, hw->cmd_mem.chunk_bus[0]);
	write_address(hw, QPRNIC_REG_COUNTERS_LO, hw->counter_sets.bus);
	qplib_write(hw, QPRNIC_REG_CONTROL,
		    QPRNIC_CONTROL_ENABLE | (hw->has_run ? QPRNIC_CONTROL_RESTART : 0));
	read_poll_timeout(qplib_read, status,
			  status_is_running(status) || qplib_read(hw, QPRNIC_REG_FAULT),
			  USEC_PER_MSEC, START_TIMEOUT_US, false, hw, QPRNIC_REG_STATUS);
	if (status_is_running(status))
		return 0;

	dev_err(hw->dev, "the adapter does not start: %s\n", fault_text(hw));
	if (!reset_adapter(hw))
		revoke_lease(hw);
	pci_clear_master(hw->pdev);
	return -EIO;
}

/* Takes both locks, since the consumers of a dead device may still be destroying objects. */
static int restart_rings_and_adapter(struct qplib *hw)
{
	int err;

	guard(mutex)(&hw->event_lock);
	guard(mutex)(&hw->cmd_lock);

	qplib_ring_reset(&hw->cmd_ring);
	/* Random, so that this memory is unlikely to hold the lease once it has been reused. */
	hw->cmd_ring.control->lease = cpu_to_le32(get_random_u32_above(0));
	qplib_ring_reset(&hw->eq);
	hw->eq_seen = 0;
	qprnic_ring_arm(&hw->eq, false);
	err = enable_adapter(hw);
	if (err)
		return err;
	hw->has_run = true;
	hw->stop_notified = false;
	scoped_guard(mutex, &hw->reset_lock) {
		hw->failed = false;
		WRITE_ONCE(hw->stopped, false);
	}
	return 0;
}

int qplib_start(struct qplib *hw)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_EQ, 0);
	int err;

	err = restart_rings_and_adapter(hw);
	if (err)
		return err;
	cmd.create_eq.ring = qplib_ring_desc(&hw->eq_mem);
	err = qplib_cmd(hw, &cmd);
	if (err) {
		qplib_stop(hw);
		return err;
	}
	hw->heartbeat = qplib_read(hw, QPRNIC_REG_HEARTBEAT);
	queue_delayed_work(hw->wq, &hw->watchdog, WATCHDOG_PERIOD);
	return 0;
}

int qplib_enable_rdma(struct qplib *hw)
{
	guard(mutex)(&hw->reset_lock);

	if (hw->stopped)
		return -EIO;
	WRITE_ONCE(hw->dead, false);
	return 0;
}

void qplib_stop(struct qplib *hw)
{
	scoped_guard(mutex, &hw->reset_lock) {
		if (!hw->stopped)
			qplib_reset(hw);
	}
	cancel_delayed_work_sync(&hw->watchdog);
	flush_work(&hw->event_work);
}

static int identify(struct qplib *hw)
{
	u32 version = qplib_read(hw, QPRNIC_REG_VERSION);

	if (!qplib_answers(hw))
		return dev_err_probe(hw->dev, -ENODEV, "this is not a qprnic adapter\n");
	if (version != QPRNIC_INTERFACE_VERSION)
		return dev_err_probe(hw->dev, -ENODEV,
				     "the adapter has hardware interface %u.%u, and the driver has %s: upgrade %s\n",
				     upper_16_bits(version), lower_16_bits(version),
				     QPLIB_FW_VERSION,
				     version < QPRNIC_INTERFACE_VERSION ? "qprnicd" : "the driver");
	hw->features = qplib_read(hw, QPRNIC_REG_FEATURES);
	/* A slot card's daemon could enter reclaim, and wait there for its own invalidation. */
	if (!IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING) || hw->slot)
		hw->features &= ~QPRNIC_FEATURE_ON_DEMAND;
	return 0;
}

static int check_slot(const struct qplib *hw)
{
	if (hw->slot->version != QPRNIC_SLOT_IO_VERSION)
		return dev_err_probe(hw->dev, -ENODEV,
				     "qprnic_slot is of another release than the driver\n");
	return 0;
}

static int map_bars(struct qplib *hw)
{
	struct pci_dev *pdev = hw->pdev;
	int err;

	if (pci_resource_len(pdev, QPRNIC_BAR_REGISTERS) < QPRNIC_REGISTERS_SIZE ||
	    pci_resource_len(pdev, QPRNIC_BAR_DOORBELLS) <
	    QPRNIC_DOORBELL_PAGES * QPRNIC_DOORBELL_PAGE_SIZE)
		return dev_err_probe(hw->dev, -ENODEV, "these are not a qprnic adapter's BARs\n");
	err = pcim_request_region(pdev, QPRNIC_BAR_REGISTERS, KBUILD_MODNAME) ?:
	      pcim_request_region(pdev, QPRNIC_BAR_DOORBELLS, KBUILD_MODNAME) ?:
	      pcim_request_region(pdev, QPRNIC_BAR_MEMORY, KBUILD_MODNAME);
	if (err)
		return dev_err_probe(hw->dev, err, "cannot claim the BARs\n");
	hw->registers = pcim_iomap(pdev, QPRNIC_BAR_REGISTERS, 0);
	hw->doorbell = pcim_iomap(pdev, QPRNIC_BAR_DOORBELLS, QPRNIC_DOORBELL_PAGE_SIZE);
	return hw->registers && hw->doorbell ? 0 : -ENOMEM;
}

static void init_state(struct qplib *hw)
{
	hw->stopped = true;
	hw->dead = true;
	hw->stop_notified = true;
	mutex_init(&hw->reset_lock);
	mutex_init(&hw->cmd_lock);
	mutex_init(&hw->event_lock);
	init_waitqueue_head(&hw->cmd_wait);
	INIT_WORK(&hw->event_work, event_work);
	INIT_DELAYED_WORK(&hw->watchdog, watchdog);
	qplib_numbers_init(hw, &hw->qps, QPRNIC_FIRST_QPN, QPRNIC_MAX_QPS);
	qplib_numbers_init(hw, &hw->cqs, 0, QPRNIC_MAX_CQS);
	qplib_numbers_init(hw, &hw->srqs, 0, QPRNIC_MAX_SRQS);
	/* Index 0 is left out, so that no key is zero. */
	qplib_numbers_init(hw, &hw->keys, 1, QPRNIC_MAX_KEYS);
}

int qplib_init(struct qplib *hw, struct pci_dev *pdev, const struct qplib_ops *ops)
{
	struct qprnic_ring_shape cmd_shape = { QPRNIC_CMD_DEPTH_SHIFT, QPRNIC_CMD_SHIFT };
	int err;

	hw->pdev = pdev;
	hw->dev = &pdev->dev;
	hw->ops = ops;
	hw->slot = dev_get_platdata(hw->dev);
	init_state(hw);
	err = (hw->slot ? check_slot(hw) : map_bars(hw)) ?: identify(hw);
	if (err)
		return err;

	/* Storage over RDMA reconnects while memory is short. */
	hw->wq = alloc_workqueue("qprnic", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!hw->wq)
		return -ENOMEM;
	err = qplib_buffer_alloc(hw->dev, &hw->counter_sets,
				 QPRNIC_COUNTER_SETS * sizeof(union qprnic_counter_set));
	if (err)
		goto destroy_workqueue;
	err = qplib_ring_alloc(hw->dev, &hw->cmd_mem, &hw->cmd_ring, cmd_shape);
	if (err)
		goto free_counter_sets;
	err = qplib_ring_alloc(hw->dev, &hw->eq_mem, &hw->eq,
			       qprnic_shape(EQ_ENTRIES, QPRNIC_EVENT_SHIFT));
	if (err)
		goto free_cmd_ring;
	return 0;

free_cmd_ring:
	qplib_ring_free(hw->dev, &hw->cmd_mem);
free_counter_sets:
	qplib_buffer_free(hw->dev, &hw->counter_sets);
destroy_workqueue:
	destroy_workqueue(hw->wq);
	return err;
}

void qplib_cleanup(struct qplib *hw)
{
	destroy_workqueue(hw->wq);
	qplib_ring_free(hw->dev, &hw->eq_mem);
	qplib_ring_free(hw->dev, &hw->cmd_mem);
	qplib_buffer_free(hw->dev, &hw->counter_sets);
}
