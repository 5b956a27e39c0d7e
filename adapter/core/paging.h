/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A QP's page faults. It has one at a time, and whatever else it misses meanwhile asks again later.
 * The host's answer only wakes it: the request looks its memory up anew, and fails then if it must.
 */
#ifndef QPRNIC_CORE_PAGING_H
#define QPRNIC_CORE_PAGING_H

#include "core/qp.h"

/* A translation has met an absent page. It fails if the host could not serve that page. */
struct result paging_wait(struct qp *qp, struct qprnic_page_fault miss);

static inline bool paging_waits(const struct qp *qp)
{
	return qp->paging && qp->paging->waits;
}

enum qprnic_cmd_status paging_resume(struct nic *nic, struct qprnic_cmd *cmd);
/* The QP has stopped, so a late answer is ignored. */
void paging_forget(struct qp *qp);

#endif
