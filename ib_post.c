// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Turns the kernel's work requests into WQEs. */
#include "ib_explain.h"
#include "ib_verbs.h"
#include "trace.h"

#define SEND_FLAGS	(IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

static const struct {
	u8 wqe;
	u8 wc;
	bool known;
} opcodes[] = {
	[IB_WR_SEND] = { QPRNIC_WQE_SEND, IB_WC_SEND, true },
	[IB_WR_SEND_WITH_IMM] = { QPRNIC_WQE_SEND_IMM, IB_WC_SEND, true },
	[IB_WR_SEND_WITH_INV] = { QPRNIC_WQE_SEND_INV, IB_WC_SEND, true },
	[IB_WR_RDMA_WRITE] = { QPRNIC_WQE_WRITE, IB_WC_RDMA_WRITE, true },
	[IB_WR_RDMA_WRITE_WITH_IMM] = { QPRNIC_WQE_WRITE_IMM, IB_WC_RDMA_WRITE, true },
	[IB_WR_RDMA_READ] = { QPRNIC_WQE_READ, IB_WC_RDMA_READ, true },
	[IB_WR_RDMA_READ_WITH_INV] = { QPRNIC_WQE_READ_INV, IB_WC_RDMA_READ, true },
	[IB_WR_ATOMIC_CMP_AND_SWP] = { QPRNIC_WQE_COMPARE_SWAP, IB_WC_COMP_SWAP, true },
	[IB_WR_ATOMIC_FETCH_AND_ADD] = { QPRNIC_WQE_FETCH_ADD, IB_WC_FETCH_ADD, true },
	[IB_WR_LOCAL_INV] = { QPRNIC_WQE_LOCAL_INV, IB_WC_LOCAL_INV, true },
	[IB_WR_REG_MR] = { QPRNIC_WQE_FAST_REG, IB_WC_REG_MR, true },
};

static void set_sges(struct qprnic_sge *sges, const struct ib_sge *list, int count)
{
	int i;

	for (i = 0; i < count; i++)
		qprnic_sge_set(&sges[i], list[i].addr, list[i].length, list[i].lkey);
}

