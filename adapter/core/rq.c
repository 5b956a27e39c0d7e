// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/rq.h"

#include <inttypes.h>

#include "core/qp_journal.h"

static struct ring *receive_ring(struct qp *qp, struct receive_target target)
{
	return target.srq ? &target.srq->ring : &qp->rq;
}

bool rq_available(struct qp *qp, struct receive_target target)
{
	struct ring *ring = receive_ring(qp, target);

	if (!ring_refresh(ring))
		qp_mark_broken(qp, ring_cause(ring, "receive queue"));
	return ring_posted(ring) != 0;
}

bool rq_take(struct qp *qp, struct receive_target target)
{
	struct ring *ring = receive_ring(qp, target);
	struct qprnic_recv_wqe wqe = { .tag = ring->index };
	const uint8_t *entry;

	if (!rq_available(qp, target) ||
	    (qp->state != QPRNIC_QP_ERROR && injected(qp->nic, withhold_receive, qp)))
		return false;
	entry = ring_entry(ring, ring->index++);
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
		srq_check_limit(target.srq);
	return true;
}

struct cause rq_missing_cause(struct qp *qp, struct receive_target target)
{
	const struct ring *ring = receive_ring(qp, target);

	if (ring_posted(ring))
		return qp->nic->injection;
	if (!target.srq && qp->rq_discarded)
		return cause_new(
			QPRNIC_REASON_NO_RECEIVE,
			"%s has no receive posted; a move to RESET discarded %u, and %u were "
			"used since",
			phrase_qp(qp).text, qp->rq_discarded, ring->index - qp->rq_reset_index);
	return cause_new(QPRNIC_REASON_NO_RECEIVE, "%s has no receive posted%s; %u were used %s",
			 phrase_qp(qp).text, target.srq ? " in its SRQ" : "",
			 ring->index - qp->rq_reset_index,
			 qp->rq_reset_index ? "since its move to RESET" : "so far");
}

static struct cause too_short(const struct qp *qp, uint64_t length, bool whole)
{
	return cause_new(QPRNIC_REASON_RECEIVE_TOO_SHORT,
			 "the receive of %s holds %" PRIu64 " bytes, and the message has %s%" PRIu64
			 "%s",
			 phrase_qp(qp).text, qp->receive.sgl.length, whole ? "" : "at least ",
			 length, qp->type == QPRNIC_QP_UD ? ", of which the GRH takes 40" : "");
}

enum qprnic_wc_status rq_place(struct qp *qp, const struct fragment *fragment)
{
	const struct srq *srq = qp->receive.target.srq;
	struct key_user user = qp_key_user(qp, QPRNIC_ACCESS_LOCAL_WRITE);
	struct receive *receive = &qp->receive;
	uint64_t end = receive->placed + fragment->data->length + fragment->remaining;

	if (srq)
		user.pd = srq->pd;
	if (end > receive->sgl.length || end > QPRNIC_MAX_MESSAGE)
		return qp_blame(qp, QPRNIC_WC_LOCAL_LENGTH,
				too_short(qp, end, fragment->last || fragment->remaining));
	if (sgl_place(&receive->sgl, user, receive->placed, fragment, &qp->cause)) {
		receive->placed += fragment->data->length;
		return QPRNIC_WC_SUCCESS;
	}
	if (qp->cause.reason != QPRNIC_REASON_PAGE_FAULT)
		qp->cause = cause_within(qp->cause, "in the receive of %s", phrase_qp(qp).text);
	return QPRNIC_WC_LOCAL_PROTECTION;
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
	if (cqe->status) {
		count(&qp->counters->resp_cqe_error, 1);
		cqe->reason = qp_report_completion(qp, QPRNIC_CQE_RECV, cqe->status);
	} else {
		cqe->length = qp->receive.placed;
	}
	if (cqe->status == QPRNIC_WC_FLUSHED)
		count(&qp->counters->resp_cqe_flush_error, 1);
	if (cqe->status == QPRNIC_WC_LOCAL_LENGTH)
		count(&qp->counters->resp_local_length_error, 1);

	qp->receive.held = false;
	qp_complete(qp, target.cq, cqe);
	if (target.srq || qp->recv_completions == COMPLETIONS_FLOWING)
		ring_publish(receive_ring(qp, target));
}
