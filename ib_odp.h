/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* On-demand paging: MRs that pin nothing, and get their pages as the adapter asks for them. */
#ifndef QPRNIC_IB_ODP_H
#define QPRNIC_IB_ODP_H

#include "ib_verbs.h"

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING
/* Covers the current process's memory from mr->start on, and fills in @pages for the adapter. */
int qprnic_odp_create(struct ib_pd *ibpd, struct qprnic_mr *mr, struct qprnic_page_list *pages);
/* Page faults and ibv_advise_mr() can find the MR by its key from publish until withdraw. */
int qprnic_odp_publish(struct qprnic_mr *mr);
void qprnic_odp_withdraw(struct qprnic_mr *mr);
/* The adapter must have finished with the MR. */
void qprnic_odp_free(struct qprnic_mr *mr);

/* Runs under hw.event_lock. */
void qprnic_odp_event(struct qprnic_dev *dev, const struct qprnic_event *event);
int qprnic_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *sges, u32 count, struct uverbs_attr_bundle *attrs);
int qprnic_fill_stat_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr);
#else
static inline int qprnic_odp_create(struct ib_pd *ibpd, struct qprnic_mr *mr,
				    struct qprnic_page_list *pages)
{
	return -EOPNOTSUPP;
}

static inline int qprnic_odp_publish(struct qprnic_mr *mr)
{
	return 0;
}

static inline void qprnic_odp_withdraw(struct qprnic_mr *mr) {}
static inline void qprnic_odp_free(struct qprnic_mr *mr) {}
static inline void qprnic_odp_event(struct qprnic_dev *dev, const struct qprnic_event *event) {}

#define qprnic_advise_mr		NULL
#define qprnic_fill_stat_mr_entry	NULL
#endif

#endif
