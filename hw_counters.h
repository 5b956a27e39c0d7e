/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The counters as hw_counters/ and ethtool show them, and the sets that QPs can be bound to. */
#ifndef QPRNIC_HW_COUNTERS_H
#define QPRNIC_HW_COUNTERS_H

#include <rdma/ib_verbs.h>

#include "qplib_fp.h"

#define QPRNIC_MAX_VIEW_ROWS \
	(QPRNIC_COUNTER_SLOTS + sizeof(struct qprnic_driver_counters) / sizeof(atomic64_t))

struct qprnic_driver_counters {
#define DRIVER_COUNTER(name, ...) atomic64_t name
#include "include/qprnic_counter_list.h"
};

enum qprnic_view_kind {
	QPRNIC_VIEW_HW_STATS,
	QPRNIC_VIEW_ETHTOOL,
	QPRNIC_VIEW_KINDS
};

struct qprnic_view_row {
	u16 offset;	/* in a counter set, or else in struct qprnic_driver_counters */
	bool in_adapter;
};

/* The counters that one view shows on this adapter. */
struct qprnic_view {
	u32 count;
	struct qprnic_view_row row[QPRNIC_MAX_VIEW_ROWS];
	struct rdma_stat_desc desc[QPRNIC_MAX_VIEW_ROWS];
};

struct qprnic_counters {
	struct qprnic_driver_counters driver;
	struct qprnic_view views[QPRNIC_VIEW_KINDS];
	union qprnic_counter_set *sets;
	/* An administrator's settings, which outlive a registration. */
	u32 optional;
	unsigned long lifespan;
	struct rdma_hw_stats *port_stats;	/* the RDMA core's, with the current lifespan */

	/* Protects the fields below. A reader finds a set's counts in the set or in @history. */
	spinlock_t lock;
	DECLARE_BITMAP(in_use, QPRNIC_COUNTER_SETS);
	unsigned int last_set;
	u64 history[QPRNIC_COUNTER_SLOTS];	/* the sum of the released sets */
	u64 folded[QPRNIC_COUNTER_SLOTS];	/* @history as of the last registration */
};

struct qprnic_nq_counter {
	const char *name;
	size_t offset;
};

#define QPRNIC_NQ_COUNTERS	(sizeof(struct qplib_nq_counters) / sizeof(atomic64_t))

extern const struct qprnic_nq_counter qprnic_nq_counters[QPRNIC_NQ_COUNTERS];

u64 qprnic_nq_counter_read(const struct qplib_nq *nq, const struct qprnic_nq_counter *counter);

void qprnic_counters_init(struct qprnic_counters *counters, union qprnic_counter_set *sets,
			  u32 features);
/* Reads a view of one set. The driver's own counters are zero in all but the default set. */
void qprnic_counters_read(struct qprnic_counters *counters, enum qprnic_view_kind kind,
			  unsigned int set, u64 *values);
/* Reads a counter of the port, which no QP counts into. @slot is a QPRNIC_SLOT(). */
u64 qprnic_port_counter(const struct qprnic_counters *counters, unsigned int slot);
/* Sums every set, including the released ones. QPRNIC_SLOT() indexes @slots. */
void qprnic_counters_total(struct qprnic_counters *counters, u64 slots[QPRNIC_COUNTER_SLOTS]);
u64 qprnic_counter_total(struct qprnic_counters *counters, unsigned int slot);
/* The RDMA core forgets released sets with its device, so this adds them to the default set. */
void qprnic_counters_fold_history(struct qprnic_counters *counters);
void qprnic_counters_set_optional(struct qprnic_counters *counters, const struct qplib *hw, u32 on);
/* These carry the counts and an administrator's settings over to the next RDMA device. */
void qprnic_counters_restart(struct qprnic_counters *counters, const struct qplib *hw);
void qprnic_counters_save_settings(struct qprnic_counters *counters);

int qprnic_counter_set_alloc(struct qprnic_counters *counters);
/* No QP may be bound to the set any more. */
void qprnic_counter_set_release(struct qprnic_counters *counters, unsigned int set);

static inline void qprnic_count_listener_created(struct qprnic_counters *counters)
{
	atomic64_inc(&counters->driver.cm_listens_created);
}

static inline void qprnic_count_listener_destroyed(struct qprnic_counters *counters)
{
	/* Pairs with qprnic_counters_read(), which must never see more destroyed than created. */
	smp_mb__before_atomic();
	atomic64_inc(&counters->driver.cm_listens_destroyed);
}

#endif
