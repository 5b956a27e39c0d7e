/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A QP's page faults. It has one at a time, and whatever else it misses meanwhile asks again later.
 * The host's answer only wakes it: the request looks its memory up anew, and fails then if it must.
 */
#ifndef QPRNIC_CORE_PAGING_H
#define QPRNIC_CORE_PAGING_H

#include "core/qp.h"

/*
 * Call when a translation has failed, with qp->cause set. If this says true, the QP waits for a page
 * and gets a turn afterwards. If not, qp->cause is final. The request needs @ahead more bytes there.
 */
bool paging_defers(struct qp *qp, uint64_t ahead);

static inline bool paging_waits(const struct qp *qp)
{
	return qp->paging && qp->paging->waits;
}

/* For what it waits, and since when. */
struct cause paging_cause(const struct qp *qp);

enum qprnic_cmd_status paging_resume(struct nic *nic, struct qprnic_cmd *cmd);
/* The QP has stopped, so a late answer is ignored. */
void paging_forget(struct qp *qp);

#endif
