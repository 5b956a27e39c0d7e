// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The verbs of a dead adapter, which has forgotten its RDMA objects in a reset. The RDMA device
 * can be replaced only when every consumer has left it, so these rules must let each one leave:
 *
 * 1. A verb that destroys an object succeeds. Other verbs that need a command fail with -EIO.
 * 2. Every QP is in ERR, whatever state its consumer last saw, and a transition to ERR succeeds.
 * 3. Every request that a QP has taken completes. qplib_fp.c and the provider flush them.
 * 4. A kernel QP refuses a new request with -EIO, unless its consumer needs the completion.
 * 5. Consumers learn of the failure before they learn of the device's removal.
 *
 * The verbs leave much of this undefined. "Heuristic" marks where the driver has to infer what
 * a consumer needs from the way in which it uses the verbs.
 */
#include <linux/iopoll.h>

#include "cm.h"
#include "ib_explain.h"
#include "ib_verbs.h"

/* rdma_cm repeats a connection request after 4.6 s, and only then finds the adapter dead. */
#define CONSUMERS_TIMEOUT_US	(5 * USEC_PER_SEC)
#define CONSUMERS_POLL_US	(10 * USEC_PER_MSEC)

/* Rule 2. The provider explains the error to a process. */
int qprnic_dead_modify_qp(struct ib_qp *ibqp, bool to_error, bool user)
{
	if (!to_error)
		return user ? -EIO : qprnic_refuse_dead("modify_qp");
	/* The drain of a QP with an SRQ waits for this event. */
	if (ibqp->srq)
		qprnic_qp_event(ibqp, IB_EVENT_QP_LAST_WQE_REACHED);
	return 0;
}

/* Rule 3, for a dead adapter's CQEs and the driver's flushes. Two kinds of send are special. */
void qprnic_dead_set_status(const struct qplib_cq *cq, struct qplib_completion *completion)
{
	struct qprnic_cqe *cqe = &completion->cqe;

	if (cqe->kind != QPRNIC_CQE_SEND)
		return;
	/* A MAD fails, since ib_cm takes a flush for its own cancel, and would tell nobody. */
	if (completion->by_driver && completion->qp->number == QPRNIC_GSI_QPN)
		cqe->status = QPRNIC_WC_GENERAL;
	/*
	 * Heuristic: an unpolled success in a CQ that was never armed becomes a flush, as on mlx5.
	 * Its consumer polls lazily, and may have taken the buffer back already, as SRP does.
	 */
	if (cqe->status == QPRNIC_WC_SUCCESS && !cq->was_armed) {
		cqe->status = QPRNIC_WC_FLUSHED;
		cqe->reason = QPRNIC_REASON_CARD_FAILED;
	}
}

/*
 * Rule 4. Initiators need the refusal: NVMe's ignores flushes while it disconnects. A list is
 * taken or refused as a whole, since RDS cannot undo a part of one. These are taken and flushed:
 *
 * - A single empty request, which is how ib_drain_qp() finds the end of a queue.
 * - Heuristic: any request of a QP with max_rdma_ctxs, which only storage targets ask for. A
 *   target such as iSER's frees a command only when its request completes.
 * - Heuristic: the first attempt at a MAD, known by its unused AH, as ib_cm makes one for each.
 *   ib_cm tells its consumer of a failed send, but not of a refused one. Newer kernels ignore the
 *   failure and retry for a minute, unless a retry is refused.
 */
bool qprnic_dead_takes_send(struct ib_qp *ibqp, const struct ib_send_wr *wr)
{
	if (!wr || to_qprnic_qp(ibqp)->has_rdma_ctxs)
		return true;
	if (wr->next)
		return false;
	if (ibqp->qp_type == IB_QPT_GSI && wr->opcode == IB_WR_SEND)
		return !READ_ONCE(to_qprnic_ah(ud_wr(wr)->ah)->used);
	return wr->opcode == IB_WR_RDMA_WRITE && !wr->num_sge;
}

bool qprnic_dead_takes_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr)
{
	return !wr || to_qprnic_qp(ibqp)->has_rdma_ctxs || (!wr->next && !wr->num_sge);
}

/* Rules 3 and 5. */
void qprnic_dead_notify_consumers(struct qprnic_dev *dev)
{
	qplib_flush_all(&dev->hw);
	qprnic_cm_close_all(&dev->cm);
	qprnic_close_user_cqs(&dev->hw);
	qprnic_dispatch_event(dev, IB_EVENT_DEVICE_FATAL, 0);
}

/* Heuristic: an RC QP is connecting if the adapter left it in INIT or RTR, until it goes to ERR. */
static bool is_connecting(const struct qplib_wq *wq)
{
	enum qprnic_qp_state state = qprnic_wq_state(&wq->queue);

	return wq->qp->type == QPRNIC_QP_RC && !READ_ONCE(wq->qp->error_requested) &&
	       (state == QPRNIC_QP_INIT || state == QPRNIC_QP_RTR);
}

static bool consumer_knows(struct qplib_cq *cq)
{
	struct qplib_wq *wq;
	unsigned long flags;
	bool known;

	spin_lock_irqsave(&cq->lock, flags);
	/* Nothing makes a consumer poll a CQ that it has never armed. */
	known = !cq->was_armed || !qplib_cq_has_completions(cq);
	list_for_each_entry(wq, &cq->queues, cq_link)
		known = known && !is_connecting(wq);
	spin_unlock_irqrestore(&cq->lock, flags);
	return known;
}

static bool all_consumers_know(struct qplib *hw)
{
	struct qplib_nq *nq;
	struct qplib_cq *cq;
	unsigned long cqn;
	bool known = true;

	for (nq = hw->nqs; known && nq < hw->nqs + hw->nq_count; nq++) {
		xa_lock_bh(&nq->cqs);
		xa_for_each(&nq->cqs, cqn, cq)
			known = known && consumer_knows(cq);
		xa_unlock_bh(&nq->cqs);
	}
	return known;
}

/*
 * Rule 5. Once told of the removal, NVMe ignores flushed requests, and rdma_cm drops the outcome
 * of a connection attempt. The consumer would then wait for them, and the removal for the consumer.
 */
void qprnic_dead_wait_for_consumers(struct qplib *hw)
{
	bool known;

	flush_work(&hw->event_work);
	read_poll_timeout(all_consumers_know, known, known, CONSUMERS_POLL_US,
			  CONSUMERS_TIMEOUT_US, false, hw);
}
