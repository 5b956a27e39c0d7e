/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What a strict card does that a real one may do, and the checks that this makes possible.
 *
 * A send queue's marks keep this order:
 *
 *	reported <= sq.index <= released <= seen <= host_index
 *
 * A WQE is seen at its doorbell, when its buffer gets a checksum. It is then held: a process's until
 * that waits for a completion, or for as long as it might take to. No program can know that a held
 * request is done, so a buffer that differs when the request starts is a bug, and never a race. A
 * request that has succeeded is reported a little later again.
 */
#ifndef QPRNIC_CORE_STRICT_H
#define QPRNIC_CORE_STRICT_H

#include "base/timer.h"
#include "core/sq.h"

struct strict_qp {
	struct qp *qp;
	uint32_t reported;
	uint32_t released;
	uint32_t seen;
	uint32_t fence; /* the last WQE that was seen with one, or sq.index if that is later */
	uint64_t longest_hold; /* how long it waits for its process to poll */
	bool polled;	       /* its process has done so since the last doorbell */
	bool awaits_poll;
	LIST_ENTRY(strict_qp) link; /* while it does */
	struct timer release;
	struct timer report;
	uint32_t checksums[]; /* by slot; zero where there is none */
};

/* Does nothing unless the adapter is strict. False for want of memory. */
bool strict_create(struct qp *qp);
void strict_destroy(struct qp *qp);
/* The QP has been reset. */
void strict_restart(struct qp *qp);

/* Takes the place of watching the ring, so that every post rings. */
void strict_doorbell(struct qp *qp);
/* Sees and holds some of what has been posted. Says whether there is more. */
bool strict_look(struct qp *qp);
/* The process with that doorbell page polls a CQ, or arms one. */
void strict_release_page(struct nic *nic, unsigned int page);

static inline bool strict_holds(const struct qp *qp, uint32_t index)
{
	return qp->strict && (int32_t)(qp->strict->released - index) <= 0;
}

/* The request is starting. */
void strict_check_buffer(struct qp *qp, uint32_t index, struct send_request *request);
/* A request has succeeded, and sq_report() is to tell the host later. */
void strict_defer_report(struct qp *qp);

/* For an MR that has a map of unmapped pages. @offset counts from its first byte. */
void strict_check_mapping(struct key_user user, const struct mr *mr, uint64_t offset,
			  uint64_t length);
/* Places a fragment of the peer's write, perhaps with its last byte first if the MR allows that. */
void strict_place(const struct qp *qp, uint32_t key, const struct pieces *to,
		  const struct fragment *fragment);

#endif
