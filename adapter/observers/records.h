/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* All that the observers keep about one port. It outlives resets of the card. */
#ifndef QPRNIC_OBSERVERS_RECORDS_H
#define QPRNIC_OBSERVERS_RECORDS_H

#include "observers/cm_watch.h"
#include "observers/journal.h"
#include "observers/notes.h"
#include "observers/totals.h"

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

/* The keys and QPs that have lately been destroyed, to explain a request that still names one. */
struct tombstones {
	uint64_t added;
	struct tombstone latest[KEPT_TOMBSTONES];
};

struct records {
	struct switch_port *port;
	struct journal journal;
	/* Why the link is down, if there is more to say than that. */
	struct reason cut;    /* a fault holds it down */
	struct reason outage; /* its card has failed since it was last up */

	/* The rest is for a port that has a card. */
	bool in_command;
	uint32_t exiting_pid; /* the process whose exit has led to that command, or zero */
	struct tombstones dead_qps;
	struct tombstones dead_keys;
	struct cm_watch cm_watch;
	struct totals totals;
	struct notes notes;
	unsigned short strict_random[3];
	LIST_HEAD(, strict_qp) held_qps; /* by a strict card, until their processes poll */
};

/* Sets the port's hook. @records must be all zeros. */
void records_attach(struct records *records, struct switch_port *port, const char *port_name);
/* Makes the adapter a strict card. Its port must have its records. @seed is for the delays. */
void strict_attach(struct nic *nic, uint32_t seed);

static inline struct records *nic_records(const struct nic *nic)
{
	return nic->port.records;
}

/* Its name, for a sentence. */
static inline const char *port_label(const struct switch_port *port)
{
	return port->records->journal.port_name;
}

static inline const char *nic_label(const struct nic *nic)
{
	return port_label(&nic->port);
}

/* An exit can destroy objects of the kernel's as well, whose owner lives on. */
static inline bool owner_has_exited(const struct qprnic_owner *owner, uint32_t exiting_pid)
{
	return exiting_pid && owner->pid;
}

/* tombstones.c: fills in the time, and what it knows of the command under way. */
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
