/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Taking work from a send queue, and completing it. */
#ifndef QPRNIC_CORE_SQ_H
#define QPRNIC_CORE_SQ_H

#include "core/qp.h"

/* Our own copy of a WQE. */
struct send_request {
	struct qprnic_send_wqe wqe;
	uint32_t length;
	uint32_t index; /* in the send queue */
	union {
		struct sgl sgl;
		uint8_t inline_data[QPRNIC_MAX_INLINE];
	};
};

static inline bool request_in(const struct send_request *request, uint32_t opcodes)
{
	return qprnic_opcode_in(request->wqe.opcode, opcodes);
}

static inline bool request_is_read(const struct send_request *request)
{
	return request_in(request, QPRNIC_WQES_READ);
}

/* A local request acts on a key of this adapter, and sends nothing. */
static inline bool request_is_local(const struct send_request *request)
{
	return request_in(request, QPRNIC_WQES_LOCAL);
}

/* Copies a WQE and checks its form. */
struct result sq_fetch(struct qp *qp, uint32_t index, struct send_request *request);
struct result sq_map(struct qp *qp, struct send_request *request, uint32_t offset, uint32_t length,
		     struct pieces *pieces);
struct result sq_invalidate(struct qp *qp, uint32_t key);
/* The result for a WQE that was read again, and is not what it was. */
struct result sq_wqe_changed(struct qp *qp);

/* Each completes the oldest WQE. */
void sq_complete(struct qp *qp);
void sq_complete_error(struct qp *qp, struct result failure);
/* Gives the host the completions, from the WQE at @first on, that a strict card has delayed. */
void sq_push_completions(struct qp *qp, uint32_t first);

#endif
