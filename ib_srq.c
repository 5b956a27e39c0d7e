// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "ib_explain.h"
#include "ib_verbs.h"

static int alloc_ring(struct qprnic_srq *srq, struct qprnic_ring_shape shape,
		      struct ib_udata *udata)
{
	struct ib_device *ibdev = srq->ibsrq.device;
	struct qprnic_create_srq_req req;

	if (!udata)
		return qplib_wq_alloc(&to_qprnic(ibdev)->hw, &srq->hw.wq, shape, true);
	return ib_copy_validate_udata_in(udata, req, ring) ?: ib_respond_empty_udata(udata) ?:
	       qprnic_pin_ring(ibdev, &req.ring, shape, &srq->hw.wq.mem, &srq->umem);
}

static void free_ring(struct qprnic_srq *srq)
{
	qplib_wq_free(&to_qprnic(srq->ibsrq.device)->hw, &srq->hw.wq);
	ib_umem_release(srq->umem);
}

static void set_srq_size(struct qplib *hw, struct qplib_wq *wq, const struct ib_srq_attr *asked)
{
	wq->queue.size = qplib_granted(hw, asked->max_wr, qprnic_ring_depth(wq->mem.shape));
	wq->queue.max_sges = qplib_granted(hw, asked->max_sge, qprnic_rq_max_sges(wq->mem.shape));
}

static void get_srq_size(const struct qprnic_srq *srq, struct ib_srq_attr *attr)
{
	attr->max_wr = srq->hw.wq.queue.size;
	attr->max_sge = srq->hw.wq.queue.max_sges;
}

int qprnic_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibsrq->device);
	struct qprnic_srq *srq = to_qprnic_srq(ibsrq);
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_srq",
				     "the card has only basic SRQs");
	if (qprnic_check_limit("create_srq", "max_wr", attr->max_wr, 1, dev->hw.caps.max_wrs) ||
	    qprnic_check_limit("create_srq", "max_sge", attr->max_sge, 0, QPRNIC_MAX_SGES))
		return -EINVAL;
	err = alloc_ring(srq, qprnic_rq_shape(attr->max_wr, attr->max_sge), udata);
	if (err)
		return err;
	err = qplib_srq_create(&dev->hw, &srq->hw, to_qprnic_pd(ibsrq->pd)->number);
	if (err) {
		free_ring(srq);
		return err;
	}
	set_srq_size(&dev->hw, &srq->hw.wq, attr);
	get_srq_size(srq, attr);
	atomic64_inc(&dev->counters.driver.active_srqs);
	return 0;
}

int qprnic_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibsrq->device);
	struct qprnic_srq *srq = to_qprnic_srq(ibsrq);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	qplib_srq_destroy(&dev->hw, &srq->hw);
	free_ring(srq);
	atomic64_dec(&dev->counters.driver.active_srqs);
	return 0;
}

int qprnic_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	if (mask & ~IB_SRQ_LIMIT)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "modify_srq",
				     "the card cannot resize an SRQ");
	if (!mask)
		return 0;
	return qplib_srq_arm(&to_qprnic(ibsrq->device)->hw, &to_qprnic_srq(ibsrq)->hw,
			     attr->srq_limit);
}

int qprnic_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct qprnic_srq *srq = to_qprnic_srq(ibsrq);

	get_srq_size(srq, attr);
	return qplib_srq_query(&to_qprnic(ibsrq->device)->hw, &srq->hw, &attr->srq_limit);
}
