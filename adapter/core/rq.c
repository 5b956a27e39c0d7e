// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/rq.h"

#include "core/translate.h"

static struct ring *receive_ring(struct qp *qp, struct receive_target target)
{
	return target.srq ? &target.srq->ring : &qp->rq;
}

bool rq_available(struct qp *qp, struct receive_target target)
{
	struct ring *ring = receive_ring(qp, target);

	if (!ring_refresh(ring))
		qp_mark_broken(qp, qp_observe(qp, WHY_BAD_RING, .ring = ring));
	return ring_posted(ring) != 0;
}

static void check_limit(struct srq *srq)
{
	if (ring_posted(&srq->ring) >= srq->limit)
		return;
	srq->limit = 0;
	event_raise(&srq->events, QPRNIC_EVENT_SRQ_LIMIT);
}

static always_inline void take(struct qp *qp, struct receive_target target)
{
	struct ring *ring = receive_ring(qp, target);
	struct qprnic_recv_wqe wqe = { .tag = ring->index };
	const uint8_t *entry = ring_entry(ring, ring->index++);

	if (entry)
		memcpy(&wqe, entry, sizeof(wqe));
	qp->receive.target = target;
	qp->receive.held = true;
	qp->receive.tag = wqe.tag;
	qp->receive.placed = 0;
	qp->receive.wr_id = wqe.wr_id;
	qp->receive.sgl.count = 0;
	qp->receive.sgl.length = 0;
	/* A malformed receive holds nothing, so it ends in a length error. */
	if (entry && wqe.sge_count <= qprnic_rq_max_sges(ring->shape))
		sgl_load(&qp->receive.sgl, entry + sizeof(wqe), wqe.sge_count);
	if (target.srq)
		check_limit(target.srq);
}

struct result rq_take(struct qp *qp, struct receive_target target)
{
	struct reason reason;

	if (!rq_available(qp, target))
		return (struct result){ .outcome = NOT_YET,
					.reason =
						qp_observe(qp, WHY_NO_RECEIVE, .srq = target.srq) };
	if (injected(qp->nic, withhold_receive, qp, &reason))
		return (struct result){ .outcome = NOT_YET, .reason = reason };
	take(qp, target);
	return done();
}

static struct result __attribute__((cold, noinline)) ask_faults(struct qp *qp)
{
	struct reason reason;
	enum qprnic_wc_status status = injected(qp->nic, fail_receive, qp, &reason);

	return status ? failed(status, reason) : done();
}

struct result rq_place(struct qp *qp, const struct fragment *fragment)
{
	const struct srq *srq = qp->receive.target.srq;
	struct key_user user = qp_key_user(qp, QPRNIC_ACCESS_LOCAL_WRITE);
	struct receive *receive = &qp->receive;
	uint64_t end = receive->placed + fragment->data->length + fragment->remaining;
	struct result result;

	if (srq)
		user.pd = srq->pd;
	if (end > receive->sgl.length || end > QPRNIC_MAX_MESSAGE)
		return failed(QPRNIC_WC_LOCAL_LENGTH,
			      qp_observe(qp, WHY_RECEIVE_TOO_SHORT,
					 { end, fragment->last || fragment->remaining }));
	result = place_in_sgl(user, &receive->sgl, receive->placed, fragment);
	if (result.outcome == FAILED && result.verdict != KEY_ABSENT)
		result.reason = qp_observe(qp, WHY_RECEIVE_UNUSABLE, .reason = result.reason);
	else if (qp->nic->faults && !result.outcome && fragment->last)
		result = ask_faults(qp);
	if (!result.outcome)
		receive->placed += fragment->data->length;
	return result;
}

void rq_complete(struct qp *qp, struct qprnic_cqe *cqe)
{
	struct receive_target target = qp->receive.target;

	cqe->qpn = qp->number;
	cqe->tag = qp->receive.tag;
	cqe->kind = QPRNIC_CQE_RECV;
	if (qp->type == QPRNIC_QP_XRC_RECV) {
		cqe->flags |= QPRNIC_CQE_XRC;
		cqe->srq = target.srq->number;
	}
	if (!cqe->status)
		cqe->length = qp->receive.placed;
	qp->receive.held = false;
	qp_complete(qp, target.cq, cqe);
	if (target.srq || qp->recv_completions == COMPLETIONS_FLOWING)
		ring_publish(receive_ring(qp, target));
}

void rq_complete_error(struct qp *qp, enum qprnic_wc_status status, struct reason reason)
{
	count(&qp->counters->resp_cqe_error, 1);
	if (status == QPRNIC_WC_FLUSHED)
		count(&qp->counters->resp_cqe_flush_error, 1);
	if (status == QPRNIC_WC_LOCAL_LENGTH)
		count(&qp->counters->resp_local_length_error, 1);
	reason = qp_observe(qp, NOTE_RECEIVE_FAILED, { status }, .reason = reason);
	rq_complete(qp, &(struct qprnic_cqe){ .status = status, .reason = reason.vendor_err });
}

bool rq_flush_next(struct qp *qp)
{
	if (!rq_available(qp, rq_own_target(qp)))
		return false;
	take(qp, rq_own_target(qp));
	rq_complete_error(qp, QPRNIC_WC_FLUSHED, qp->failure);
	return true;
}

struct result rq_receive(struct key_user sender, const struct fragment *fragment,
			 struct qprnic_cqe *cqe)
{
	bool invalidates = cqe->flags & QPRNIC_CQE_INVALIDATED;
	struct result result = invalidates ? check_invalidation(sender, cqe->key) : done();
	struct qp *qp = sender.qp;

	if (!result.outcome && !qp->receive.held)
		result = rq_take(qp, rq_own_target(qp));
	if (!result.outcome)
		result = rq_place(qp, fragment);
	if (result.outcome || !fragment->last)
		return result;
	if (invalidates)
		key_invalidate(qp->nic, cqe->key);
	rq_complete(qp, cqe);
	return done();
}
