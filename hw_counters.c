// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <kunit/visibility.h>

#include "hw_counters.h"

#define NQ(name)	{ #name, offsetof(struct qplib_nq_counters, name) }

const struct qprnic_nq_counter qprnic_nq_counters[] = { NQ(cqs), NQ(interrupts), NQ(events) };

u64 qprnic_nq_counter_read(const struct qplib_nq *nq, const struct qprnic_nq_counter *counter)
{
	return atomic64_read((const void *)&nq->counters + counter->offset);
}

static void add_row(struct qprnic_view *view, const char *name, u16 offset, bool in_adapter,
		    u32 flags, u32 with, u32 without)
{
	if ((flags & with) != with || (flags & without))
		return;
	view->desc[view->count].name = name;
	view->desc[view->count].flags = flags & COUNTER_OPTIONAL ? IB_STAT_FLAG_OPTIONAL : 0;
	view->row[view->count++] = (struct qprnic_view_row){ offset, in_adapter };
}

/* Adds the counters that have all of the flags @with, and none of @without. */
static void add_rows(struct qprnic_view *view, u32 with, u32 without)
{
#define ADAPTER_COUNTER(name, flags) \
	add_row(view, #name, offsetof(union qprnic_counter_set, name), true, flags, with, without)
#define DRIVER_COUNTER(name, flags) \
	add_row(view, #name, offsetof(struct qprnic_driver_counters, name), false, flags, \
		with, without)
#include "include/qprnic_counter_list.h"
}

void qprnic_counters_init(struct qprnic_counters *counters, union qprnic_counter_set *sets,
			  u32 features)
{
	u32 other_protocol = features & QPRNIC_FEATURE_ROCE ? COUNTER_IWARP : COUNTER_ROCE;
	struct qprnic_view *hw_stats = &counters->views[QPRNIC_VIEW_HW_STATS];

	counters->sets = sets;
	counters->lifespan = msecs_to_jiffies(RDMA_HW_STATS_DEFAULT_LIFESPAN);
	spin_lock_init(&counters->lock);
	__set_bit(QPRNIC_DEFAULT_COUNTER_SET, counters->in_use);
	add_rows(&counters->views[QPRNIC_VIEW_ETHTOOL], COUNTER_ETHTOOL, other_protocol);
	/* The RDMA core requires the optional counters to come last. */
	add_rows(hw_stats, COUNTER_HW_STATS, other_protocol | COUNTER_OPTIONAL);
	add_rows(hw_stats, COUNTER_HW_STATS | COUNTER_OPTIONAL, other_protocol);
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_init);

static u64 read_slot(const struct qprnic_counters *counters, unsigned int set, unsigned int slot)
{
	return le64_to_cpu(READ_ONCE(counters->sets[set].slot[slot]));
}

u64 qprnic_port_counter(const struct qprnic_counters *counters, unsigned int slot)
{
	return read_slot(counters, QPRNIC_DEFAULT_COUNTER_SET, slot);
}

static u64 read_shown(const struct qprnic_counters *counters, unsigned int set, unsigned int slot)
{
	return read_slot(counters, set, slot) +
	       (set == QPRNIC_DEFAULT_COUNTER_SET ? READ_ONCE(counters->folded[slot]) : 0);
}

void qprnic_counters_read(struct qprnic_counters *counters, enum qprnic_view_kind kind,
			  unsigned int set, u64 *values)
{
	const struct qprnic_view *view = &counters->views[kind];
	unsigned int i = view->count;
	const void *driver = &counters->driver;

	/* Backwards, so that cm_listens_destroyed is read before cm_listens_created. */
	while (i--) {
		const struct qprnic_view_row *counter = &view->row[i];

		if (counter->in_adapter)
			values[i] = read_shown(counters, set, counter->offset / sizeof(__le64));
		else if (set == QPRNIC_DEFAULT_COUNTER_SET)
			/* Pairs with qprnic_count_listener_destroyed(). */
			values[i] = atomic64_read_acquire(driver + counter->offset);
		else
			values[i] = 0;
	}
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_read);

static void add_set(const struct qprnic_counters *counters, unsigned int set, u64 *slots)
{
	unsigned int slot;

	for (slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		slots[slot] += read_slot(counters, set, slot);
}

void qprnic_counters_total(struct qprnic_counters *counters, u64 slots[QPRNIC_COUNTER_SLOTS])
{
	unsigned int set;

	spin_lock(&counters->lock);
	memcpy(slots, counters->history, sizeof(counters->history));
	for_each_set_bit(set, counters->in_use, QPRNIC_COUNTER_SETS)
		add_set(counters, set, slots);
	spin_unlock(&counters->lock);
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_total);

u64 qprnic_counter_total(struct qprnic_counters *counters, unsigned int slot)
{
	unsigned int set;
	u64 total;

	spin_lock(&counters->lock);
	total = counters->history[slot];
	for_each_set_bit(set, counters->in_use, QPRNIC_COUNTER_SETS)
		total += read_slot(counters, set, slot);
	spin_unlock(&counters->lock);
	return total;
}

void qprnic_counters_fold_history(struct qprnic_counters *counters)
{
	unsigned int slot;

	spin_lock(&counters->lock);
	for (slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		WRITE_ONCE(counters->folded[slot], counters->history[slot]);
	spin_unlock(&counters->lock);
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_fold_history);

void qprnic_counters_set_optional(struct qprnic_counters *counters, const struct qplib *hw, u32 on)
{
	counters->optional = on;
	qplib_write(hw, QPRNIC_REG_OPTIONAL_COUNTERS, on);
	/* Writes are posted, and the change must be in force when we return. */
	qplib_read(hw, QPRNIC_REG_OPTIONAL_COUNTERS);
}

void qprnic_counters_restart(struct qprnic_counters *counters, const struct qplib *hw)
{
	qprnic_counters_fold_history(counters);
	qprnic_counters_set_optional(counters, hw, counters->optional);
}

void qprnic_counters_save_settings(struct qprnic_counters *counters)
{
	if (counters->port_stats)
		counters->lifespan = READ_ONCE(counters->port_stats->lifespan);
	counters->port_stats = NULL;
}

int qprnic_counter_set_alloc(struct qprnic_counters *counters)
{
	unsigned int set;

	spin_lock(&counters->lock);
	/* Round-robin, since the RDMA core may still list the id that was released last. */
	set = find_next_zero_bit(counters->in_use, QPRNIC_COUNTER_SETS, counters->last_set + 1);
	if (set == QPRNIC_COUNTER_SETS)
		set = find_first_zero_bit(counters->in_use, QPRNIC_COUNTER_SETS);
	if (set < QPRNIC_COUNTER_SETS) {
		__set_bit(set, counters->in_use);
		counters->last_set = set;
	}
	spin_unlock(&counters->lock);
	return set < QPRNIC_COUNTER_SETS ? set : -ENOSPC;
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counter_set_alloc);

void qprnic_counter_set_release(struct qprnic_counters *counters, unsigned int set)
{
	spin_lock(&counters->lock);
	add_set(counters, set, counters->history);
	memset(&counters->sets[set], 0, sizeof(counters->sets[set]));
	__clear_bit(set, counters->in_use);
	spin_unlock(&counters->lock);
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counter_set_release);
