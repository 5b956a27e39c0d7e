// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The RDMA core's counter operations: hw_counters/, and "rdma statistic qp". */
#include "ib_verbs.h"

static struct rdma_hw_stats *alloc_stats(struct ib_device *ibdev)
{
	const struct qprnic_view *view = &to_qprnic(ibdev)->counters.views[QPRNIC_VIEW_HW_STATS];

	return rdma_alloc_hw_stats_struct(view->desc, view->count, RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

struct rdma_hw_stats *qprnic_alloc_hw_port_stats(struct ib_device *ibdev, u32 port)
{
	struct qprnic_dev *dev = to_qprnic(ibdev);
	struct qprnic_counters *counters = &dev->counters;
	struct rdma_hw_stats *stats = alloc_stats(ibdev);
	int i;

	/* Restore the last device's auto mode: the core has just cleared it, and no QP exists. */
	if (dev->ib_counter_mode.mode == RDMA_COUNTER_MODE_AUTO)
		ibdev->port_data[port].port_counter.mode = dev->ib_counter_mode;
	/* The core calls this twice. The second result is the one that sysfs uses. */
	counters->port_stats = stats;
	if (!stats)
		return NULL;
	stats->lifespan = counters->lifespan;
	for (i = 0; !counters->optional && i < stats->num_counters; i++)
		assign_bit(i, stats->is_disabled, stats->descs[i].flags & IB_STAT_FLAG_OPTIONAL);
	return stats;
}

/* @index needs no check: the core passes only optional counters, and the adapter has one. */
int qprnic_modify_hw_stat(struct ib_device *ibdev, u32 port, unsigned int index, bool enable)
{
	struct qprnic_dev *dev = to_qprnic(ibdev);

	qprnic_counters_set_optional(&dev->counters, &dev->hw, enable ? QPRNIC_COUNT_DOORBELLS : 0);
	return 0;
}

/* Reads only the default set. The core adds the bound sets, and those that it has released. */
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

static int bind_to_set(struct ib_qp *ibqp, unsigned int set)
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
	err = bind_to_set(ibqp, counter->id);
	if (!err)
		ibqp->counter = counter;
	else if (is_new)
		qprnic_counter_dealloc(counter);
	return err;
}

int qprnic_counter_unbind_qp(QPRNIC_AND_PORT(struct ib_qp *ibqp))
{
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;

	/* When it destroys a QP, the core frees the set even if this fails. So it must not. */
	qplib_reset_if_refused(qp->hw, QPRNIC_CMD_MODIFY_QP, qp->number,
			       bind_to_set(ibqp, QPRNIC_DEFAULT_COUNTER_SET));
	ibqp->counter = NULL;
	return 0;
}
