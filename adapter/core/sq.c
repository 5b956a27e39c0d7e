// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/sq.h"

#include "core/translate.h"

enum {
	KNOWN_WQE_FLAGS =
		QPRNIC_WQE_SIGNALED | QPRNIC_WQE_FENCE | QPRNIC_WQE_SOLICITED | QPRNIC_WQE_INLINE
};

static struct result __attribute__((cold)) malformed(struct qp *qp, enum fact flaw,
						     unsigned int value)
{
	return failed(QPRNIC_WC_LOCAL_OPERATION, qp_observe(qp, flaw, { value }));
}

struct result sq_wqe_changed(struct qp *qp)
{
	return malformed(qp, WHY_WQE_CHANGED, 0);
}

static inline struct result check_length(struct qp *qp, const struct send_request *request)
{
	uint64_t length = request->sgl.length;

	if (request_in(request, QPRNIC_WQES_ATOMIC) && length != sizeof(uint64_t))
		return failed(QPRNIC_WC_LOCAL_LENGTH,
			      qp_observe(qp, WHY_ATOMIC_LENGTH, { length }));
	if (length > QPRNIC_MAX_MESSAGE)
		return failed(QPRNIC_WC_LOCAL_LENGTH,
			      qp_observe(qp, WHY_MESSAGE_TOO_LONG, { length, QPRNIC_MAX_MESSAGE }));
	return done();
}

static struct result fetch_payload(struct qp *qp, const void *payload, struct send_request *request)
{
	const struct qprnic_send_wqe *wqe = &request->wqe;

	if (wqe->flags & QPRNIC_WQE_INLINE) {
		if (request_in(request, QPRNIC_WQES_FETCHING) ||
		    wqe->inline_length > qprnic_sq_max_inline(qp->sq.shape))
			return malformed(qp, WHY_WQE_INLINE_LENGTH, wqe->inline_length);
		memcpy(request->inline_data, payload, wqe->inline_length);
		request->length = wqe->inline_length;
		return done();
	}
	if (wqe->sge_count > qprnic_sq_max_sges(qp->sq.shape))
		return malformed(qp, WHY_WQE_SGE_COUNT, wqe->sge_count);
	sgl_load(&request->sgl, payload, wqe->sge_count);
	request->length = request->sgl.length;
	return check_length(qp, request);
}

struct result sq_fetch(struct qp *qp, uint32_t index, struct send_request *request)
{
	const uint8_t *entry = ring_entry(&qp->sq, index);

	if (!entry)
		return malformed(qp, WHY_SQ_OUTSIDE_MEMORY, 0);
	memcpy(&request->wqe, entry, sizeof(request->wqe));
	if (!request_in(request, qp->opcodes))
		return malformed(qp, WHY_WQE_OPCODE, request->wqe.opcode);
	if (request->wqe.flags & ~KNOWN_WQE_FLAGS)
		return malformed(qp, WHY_WQE_FLAGS, request->wqe.flags);
	request->length = 0;
	request->index = index;
	if (request_in(request, QPRNIC_WQES_NO_PAYLOAD))
		return done();
	return fetch_payload(qp, entry + sizeof(request->wqe), request);
}

/* The check comes second, since it needs pages that only the translation asks for. */
static struct result __attribute__((noinline)) map_strictly(struct qp *qp,
							    const struct send_request *request,
							    uint32_t offset, uint32_t length,
							    struct pieces *pieces)
{
	struct result result =
		translate_sgl(qp_key_user(qp, 0), &request->sgl, offset, length, pieces);

	if (!result.outcome && offset + length == request->length)
		qp->nic->strict->finish_buffer(qp, request);
	return result;
}

struct result sq_map(struct qp *qp, struct send_request *request, uint32_t offset, uint32_t length,
		     struct pieces *pieces)
{
	if (!(request->wqe.flags & QPRNIC_WQE_INLINE))
		return qp->strict ? map_strictly(qp, request, offset, length, pieces) :
				    translate_sgl(qp_key_user(qp, 0), &request->sgl, offset, length,
						  pieces);
	pieces_add(pieces, request->inline_data + offset, length);
	return done();
}

struct result sq_invalidate(struct qp *qp, uint32_t key)
{
	struct result result = check_invalidation(qp_key_user(qp, 0), key);

	if (!result.outcome)
		key_invalidate(qp->nic, key);
	return result;
}

static void count_error(union qprnic_counter_set *counters, enum qprnic_wc_status status)
{
	count(&counters->req_cqe_error, 1);
	if (status == QPRNIC_WC_FLUSHED)
		count(&counters->req_cqe_flush_error, 1);
	else if (status == QPRNIC_WC_REMOTE_ACCESS)
		count(&counters->req_remote_access_errors, 1);
	else if (status == QPRNIC_WC_REMOTE_INVALID)
		count(&counters->req_remote_invalid_request, 1);
	else if (status == QPRNIC_WC_RNR_EXCEEDED)
		count(&counters->req_rnr_retries_exceeded, 1);
	else if (status == QPRNIC_WC_RETRY_EXCEEDED)
		count(&counters->req_transport_retries_exceeded, 1);
}

static bool is_signaled(const struct qp *qp, uint32_t index)
{
	const uint8_t *entry = ring_entry(&qp->sq, index);

	return (qp->flags & QPRNIC_QP_SIGNAL_ALL) || !entry ||
	       (entry[offsetof(struct qprnic_send_wqe, flags)] & QPRNIC_WQE_SIGNALED);
}

static inline void push(struct qp *qp, uint32_t index, enum qprnic_wc_status status,
			uint8_t vendor_err)
{
	struct qprnic_cqe cqe = {
		.qpn = qp->number,
		.tag = index,
		.kind = QPRNIC_CQE_SEND,
		.status = status,
		.reason = vendor_err,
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

void sq_push_completions(struct qp *qp, uint32_t first)
{
	while (first != qp->sq.index)
		push(qp, first++, QPRNIC_WC_SUCCESS, 0);
	publish(qp);
}

void sq_complete(struct qp *qp)
{
	uint32_t index = qp->sq.index;

	tell_trace(request_ends, qp, QPRNIC_WC_SUCCESS);
	qp->sq.index++;
	if (qp->activity.is_timing || qp->activity.has_work)
		activity_completed(qp, index);
	if (qp->strict) {
		qp->nic->strict->delay_completion(qp);
		return;
	}
	push(qp, index, QPRNIC_WC_SUCCESS, 0);
	publish(qp);
}

void sq_complete_error(struct qp *qp, struct result failure)
{
	struct reason reason;

	tell_strict(qp, fail_request);
	count_error(qp->counters, failure.status);
	reason = qp_observe(qp, NOTE_SEND_FAILED, { failure.status }, .reason = failure.reason);
	tell_faults(qp->nic, request_failed, qp);
	tell_trace(request_ends, qp, failure.status);
	push(qp, qp->sq.index++, failure.status, reason.vendor_err);
	publish(qp);
}
