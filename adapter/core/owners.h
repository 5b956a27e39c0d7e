/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Whose the objects are, as far as the driver says, and which of them have lately gone. */
#ifndef QPRNIC_CORE_OWNERS_H
#define QPRNIC_CORE_OWNERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/phrase.h"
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

/* An exit can destroy objects of the kernel's as well, whose owner lives on. */
static inline bool owner_has_exited(const struct qprnic_owner *owner, uint32_t exiting_pid)
{
	return exiting_pid && owner->pid;
}

/* A key or a QP that was destroyed. */
struct tombstone {
	uint32_t number;
	uint32_t pd;
	uint64_t time;
	struct qprnic_owner owner;
	uint32_t exiting_pid; /* as in the command that destroyed it */
	bool with_the_card;   /* there was no such command: the card stopped */
	bool is_window;
};

struct tombstones {
	uint64_t added;
	struct tombstone latest[KEPT_TOMBSTONES];
};

/* It fills in the time. */
void tombstone_add(struct tombstones *tombstones, struct tombstone tombstone);
/* The newest with that number, or NULL. */
const struct tombstone *tombstone_find(const struct tombstones *tombstones, uint32_t number);
/*
 * Who or what ended the @object of that port, and how long ago, as in "guest1 destroyed QP 18
 * (server, pid 388) 2 ms". @verb is for an owner that did so itself.
 */
struct phrase phrase_end(const struct tombstone *gone, const char *port, const char *verb,
			 const char *object);

#endif
