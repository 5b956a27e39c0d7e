/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Whether the next WQE of a send queue may start. Every engine and service asks here. */
#ifndef QPRNIC_CORE_ADMISSION_H
#define QPRNIC_CORE_ADMISSION_H

#include "core/sq.h"

enum admission {
	ADMIT_SEND,
	ADMIT_DONE,   /* it was a local request, and has been carried out */
	ADMIT_LATER,  /* ask again once an earlier request has completed, or the QP is woken */
	ADMIT_FAILED, /* it is the oldest, and the engine must complete it with @status */
};

/* Where an engine is in the send queue. */
struct sq_position {
	uint32_t index;
	uint32_t awaited; /* earlier requests that await a response of their own */
};

/* The peer's reply to it brings data, or takes a place among the reads that it allows. */
static inline bool needs_own_response(uint32_t opcode)
{
	return qprnic_opcode_in(opcode, QPRNIC_WQES_FETCHING | 1 << QPRNIC_WQE_ATOMIC_WRITE |
						1 << QPRNIC_WQE_FLUSH);
}

/* Copies the WQE, honours fences and the read depth, and checks every local key. */
enum admission sq_admit(struct qp *qp, struct sq_position at, struct send_request *request,
			enum qprnic_wc_status *status);
/* For a WQE that was admitted before and is to be sent again. A local one is not repeated. */
enum admission sq_readmit(struct qp *qp, struct sq_position at, struct send_request *request,
			  enum qprnic_wc_status *status);

#endif
