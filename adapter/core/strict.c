// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/strict.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdlib.h>

#include "base/util.h"
#include "core/late_write.h"
#include "core/qp_journal.h"

/* An emulated guest can take this long from a post to its next line. */
#define FIRST_HOLD (100 * MILLISECONDS)
#define LONGEST_DELAY (200 * MICROSECONDS)
#define LONGEST_REORDER (50 * MICROSECONDS)

enum {
	WQES_PER_LOOK = 16,
	CHECKED_BYTES = 64 << 10,
	SENDS_A_BUFFER = ~(QPRNIC_WQES_FETCHING | QPRNIC_WQES_NO_PAYLOAD),
};

static uint64_t random_below(struct nic *nic, uint64_t limit)
{
	return (uint64_t)nrand48(nic->strict_random) % limit;
}

static void stop_awaiting_poll(struct strict_qp *strict)
{
	if (strict->awaits_poll)
		LIST_REMOVE(strict, link);
	strict->awaits_poll = false;
}

static void release(struct timer *timer)
{
	struct strict_qp *strict = container_of(timer, struct strict_qp, release);

	/* A program that waits in some other way must not be slowed by that much each time. */
	if (strict->awaits_poll)
		strict->longest_hold = MAX(strict->longest_hold / 2, LONGEST_DELAY);
	stop_awaiting_poll(strict);
	strict->released = strict->seen;
	task_wake(&strict->qp->task);
}

static void report(struct timer *timer)
{
	sq_report(container_of(timer, struct strict_qp, report)->qp);
}

bool strict_create(struct qp *qp)
{
	size_t depth = qprnic_ring_depth(qp->sq.shape);

	/* The kernel's connection manager is no program under test, and XRC_RECV posts nothing. */
	if (!qp->nic->strict || qp->number == QPRNIC_GSI_QPN || qp->type == QPRNIC_QP_XRC_RECV)
		return true;
	qp->strict = calloc(1, sizeof(*qp->strict) + depth * sizeof(qp->strict->checksums[0]));
	if (!qp->strict)
		return false;
	qp->strict->qp = qp;
	qp->strict->longest_hold = FIRST_HOLD;
	qp->strict->release.expired = release;
	qp->strict->report.expired = report;
	return true;
}

void strict_restart(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;

	stop_awaiting_poll(strict);
	timer_cancel(&strict->release);
	timer_cancel(&strict->report);
	strict->reported = strict->released = strict->seen = strict->fence = qp->sq.index;
}

void strict_destroy(struct qp *qp)
{
	if (qp->strict)
		strict_restart(qp);
	free(qp->strict);
}

/* Of its first CHECKED_BYTES, or zero. The kernel sends pages of files that may change meanwhile. */
static uint32_t checksum_of(struct qp *qp, struct send_request *request)
{
	struct pieces pieces;
	uint32_t crc = 0;

	pieces_clear(&pieces);
	if ((qp->flags & QPRNIC_QP_PRIVILEGED) || !request_in(request, SENDS_A_BUFFER) ||
	    (request->wqe.flags & QPRNIC_WQE_INLINE) ||
	    !sq_map(qp, request, 0, MIN(request->length, (uint32_t)CHECKED_BYTES), &pieces))
		return 0;
	for (unsigned int i = 0; i < pieces.count; i++)
		crc = crc32_iscsi(pieces.piece[i].data, (int)pieces.piece[i].length, crc);
	return crc ?: 1;
}

static uint32_t *checksum_at(const struct qp *qp, uint32_t index)
{
	return &qp->strict->checksums[qprnic_ring_slot(qp->sq.shape, index)];
}

/*
 * A fence is how a program sends what an earlier read brings, and requests start in order. So the
 * buffer of any request from the fence on may change until all before the fence is complete.
 */
static void see_next(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;
	struct send_request request;
	bool sound = !sq_fetch(qp, strict->seen, &request);

	if (sound && (request.wqe.flags & QPRNIC_WQE_FENCE))
		strict->fence = strict->seen;
	*checksum_at(qp, strict->seen++) =
		sound && strict->fence == qp->sq.index ? checksum_of(qp, &request) : 0;
}

