// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Finds requests that depend on an earlier read or atomic, and do not wait for it. */
#include <inttypes.h>

#include "observers/strict.h"

/* These bound the work for one WQE. */
enum {
	MAX_LOOK_BACK = 256,
	MAX_TRANSLATIONS = 64,
};

enum overlap {
	APART,
	UNKNOWN,
	OVERLAPPING,
};

static bool ranges_meet(uint64_t one, uint64_t one_length, uint64_t other, uint64_t other_length)
{
	return one_length && other_length &&
	       (one < other ? other - one < one_length : one - other < other_length);
}

static bool translate_sge(struct qp *qp, const struct qprnic_sge *sge, struct pieces *pieces)
{
	pieces_clear(pieces);
	return sge->length <= MAX_PAYLOAD &&
	       !key_map(qp_key_user(qp, 0), sge->key, sge->addr, sge->length, pieces);
}

/* Two MRs can cover the same memory, under the same addresses or under others. */
static enum overlap sges_overlap(struct qp *qp, const struct qprnic_sge *one,
				 const struct qprnic_sge *other, int *translations)
{
	struct pieces ones, others;

	if (one->key == other->key)
		return ranges_meet(one->addr, one->length, other->addr, other->length) ?
			       OVERLAPPING :
			       APART;
	if (++*translations > MAX_TRANSLATIONS || !translate_sge(qp, one, &ones) ||
	    !translate_sge(qp, other, &others))
		return UNKNOWN;
	for (const struct piece *a = ones.piece; a < ones.piece + ones.count; a++)
		for (const struct piece *b = others.piece; b < others.piece + others.count; b++)
			if (ranges_meet((uintptr_t)a->data, a->length, (uintptr_t)b->data,
					b->length))
				return OVERLAPPING;
	return APART;
}

static enum overlap buffers_overlap(struct qp *qp, const struct sgl *one, const struct sgl *other,
				    int *translations)
{
	enum overlap most = APART;

	for (uint32_t i = 0; i < one->count; i++) {
		for (uint32_t j = 0; j < other->count; j++) {
			enum overlap found =
				sges_overlap(qp, &one->sge[i], &other->sge[j], translations);

			most = MAX(most, found);
		}
	}
	return most;
}

/* How many of the peer's bytes a request changes. */
static uint32_t remote_change(const struct send_request *request)
{
	if (request_in(request, QPRNIC_WQES_ATOMIC | 1 << QPRNIC_WQE_ATOMIC_WRITE))
		return sizeof(uint64_t);
	if (request_in(request, 1 << QPRNIC_WQE_WRITE | 1 << QPRNIC_WQE_WRITE_IMM))
		return request->length;
	return 0;
}

/* The peer may carry out a later request before it has read what a read asks for. */
static const char *remote_hazard(const struct send_request *read, const struct send_request *later)
{
	const struct qprnic_wqe_rdma *source = &read->wqe.rdma, *target = &later->wqe.rdma;

	if (!request_is_read(read) || !read->length)
		return NULL;
	if (later->wqe.opcode == QPRNIC_WQE_SEND_INV && later->wqe.key == source->key)
		return "it invalidates the rkey of";
	if (target->key == source->key &&
	    ranges_meet(source->addr, read->length, target->addr, remote_change(later)))
		return "it overwrites the source of";
	return NULL;
}

static void report(struct qp *qp, const struct send_request *request, uint32_t earlier,
		   const char *hazard)
{
	struct reason reason =
		reason_new(QPRNIC_REASON_MISSING_FENCE, "%s an earlier %s which has not completed",
			   hazard, request_text(qp, earlier).text);

	entry_set_sites(qp->nic,
			qp_journal(qp, reason_about(reason, request->wqe.site),
				   "%s was posted without a fence",
				   request_text(qp, request->index).text),
			request->wqe.site, 0);
}

enum buffer_fate strict_check_order(struct qp *qp, const struct send_request *request)
{
	const struct strict_qp *strict = qp->strict;
	uint32_t fetches = strict->after_fetch - qp->sq.index;
	bool has_fence = strict->fence != qp->sq.index;
	bool may_be_filled = has_fence && fetches > MAX_LOOK_BACK;
	int translations = 0;

	if ((qp->flags & QPRNIC_QP_PRIVILEGED) ||
	    !(request_in(request, SENDS_A_BUFFER) || remote_change(request)))
		return BUFFER_UNTOUCHED;
	for (uint32_t back = 1; back <= MIN(fetches, (uint32_t)MAX_LOOK_BACK); back++) {
		uint32_t index = strict->after_fetch - back;
		bool is_fenced = (int32_t)(index - strict->fence) < 0;
		enum overlap overlap = APART;
		struct send_request fetch;
		const char *hazard;

		if (sq_fetch(qp, index, &fetch).outcome ||
		    !request_in(&fetch, QPRNIC_WQES_FETCHING))
			continue;
		if (sends_a_buffer(qp, request))
			overlap = buffers_overlap(qp, &fetch.sgl, &request->sgl, &translations);
		may_be_filled |= is_fenced && overlap != APART;
		hazard = overlap == OVERLAPPING ? "it sends the buffer of" :
						  remote_hazard(&fetch, request);
		if (!is_fenced && hazard) {
			report(qp, request, index, hazard);
			return BUFFER_RACED_FOR;
		}
	}
	return may_be_filled ? BUFFER_FILLED_IN_TIME : BUFFER_UNTOUCHED;
}
