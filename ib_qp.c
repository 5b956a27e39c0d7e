// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Creating and destroying QPs. */
#include "ib_explain.h"
#include "ib_verbs.h"

/* An XRC target has no udata even if a process creates it, since processes share it. */
static int adapter_type(const struct qplib *hw, enum ib_qp_type type, bool user)
{
	if (type == IB_QPT_RC)
		return QPRNIC_QP_RC;
	if (!qplib_is_roce(hw))
		return -EOPNOTSUPP;
	if (type == IB_QPT_XRC_INI && user && (hw->features & QPRNIC_FEATURE_XRC))
		return QPRNIC_QP_XRC_SEND;
	if (type == IB_QPT_XRC_TGT && (hw->features & QPRNIC_FEATURE_XRC))
		return QPRNIC_QP_XRC_RECV;
	if (type == IB_QPT_UC)
		return QPRNIC_QP_UC;
	return type == IB_QPT_UD || type == IB_QPT_GSI ? QPRNIC_QP_UD : -EOPNOTSUPP;
}

static int check_init_attr(const struct ib_qp_init_attr *init, int type)
{
	const struct ib_qp_cap *cap = &init->cap;
	const char *verb = "create_qp";

	if (type < 0 || init->create_flags)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, verb,
				     "the card has no QP of type %d with the create_flags %#x",
				     init->qp_type, init->create_flags);
	if (type == QPRNIC_QP_XRC_RECV)
		return 0;
	if (!init->send_cq || (!init->recv_cq && type != QPRNIC_QP_XRC_SEND))
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "a QP needs a send_cq and a recv_cq");
	if (qprnic_check_sq_size(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data))
		return -EINVAL;
	if (init->srq || type == QPRNIC_QP_XRC_SEND)
		return 0;
	return qprnic_check_rq_size(cap->max_recv_wr, cap->max_recv_sge);
}

static bool has_own_rq(const struct qplib_qp *qp)
{
	return !qp->srq && qp->type != QPRNIC_QP_XRC_SEND;
}

static int read_request(const struct qprnic_qp *qp, struct ib_udata *udata,
			struct qprnic_create_qp_req *req)
{
	int err = ib_copy_validate_udata_in(udata, *req, rq);

	if (err)
		return err;
	if (!has_own_rq(&qp->hw) && memchr_inv(&req->rq, 0, sizeof(req->rq)))
		return -EINVAL;
	return ib_respond_empty_udata(udata);
}

static int alloc_rings(struct qprnic_qp *qp, const struct ib_qp_cap *cap, struct ib_udata *udata)
{
	struct qprnic_ring_shape sq = qprnic_sq_shape(cap->max_send_wr, cap->max_send_sge,
						      cap->max_inline_data);
	struct ib_device *ibdev = qp->ibqp.device;
	struct qplib *hw = &to_qprnic(ibdev)->hw;
	struct qprnic_create_qp_req req;
	struct qprnic_ring_shape rq;
	int err;

	if (udata)
		err = read_request(qp, udata, &req) ?:
		      qprnic_pin_ring(ibdev, &req.sq, sq, &qp->hw.sq.mem, &qp->sq_umem);
	else
		err = qplib_wq_alloc(hw, &qp->hw.sq, sq, false);
	if (err || !has_own_rq(&qp->hw))
		return err;

	rq = qprnic_rq_shape(cap->max_recv_wr, cap->max_recv_sge);
	if (udata)
		return qprnic_pin_ring(ibdev, &req.rq, rq, &qp->hw.rq.mem, &qp->rq_umem);
	return qplib_wq_alloc(hw, &qp->hw.rq, rq, false);
}

static void free_rings(struct qprnic_qp *qp)
{
	struct qplib *hw = &to_qprnic(qp->ibqp.device)->hw;

	qplib_wq_free(hw, &qp->hw.rq);
	qplib_wq_free(hw, &qp->hw.sq);
	qprnic_unpin(qp->rq_umem);
	qprnic_unpin(qp->sq_umem);
}