/* Returns the message's length. */
static int set_payload(struct qprnic_send_wqe *wqe, const struct qprnic_wq *sq,
		       const struct ib_send_wr *wr)
{
	u8 *payload = qprnic_send_wqe_payload(wqe);
	u64 length = 0;
	int i;

	if (wr->num_sge < 0 || wr->num_sge > sq->max_sges)
		return qprnic_refuse_limit("post_send", "num_sge", wr->num_sge, 0, sq->max_sges);
	for (i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (length > QPRNIC_MAX_MESSAGE)
		return qprnic_refuse_limit("post_send", "the length", length, 0,
					   QPRNIC_MAX_MESSAGE);

	if (!(wr->send_flags & IB_SEND_INLINE) ||
	    qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_FETCHING)) {
		wqe->sge_count = wr->num_sge;
		set_sges((struct qprnic_sge *)payload, wr->sg_list, wr->num_sge);
		return length;
	}
	if (length > sq->max_inline)
		return qprnic_refuse_limit("post_send", "the inline length", length, 0,
					   sq->max_inline);
	wqe->flags |= QPRNIC_WQE_INLINE;
	wqe->inline_length = cpu_to_le16(length);
	for (i = 0; i < wr->num_sge; payload += wr->sg_list[i++].length)
		memcpy(payload, (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
	return length;
}

static void set_rdma(struct qprnic_send_wqe *wqe, const struct ib_rdma_wr *wr)
{
	wqe->rdma.addr = cpu_to_le64(wr->remote_addr);
	wqe->rdma.key = cpu_to_le32(wr->rkey);
}

static void set_fast_reg(struct qprnic_send_wqe *wqe, const struct ib_reg_wr *wr)
{
	const struct qprnic_mr *mr = to_qprnic_mr(wr->mr);

	wqe->key = cpu_to_le32(wr->key);
	wqe->fast_reg = (struct qprnic_wqe_fast_reg){
		.iova = cpu_to_le64(wr->mr->iova),
		.length = cpu_to_le64(wr->mr->length),
		.pages = cpu_to_le64(mr->lists.bus),
		.page_count = cpu_to_le32(mr->staged_pages),
		.access = cpu_to_le32(qprnic_access(wr->access)),
		.page_shift = order_base_2(wr->mr->page_size),
	};
}

static void set_atomic(struct qprnic_send_wqe *wqe, const struct ib_atomic_wr *wr)
{
	bool swaps = wqe->opcode == QPRNIC_WQE_COMPARE_SWAP;

	wqe->rdma.addr = cpu_to_le64(wr->remote_addr);
	wqe->rdma.key = cpu_to_le32(wr->rkey);
	wqe->rdma.operand = cpu_to_le64(swaps ? wr->swap : wr->compare_add);
	wqe->rdma.compare = cpu_to_le64(swaps ? wr->compare_add : 0);
}

static void set_datagram(struct qprnic_send_wqe *wqe, const struct ib_ud_wr *wr)
{
	struct qprnic_ah *ah = to_qprnic_ah(wr->ah);

	WRITE_ONCE(ah->used, true);
	wqe->datagram.address = ah->address;
	wqe->datagram.qpn = cpu_to_le32(wr->remote_qpn);
	wqe->datagram.qkey = cpu_to_le32(wr->remote_qkey);
}

static void set_operands(struct qprnic_send_wqe *wqe, const struct ib_send_wr *wr)
{
	switch (wqe->opcode) {
	case QPRNIC_WQE_SEND_IMM:
		wqe->immediate = wr->ex.imm_data;
		break;
	case QPRNIC_WQE_SEND_INV:
	case QPRNIC_WQE_LOCAL_INV:
		wqe->key = cpu_to_le32(wr->ex.invalidate_rkey);
		break;
	case QPRNIC_WQE_WRITE_IMM:
		wqe->immediate = wr->ex.imm_data;
		fallthrough;
	case QPRNIC_WQE_WRITE:
	case QPRNIC_WQE_READ:
	case QPRNIC_WQE_READ_INV:
		set_rdma(wqe, rdma_wr(wr));
		break;
	case QPRNIC_WQE_COMPARE_SWAP:
	case QPRNIC_WQE_FETCH_ADD:
		set_atomic(wqe, atomic_wr(wr));
		break;
	case QPRNIC_WQE_FAST_REG:
		set_fast_reg(wqe, reg_wr(wr));
		break;
	}
}

static bool may_post(const struct qplib_qp *qp, enum ib_wr_opcode opcode)
{
	return opcode < ARRAY_SIZE(opcodes) && opcodes[opcode].known &&
	       qprnic_opcode_in(opcodes[opcode].wqe,
				qprnic_qp_opcodes(qplib_is_roce(qp->hw), qp->type));
}

/* ib_drain_sq() posts an empty write to a QP of any type, only to see it flushed. */
static bool is_drain(const struct qplib_qp *qp, const struct ib_send_wr *wr)
{
	return wr->opcode == IB_WR_RDMA_WRITE &&
	       (qprnic_wq_state(&qp->sq.queue) == QPRNIC_QP_ERROR || qplib_dead(qp->hw));
}

static int check_room(const struct qplib *hw, const struct qplib_wq *wq, const char *verb)
{
	const struct qprnic_wq *queue = &wq->queue;

	/* A dead adapter's QP counts as in ERR, though its ring may still show RESET. */
	if (qprnic_wq_too_early(queue) && !qplib_dead(hw))
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_WRONG_STATE, verb, "the QP is in %s",
				     qprnic_state_name(qprnic_wq_state(queue)));
	if (!qprnic_wq_full(queue))
		return 0;
	if (wq->qp && wq == &wq->qp->sq)
		return qprnic_refuse(-ENOMEM, QPRNIC_REASON_SEND_QUEUE_FULL, verb,
				     QPRNIC_SQ_FULL_FACTS, wq->qp->number,
				     qprnic_wq_outstanding(queue), qprnic_wq_unfinished(queue));
	return qprnic_refuse(-ENOMEM, QPRNIC_REASON_RECEIVE_QUEUE_FULL, verb, QPRNIC_RQ_FULL_FACTS,
			     qprnic_wq_outstanding(queue), qprnic_wq_unfinished(queue));
}

static int add_send(struct qplib_qp *qp, const struct ib_send_wr *wr)
{
	struct qprnic_wq *sq = &qp->sq.queue;
	struct qprnic_send_wqe *wqe;
	int length = 0;

	if ((!may_post(qp, wr->opcode) && !is_drain(qp, wr)) || (wr->send_flags & ~SEND_FLAGS))
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_NOT_SUPPORTED, "post_send",
				     "QP %u has no opcode %d with the flags %#x", qp->number,
				     wr->opcode, wr->send_flags);
	wqe = qprnic_sq_prepare(sq);
	wqe->opcode = opcodes[wr->opcode].wqe;
	wqe->flags = (wr->send_flags & IB_SEND_SIGNALED ? QPRNIC_WQE_SIGNALED : 0) |
		     (wr->send_flags & IB_SEND_FENCE ? QPRNIC_WQE_FENCE : 0) |
		     (wr->send_flags & IB_SEND_SOLICITED ? QPRNIC_WQE_SOLICITED : 0);
	set_operands(wqe, wr);
	if (qp->type == QPRNIC_QP_UD && qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_UD))
		set_datagram(wqe, ud_wr(wr));
	if (!qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_NO_PAYLOAD))
		length = set_payload(wqe, sq, wr);
	if (length < 0)
		return length;
	trace_qprnic_post_send(qp, wr->wr_id, wqe->opcode, length);
	qprnic_sq_commit(sq, wr->wr_id, opcodes[wr->opcode].wc, length);
	return 0;
}

