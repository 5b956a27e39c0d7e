/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Work queue and CQ bookkeeping, shared by the driver and the provider. Callers lock. */
#ifndef QPRNIC_QUEUE_H
#define QPRNIC_QUEUE_H

#include "qprnic_ring.h"

/* What a strict card puts in each byte that a failed completion leaves undefined. */
#define QPRNIC_POISON	0xa5

/* The host's record of a posted work request, from which it fills in the work completion. */
struct qprnic_request {
	__u64 wr_id;
	__u32 length;
	__u16 next_free;	/* SRQ */
	__u8 wc_opcode;
};

/**
 * struct qprnic_wq - a send, receive or shared receive queue
 * @ring: the WQEs; its index counts the requests posted
 * @requests: one for each entry of the ring
 * @retired: counts the requests whose completion was polled, or implied by a later one
 * @size: how many requests it takes, which is at most the ring's depth
 * @max_sges: the most SGEs in one request
 * @max_inline: SQ: the most bytes of inline data in one request
 * @least_state: the first QP state in which requests may be posted
 * @first_free: SRQ: heads the list of unused @requests, since they complete in any order
 * @shared: it is an SRQ
 *
 * In an SQ or RQ the poller alone writes @retired, under the CQ's lock.
 * In an SRQ it needs the poster's lock.
 */
struct qprnic_wq {
	struct qprnic_ring ring;
	struct qprnic_request *requests;
	__le32 retired;
	__u32 size;
	__u32 max_sges;
	__u32 max_inline;
	enum qprnic_qp_state least_state;
	__u16 first_free;
	bool shared;
};

static inline void qprnic_wq_init(struct qprnic_wq *wq, struct qprnic_request *requests,
				  bool shared)
{
	__u32 slot;

	wq->requests = requests;
	wq->retired = 0;
	wq->size = qprnic_ring_depth(wq->ring.shape);
	wq->least_state = shared ? QPRNIC_QP_RESET : QPRNIC_QP_INIT;
	wq->first_free = 0;
	wq->shared = shared;
	for (slot = 0; shared && slot < qprnic_ring_depth(wq->ring.shape); slot++)
		requests[slot].next_free = slot + 1;
}

static inline __u32 qprnic_wq_outstanding(const struct qprnic_wq *wq)
{
	return wq->ring.index - qprnic_load_acquire(&wq->retired);
}

/* The number of posted requests that the adapter has not finished. */
static inline __u32 qprnic_wq_unfinished(const struct qprnic_wq *wq)
{
	return wq->ring.index - qprnic_ring_adapter_index(&wq->ring);
}

static inline bool qprnic_wq_full(const struct qprnic_wq *wq)
{
	return qprnic_wq_outstanding(wq) >= wq->size;
}

static inline enum qprnic_qp_state qprnic_wq_state(const struct qprnic_wq *wq)
{
	return qprnic_load_acquire(&wq->ring.control->qp_state);
}

static inline bool qprnic_wq_too_early(const struct qprnic_wq *wq)
{
	return qprnic_wq_state(wq) < wq->least_state;
}

static inline struct qprnic_request *qprnic_wq_request(const struct qprnic_wq *wq, __u32 tag)
{
	return &wq->requests[qprnic_ring_slot(wq->ring.shape, tag)];
}

static inline void qprnic_sge_set(struct qprnic_sge *sge, __u64 addr, __u32 length, __u32 key)
{
	sge->addr = __cpu_to_le64(addr);
	sge->length = __cpu_to_le32(length);
	sge->key = __cpu_to_le32(key);
}

/* The next WQE, cleared. The queue is unchanged until qprnic_sq_commit(). */
static inline struct qprnic_send_wqe *qprnic_sq_prepare(struct qprnic_wq *sq)
{
	struct qprnic_send_wqe *wqe = qprnic_ring_entry(&sq->ring, sq->ring.index);

	*wqe = (struct qprnic_send_wqe){};
	return wqe;
}

/* Where a send WQE's SGEs or inline data start. */
static inline void *qprnic_send_wqe_payload(struct qprnic_send_wqe *wqe)
{
	return wqe + 1;
}

