/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The control path: registers, starting and stopping, commands and events. */
#ifndef QPRNIC_QPLIB_CMD_H
#define QPRNIC_QPLIB_CMD_H

#include <linux/io.h>
#include <linux/mutex.h>
#include <linux/pci.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "include/qprnic_cmd.h"
#include "include/qprnic_counters.h"
#include "include/qprnic_slot_io.h"
#include "qplib_mem.h"
#include "qplib_share.h"

struct qplib;
struct qplib_nq;

/* Callbacks. All but @poll run under qplib.event_lock. */
struct qplib_ops {
	void (*event)(struct qplib *hw, const struct qprnic_event *event);
	/* The adapter has been reset, perhaps by qplib_stop(). Called once per qplib_start(). */
	void (*stopped)(struct qplib *hw);
	/* The RDMA objects are dead. Called before @stopped, once per qplib_enable_rdma(). */
	void (*died)(struct qplib *hw);
	/* Called every second with softirqs off, to find work whose interrupt was lost. */
	void (*poll)(struct qplib *hw);
};

/* Probing refuses an adapter that has any other version. */
#define QPLIB_FW_VERSION __stringify(QPRNIC_VERSION_MAJOR) "." __stringify(QPRNIC_VERSION_MINOR)

/* A table of objects by number. Numbers are allocated cyclically, to delay their reuse. */
struct qplib_numbers {
	struct xarray objects;
	struct xa_limit limit;
	u32 next;
	struct qplib_shares shares;
};

/* The registers that a snapshot holds. A read of any of them has no effect on traffic. */
#define QPLIB_SNAPSHOT_REGISTERS	8

struct qplib_register {
	const char *name;
	enum qprnic_register offset;
};

extern const struct qplib_register qplib_snapshot_registers[QPLIB_SNAPSHOT_REGISTERS];

struct qplib_ring_indices {
	u32 host;
	u32 adapter;
};

/* What the control path looked like at one moment. */
struct qplib_snapshot {
	char cause[128];	/* of the failure, or empty */
	u32 registers[QPLIB_SNAPSHOT_REGISTERS];
	struct qplib_ring_indices cmd_ring;
	struct qplib_ring_indices eq;
	u16 last_opcode;
};

struct qplib {
	struct pci_dev *pdev;
	struct device *dev;
	const struct qplib_ops *ops;
	/* Set for a card in the software slot, which has no @registers and no @doorbell. */
	struct qprnic_slot_io *slot;
	void __iomem *registers;
	void __iomem *doorbell;
	u32 features;
	struct qplib_buffer counter_sets;
	bool has_run;	/* so that the next start counts as a reset */

	/*
	 * Serialises resets, and protects changes of the flags below and of @failure. While
	 * @stopped, the adapter touches no memory. A reset also sets @dead, which means that the
	 * adapter has forgotten the RDMA objects. @dead stays until they are all destroyed, even if
	 * the adapter runs again.
	 */
	struct mutex reset_lock;
	bool stopped;
	bool dead;
	bool death_pending;	/* ops->died is yet to be called */
	bool failed;		/* qplib_fail() has stopped the adapter, and has filled @failure */
	struct qplib_snapshot failure;
	struct delayed_work watchdog;
	u32 heartbeat;

	/* Protects the command ring: one command is in flight at a time. */
	struct mutex cmd_lock;
	struct qprnic_ring cmd_ring;
	struct qplib_ring_mem cmd_mem;
	wait_queue_head_t cmd_wait;
	u16 last_opcode;	/* a snapshot reads it without the lock */

	/* Protects the EQ and @stop_notified, and keeps QPs, CQs and SRQs in their tables. */
	struct mutex event_lock;
	struct qprnic_ring eq;
	struct qplib_ring_mem eq_mem;
	bool stop_notified;
	u32 eq_seen;	/* the EQ's adapter index at the last interrupt */
	struct workqueue_struct *wq;
	struct work_struct event_work;

	struct qplib_numbers qps;
	struct qplib_numbers cqs;
	struct qplib_numbers srqs;
	struct qplib_numbers keys;

	struct qplib_nq *nqs;
	u32 nq_count;
	atomic_t next_nq;
};

/* Sleeps on a card in the slot, so no caller may be atomic. */
static inline u32 qplib_read(const struct qplib *hw, enum qprnic_register reg)
{
	might_sleep();
	if (hw->slot)
		return hw->slot->read(hw->slot, NULL, QPRNIC_BAR_REGISTERS, reg, sizeof(u32));
	return readl(hw->registers + reg);
}

static inline void qplib_write(const struct qplib *hw, enum qprnic_register reg, u32 value)
{
	if (hw->slot)
		hw->slot->write(hw->slot, QPRNIC_BAR_REGISTERS, reg, value);
	else
		writel(value, hw->registers + reg);
}

