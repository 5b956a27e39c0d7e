/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Building send WQEs, for both posting interfaces. The caller holds the send queue's lock. */
#ifndef QPRNIC_PROVIDER_WQE_H
#define QPRNIC_PROVIDER_WQE_H

#include "provider.h"

enum {
	KNOWN_SEND_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE
};

static inline bool wq_has_room(const struct qprnic_wq *queue)
{
	return !qprnic_wq_too_early(queue) && !qprnic_wq_full(queue);
}

static inline void wq_kick(struct qprnic_qp *qp, struct qprnic_wq *queue)
{
	struct qprnic_context *context = to_context(qp->verbs.qp.context);

	qprnic_ring_publish(&queue->ring);
	if (!qprnic_ring_needs_doorbell(&queue->ring))
		return;
	ring_doorbell(context, QPRNIC_DOORBELL_QP, qp->verbs.qp.qp_num);
	if (is_strict(qp->verbs.qp.context)) {
		/* The card must have seen the buffers before the program can change them. */
		read_clock(context);
		context->has_held_posts = true;
	}
}

static inline void copy_sges(struct qprnic_sge *sges, const struct ibv_sge *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		qprnic_sge_set(&sges[i], list[i].addr, list[i].length, list[i].lkey);
}

/* Starts a series of WQEs that is kept or dropped as one. */
static inline void batch_begin(struct qprnic_qp *qp)
{
	qp->batch.start = qp->sq.queue.ring.index;
	qp->batch.wqe = &qp->batch.dummy_wqe;
	qp->batch.error = 0;
}

static inline void batch_rollback(struct qprnic_qp *qp)
{
	qp->sq.queue.ring.index = qp->batch.start;
}

/* Both fail the batch, which keeps its first error. Later setters write to the dummy WQE. */
void qprnic_batch_refuse(struct qprnic_qp *qp, int error, enum qprnic_reason reason,
			 const char *format, ...) __attribute__((cold, format(printf, 4, 5)));
void qprnic_batch_refuse_wqe(struct qprnic_qp *qp, enum qprnic_wqe_opcode opcode,
			     unsigned int flags) __attribute__((cold));

static inline struct qprnic_send_wqe *wqe_add(struct qprnic_qp *qp, enum qprnic_wqe_opcode opcode,
					      uint64_t wr_id, unsigned int flags)
{
	static const uint8_t wc_opcodes[QPRNIC_WQE_OPCODES] = {
		[QPRNIC_WQE_SEND] = IBV_WC_SEND,
		[QPRNIC_WQE_SEND_INV] = IBV_WC_SEND,
		[QPRNIC_WQE_SEND_IMM] = IBV_WC_SEND,
		[QPRNIC_WQE_WRITE] = IBV_WC_RDMA_WRITE,
		[QPRNIC_WQE_WRITE_IMM] = IBV_WC_RDMA_WRITE,
		[QPRNIC_WQE_READ] = IBV_WC_RDMA_READ,
		[QPRNIC_WQE_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[QPRNIC_WQE_BIND] = IBV_WC_BIND_MW,
		[QPRNIC_WQE_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
		[QPRNIC_WQE_FETCH_ADD] = IBV_WC_FETCH_ADD,
		[QPRNIC_WQE_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
		[QPRNIC_WQE_FLUSH] = IBV_WC_FLUSH,
	};
	struct qprnic_wq *sq = &qp->sq.queue;
	bool known = qprnic_opcode_in(opcode, qp->opcodes) && !(flags & ~KNOWN_SEND_FLAGS);
	struct qprnic_send_wqe *wqe;

	if (!known || !wq_has_room(sq) || qp->batch.error) {
		qprnic_batch_refuse_wqe(qp, opcode, flags);
		return qp->batch.wqe;
	}
	wqe = qprnic_sq_prepare(sq);
	wqe->opcode = opcode;
	wqe->wr_id = htole64(wr_id);
	wqe->flags = (flags & IBV_SEND_SIGNALED ? QPRNIC_WQE_SIGNALED : 0) |
		     (flags & IBV_SEND_FENCE ? QPRNIC_WQE_FENCE : 0) |
		     (flags & IBV_SEND_SOLICITED ? QPRNIC_WQE_SOLICITED : 0);
	qprnic_sq_commit(sq, wr_id, wc_opcodes[opcode], 0);
	qp->batch.wqe = wqe;
	return wqe;
}

static inline void wqe_set_remote(struct qprnic_send_wqe *wqe, uint32_t key, uint64_t addr)
{
	wqe->rdma.addr = htole64(addr);
	wqe->rdma.key = htole32(key);
}

static inline void wqe_set_atomic(struct qprnic_send_wqe *wqe, uint64_t operand, uint64_t compare)
{
	wqe->rdma.operand = htole64(operand);
	wqe->rdma.compare = htole64(compare);
}

/* These act on the WQE that was added last. */
void qprnic_wqe_set_sges(struct qprnic_qp *qp, const struct ibv_sge *list, size_t count);
void qprnic_wqe_append_inline(struct qprnic_qp *qp, const void *data, size_t length);
void qprnic_wqe_set_destination(struct qprnic_qp *qp, struct ibv_ah *ah, uint32_t qpn,
				uint32_t qkey);
void qprnic_wqe_set_srq(struct qprnic_qp *qp, uint32_t number);
void qprnic_wqe_set_bind(struct qprnic_qp *qp, const struct ibv_mw *mw, enum ibv_mw_type type,
			 uint32_t key, const struct ibv_mw_bind_info *info);

#endif
