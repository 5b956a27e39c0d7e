// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <kunit/visibility.h>

#include "ib_verbs.h"

#define HW_STATS	BIT(QPRNIC_VIEW_HW_STATS)
#define ETHTOOL		BIT(QPRNIC_VIEW_ETHTOOL)
#define OPTIONAL	BIT(QPRNIC_VIEW_KINDS)
#define ROCE		QPRNIC_FEATURE_ROCE
#define IWARP		QPRNIC_FEATURE_IWARP
#define ANY		U32_MAX

struct qprnic_counter {
	const char *name;
	u16 offset;
	bool in_adapter;
	u8 views;
	u32 features;	/* shown if the adapter has one of these */
};

#define ADAPTER(name, views, features) \
	{ #name, offsetof(union qprnic_counter_set, name), true, views, features }
#define DRIVER(name, views, features) \
	{ #name, offsetof(struct qprnic_driver_counters, name), false, views, features }

/* A snapshot reads from the bottom up, so a count stands below the one that it must not pass. */
static const struct qprnic_counter table[] = {
	DRIVER(active_qps, HW_STATS, ANY),
	DRIVER(active_srqs, HW_STATS, ANY),
	DRIVER(active_cqs, HW_STATS, ANY),
	DRIVER(active_mrs, HW_STATS, ANY),
	DRIVER(active_mws, HW_STATS, ANY),
	ADAPTER(rx_pkts, HW_STATS, ANY),
	ADAPTER(rx_bytes, HW_STATS, ANY),
	ADAPTER(tx_pkts, HW_STATS, ANY),
	ADAPTER(tx_bytes, HW_STATS, ANY),
	ADAPTER(recoverable_errors, HW_STATS, ANY),
	ADAPTER(rx_send_requests, HW_STATS, ANY),
	ADAPTER(rx_write_requests, HW_STATS, ANY),
	ADAPTER(rx_read_requests, HW_STATS, ANY),
	ADAPTER(rx_atomic_requests, HW_STATS, ANY),
	ADAPTER(tx_send_requests, HW_STATS, ANY),
	ADAPTER(tx_write_requests, HW_STATS, ANY),
	ADAPTER(tx_read_requests, HW_STATS, ANY),
	ADAPTER(tx_atomic_requests, HW_STATS, ANY),
	ADAPTER(out_of_buffer, HW_STATS, ANY),
	ADAPTER(req_cqe_error, HW_STATS, ANY),
	ADAPTER(req_cqe_flush_error, HW_STATS, ANY),
	ADAPTER(req_remote_access_errors, HW_STATS, ANY),
	ADAPTER(req_remote_invalid_request, HW_STATS, ANY),
	ADAPTER(req_rnr_retries_exceeded, HW_STATS, ANY),
	ADAPTER(req_transport_retries_exceeded, HW_STATS, ANY),
	ADAPTER(resp_cqe_error, HW_STATS, ANY),
	ADAPTER(resp_cqe_flush_error, HW_STATS, ANY),
	ADAPTER(resp_remote_access_errors, HW_STATS, ANY),
	ADAPTER(resp_local_length_error, HW_STATS, ANY),
	ADAPTER(cq_overruns, HW_STATS, ANY),
	ADAPTER(rx_drops, HW_STATS, ANY),
	ADAPTER(rx_icrc_encapsulated, HW_STATS, ROCE),
	ADAPTER(rx_multicast_pkts, HW_STATS, ROCE),
	ADAPTER(tx_multicast_pkts, HW_STATS, ROCE),
	ADAPTER(duplicate_request, HW_STATS, ROCE),
	ADAPTER(out_of_sequence, HW_STATS, ROCE),
	ADAPTER(packet_seq_err, HW_STATS, ROCE),
	ADAPTER(implied_nak_seq_err, HW_STATS, ROCE),
	ADAPTER(local_ack_timeout_err, HW_STATS, ROCE),
	ADAPTER(rnr_nak_retry_err, HW_STATS, ROCE),
	ADAPTER(mpa_crc_errors, HW_STATS, IWARP),
	ADAPTER(mpa_stream_errors, HW_STATS, IWARP),
	DRIVER(eth_rx_packets, ETHTOOL, ANY),
	DRIVER(eth_rx_bytes, ETHTOOL, ANY),
	ADAPTER(eth_rx_dropped, ETHTOOL, ANY),
	DRIVER(eth_rx_alloc_failures, ETHTOOL, ANY),
	DRIVER(eth_tx_packets, ETHTOOL, ANY),
	DRIVER(eth_tx_bytes, ETHTOOL, ANY),
	DRIVER(eth_tx_dropped, ETHTOOL, ANY),
	DRIVER(cm_listens_created, HW_STATS | ETHTOOL, IWARP),
	DRIVER(cm_listens_destroyed, HW_STATS | ETHTOOL, IWARP),
	DRIVER(cm_connects, HW_STATS | ETHTOOL, IWARP),
	DRIVER(cm_accepts, HW_STATS | ETHTOOL, IWARP),
	DRIVER(cm_rejects, HW_STATS | ETHTOOL, IWARP),
	DRIVER(cm_backlog_drops, HW_STATS | ETHTOOL, IWARP),
	/* The core wants the optional ones last. */
	ADAPTER(doorbells, HW_STATS | OPTIONAL, ANY),
};

static_assert(ARRAY_SIZE(table) <= QPRNIC_MAX_VIEW_ROWS);

#define NQ(name)	{ #name, offsetof(struct qplib_nq_counters, name) }

const struct qprnic_nq_counter qprnic_nq_counters[] = { NQ(cqs), NQ(interrupts), NQ(events) };

u64 qprnic_nq_counter_read(const struct qplib_nq *nq, const struct qprnic_nq_counter *counter)
{
	return atomic64_read((const void *)&nq->counters + counter->offset);
}

void qprnic_counters_init(struct qprnic_counters *counters, union qprnic_counter_set *sets,
			  u32 features)
{
	unsigned int kind, row;

	counters->sets = sets;
	spin_lock_init(&counters->lock);
	__set_bit(QPRNIC_DEFAULT_COUNTER_SET, counters->in_use);
	for (kind = 0; kind < QPRNIC_VIEW_KINDS; kind++) {
		struct qprnic_view *view = &counters->views[kind];

		for (row = 0; row < ARRAY_SIZE(table); row++) {
			if (!(table[row].views & BIT(kind)) || !(table[row].features & features))
				continue;
			view->desc[view->count].name = table[row].name;
			if (table[row].views & OPTIONAL)
				view->desc[view->count].flags = IB_STAT_FLAG_OPTIONAL;
			view->row[view->count++] = row;
		}
	}
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_init);

static u64 read_slot(const struct qprnic_counters *counters, unsigned int set, unsigned int slot)
{
	return le64_to_cpu(READ_ONCE(counters->sets[set].slot[slot]));
}

void qprnic_counters_read(struct qprnic_counters *counters, enum qprnic_view_kind kind,
			  unsigned int set, u64 *values)
{
	const struct qprnic_view *view = &counters->views[kind];
	unsigned int i = view->count;
	const void *driver = &counters->driver;

	while (i--) {
		const struct qprnic_counter *counter = &table[view->row[i]];

		if (counter->in_adapter)
			values[i] = read_slot(counters, set, counter->offset / sizeof(__le64));
		else if (set == QPRNIC_DEFAULT_COUNTER_SET)
			/* Acquire keeps the order. Pairs with qprnic_count_listener_destroyed(). */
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

void qprnic_counters_fold_history(struct qprnic_counters *counters)
{
	__le64 *slots = counters->sets[QPRNIC_DEFAULT_COUNTER_SET].slot;
	unsigned int slot;

	spin_lock(&counters->lock);
	add_set(counters, QPRNIC_DEFAULT_COUNTER_SET, counters->history);
	for (slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		WRITE_ONCE(slots[slot], cpu_to_le64(counters->history[slot]));
	memset(counters->history, 0, sizeof(counters->history));
	spin_unlock(&counters->lock);
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_counters_fold_history);

int qprnic_counter_set_alloc(struct qprnic_counters *counters)
{
	unsigned int set;

	spin_lock(&counters->lock);
	/* In turn, since the core may still list the id that was released last. */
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

static struct rdma_hw_stats *alloc_stats(struct ib_device *ibdev)
{
	const struct qprnic_view *view = &to_qprnic(ibdev)->counters.views[QPRNIC_VIEW_HW_STATS];

	return rdma_alloc_hw_stats_struct(view->desc, view->count, RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

struct rdma_hw_stats *qprnic_alloc_hw_port_stats(struct ib_device *ibdev, u32 port)
{
	struct rdma_hw_stats *stats = alloc_stats(ibdev);
	int i;

	for (i = 0; stats && i < stats->num_counters; i++)
		assign_bit(i, stats->is_disabled, stats->descs[i].flags & IB_STAT_FLAG_OPTIONAL);
	return stats;
}

/* The core passes only optional counters, and there is one. */
int qprnic_modify_hw_stat(struct ib_device *ibdev, u32 port, unsigned int index, bool enable)
{
	struct qplib *hw = &to_qprnic(ibdev)->hw;

	qplib_write(hw, QPRNIC_REG_OPTIONAL_COUNTERS, enable ? QPRNIC_COUNT_DOORBELLS : 0);
	/* Writes are posted, and the change must be in force when we return. */
	qplib_read(hw, QPRNIC_REG_OPTIONAL_COUNTERS);
	return 0;
}

/* The core adds the bound sets and its own history of released ones. */
int qprnic_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index)
{
	qprnic_counters_read(&to_qprnic(ibdev)->counters, QPRNIC_VIEW_HW_STATS,
			     QPRNIC_DEFAULT_COUNTER_SET, stats->value);
	return stats->num_counters;
}

struct rdma_hw_stats *qprnic_counter_alloc_stats(struct rdma_counter *counter)
{
	return alloc_stats(counter->device);
}

int qprnic_counter_update_stats(struct rdma_counter *counter)
{
	qprnic_counters_read(&to_qprnic(counter->device)->counters, QPRNIC_VIEW_HW_STATS,
			     counter->id, counter->stats->value);
	return 0;
}

static int count_into(struct ib_qp *ibqp, unsigned int set)
{
	struct qprnic_qp_attr attr = {
		.mask = cpu_to_le32(QPRNIC_QP_ATTR_COUNTER_SET),
		.counter_set = cpu_to_le16(set),
	};

	return qplib_qp_modify(&to_qprnic_qp(ibqp)->hw, &attr);
}

int qprnic_counter_dealloc(struct rdma_counter *counter)
{
	qprnic_counter_set_release(&to_qprnic(counter->device)->counters, counter->id);
	return 0;
}

int qprnic_counter_bind_qp(struct rdma_counter *counter, QPRNIC_AND_PORT(struct ib_qp *ibqp))
{
	bool is_new = !counter->id;
	int err;

	if (is_new) {
		int set = qprnic_counter_set_alloc(&to_qprnic(ibqp->device)->counters);

		if (set < 0)
			return set;
		counter->id = set;
	}
	err = count_into(ibqp, counter->id);
	if (!err)
		ibqp->counter = counter;
	else if (is_new)
		qprnic_counter_dealloc(counter);
	return err;
}

int qprnic_counter_unbind_qp(QPRNIC_AND_PORT(struct ib_qp *ibqp))
{
	/* Only a dead adapter refuses, and that counts no more. */
	count_into(ibqp, QPRNIC_DEFAULT_COUNTER_SET);
	ibqp->counter = NULL;
	return 0;
}
