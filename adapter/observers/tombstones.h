/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The keys and QPs that have lately been destroyed, to explain a request that still names one. */
#ifndef QPRNIC_OBSERVERS_TOMBSTONES_H
#define QPRNIC_OBSERVERS_TOMBSTONES_H

#include "observers/journal.h"

struct records;

enum {
	KEPT_TOMBSTONES = 256
};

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

/* An exit can destroy objects of the kernel's as well, whose owner lives on. */
static inline bool owner_has_exited(const struct qprnic_owner *owner, uint32_t exiting_pid)
{
	return exiting_pid && owner->pid;
}

/* It fills in the time, and what it knows of the command under way. */
void tombstone_add(const struct records *records, struct tombstones *tombstones,
		   struct tombstone tombstone);
/* The newest with that number, or NULL. */
const struct tombstone *tombstone_find(const struct tombstones *tombstones, uint32_t number);
/*
 * Who or what ended the @object of that port, and how long ago, as in "guest1 destroyed QP 18
 * (server, pid 388) 2 ms". @verb is for an owner that did so itself.
 */
struct short_text tombstone_text(const struct tombstone *gone, const char *port, const char *verb,
				 const char *object);

#endif
