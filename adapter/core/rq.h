/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Taking a receive from a QP's own queue or its SRQ, filling it and completing it. */
#ifndef QPRNIC_CORE_RQ_H
#define QPRNIC_CORE_RQ_H

#include "core/qp.h"

/* The one that the QP was created with. */
static inline struct receive_target rq_own_target(const struct qp *qp)
{
	return (struct receive_target){ qp->srq, qp->recv_cq };
}

bool rq_available(struct qp *qp, struct receive_target target);
/* Moves the target's next receive to qp->receive, for the calls below. False if there is none. */
bool rq_take(struct qp *qp, struct receive_target target);
/* Why rq_take() has just said false. */
struct cause rq_missing_cause(struct qp *qp, struct receive_target target);
/* Appends to the receive, unless the remaining bytes of the message would not fit. */
enum qprnic_wc_status rq_place(struct qp *qp, const struct fragment *fragment);
/* The caller gives the status and what else the message carried. */
void rq_complete(struct qp *qp, struct qprnic_cqe *cqe);

#endif