static inline void qprnic_sq_commit(struct qprnic_wq *sq, __u64 wr_id, __u8 wc_opcode, __u32 length)
{
	struct qprnic_request *request = qprnic_wq_request(sq, sq->ring.index++);

	request->wr_id = wr_id;
	request->length = length;
	request->wc_opcode = wc_opcode;
}

/* Adds a receive to an RQ or SRQ that is not full. Returns its SGEs, to fill before publishing. */
static inline struct qprnic_sge *qprnic_rq_add(struct qprnic_wq *rq, __u64 wr_id, __u8 sge_count)
{
	struct qprnic_recv_wqe *wqe = qprnic_ring_entry(&rq->ring, rq->ring.index);
	__u16 tag = rq->shared ? rq->first_free : rq->ring.index;
	struct qprnic_request *request = qprnic_wq_request(rq, tag);

	if (rq->shared)
		rq->first_free = request->next_free;
	request->wr_id = wr_id;
	*wqe = (struct qprnic_recv_wqe){
		.tag = __cpu_to_le16(tag),
		.sge_count = sge_count,
		.wr_id = __cpu_to_le64(wr_id),
	};
	rq->ring.index++;
	return (struct qprnic_sge *)(wqe + 1);
}

/* Frees and returns the request that a completion names. Unsignalled ones before it go too. */
static inline struct qprnic_request qprnic_wq_retire(struct qprnic_wq *wq, __u16 tag)
{
	struct qprnic_request *slot = qprnic_wq_request(wq, tag);
	struct qprnic_request request = *slot;
	__u32 retired = qprnic_load_acquire(&wq->retired);

	if (wq->shared) {
		slot->next_free = wq->first_free;
		wq->first_free = tag;
	} else {
		retired += (__u16)(tag - retired);
	}
	qprnic_store_release(&wq->retired, retired + 1);
	return request;
}

/* Finds the oldest request to flush after the adapter has died. False if there is none. */
static inline bool qprnic_wq_first_unfinished(const struct qprnic_wq *wq, __u32 *index)
{
	const struct qprnic_ring_control *control = wq->ring.control;
	__u32 posted = qprnic_load_acquire(&control->host_index);
	__u32 unreported = posted - qprnic_load_acquire(&wq->retired);
	__u32 unfinished = posted - qprnic_load_acquire(&control->adapter_index);

	*index = posted - (unreported < unfinished ? unreported : unfinished);
	return *index != posted;
}

/* For a QP that was reset: the adapter has skipped whatever was posted. */
static inline void qprnic_wq_discard(struct qprnic_wq *wq)
{
	qprnic_store_release(&wq->retired, wq->ring.index);
}

/* A completion belongs to its QP, by number, but an XRC receive's to its SRQ. */
static inline __u32 qprnic_xrc_owner(__u32 srq)
{
	return QPRNIC_MAX_QPS + srq;
}

static inline __u32 qprnic_cqe_owner(const struct qprnic_cqe *cqe)
{
	return cqe->flags & QPRNIC_CQE_XRC ? qprnic_xrc_owner(__le32_to_cpu(cqe->srq)) :
					     __le32_to_cpu(cqe->qpn);
}

/*
 * Removes the completions of an owner that was reset or destroyed, and keeps the
 * order of the rest. Those of its @srq, if it has one, free their requests.
 */
static inline void qprnic_cq_purge(struct qprnic_ring *cq, __u32 owner, struct qprnic_wq *srq)
{
	__u32 index = cq->index + qprnic_ring_ready(cq);
	__u32 removed = 0;

	while (index != cq->index) {
		const struct qprnic_cqe *cqe = qprnic_ring_entry(cq, --index);

		if (qprnic_cqe_owner(cqe) == owner) {
			if (srq && cqe->kind == QPRNIC_CQE_RECV)
				qprnic_wq_retire(srq, __le16_to_cpu(cqe->tag));
			removed++;
		} else if (removed) {
			*(struct qprnic_cqe *)qprnic_ring_entry(cq, index + removed) = *cqe;
		}
	}
	cq->index += removed;
	qprnic_ring_publish(cq);
}

#endif