int qprnic_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad_wr)
{
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;
	unsigned long flags;
	int err = 0;

	if (unlikely(qplib_dead(qp->hw)) && !qprnic_dead_takes_send(ibqp, wr)) {
		*bad_wr = wr;
		return qprnic_refuse_dead("post_send");
	}
	spin_lock_irqsave(&qp->sq.lock, flags);
	for (; wr; wr = wr->next) {
		err = check_room(qp->hw, &qp->sq, "post_send") ?: add_send(qp, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	qplib_wq_submit(qp->hw, &qp->sq);
	spin_unlock_irqrestore(&qp->sq.lock, flags);
	return err;
}

static int add_receive(struct qprnic_wq *rq, const struct ib_recv_wr *wr)
{
	if (wr->num_sge < 0 || wr->num_sge > rq->max_sges)
		return qprnic_refuse_limit("post_recv", "num_sge", wr->num_sge, 0, rq->max_sges);
	set_sges(qprnic_rq_add(rq, wr->wr_id, wr->num_sge), wr->sg_list, wr->num_sge);
	return 0;
}

static int post_receives(struct qplib *hw, struct qplib_wq *rq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&rq->lock, flags);
	for (; wr; wr = wr->next) {
		err = check_room(hw, rq, "post_recv") ?: add_receive(&rq->queue, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
		trace_qprnic_post_recv(hw, rq, wr->wr_id);
	}
	qplib_wq_submit(hw, rq);
	spin_unlock_irqrestore(&rq->lock, flags);
	return err;
}

int qprnic_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;

	if (qp->srq) {
		*bad_wr = wr;
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_REQUEST, "post_recv",
				     "QP %u takes its receives from an SRQ", qp->number);
	}
	if (unlikely(qplib_dead(qp->hw)) && !qprnic_dead_takes_recv(ibqp, wr)) {
		*bad_wr = wr;
		return qprnic_refuse_dead("post_recv");
	}
	return post_receives(qp->hw, &qp->rq, wr, bad_wr);
}

int qprnic_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct qplib *hw = &to_qprnic(ibsrq->device)->hw;

	return post_receives(hw, &to_qprnic_srq(ibsrq)->hw.wq, wr, bad_wr);
}
