// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Posting lists of work requests. */
#include "sanitizer.h"
#include "wqe.h"

static enum qprnic_wqe_opcode adapter_opcode(enum ibv_wr_opcode opcode)
{
	static const uint8_t opcodes[] = {
		[IBV_WR_RDMA_WRITE] = QPRNIC_WQE_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = QPRNIC_WQE_WRITE_IMM,
		[IBV_WR_SEND] = QPRNIC_WQE_SEND,
		[IBV_WR_SEND_WITH_IMM] = QPRNIC_WQE_SEND_IMM,
		[IBV_WR_RDMA_READ] = QPRNIC_WQE_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = QPRNIC_WQE_COMPARE_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = QPRNIC_WQE_FETCH_ADD,
		[IBV_WR_LOCAL_INV] = QPRNIC_WQE_LOCAL_INV,
		[IBV_WR_BIND_MW] = QPRNIC_WQE_BIND,
		[IBV_WR_SEND_WITH_INV] = QPRNIC_WQE_SEND_INV,
	};

	return (size_t)opcode < sizeof(opcodes) ? opcodes[opcode] : QPRNIC_WQE_OPCODES;
}

static void set_operands(struct qprnic_qp *qp, const struct ibv_send_wr *wr)
{
	struct qprnic_send_wqe *wqe = qp->batch.wqe;

	switch (wr->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		wqe->immediate = wr->imm_data;
		break;
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_LOCAL_INV:
		wqe->key = htole32(wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		wqe->immediate = wr->imm_data;
		__attribute__((fallthrough));
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_READ:
		wqe_set_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		wqe_set_remote(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr);
		wqe_set_atomic(wqe, wr->wr.atomic.swap, wr->wr.atomic.compare_add);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wqe_set_remote(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr);
		wqe_set_atomic(wqe, wr->wr.atomic.compare_add, 0);
		break;
	case IBV_WR_BIND_MW:
		qprnic_wqe_set_bind(qp, wr->bind_mw.mw, IBV_MW_TYPE_2, wr->bind_mw.rkey,
				    &wr->bind_mw.bind_info);
		break;
	default:
		break;
	}
}

static void set_payload(struct qprnic_qp *qp, const struct ibv_send_wr *wr)
{
	/* An inline request with too many SGEs also goes here, where it is refused. */
	if (!(wr->send_flags & IBV_SEND_INLINE) ||
	    qprnic_opcode_in(qp->batch.wqe->opcode, QPRNIC_WQES_FETCHING) ||
	    (uint32_t)wr->num_sge > qp->sq.queue.max_sges) {
		qprnic_wqe_set_sges(qp, wr->sg_list, wr->num_sge);
		return;
	}
	for (int i = 0; i < wr->num_sge; i++)
		qprnic_wqe_append_inline(qp, (void *)(uintptr_t)wr->sg_list[i].addr,
					 wr->sg_list[i].length);
}

static int add_send(struct qprnic_qp *qp, const struct ibv_send_wr *wr)
{
	enum qprnic_wqe_opcode opcode = adapter_opcode(wr->opcode);

	batch_begin(qp);
	wqe_add(qp, opcode, wr->wr_id, wr->send_flags);
	set_operands(qp, wr);
	if (qp->verbs.qp.qp_type == IBV_QPT_UD)
		qprnic_wqe_set_destination(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					   wr->wr.ud.remote_qkey);
	if (qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND &&
	    !qprnic_opcode_in(opcode, QPRNIC_WQES_LOCAL))
		qprnic_wqe_set_srq(qp, wr->qp_type.xrc.remote_srqn);
	if (!qprnic_opcode_in(opcode, QPRNIC_WQES_NO_PAYLOAD))
		set_payload(qp, wr);
	return qp->batch.error;
}

static int refuse_xrc_target(const struct ibv_qp *qp, const char *verb)
{
	return set_errno(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_REQUEST, verb,
				       "QP %u is of the type XRC_RECV, and has no send queue",
				       qp->qp_num));
}

static always_inline int post_sends(struct ibv_qp *verbs, struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad_wr, bool checked)
{
	struct qprnic_qp *qp = to_qp(verbs);
	int error = 0;

	if (verbs->qp_type == IBV_QPT_XRC_RECV) {
		*bad_wr = wr;
		return refuse_xrc_target(verbs, "post_send");
	}
	lock_take(&qp->sq.lock);
	for (; wr; wr = wr->next) {
		error = add_send(qp, wr);
		if (error) {
			batch_rollback(qp);
			*bad_wr = wr;
			break;
		}
	}
	if (checked)
		qprnic_check_sends(qp);
	wq_kick(qp, &qp->sq.queue);
	lock_release(&qp->sq.lock);
	return set_errno(error);
}

