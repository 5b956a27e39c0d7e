/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The processes and kernel modules that own QPs, as the driver names them. */
#ifndef QPRNIC_CORE_OWNERS_H
#define QPRNIC_CORE_OWNERS_H

#include <stdint.h>
#include <sys/queue.h>

#include "qprnic_cmd.h"
#include "qprnic_counters.h"

/* A process or a kernel module, for as long as it has a QP. */
struct process {
	struct qprnic_opcode_count traffic[QPRNIC_DIRECTIONS];
	struct qprnic_owner owner;
	uint32_t qps;
	LIST_ENTRY(process) link;
};

LIST_HEAD(processes, process);

/* Finds or makes the owner's process, and counts one more QP for it. NULL for want of memory. */
struct process *process_get(struct processes *processes, const struct qprnic_owner *owner);
void process_put(struct process *process);

#endif
