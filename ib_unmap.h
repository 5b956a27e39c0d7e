/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * For a strict adapter: which pages of an MR its process has lost since it registered them.
 * They stay pinned, so the adapter goes on using memory that the process can no longer see.
 */
#ifndef QPRNIC_IB_UNMAP_H
#define QPRNIC_IB_UNMAP_H

#include <rdma/ib_umem.h>

#include "qplib_cmd.h"

struct qprnic_unmap_watch;

#ifdef CONFIG_MMU_NOTIFIER
/* Watches memory of the current process. Returns NULL unless the adapter is strict. */
struct qprnic_unmap_watch *qprnic_watch_unmaps(struct qplib *hw, struct ib_umem *umem);
/* Both accept NULL. Free the watch after the adapter has finished with it, and before its umem. */
__le64 qprnic_unmap_watch_bus(const struct qprnic_unmap_watch *watch);
void qprnic_unmap_watch_free(struct qplib *hw, struct qprnic_unmap_watch *watch);
/* Waits, for at most a second, until the adapter can know of each page that was lost so far. */
void qprnic_sync_unmaps(void);
#else
static inline void qprnic_sync_unmaps(void)
{
}

static inline struct qprnic_unmap_watch *qprnic_watch_unmaps(struct qplib *hw, struct ib_umem *umem)
{
	return NULL;
}

static inline __le64 qprnic_unmap_watch_bus(const struct qprnic_unmap_watch *watch)
{
	return 0;
}

static inline void qprnic_unmap_watch_free(struct qplib *hw, struct qprnic_unmap_watch *watch)
{
}
#endif

#endif