static void set_sizes(struct qplib_qp *qp, const struct ib_qp_cap *asked)
{
	struct qprnic_ring_shape sends = qp->sq.mem.shape, receives = qp->rq.mem.shape;
	struct qprnic_wq *sq = &qp->sq.queue, *rq = &qp->rq.queue;

	sq->size = qplib_granted(qp->hw, asked->max_send_wr, qprnic_ring_depth(sends));
	sq->max_sges = qplib_granted(qp->hw, asked->max_send_sge, qprnic_sq_max_sges(sends));
	sq->max_inline = qplib_granted(qp->hw, asked->max_inline_data, qprnic_sq_max_inline(sends));
	if (qplib_is_strict(qp->hw))
		sq->least_state = QPRNIC_QP_RTS;
	if (!has_own_rq(qp))
		return;
	rq->size = qplib_granted(qp->hw, asked->max_recv_wr, qprnic_ring_depth(receives));
	rq->max_sges = qplib_granted(qp->hw, asked->max_recv_sge, qprnic_rq_max_sges(receives));
}

void qprnic_get_qp_cap(const struct qplib_qp *qp, struct ib_qp_cap *cap)
{
	cap->max_send_wr = qp->sq.queue.size;
	cap->max_send_sge = qp->sq.queue.max_sges;
	cap->max_inline_data = qp->sq.queue.max_inline;
	cap->max_recv_wr = qp->rq.queue.size;
	cap->max_recv_sge = qp->rq.queue.max_sges;
}

/* An iWARP QP starts in INIT, since it must take receives before it is connected. */
static int create_in_adapter(struct qplib *hw, struct qplib_qp *qp,
			     const struct qplib_qp_params *params)
{
	struct qprnic_qp_attr idle = {
		.mask = cpu_to_le32(QPRNIC_QP_ATTR_STATE),
		.state = QPRNIC_QP_INIT,
	};
	int err = qplib_qp_create(hw, qp, params);

	if (err || qplib_is_roce(hw))
		return err;
	err = qplib_qp_modify(qp, &idle);
	if (err)
		qplib_qp_destroy(qp);
	return err;
}

static int open_queues(struct qprnic_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	bool only_sends = qp->hw.type == QPRNIC_QP_XRC_SEND;
	int err;

	qp->hw.hw = &to_qprnic(qp->ibqp.device)->hw;
	qp->hw.sq.cq = &to_qprnic_cq(init->send_cq)->hw;
	qp->hw.rq.cq = &to_qprnic_cq(only_sends ? init->send_cq : init->recv_cq)->hw;
	qp->hw.srq = init->srq && !only_sends ? &to_qprnic_srq(init->srq)->hw : NULL;
	err = alloc_rings(qp, &init->cap, udata);
	if (!err)
		set_sizes(&qp->hw, &init->cap);
	return err;
}

int qprnic_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct qprnic_ucontext *context =
		rdma_udata_to_drv_context(udata, struct qprnic_ucontext, ibcontext);
	struct qprnic_dev *dev = to_qprnic(ibqp->device);
	struct qprnic_qp *qp = to_qprnic_qp(ibqp);
	int type = adapter_type(&dev->hw, init->qp_type, udata);
	struct qplib_qp_params params;
	int err;

	err = check_init_attr(init, type);
	if (err)
		return err;
	qp->hw.type = type;
	qp->has_rdma_ctxs = init->cap.max_rdma_ctxs;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	params = (struct qplib_qp_params){
		.doorbell_page = context ? qprnic_doorbell_page(context) :
					   QPRNIC_DRIVER_DOORBELL_PAGE,
		.signal_all = qp->signal_all,
		.gsi = init->qp_type == IB_QPT_GSI,
		.owner = qprnic_owner_of(ibqp->pd),
	};
	if (type == QPRNIC_QP_XRC_RECV) {
		params.xrcd = to_qprnic_xrcd(init->xrcd)->number;
	} else {
		params.pd = to_qprnic_pd(ibqp->pd)->number;
		err = open_queues(qp, init, udata);
	}
	err = err ?: create_in_adapter(&dev->hw, &qp->hw, &params);
	if (err) {
		free_rings(qp);
		return qprnic_explain_exhaustion(err, "create_qp",
						 qplib_numbers_count(&dev->hw.qps), "QPs");
	}
	ibqp->qp_num = qp->hw.number;
	qprnic_get_qp_cap(&qp->hw, &init->cap);
	atomic64_inc(&dev->counters.driver.active_qps);
	return 0;
}

int qprnic_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct qprnic_qp *qp = to_qprnic_qp(ibqp);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	qplib_qp_destroy(&qp->hw);
	free_rings(qp);
	atomic64_dec(&to_qprnic(ibqp->device)->counters.driver.active_qps);
	return 0;
}
