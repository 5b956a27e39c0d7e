// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Looks at the buffers of requests as they are posted, and as they complete. */
#include <stdlib.h>
#include <sys/param.h>

#include "sanitizer.h"
#include "valgrind.h"

/* A receive's WQE may be overwritten before it completes, since an SRQ's do so in any order. */
struct qprnic_posted {
	uint16_t site;
	uint8_t count;
	struct qprnic_sge sges[QPRNIC_MAX_SGES];
};

/* One request's use of its buffers. */
struct use {
	struct ibv_context *context;
	uint32_t qpn;
	uint16_t site;
	const char *request;
	const struct qprnic_sge *sges;
	uint32_t count;
};

/* Where the range is in the process. NULL if it is elsewhere, or if the card will refuse it. */
static void *address_of(const struct qprnic_region *region, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - region->iova;

	if (!length || addr < region->iova || offset > region->length ||
	    length > region->length - offset)
		return NULL;
	return (void *)((uintptr_t)reveal(region->start) + offset);
}

static void check_not_freed(const struct use *use, const struct qprnic_record *mr, void *start,
			    size_t length, const char *how)
{
	void *freed = is_strict(use->context) ? qprnic_first_freed(start, length) : NULL;
	struct qprnic_note note = {
		.flags = QPRNIC_NOTE_FINDING,
		.reason = QPRNIC_REASON_FREED_BUFFER,
		.site = htole16(use->site),
		.made_at = htole16(mr->made_at),
		.number = htole32(use->qpn),
	};

	if (!freed)
		return;
	qprnic_report(
		use->context, note,
		"a %s %s freed memory\nof its %zu bytes at %p, the one at %p is freed; AddressSanitizer's stacks are on the program's stderr",
		use->request, how, length, start, freed);
	qprnic_describe_freed(freed);
}

/* The card takes a buffer's checksum at the doorbell, and cannot wait for a page then. */
static void prefetch(const struct qprnic_record *mr, const struct qprnic_sge *sge)
{
	struct ibv_sge range = { le64toh(sge->addr), le32toh(sge->length), mr->number };

	ibv_cmd_advise_mr(reveal(mr->region.pd), IBV_ADVISE_MR_ADVICE_PREFETCH,
			  IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
}

static void check_posted(const struct use *use, bool is_source)
{
	for (const struct qprnic_sge *sge = use->sges; sge < use->sges + use->count; sge++) {
		uint32_t length = le32toh(sge->length);
		struct qprnic_record mr;
		void *start;

		if (!length || !qprnic_find_mr(use->context, le32toh(sge->key), true, &mr))
			continue;
		qprnic_check_mr_owner(use->context, &mr, use->qpn);
		start = address_of(&mr.region, le64toh(sge->addr), length);
		if (!start)
			continue;
		check_not_freed(use, &mr, start, length, "was posted with");
		if (is_source && is_strict(use->context) &&
		    (mr.region.access & IBV_ACCESS_ON_DEMAND))
			prefetch(&mr, sge);
	}
}

/* The card has written the first @length bytes. */
static void check_filled(const struct use *use, uint64_t length)
{
	for (const struct qprnic_sge *sge = use->sges; sge < use->sges + use->count; sge++) {
		uint64_t filled = MIN(length, le32toh(sge->length));
		struct qprnic_record mr;
		void *start = NULL;

		length -= filled;
		if (qprnic_find_mr(use->context, le32toh(sge->key), false, &mr))
			start = address_of(&mr.region, le64toh(sge->addr), filled);
		if (!start)
			continue;
		valgrind_define(start, filled);
		check_not_freed(use, &mr, start, filled, "has written to");
	}
}

static struct use use_of_send(struct qprnic_qp *qp, uint32_t index)
{
	struct qprnic_send_wqe *wqe = qprnic_ring_entry(&qp->sq.queue.ring, index);

	return (struct use){
		.context = qp->verbs.qp.context,
		.qpn = qp->verbs.qp.qp_num,
		.site = le16toh(wqe->site),
		.request = qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_READ) ? "read" : "request",
		.sges = qprnic_send_wqe_payload(wqe),
		.count = wqe->flags & QPRNIC_WQE_INLINE ? 0 : wqe->sge_count,
	};
}

static bool is_fetching(const struct qprnic_qp *qp, uint32_t index)
{
	const struct qprnic_send_wqe *wqe = qprnic_ring_entry(&qp->sq.queue.ring, index);

	return qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_FETCHING);
}

static uint32_t first_unpublished(const struct qprnic_ring *ring)
{
	return qprnic_load_acquire(&ring->control->host_index);
}

void qprnic_check_sends(struct qprnic_qp *qp)
{
	struct ibv_context *context = qp->verbs.qp.context;
	struct qprnic_ring *ring = &qp->sq.queue.ring;
	uint32_t index = first_unpublished(ring);
	int saved_errno = errno;
	uint16_t site = 0;

	if (index == ring->index)
		return;
	qprnic_check_queue_owner(context, &qp->sq.owner, "post_send", qp->verbs.qp.qp_num);
	if (is_strict(context)) {
		site = qprnic_site(context);
		qprnic_sync_unmaps(context);
	}
	for (; index != ring->index; index++) {
		struct qprnic_send_wqe *wqe = qprnic_ring_entry(ring, index);
		struct use use;

		wqe->site = htole16(site);
		use = use_of_send(qp, index);
		check_posted(&use, !is_fetching(qp, index));
	}
	errno = saved_errno;
}

