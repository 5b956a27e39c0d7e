// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "ib_explain.h"
#include "ib_verbs.h"

static int alloc_ring(struct qprnic_srq *srq, struct qprnic_ring_shape shape,
		      struct ib_udata *udata)
{
	struct ib_device *ibdev = srq->ibsrq.device;

	if (!udata)
		return qplib_wq_alloc(&to_qprnic(ibdev)->hw, &srq->hw.wq, shape, true);
	return qprnic_pin_udata_ring(ibdev, udata, shape, &srq->hw.wq.mem, &srq->umem);
}

static void free_ring(struct qprnic_srq *srq)
{
	qplib_wq_free(&to_qprnic(srq->ibsrq.device)->hw, &srq->hw.wq);
	qprnic_unpin(srq->umem);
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
	bool xrc = init->srq_type == IB_SRQT_XRC && udata &&
		   (dev->hw.features & QPRNIC_FEATURE_XRC);
	int err;

	if (init->srq_type != IB_SRQT_BASIC && !xrc)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_srq",
				     "the card has no SRQ of type %d", init->srq_type);
	err = qprnic_check_srq_size(attr->max_wr, attr->max_sge) ?:
	      alloc_ring(srq, qprnic_rq_shape(attr->max_wr, attr->max_sge), udata);
	if (err)
		return err;
	mutex_init(&srq->resize_lock);
	srq->hw.wq.cq = xrc ? &to_qprnic_cq(init->ext.cq)->hw : NULL;
	err = qplib_srq_create(&dev->hw, &srq->hw, to_qprnic_pd(ibsrq->pd)->number,
			       xrc ? to_qprnic_xrcd(init->ext.xrc.xrcd)->number : 0);
	if (err) {
		free_ring(srq);
		return qprnic_explain_exhaustion(err, "create_srq",
						 qplib_numbers_count(&dev->hw.srqs), "SRQs");
	}
	set_srq_size(&dev->hw, &srq->hw.wq, attr);
	get_srq_size(srq, attr);
	ibsrq->ext.xrc.srq_num = srq->hw.number;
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

static int grow_ring(struct qprnic_srq *srq, struct qprnic_ring_shape shape, struct ib_udata *udata)
{
	struct qplib *hw = &to_qprnic(srq->ibsrq.device)->hw;
	struct qplib_ring_mem mem = {};
	struct ib_umem *umem;
	int err;

	err = qprnic_pin_udata_ring(srq->ibsrq.device, udata, shape, &mem, &umem);
	if (err)
		return err;
	err = qplib_srq_resize(hw, &srq->hw, &mem);
	if (!err) {
		swap(srq->hw.wq.mem, mem);
		swap(srq->umem, umem);
	}
	qplib_ring_free(hw->dev, &mem);
	qprnic_unpin(umem);
	return err;
}

/* The ring never shrinks, since outstanding receives may have any tag below its depth. */
static int set_max_wr(struct qprnic_srq *srq, u32 max_wr, struct ib_udata *udata)
{
	struct qplib *hw = &to_qprnic(srq->ibsrq.device)->hw;
	struct qplib_wq *wq = &srq->hw.wq;
	struct qprnic_ring_shape shape;
	int err;

	lockdep_assert_held(&srq->resize_lock);

	if (!udata)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "modify_srq",
				     "the card cannot resize this SRQ");
	if (qprnic_check_limit("modify_srq", "max_wr", max_wr, 1, QPRNIC_MAX_WRS))
		return -EINVAL;

	shape = wq->mem.shape;
	shape.depth_shift = qprnic_shift_for(max_wr, shape.depth_shift);
	err = shape.depth_shift == wq->mem.shape.depth_shift ? ib_no_udata_io(udata) :
							       grow_ring(srq, shape, udata);
	if (!err)
		wq->queue.size = qplib_granted(hw, max_wr, qprnic_ring_depth(shape));
	return err;
}

int qprnic_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct qplib *hw = &to_qprnic(ibsrq->device)->hw;
	struct qprnic_srq *srq = to_qprnic_srq(ibsrq);
	bool resizes = mask & IB_SRQ_MAX_WR;
	int err;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "modify_srq",
				     "the card cannot change the attributes %#x", mask);

	guard(mutex)(&srq->resize_lock);

	if ((mask & IB_SRQ_LIMIT) &&
	    qprnic_check_limit("modify_srq", "srq_limit", attr->srq_limit, 0,
			       resizes ? attr->max_wr : srq->hw.wq.queue.size))
		return -EINVAL;
	err = resizes ? set_max_wr(srq, attr->max_wr, udata) : ib_no_udata_io(udata);
	if (err || !(mask & IB_SRQ_LIMIT))
		return err;
	err = qplib_srq_arm(hw, &srq->hw, attr->srq_limit);
	if (!resizes)
		return err;
	/* On an error the provider would unmap the new ring, which the adapter already uses. */
	qplib_reset_if_refused(hw, QPRNIC_CMD_ARM_SRQ, srq->hw.number, err);
	return 0;
}

int qprnic_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct qprnic_srq *srq = to_qprnic_srq(ibsrq);

	get_srq_size(srq, attr);
	return qplib_srq_query(&to_qprnic(ibsrq->device)->hw, &srq->hw, &attr->srq_limit);
}
