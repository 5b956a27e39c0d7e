/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Completion queues. */
#ifndef QPRNIC_CORE_CQ_H
#define QPRNIC_CORE_CQ_H

#include "core/nic.h"

/* While @timer is pending, a notification is held back. */
struct moderation {
	struct timer timer;
	uint32_t period; /* nanoseconds, or zero for none */
	uint16_t count;
	uint32_t gathered;
};

struct cq {
	struct ring ring;
	struct context *context;
	struct notification notification;
	struct moderation moderation;
	struct event_source events;
	uint32_t number;
	uint32_t size;		/* at most the ring's depth */
	uint32_t arm_solicited; /* as ring.arm */
	uint32_t users;
	bool timestamps;
	bool outlives_overrun;
	bool failed; /* it has overrun, and takes no more */
};

enum qprnic_cmd_status cq_create(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status cq_destroy(struct nic *nic, struct qprnic_cmd *cmd);
/* The guest moves the entries that it has yet to take: they keep their indices. */
enum qprnic_cmd_status cq_resize(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason);
enum qprnic_cmd_status cq_moderate(struct nic *nic, struct qprnic_cmd *cmd);
void cq_free(struct nic *nic, struct cq *cq);

/* Counts the overrun in @counters. The CQ takes nothing more, unless it outlives overruns. */
void cq_overrun(struct cq *cq, union qprnic_counter_set *counters);
/* False if the completion is lost to an overrun. */
bool cq_push(struct cq *cq, struct qprnic_cqe *cqe, union qprnic_counter_set *counters);

#endif
