// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What a QP and its CQs are waiting for, and why that does not come. */
#include "observers/congestion.h"
#include "observers/wording.h"

enum {
	MAX_UNSIGNALLED = 1024
};

enum cq_arming cq_arming(const struct cq *cq)
{
	uint32_t any = qprnic_load_acquire(&cq->ring.control->arm);
	uint32_t solicited = qprnic_load_acquire(&cq->ring.control->arm_solicited);

	if (any != cq->ring.arm)
		return CQ_ARMED;
	if (solicited != cq->arm_solicited)
		return CQ_ARMED_FOR_SOLICITED;
	return any || solicited ? CQ_FIRED : CQ_NEVER_ARMED;
}

uint32_t qp_unsignalled(const struct qp *qp)
{
	uint32_t most = MIN(MIN(qp->sq.index, qprnic_ring_depth(qp->sq.shape)), MAX_UNSIGNALLED);
	uint32_t count = 0;

	if ((qp->flags & QPRNIC_QP_SIGNAL_ALL) || qp->state != QPRNIC_QP_RTS ||
	    ring_outstanding(&qp->sq))
		return 0;
	for (; count < most; count++) {
		const struct qprnic_send_wqe *wqe = ring_entry(&qp->sq, qp->sq.index - 1 - count);

		if (!wqe || (wqe->flags & QPRNIC_WQE_SIGNALED))
			break;
	}
	return count;
}

/* Why the completions in a CQ bring no event. A CQ that was never armed is simply polled. */
static struct reason no_event(const struct cq *cq)
{
	uint32_t held = cq ? ring_untaken(&cq->ring) : 0;
	struct short_text holding;

	if (!held)
		return (struct reason){};
	if (cq->failed)
		return reason_new(QPRNIC_REASON_CQ_OVERRUN,
				  "CQ %u has overrun, and takes no more completions", cq->number);
	holding = text_of("CQ %u holds %u completion%s", cq->number, held, held == 1 ? "" : "s");
	switch (cq_arming(cq)) {
	case CQ_ARMED:
		return reason_new(
			QPRNIC_REASON_LOST_EVENT,
			"%s from before it was armed, and only a later one brings an event",
			holding.text);
	case CQ_ARMED_FOR_SOLICITED:
		return reason_new(QPRNIC_REASON_UNSOLICITED,
				  "%s, and is armed only for a later message that is solicited",
				  holding.text);
	case CQ_FIRED:
		return reason_new(QPRNIC_REASON_NOT_ARMED,
				  "%s, and has not been armed since its last event", holding.text);
	default:
		return (struct reason){};
	}
}

static void view_idle(const struct qp *qp, struct qp_view *view)
{
	struct reason reason = {};

	if (qp->receive.held && qp_is_reliable(qp))
		view->waits_for = text_of("the rest of a message");
	else if (ring_outstanding(qp->srq ? &qp->srq->ring : &qp->rq))
		view->waits_for = text_of("a message");
	if (qp->flags & QPRNIC_QP_PRIVILEGED)
		return;
	reason = no_event(qp->recv_cq);
	if (!reason.number)
		reason = no_event(qp->send_cq);
	if (!reason.number && nic_is_roce(qp->nic))
		reason = roce_peer_gone(qp);
	view->reason = reason;
}

struct qp_peer qp_peer(const struct qp *qp)
{
	return nic_is_roce(qp->nic) ? roce_qp_peer(qp) : iwarp_qp_peer(qp);
}

/* False unless the QP has work that congestion holds back, and nothing worse is wrong. */
static bool view_congestion(const struct qp *qp, struct qp_view *view)
{
	struct hindrance hindrance = qp_hindrance(qp);

	if (!(hindrance.is_paused || hindrance.rate_limit) ||
	    !(ring_posted(&qp->sq) || qp->waiter.waits_at) ||
	    (view->reason.number && view->reason.number != QPRNIC_REASON_PAUSED))
		return false;
	view->reason = hindrance_reason(qp);
	if (hindrance.is_paused)
		view->waits_for = text_of("the end of a pause");
	else if (!*view->waits_for.text)
		view->waits_for = text_of("its next turn under DCQCN");
	return true;
}

struct qp_view qp_view(const struct qp *qp)
{
	struct qp_view view = {};
	bool stopped = qp->state == QPRNIC_QP_ERROR || qp->state == QPRNIC_QP_SQE;

	if (nic_is_roce(qp->nic))
		roce_view_qp(qp, &view);
	else
		iwarp_view_qp(qp, &view);
	if (stopped)
		view.reason = qp->failure;
	else if (view_congestion(qp, &view) || *view.waits_for.text)
		return view;
	else if (!ring_outstanding(&qp->sq))
		view_idle(qp, &view);
	else if (qp->state != QPRNIC_QP_RTS)
		view.waits_for = text_of("a move to RTS");
	else if (ask_strict(qp, holds_request, qp->sq.index))
		view.waits_for = text_of("the end of the strict card's delay");
	else
		view.waits_for = text_of(qp->task.awake ? "its turn" : "a doorbell");
	return view;
}
