// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Finds buffers that change while the card has them, and pages that their process has lost. */
#include <inttypes.h>
#include <isa-l/crc.h>

#include "observers/strict.h"

/* Any other value in a slot of the checksums is a checksum. */
enum {
	UNCHECKED,
	TAKE_AT_START,
	FIRST_CHECKSUM,
};

/* UNCHECKED if a page is absent. This uses key_map() directly, so it raises no page fault. */
static uint32_t checksum_of(struct qp *qp, const struct send_request *request)
{
	struct pieces pieces;
	uint32_t crc = 0;

	for (uint32_t i = 0; i < request->sgl.count; i++) {
		const struct qprnic_sge *sge = &request->sgl.sge[i];

		for (uint32_t offset = 0; offset < sge->length; offset += pieces.length) {
			pieces_clear(&pieces);
			if (key_map(qp_key_user(qp, 0), sge->key, sge->addr + offset,
				    MIN(sge->length - offset, (uint32_t)MAX_PAYLOAD), &pieces))
				return UNCHECKED;
			for (unsigned int j = 0; j < pieces.count; j++)
				crc = crc32_iscsi(pieces.piece[j].data, (int)pieces.piece[j].length,
						  crc);
		}
	}
	return MAX(crc, (uint32_t)FIRST_CHECKSUM);
}

static uint32_t *checksum_at(const struct qp *qp, uint32_t index)
{
	return &qp->strict->checksums[qprnic_ring_slot(qp->sq.shape, index)];
}

void strict_see_buffer(struct qp *qp, const struct send_request *request)
{
	uint32_t *checksum = checksum_at(qp, qp->strict->seen);
	enum buffer_fate fate = request ? strict_check_order(qp, request) : BUFFER_RACED_FOR;

	if (fate == BUFFER_RACED_FOR || !sends_a_buffer(qp, request))
		*checksum = UNCHECKED;
	else if (fate == BUFFER_FILLED_IN_TIME)
		*checksum = TAKE_AT_START;
	else
		*checksum = checksum_of(qp, request);
}

void strict_start_request(struct qp *qp, const struct send_request *request)
{
	uint32_t *checksum = checksum_at(qp, request->index);

	if (*checksum == TAKE_AT_START)
		*checksum = sends_a_buffer(qp, request) ? checksum_of(qp, request) : UNCHECKED;
}

static bool has_changed(struct qp *qp, const struct send_request *request)
{
	uint32_t posted = *checksum_at(qp, request->index), now;

	if (posted < FIRST_CHECKSUM || !sends_a_buffer(qp, request) || !request->length)
		return false;
	now = checksum_of(qp, request);
	return now != UNCHECKED && now != posted;
}

static void report_change(struct qp *qp, const struct send_request *request)
{
	struct reason reason = reason_new(QPRNIC_REASON_BUFFER_CHANGED,
					  "its %u bytes, the first at %#" PRIx64
					  ", were changed after the post and before the completion",
					  request->length, (uint64_t)request->sgl.sge[0].addr);

	*checksum_at(qp, request->index) = UNCHECKED;
	entry_set_sites(qp->nic,
			qp_journal(qp, reason_about(reason, request->wqe.site),
				   "%s may have sent other data than was posted",
				   request_text(qp, request->index).text),
			request->wqe.site, 0);
}

void strict_check_buffer(struct qp *qp, const struct send_request *request)
{
	if (has_changed(qp, request))
		report_change(qp, request);
}

/*
 * On a slow link a request is under way long after its last byte has left. Elsewhere a program may
 * already have seen the message arrive, and a later read may have filled the buffer again.
 */
void strict_check_delivered(struct qp *qp)
{
	struct send_request request;
	const struct qp *peer;

	if (!link_in_use(&qp->nic->port) || !qp_is_reliable(qp) ||
	    (int32_t)(qp->strict->after_fetch - qp->sq.index) > 0 ||
	    sq_fetch(qp, qp->sq.index - 1, &request).outcome || !has_changed(qp, &request))
		return;
	peer = qp_peer(qp).qp;
	if (!peer || peer->nic != qp->nic)
		report_change(qp, &request);
}

void strict_check_mapping(const struct qp *qp, const struct mr *mr, uint64_t offset,
			  uint64_t length)
{
	uint64_t skew = mr->page_offset % (1U << QPRNIC_MIN_PAGE_SHIFT);
	uint64_t last = (skew + offset + length - 1) >> QPRNIC_MIN_PAGE_SHIFT;

	for (uint64_t page = (skew + offset) >> QPRNIC_MIN_PAGE_SHIFT; page <= last; page++) {
		const uint8_t *bits = dma_translate(&qp->nic->dma, mr->unmapped + page / 8, 1);
		struct reason reason;

		if (!bits || !(__atomic_load_n(bits, __ATOMIC_RELAXED) >> page % 8 & 1))
			continue;
		reason = reason_new(
			QPRNIC_REASON_STALE_REGISTRATION,
			"the page at %#" PRIx64
			" of key %#x%s was unmapped, dropped or replaced after it was registered, "
			"and the card still has the old one",
			mr->iova + MAX(page << QPRNIC_MIN_PAGE_SHIFT, skew + offset) - skew,
			mr->key, owner_text(&mr->owner).text);
		entry_set_sites(qp->nic,
				qp_journal(qp, reason_about(reason, mr->made_at),
					   "used memory that its program no longer has"),
				0, mr->made_at);
		return;
	}
}
