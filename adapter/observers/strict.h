/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What the parts of the strict card share. strict.c delays requests, and the others check them. */
#ifndef QPRNIC_OBSERVERS_STRICT_H
#define QPRNIC_OBSERVERS_STRICT_H

#include "observers/wording.h"

/*
 * A send queue's marks keep this order:
 *
 *	completed <= sq.index <= released <= seen <= host_index
 *
 * A WQE is seen at its doorbell, when its buffer gets a checksum. It is then held: a process's
 * until that waits for a completion, or for as long as it might take to. No program can know that a
 * request is done before the card has sent its last byte, so a buffer that differs then is a bug,
 * and never a race. A request that has succeeded gets its completion a little later again.
 */
struct strict_qp {
	struct qp *qp;
	uint32_t completed;
	uint32_t released;
	uint32_t seen;
	/* Each of these two is sq.index if that is later. */
	uint32_t fence;	       /* the last WQE that was seen with one */
	uint32_t after_fetch;  /* follows the last read or atomic that was seen */
	uint64_t longest_hold; /* how long it waits for its process to poll */
	uint32_t delays;       /* how often it could have been late */
	bool polled;	       /* its process has done so since the last doorbell */
	bool awaits_poll;
	LIST_ENTRY(strict_qp) link; /* while it does */
	struct timer release;
	struct timer completion;
	uint32_t checksums[]; /* by slot; see strict_buffers.c */
};

enum {
	SENDS_A_BUFFER = ~(QPRNIC_WQES_FETCHING | QPRNIC_WQES_NO_PAYLOAD)
};

/* The kernel sends pages of files that may change meanwhile, so only processes are checked. */
static inline bool sends_a_buffer(const struct qp *qp, const struct send_request *request)
{
	return !(qp->flags & QPRNIC_QP_PRIVILEGED) && request_in(request, SENDS_A_BUFFER) &&
	       !(request->wqe.flags & QPRNIC_WQE_INLINE);
}

/* What the reads and atomics ahead of a request do to its buffer. */
enum buffer_fate {
	BUFFER_UNTOUCHED,
	BUFFER_FILLED_IN_TIME, /* they may write to it, and a fence holds the request back */
	BUFFER_RACED_FOR,      /* that is a finding already */
};

/* strict_fences.c: for the WQE that is being seen. It reports a missing fence. */
enum buffer_fate strict_check_order(struct qp *qp, const struct send_request *request);

/* strict_buffers.c. The first is for the WQE that is being seen, which is NULL if malformed. */
void strict_see_buffer(struct qp *qp, const struct send_request *request);
void strict_start_request(struct qp *qp, const struct send_request *request);
void strict_check_buffer(struct qp *qp, const struct send_request *request);
/* For the request that has just succeeded. */
void strict_check_delivered(struct qp *qp);
void strict_check_mapping(const struct qp *qp, const struct mr *mr, uint64_t offset,
			  uint64_t length);

#endif
