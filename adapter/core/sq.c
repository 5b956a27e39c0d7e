// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/sq.h"

#include <inttypes.h>

#include "core/qp_journal.h"
#include "core/strict.h"

enum {
	KNOWN_WQE_FLAGS =
		QPRNIC_WQE_SIGNALED | QPRNIC_WQE_FENCE | QPRNIC_WQE_SOLICITED | QPRNIC_WQE_INLINE
};

static enum qprnic_wc_status malformed(struct qp *qp, const char *field, unsigned int value)
{
	return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
			cause_new(QPRNIC_REASON_BAD_WQE,
				  "the WQE has %s %u, which this %s QP refuses", field, value,
				  qprnic_type_name(qp->type)));
}

enum qprnic_wc_status sq_blame_change(struct qp *qp)
{
	return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
			cause_new(QPRNIC_REASON_BAD_WQE, "the WQE has changed since it was sent"));
}

static enum qprnic_wc_status check_length(struct qp *qp, const struct send_request *request)
{
	uint64_t length = request->sgl.length;

	if (request_in(request, QPRNIC_WQES_ATOMIC) && length != sizeof(uint64_t))
		return qp_blame(qp, QPRNIC_WC_LOCAL_LENGTH,
				cause_new(QPRNIC_REASON_BAD_ATOMIC,
					  "its SGEs hold %" PRIu64 " bytes, and not 8", length));
	if (length > QPRNIC_MAX_MESSAGE)
		return qp_blame(qp, QPRNIC_WC_LOCAL_LENGTH,
				cause_new(QPRNIC_REASON_TOO_LONG,
					  "it has %" PRIu64 " bytes, and the limit is %d", length,
					  QPRNIC_MAX_MESSAGE));
	return QPRNIC_WC_SUCCESS;
}

static enum qprnic_wc_status fetch_payload(struct qp *qp, const void *payload,
					   struct send_request *request)
{
	const struct qprnic_send_wqe *wqe = &request->wqe;

	if (wqe->flags & QPRNIC_WQE_INLINE) {
		if (request_in(request, QPRNIC_WQES_FETCHING) ||
		    wqe->inline_length > qprnic_sq_max_inline(qp->sq.shape))
			return malformed(qp, "the inline length", wqe->inline_length);
		memcpy(request->inline_data, payload, wqe->inline_length);
		request->length = wqe->inline_length;
		return QPRNIC_WC_SUCCESS;
	}
	if (wqe->sge_count > qprnic_sq_max_sges(qp->sq.shape))
		return malformed(qp, "the SGE count", wqe->sge_count);
	sgl_load(&request->sgl, payload, wqe->sge_count);
	request->length = request->sgl.length;
	return check_length(qp, request);
}

enum qprnic_wc_status sq_fetch(struct qp *qp, uint32_t index, struct send_request *request)
{
	const uint8_t *entry = ring_entry(&qp->sq, index);

	if (!entry)
		return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
				cause_new(QPRNIC_REASON_BAD_DMA,
					  "the send queue is not in the guest's memory"));
	memcpy(&request->wqe, entry, sizeof(request->wqe));
	if (!request_in(request, qp->opcodes))
		return malformed(qp, "the opcode", request->wqe.opcode);
	if (request->wqe.flags & ~KNOWN_WQE_FLAGS)
		return malformed(qp, "the flags", request->wqe.flags);
	request->length = 0;
	if (request_in(request, QPRNIC_WQES_NO_PAYLOAD))
		return QPRNIC_WC_SUCCESS;
	return fetch_payload(qp, entry + sizeof(request->wqe), request);
}

bool sq_map(struct qp *qp, struct send_request *request, uint32_t offset, uint32_t length,
	    struct pieces *pieces)
{
	if (request->wqe.flags & QPRNIC_WQE_INLINE)
		return pieces_add(pieces, request->inline_data + offset, length);
	return sgl_map(&request->sgl, qp_key_user(qp, 0), offset, length, pieces, &qp->cause);
}

enum qprnic_wc_status sq_invalidate(struct qp *qp, uint32_t key)
{
	if (qp_may_invalidate(qp, 0, key))
		return QPRNIC_WC_MEMORY_MANAGEMENT;
	key_invalidate(qp->nic, key);
	return QPRNIC_WC_SUCCESS;
}

static void count_error(union qprnic_counter_set *counters, enum qprnic_wc_status status)
{
	count(&counters->req_cqe_error, 1);
	switch (status) {
	case QPRNIC_WC_FLUSHED:
		count(&counters->req_cqe_flush_error, 1);
		break;
	case QPRNIC_WC_REMOTE_ACCESS:
		count(&counters->req_remote_access_errors, 1);
		break;
	case QPRNIC_WC_REMOTE_INVALID:
		count(&counters->req_remote_invalid_request, 1);
		break;
	case QPRNIC_WC_RNR_EXCEEDED:
		count(&counters->req_rnr_retries_exceeded, 1);
		break;
	case QPRNIC_WC_RETRY_EXCEEDED:
		count(&counters->req_transport_retries_exceeded, 1);
		break;
	default:
		break;
	}
}

static bool is_signaled(const struct qp *qp, uint32_t index)
{
	const uint8_t *entry = ring_entry(&qp->sq, index);

	return (qp->flags & QPRNIC_QP_SIGNAL_ALL) || !entry ||
	       (entry[offsetof(struct qprnic_send_wqe, flags)] & QPRNIC_WQE_SIGNALED);
}

static void push(struct qp *qp, uint32_t index, enum qprnic_wc_status status, uint8_t reason)
{
	struct qprnic_cqe cqe = {
		.qpn = qp->number,
		.tag = index,
		.kind = QPRNIC_CQE_SEND,
		.status = status,
		.reason = reason,
	};

	if (status || is_signaled(qp, index))
		qp_complete(qp, qp->send_cq, &cqe);
}

/* A driver that takes over from a dead adapter flushes from our index, so that follows the CQEs. */
static void publish(struct qp *qp)
{
	if (qp->send_completions == COMPLETIONS_FLOWING && !qp->send_cq->failed)
		ring_publish(&qp->sq);
}

void sq_report(struct qp *qp)
{
	while (qp->strict->reported != qp->sq.index)
		push(qp, qp->strict->reported++, QPRNIC_WC_SUCCESS, QPRNIC_NO_REASON);
	publish(qp);
}

void sq_complete(struct qp *qp, enum qprnic_wc_status status)
{
	uint8_t reason = QPRNIC_NO_REASON;

	if (qp->strict && !status) {
		qp->sq.index++;
		strict_defer_report(qp);
		return;
	}
	if (qp->strict) {
		sq_report(qp);
		qp->strict->reported++;
	}
	if (status) {
		count_error(qp->counters, status);
		reason = qp_report_completion(qp, QPRNIC_CQE_SEND, status);
		tell_hooks(qp->nic, request_failed, qp);
	}
	push(qp, qp->sq.index++, status, reason);
	publish(qp);
}
