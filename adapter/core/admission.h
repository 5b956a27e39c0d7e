/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Whether the next WQE of a send queue may start. Every engine and service asks here. */
#ifndef QPRNIC_CORE_ADMISSION_H
#define QPRNIC_CORE_ADMISSION_H

#include "core/sq.h"

/* Where an engine is in the send queue. */
struct sq_position {
	uint32_t index;
	uint32_t awaited; /* earlier requests that await a response of their own */
};

/* Whether an ACK is not enough: the reply brings data, or counts against the peer's read depth. */
static inline bool needs_own_response(uint32_t opcode)
{
	return qprnic_opcode_in(opcode, QPRNIC_WQES_FETCHING | 1 << QPRNIC_WQE_ATOMIC_WRITE |
						1 << QPRNIC_WQE_FLUSH);
}

/*
 * Copies the WQE, honours fences and the read depth, checks every local key, and carries out a
 * local request. If the result is NOT_YET, ask again once an earlier request has completed or the
 * QP is woken. Only the oldest WQE can fail, and the engine must then complete it with that result.
 */
struct result sq_admit(struct qp *qp, struct sq_position at, struct send_request *request);
/* For a WQE that was admitted before and is to be sent again. A local one is not repeated. */
struct result sq_readmit(struct qp *qp, struct sq_position at, struct send_request *request);

#endif
