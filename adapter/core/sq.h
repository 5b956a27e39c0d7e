/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Taking work from a send queue, and completing it. */
#ifndef QPRNIC_CORE_SQ_H
#define QPRNIC_CORE_SQ_H

#include "core/qp.h"

/* Our own copy of a WQE. */
struct send_request {
	struct qprnic_send_wqe wqe;
	uint32_t length;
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

/* It acts on a key of this adapter, and sends nothing. */
static inline bool request_is_local(const struct send_request *request)
{
	return request_in(request, QPRNIC_WQES_LOCAL);
}

/* Copies a WQE and checks its form. */
enum qprnic_wc_status sq_fetch(struct qp *qp, uint32_t index, struct send_request *request);
bool sq_map(struct qp *qp, struct send_request *request, uint32_t offset, uint32_t length,
	    struct pieces *pieces);
enum qprnic_wc_status sq_invalidate(struct qp *qp, uint32_t key);

/* For a WQE that was read again, and is not what it was. */
enum qprnic_wc_status sq_blame_change(struct qp *qp);

/* Completes the oldest WQE. The cause of an error is qp->cause, and of a flush qp->failure. */
void sq_complete(struct qp *qp, enum qprnic_wc_status status);
/* On a strict card: gives the host the completions that were put off. */
void sq_report(struct qp *qp);

#endif