static bool follows_buffers(struct ibv_context *context)
{
	return under_valgrind() || (is_strict(context) && qprnic_has_asan());
}

/* NULL for want of memory. An SRQ can grow. */
static struct qprnic_posted *posted_at(struct qprnic_work_queue *rq, uint16_t tag)
{
	uint32_t depth = qprnic_ring_depth(rq->queue.ring.shape);

	if (rq->posted_count < depth) {
		struct qprnic_posted *grown = reallocarray(rq->posted, depth, sizeof(*grown));

		if (!grown)
			return NULL;
		memset(grown + rq->posted_count, 0, (depth - rq->posted_count) * sizeof(*grown));
		rq->posted = grown;
		rq->posted_count = depth;
	}
	return &rq->posted[qprnic_ring_slot(rq->queue.ring.shape, tag)];
}

static void keep_receive(struct qprnic_work_queue *rq, uint16_t tag, const struct use *use)
{
	struct qprnic_posted *posted = posted_at(rq, tag);

	if (!posted)
		return;
	posted->site = use->site;
	posted->count = use->count;
	memcpy(posted->sges, use->sges, use->count * sizeof(*use->sges));
}

void qprnic_check_receives(struct ibv_context *context, struct qprnic_work_queue *rq)
{
	struct use use = { context, rq->qp ? rq->qp->verbs.qp.qp_num : 0, .request = "receive" };
	struct qprnic_ring *ring = &rq->queue.ring;
	uint32_t index = first_unpublished(ring);
	int saved_errno = errno;

	if (index == ring->index)
		return;
	qprnic_check_queue_owner(context, &rq->owner, "post_recv", use.qpn);
	if (is_strict(context))
		qprnic_sync_unmaps(context);
	if (is_strict(context) && qprnic_has_asan())
		use.site = qprnic_site(context);
	for (; index != ring->index; index++) {
		const struct qprnic_recv_wqe *wqe = qprnic_ring_entry(ring, index);

		use.sges = (const struct qprnic_sge *)(wqe + 1);
		use.count = wqe->sge_count;
		check_posted(&use, false);
		if (follows_buffers(context))
			keep_receive(rq, le16toh(wqe->tag), &use);
	}
	errno = saved_errno;
}

static void check_received(struct ibv_context *context, struct qprnic_work_queue *rq,
			   const struct qprnic_cqe *cqe)
{
	struct qprnic_posted posted = {};
	uint32_t slot;

	if (rq->queue.shared)
		lock_take(&rq->lock);
	slot = qprnic_ring_slot(rq->queue.ring.shape, le16toh(cqe->tag));
	if (slot < rq->posted_count)
		posted = rq->posted[slot];
	if (rq->queue.shared)
		lock_release(&rq->lock);
	check_filled(&(struct use){ context, le32toh(cqe->qpn), posted.site, "receive", posted.sges,
				    posted.count },
		     le32toh(cqe->length));
}

/* A completion also stands for the unsignalled requests before it. */
static void check_fetched(struct qprnic_qp *qp, uint16_t tag)
{
	uint32_t index = qprnic_load_acquire(&qp->sq.queue.retired);

	for (uint32_t end = index + (uint16_t)(tag - index) + 1; index != end; index++) {
		struct use use = use_of_send(qp, index);

		if (is_fetching(qp, index))
			check_filled(&use, UINT64_MAX);
	}
}

/* A peer's write has no completion that says where it went, so the card is asked. */
static void define_arrivals(struct ibv_context *context)
{
	struct qprnic_note note;

	do {
		note = (struct qprnic_note){ .kind = QPRNIC_NOTE_ARRIVALS };
		if (!qprnic_send_note(context, &note))
			return;
		for (uint32_t i = 0; i < MIN(le32toh(note.number), QPRNIC_NOTE_RANGES); i++) {
			const struct qprnic_sge *range = &note.ranges[i];
			struct qprnic_record mr;
			void *start = NULL;

			if (qprnic_find_mr(context, le32toh(range->key), false, &mr))
				start = address_of(&mr.region, le64toh(range->addr),
						   le32toh(range->length));
			if (start)
				valgrind_define(start, le32toh(range->length));
		}
	} while (le32toh(note.number) == QPRNIC_NOTE_RANGES);
}

void qprnic_check_completion(struct ibv_context *context, struct qprnic_work_queue *wq,
			     const struct qprnic_cqe *cqe)
{
	int saved_errno = errno;

	if (cqe->status || !follows_buffers(context))
		return;
	if (cqe->kind == QPRNIC_CQE_SEND)
		check_fetched(wq->qp, le16toh(cqe->tag));
	else if (!(cqe->flags & QPRNIC_CQE_WRITTEN))
		check_received(context, wq, cqe);
	if (under_valgrind())
		define_arrivals(context);
	errno = saved_errno;
}
