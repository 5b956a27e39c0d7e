// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Creating, resizing and destroying CQs. */
#include "ib_explain.h"
#include "ib_verbs.h"

static void cq_handler(struct qplib_cq *hw_cq)
{
	struct ib_cq *ibcq = &container_of(hw_cq, struct qprnic_cq, hw)->ibcq;

	if (ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
}

static int alloc_ring(struct qprnic_cq *cq, u32 entries, struct ib_udata *udata)
{
	struct qprnic_ring_shape shape = qprnic_shape(entries, QPRNIC_CQE_SHIFT);
	struct ib_device *ibdev = cq->ibcq.device;

	if (udata)
		return qprnic_pin_udata_ring(ibdev, udata, shape, &cq->hw.mem, &cq->umem);
	return qplib_ring_alloc(to_qprnic(ibdev)->hw.dev, &cq->hw.mem, &cq->hw.ring, shape);
}

static void free_ring(struct qprnic_cq *cq)
{
	qplib_ring_free(to_qprnic(cq->ibcq.device)->hw.dev, &cq->hw.mem);
	qprnic_unpin(cq->umem);
}

int qprnic_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	struct ib_udata *udata = attrs ? &attrs->driver_udata : NULL;
	struct qprnic_dev *dev = to_qprnic(ibcq->device);
	struct qprnic_cq *cq = to_qprnic_cq(ibcq);
	/* Only a process picks its vector. Kernel consumers often pass an arbitrary one. */
	u32 nq_number = udata ? attr->comp_vector : 0;
	int err;

	if (attr->flags & ~(udata ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0))
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_cq",
				     "the card has no CQ with the flags %#x", attr->flags);
	if (qprnic_check_cq_size("create_cq", attr->cqe) ||
	    qprnic_check_limit("create_cq", "comp_vector", nq_number, 0, dev->hw.nq_count))
		return -EINVAL;
	err = alloc_ring(cq, attr->cqe, udata);
	if (err)
		return err;
	cq->hw.handler = cq_handler;
	mutex_init(&cq->resize_lock);
	err = qplib_cq_create(&dev->hw, &cq->hw, nq_number, attr->flags ? QPRNIC_CQ_TIMESTAMPS : 0,
			      attr->cqe);
	if (err) {
		free_ring(cq);
		return qprnic_explain_exhaustion(err, "create_cq",
						 qplib_numbers_count(&dev->hw.cqs), "CQs");
	}
	ibcq->cqe = qplib_granted(&dev->hw, attr->cqe, qprnic_ring_depth(cq->hw.mem.shape));
	WRITE_ONCE(cq->created, true);
	atomic64_inc(&dev->counters.driver.active_cqs);
	return 0;
}

int qprnic_resize_user_cq(struct ib_cq *ibcq, QPRNIC_CQE_COUNT entries, struct ib_udata *udata)
{
	struct qprnic_cq *cq = to_qprnic_cq(ibcq);
	struct qplib_ring_mem mem = {};
	struct ib_umem *umem;
	int err;

	if (!udata)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "resize_cq",
				     "the card cannot resize a CQ of the kernel's");
	err = qprnic_check_cq_size("resize_cq", entries) ?:
	      qprnic_pin_udata_ring(ibcq->device, udata, qprnic_shape(entries, QPRNIC_CQE_SHIFT),
				    &mem, &umem);
	if (err)
		return err;

	guard(mutex)(&cq->resize_lock);

	err = qplib_cq_resize(&cq->hw, &mem, entries);
	if (!err) {
		swap(cq->hw.mem, mem);
		swap(cq->umem, umem);
		ibcq->cqe = qplib_granted(cq->hw.hw, entries, qprnic_ring_depth(cq->hw.mem.shape));
	}
	qplib_ring_free(cq->hw.hw->dev, &mem);
	qprnic_unpin(umem);
	return err;
}

int qprnic_modify_cq(struct ib_cq *ibcq, u16 count, u16 period)
{
	return qplib_cq_moderate(&to_qprnic_cq(ibcq)->hw, count, period);
}

/* Tells the provider that no more CQEs will come, so that it flushes the remaining requests. */
static void mark_closed(struct qprnic_cq *cq)
{
	struct sg_table *pages = &cq->umem->sgt_append.sgt;
	__le32 closed = cpu_to_le32(1);

	sg_pcopy_from_buffer(pages->sgl, pages->orig_nents, &closed, sizeof(closed),
			     qprnic_ring_control_offset(cq->hw.mem.shape) +
			     offsetof(struct qprnic_ring_control, closed));
}

void qprnic_close_user_cqs(struct qplib *hw)
{
	struct qplib_cq *hw_cq;
	unsigned long number;

	lockdep_assert_held(&hw->event_lock);

	xa_for_each(&hw->cqs.objects, number, hw_cq) {
		struct qprnic_cq *cq = container_of(hw_cq, struct qprnic_cq, hw);

		guard(mutex)(&cq->resize_lock);

		if (!cq->umem)
			continue;
		mark_closed(cq);
		/* Wake the process now, and not only once the kernel's consumers have left. */
		if (READ_ONCE(cq->created))
			cq_handler(hw_cq);
	}
}

/* ib_free_cq() cancels the CQ's polling next, and the handler must not start it again. */
int qprnic_pre_destroy_cq(struct ib_cq *ibcq)
{
	qplib_cq_disable_handler(&to_qprnic_cq(ibcq)->hw);
	return 0;
}

int qprnic_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct qprnic_cq *cq = to_qprnic_cq(ibcq);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	qplib_cq_destroy(&cq->hw);
	/* If the device is being removed, the process is still polling this CQ. */
	if (cq->umem)
		mark_closed(cq);
	free_ring(cq);
	atomic64_dec(&to_qprnic(ibcq->device)->counters.driver.active_cqs);
	return 0;
}
