/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Taking a receive from a QP's own queue or its SRQ, filling it and completing it. */
#ifndef QPRNIC_CORE_RQ_H
#define QPRNIC_CORE_RQ_H

#include "core/qp.h"

/* The receive queue and the CQ that the QP was created with. */
static inline struct receive_target rq_own_target(const struct qp *qp)
{
	return (struct receive_target){ qp->srq, qp->recv_cq };
}

bool rq_available(struct qp *qp, struct receive_target target);
/* Moves the target's next receive to qp->receive. With none, it says NOT_YET, with a reason. */
struct result rq_take(struct qp *qp, struct receive_target target);
/* Appends to the receive, unless the remaining bytes of the message would not fit. */
struct result rq_place(struct qp *qp, const struct fragment *fragment);
/* @cqe has what the message carried besides its data. */
void rq_complete(struct qp *qp, struct qprnic_cqe *cqe);
void rq_complete_error(struct qp *qp, enum qprnic_wc_status status, struct reason reason);
/* Flushes the next receive of the QP's own ring. False if there is none. */
bool rq_flush_next(struct qp *qp);

/*
 * Places one fragment of a send, in a receive that it takes if the QP holds none. The last fragment
 * completes the receive, and first invalidates the key that @cqe may name. The caller deals with
 * a failure, whose status is QPRNIC_WC_MEMORY_MANAGEMENT if @sender may not invalidate that key.
 */
struct result rq_receive(struct key_user sender, const struct fragment *fragment,
			 struct qprnic_cqe *cqe);

#endif