static always_inline int post_bind(struct ibv_qp *verbs, struct ibv_mw *mw,
				   struct ibv_mw_bind *bind, bool checked)
{
	struct qprnic_qp *qp = to_qp(verbs);
	uint32_t key = ibv_inc_rkey(mw->rkey);
	int error;

	if (verbs->qp_type == IBV_QPT_XRC_RECV)
		return refuse_xrc_target(verbs, "bind_mw");
	lock_take(&qp->sq.lock);
	batch_begin(qp);
	wqe_add(qp, QPRNIC_WQE_BIND, bind->wr_id, bind->send_flags);
	qprnic_wqe_set_bind(qp, mw, IBV_MW_TYPE_1, key, &bind->bind_info);
	error = qp->batch.error;
	if (error)
		batch_rollback(qp);
	else
		mw->rkey = key;
	if (checked)
		qprnic_check_sends(qp);
	wq_kick(qp, &qp->sq.queue);
	lock_release(&qp->sq.lock);
	return set_errno(error);
}

static int refuse_receive(const struct qprnic_wq *rq, const struct ibv_recv_wr *wr)
{
	cpu_relax();
	if (qprnic_wq_too_early(rq))
		return qprnic_refuse(EINVAL, QPRNIC_REASON_WRONG_STATE, "post_recv",
				     "the QP is in RESET");
	return qprnic_check_limit("post_recv", "num_sge", (uint32_t)wr->num_sge, 0, rq->max_sges) ?:
		       qprnic_refuse(ENOMEM, QPRNIC_REASON_RECEIVE_QUEUE_FULL, "post_recv",
				     QPRNIC_RQ_FULL_FACTS, qprnic_wq_outstanding(rq),
				     qprnic_wq_unfinished(rq));
}

static int add_receives(struct qprnic_wq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		if (!wq_has_room(rq) || (uint32_t)wr->num_sge > rq->max_sges) {
			*bad_wr = wr;
			return refuse_receive(rq, wr);
		}
		copy_sges(qprnic_rq_add(rq, wr->wr_id, wr->num_sge), wr->sg_list, wr->num_sge);
	}
	return 0;
}

static always_inline int post_receives(struct ibv_qp *verbs, struct ibv_recv_wr *wr,
				       struct ibv_recv_wr **bad_wr, bool checked)
{
	struct qprnic_qp *qp = to_qp(verbs);
	int error;

	if (!qp->rq.queue.requests) {
		*bad_wr = wr;
		return set_errno(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_REQUEST, "post_recv",
					       "QP %u has no receive queue; post to an SRQ",
					       verbs->qp_num));
	}
	lock_take(&qp->rq.lock);
	error = add_receives(&qp->rq.queue, wr, bad_wr);
	if (checked)
		qprnic_check_receives(verbs->context, &qp->rq);
	wq_kick(qp, &qp->rq.queue);
	lock_release(&qp->rq.lock);
	return set_errno(error);
}

static always_inline int post_shared(struct ibv_srq *verbs, struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad_wr, bool checked)
{
	struct qprnic_work_queue *srq = &to_srq(verbs)->wq;
	int error;

	lock_take(&srq->lock);
	error = add_receives(&srq->queue, wr, bad_wr);
	if (checked)
		qprnic_check_receives(verbs->context, srq);
	qprnic_ring_publish(&srq->queue.ring);
	lock_release(&srq->lock);
	return set_errno(error);
}

/* Each version gets its own copy of all that it calls, so that neither is slower for the other. */
#define DEFINE_VERSIONS(verb, body, Queue, Second, Third)                                 \
	static __attribute__((flatten)) int verb(Queue queue, Second second, Third third) \
	{                                                                                 \
		return body(queue, second, third, false);                                 \
	}                                                                                 \
                                                                                          \
	static __attribute__((flatten)) int checked_##verb(Queue queue, Second second,    \
							   Third third)                   \
	{                                                                                 \
		return body(queue, second, third, true);                                  \
	}

DEFINE_VERSIONS(post_send, post_sends, struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **)
DEFINE_VERSIONS(bind_mw, post_bind, struct ibv_qp *, struct ibv_mw *, struct ibv_mw_bind *)
DEFINE_VERSIONS(post_recv, post_receives, struct ibv_qp *, struct ibv_recv_wr *,
		struct ibv_recv_wr **)
DEFINE_VERSIONS(post_srq_recv, post_shared, struct ibv_srq *, struct ibv_recv_wr *,
		struct ibv_recv_wr **)

const struct verbs_context_ops qprnic_post_ops = {
	.post_send = post_send,
	.bind_mw = bind_mw,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
};

void qprnic_set_post_checks(struct verbs_context *context, bool checked)
{
	static const struct verbs_context_ops checked_ops = {
		.post_send = checked_post_send,
		.bind_mw = checked_bind_mw,
		.post_recv = checked_post_recv,
		.post_srq_recv = checked_post_srq_recv,
	};

	verbs_set_ops(context, checked ? &checked_ops : &qprnic_post_ops);
}
