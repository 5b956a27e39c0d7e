/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a QP's send queue and receive queue share: adding completions, and breaking down. */
#ifndef QPRNIC_CORE_COMPLETION_H
#define QPRNIC_CORE_COMPLETION_H

#include "core/qp.h"

/* The QP fails on its next turn, for the first reason that was given. */
static inline void qp_mark_broken(struct qp *qp, struct reason reason)
{
	if (!qp->broken)
		qp->broken_reason = reason;
	qp->broken = true;
	task_wake(&qp->task);
}

static inline void qp_lose_completions(struct qp *qp, enum completions *completions,
				       struct reason reason)
{
	if (*completions == COMPLETIONS_FLOWING)
		*completions = COMPLETIONS_LOST;
	qp_mark_broken(qp, reason);
}

/* Adds a completion to one of the QP's CQs, unless an earlier one of that queue was lost. */
static inline void qp_complete(struct qp *qp, struct cq *cq, struct qprnic_cqe *cqe)
{
	enum completions *completions =
		cqe->kind == QPRNIC_CQE_SEND ? &qp->send_completions : &qp->recv_completions;

	if (*completions == COMPLETIONS_FLOWING && !cq_push(cq, cqe, qp->counters))
		qp_lose_completions(qp, completions,
				    qp_observe(qp, NOTE_COMPLETION_LOST, .cq = cq));
}

#endif