static void catch_up(const struct qp *qp, uint32_t *mark)
{
	if ((int32_t)(*mark - qp->sq.index) < 0)
		*mark = qp->sq.index;
}

static void hold(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;

	if (strict->release.pending)
		return;
	strict->awaits_poll = !(qp->flags & QPRNIC_QP_PRIVILEGED) && !strict->polled;
	if (strict->awaits_poll)
		LIST_INSERT_HEAD(&qp->nic->held_qps, strict, link);
	timer_start(&strict->release, strict->awaits_poll ? strict->longest_hold :
							    random_below(qp->nic, LONGEST_DELAY));
}

bool strict_look(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;

	/* A flush takes no notice of the marks. */
	catch_up(qp, &strict->released);
	catch_up(qp, &strict->seen);
	catch_up(qp, &strict->fence);
	for (int i = 0; i < WQES_PER_LOOK && strict->seen != qp->sq.host_index; i++)
		see_next(qp);
	if (strict->released != strict->seen)
		hold(qp);
	return strict->seen != qp->sq.host_index;
}

void strict_doorbell(struct qp *qp)
{
	qp->strict->polled = false;
	/* The poster waits for this, so it cannot have touched its buffers again. */
	if (qp->state != QPRNIC_QP_RESET && ring_refresh(&qp->sq))
		strict_look(qp);
	task_wake(&qp->task);
}

void strict_release_page(struct nic *nic, unsigned int page)
{
	struct strict_qp *strict = LIST_FIRST(&nic->held_qps), *next;

	for (; strict; strict = next) {
		next = LIST_NEXT(strict, link);
		if (strict->qp->doorbell_page != page)
			continue;
		stop_awaiting_poll(strict);
		strict->polled = true;
		timer_start(&strict->release, random_below(nic, LONGEST_DELAY));
	}
}

void strict_check_buffer(struct qp *qp, uint32_t index, struct send_request *request)
{
	uint32_t posted = *checksum_at(qp, index);
	uint32_t now = posted ? checksum_of(qp, request) : 0;

	if (now && now != posted)
		qp_report(
			qp,
			cause_new(QPRNIC_REASON_BUFFER_CHANGED,
				  "its %u bytes, the first at %#" PRIx64
				  ", were changed after the post and before the card had read them",
				  request->length, (uint64_t)request->sgl.sge[0].addr),
			"%s sent other data than was posted", phrase_request(qp, index).text);
}

void strict_defer_report(struct qp *qp)
{
	if (!qp->strict->report.pending)
		timer_start(&qp->strict->report, random_below(qp->nic, LONGEST_DELAY));
}

void strict_check_mapping(struct key_user user, const struct mr *mr, uint64_t offset,
			  uint64_t length)
{
	uint64_t skew = mr->page_offset % (1U << QPRNIC_MIN_PAGE_SHIFT);
	uint64_t last = (skew + offset + length - 1) >> QPRNIC_MIN_PAGE_SHIFT;
	const struct qp *qp = table_get(&user.nic->qps, user.qpn);

	for (uint64_t page = (skew + offset) >> QPRNIC_MIN_PAGE_SHIFT; page <= last; page++) {
		const uint8_t *bits = dma_translate(&user.nic->dma, mr->unmapped + page / 8, 1);

		if (!bits || !(__atomic_load_n(bits, __ATOMIC_RELAXED) >> page % 8 & 1))
			continue;
		qp_report(
			qp,
			cause_new(QPRNIC_REASON_STALE_REGISTRATION,
				  "the page at %#" PRIx64
				  " of key %#x%s was unmapped or replaced after it was registered, "
				  "and the card still has the old one",
				  mr->iova + MAX(page << QPRNIC_MIN_PAGE_SHIFT, skew + offset) -
					  skew,
				  mr->key, phrase_owner(&mr->owner).text),
			"used memory that its program no longer has");
		return;
	}
}

void strict_place(const struct qp *qp, uint32_t key, const struct pieces *to,
		  const struct fragment *fragment)
{
	if (fragment->last && fragment->data->length > sizeof(uint64_t) &&
	    key_lookup(qp->nic, key)->relaxed && !random_below(qp->nic, 2))
		late_write_begin(to, fragment, random_below(qp->nic, LONGEST_REORDER));
	else
		pieces_place(to, fragment);
}
