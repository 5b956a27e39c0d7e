// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/sq.h"

enum {
	KNOWN_WQE_FLAGS =
		QPRNIC_WQE_SIGNALED | QPRNIC_WQE_FENCE | QPRNIC_WQE_SOLICITED | QPRNIC_WQE_INLINE
};

static enum qprnic_wc_status fetch_payload(const struct qp *qp, const void *payload,
					   struct send_request *request)
{
	const struct qprnic_send_wqe *wqe = &request->wqe;

	if (wqe->flags & QPRNIC_WQE_INLINE) {
		if (request_in(request, QPRNIC_WQES_FETCHING) ||
		    wqe->inline_length > qprnic_sq_max_inline(qp->sq.shape))
			return QPRNIC_WC_LOCAL_OPERATION;
		memcpy(request->inline_data, payload, wqe->inline_length);
		request->length = wqe->inline_length;
		return QPRNIC_WC_SUCCESS;
	}
	if (wqe->sge_count > qprnic_sq_max_sges(qp->sq.shape))
		return QPRNIC_WC_LOCAL_OPERATION;
	sgl_load(&request->sgl, payload, wqe->sge_count);
	if (request_in(request, QPRNIC_WQES_ATOMIC) ? request->sgl.length != sizeof(uint64_t) :
						      request->sgl.length > QPRNIC_MAX_MESSAGE)
		return QPRNIC_WC_LOCAL_LENGTH;
	request->length = request->sgl.length;
	return QPRNIC_WC_SUCCESS;
}

enum qprnic_wc_status sq_fetch(const struct qp *qp, uint32_t index, struct send_request *request)
{
	const uint8_t *entry = ring_entry(&qp->sq, index);

	if (!entry)
		return QPRNIC_WC_LOCAL_OPERATION;
	memcpy(&request->wqe, entry, sizeof(request->wqe));
	if (!request_in(request, qp->opcodes) || (request->wqe.flags & ~KNOWN_WQE_FLAGS))
		return QPRNIC_WC_LOCAL_OPERATION;
	request->length = 0;
	if (request_in(request, QPRNIC_WQES_NO_PAYLOAD))
		return QPRNIC_WC_SUCCESS;
	return fetch_payload(qp, entry + sizeof(request->wqe), request);
}

bool sq_map(const struct qp *qp, struct send_request *request, uint32_t offset, uint32_t length,
	    struct pieces *pieces)
{
	if (request->wqe.flags & QPRNIC_WQE_INLINE)
		return pieces_add(pieces, request->inline_data + offset, length);
	return sgl_map(&request->sgl, qp_key_user(qp, 0), offset, length, pieces);
}

enum qprnic_wc_status sq_invalidate(const struct qp *qp, uint32_t key)
{
	if (key_may_invalidate(qp_key_user(qp, 0), key))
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

static bool oldest_is_signaled(const struct qp *qp)
{
	const uint8_t *entry = ring_entry(&qp->sq, qp->sq.index);

	return (qp->flags & QPRNIC_QP_SIGNAL_ALL) || !entry ||
	       (entry[offsetof(struct qprnic_send_wqe, flags)] & QPRNIC_WQE_SIGNALED);
}

void sq_complete(struct qp *qp, enum qprnic_wc_status status)
{
	struct qprnic_cqe cqe = {
		.qpn = qp->number,
		.tag = qp->sq.index,
		.kind = QPRNIC_CQE_SEND,
		.status = status,
	};

	if (status) {
		count_error(qp->counters, status);
		tell_hooks(qp->nic, request_failed, qp);
	}
	if ((status || oldest_is_signaled(qp)) && qp->send_completions == COMPLETIONS_FLOWING &&
	    !cq_push(qp->send_cq, &cqe, qp->counters))
		qp_lose_completions(qp, &qp->send_completions);
	qp->sq.index++;
	/* A driver that takes over from a dead adapter flushes from here, so it follows the CQEs. */
	if (qp->send_completions == COMPLETIONS_FLOWING && !qp->send_cq->failed)
		ring_publish(&qp->sq);
}
