/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Whose the objects are, as far as the driver says, and which of them have lately gone. */
#ifndef QPRNIC_CORE_OWNERS_H
#define QPRNIC_CORE_OWNERS_H

#include <stdint.h>
#include <sys/queue.h>

#include "qprnic_cmd.h"
#include "qprnic_counters.h"

enum {
	KEPT_TOMBSTONES = 256
};

/* A process or a kernel module, for as long as it has a QP. */
struct process {
	struct qprnic_opcode_count traffic[QPRNIC_DIRECTIONS];
	struct qprnic_owner owner;
	uint32_t qps;
	LIST_ENTRY(process) link;
};

LIST_HEAD(processes, process);

/* Counts one more QP for it. NULL for want of memory. */
struct process *process_get(struct processes *processes, const struct qprnic_owner *owner);
void process_put(struct process *process);

/* A key or a QP that was destroyed. */
struct tombstone {
	uint32_t number;
	uint32_t pd;
	uint64_t time;
	struct qprnic_owner owner;
};

struct tombstones {
	uint64_t added;
	struct tombstone latest[KEPT_TOMBSTONES];
};

void tombstone_add(struct tombstones *tombstones, uint32_t number, uint32_t pd,
		   const struct qprnic_owner *owner);
/* The newest with that number, or NULL. */
const struct tombstone *tombstone_find(const struct tombstones *tombstones, uint32_t number);

#endif
