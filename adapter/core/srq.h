/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Shared receive queues. */
#ifndef QPRNIC_CORE_SRQ_H
#define QPRNIC_CORE_SRQ_H

#include "core/cq.h"

struct srq {
	struct ring ring;
	struct event_source events;
	uint32_t number;
	uint32_t pd;
	uint32_t limit;
	uint32_t users;
	/* These two are for an XRC SRQ. Any other has no CQ. */
	struct cq *cq;
	uint32_t xrcd;
};

/* Of an SRQ, and of a QP's own receive queue. */
static const struct ring_limits receive_ring_limits = { QPRNIC_MAX_WRS, QPRNIC_MIN_RQ_STRIDE_SHIFT,
							QPRNIC_MAX_WQE_STRIDE_SHIFT };

enum qprnic_cmd_status srq_create(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status srq_destroy(struct nic *nic, struct qprnic_cmd *cmd);
/* The guest has copied the receives that we have yet to take: they keep their indices. */
enum qprnic_cmd_status srq_resize(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status srq_arm(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason);
enum qprnic_cmd_status srq_query(struct nic *nic, struct qprnic_cmd *cmd);
void srq_free(struct nic *nic, struct srq *srq);

#endif