static inline void qplib_doorbell(const struct qplib *hw, u32 value)
{
	if (hw->slot)
		hw->slot->ring(hw->slot, NULL, QPRNIC_BAR_DOORBELLS, 0, value);
	else
		writel(value, hw->doorbell);
}

static inline bool qplib_answers(const struct qplib *hw)
{
	return qplib_read(hw, QPRNIC_REG_MAGIC) == QPRNIC_MAGIC;
}

static inline bool qplib_is_strict(const struct qplib *hw)
{
	return hw->features & QPRNIC_FEATURE_STRICT;
}

/* The size to tell a queue's creator. A strict card hides the spare room of its rings. */
static inline u32 qplib_granted(const struct qplib *hw, u32 asked, u32 room)
{
	return qplib_is_strict(hw) ? asked : room;
}

static inline bool qplib_is_roce(const struct qplib *hw)
{
	return hw->features & QPRNIC_FEATURE_ROCE;
}

static inline const char *qplib_board_id(const struct qplib *hw)
{
	return qplib_is_roce(hw) ? "QPRNIC_ROCE" : "QPRNIC_IWARP";
}

static inline bool qplib_stopped(const struct qplib *hw)
{
	/* Pairs with qplib_reset(), so that the caller also sees the adapter's last writes. */
	return smp_load_acquire(&hw->stopped);
}

static inline bool qplib_dead(const struct qplib *hw)
{
	/* As in qplib_stopped(). */
	return smp_load_acquire(&hw->dead);
}

/* Publishes the host's index, and wakes the adapter unless it is watching the ring. */
static inline void qplib_ring_kick(const struct qplib *hw, struct qprnic_ring *ring,
				   enum qprnic_doorbell_kind kind, u32 number)
{
	qprnic_ring_publish(ring);
	if (qprnic_ring_needs_doorbell(ring) && !qplib_stopped(hw))
		qplib_doorbell(hw, qprnic_doorbell(kind, number));
}

static inline struct qprnic_cmd qplib_cmd_init(enum qprnic_cmd_opcode opcode, u32 id)
{
	return (struct qprnic_cmd){
		.opcode = cpu_to_le16(opcode),
		.id = cpu_to_le32(id),
		.operands = {},
	};
}

int qplib_init(struct qplib *hw, struct pci_dev *pdev, const struct qplib_ops *ops);
void qplib_cleanup(struct qplib *hw);

/* The caller must have requested the control vector's IRQ. */
int qplib_start(struct qplib *hw);
/* Clears @dead, once every dead object is destroyed. Returns -EIO if the adapter has stopped. */
int qplib_enable_rdma(struct qplib *hw);
/*
 * Stops the adapter and its DMA, at once and until the next qplib_start(). Logs the cause and keeps
 * it with a snapshot, unless the adapter was stopped already. May sleep, but does not allocate.
 */
__printf(2, 3) void qplib_fail(struct qplib *hw, const char *cause, ...);
void qplib_stop(struct qplib *hw);
/* Fills in all but the cause. */
void qplib_take_snapshot(const struct qplib *hw, struct qplib_snapshot *snapshot);
/*
 * When this returns, the adapter uses no page whose entry was cleared before the call. It may
 * sleep, but neither allocates nor waits for a command, so memory reclaim can call it.
 */
void qplib_invalidate(struct qplib *hw);
void qplib_control_interrupt(struct qplib *hw);

/* Runs a command, and overwrites @cmd with the answer. -EIO means that the adapter is dead. */
int qplib_cmd(struct qplib *hw, struct qprnic_cmd *cmd);
/* For a command whose caller cannot fail: if @err is a refusal, this resets the adapter. */
void qplib_reset_if_refused(struct qplib *hw, enum qprnic_cmd_opcode opcode, u32 id, int err);
/* Runs a command that destroys an object. If the adapter refuses, it is reset instead. */
void qplib_cmd_destroy(struct qplib *hw, enum qprnic_cmd_opcode opcode, u32 id);

static inline u32 qplib_numbers_count(const struct qplib_numbers *numbers)
{
	return numbers->limit.max - numbers->limit.min + 1;
}

/* A guest belongs to one user, whereas a slot card is in a machine that many may use. */
static inline u32 qplib_shared(const struct qplib *hw, u32 count)
{
	return hw->slot ? count : 0;
}

void qplib_numbers_init(const struct qplib *hw, struct qplib_numbers *numbers, u32 first,
			u32 count);
/* For a number that no event can name. The others need qplib_number_retire(). */
void qplib_number_free(struct qplib_numbers *numbers, u32 number);
/* Returns -ENOSPC if every number is taken. */
int qplib_number_alloc(struct qplib_numbers *numbers, u32 *number, void *object);
/* Frees a number. When this returns, no event for its object is being handled or still queued. */
void qplib_number_retire(struct qplib *hw, struct qplib_numbers *numbers, u32 number);

#endif
