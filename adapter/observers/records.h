/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* All that the observers keep about one port. It outlives resets of the card. */
#ifndef QPRNIC_OBSERVERS_RECORDS_H
#define QPRNIC_OBSERVERS_RECORDS_H

#include "observers/cm_watch.h"
#include "observers/journal.h"
#include "observers/strict.h"
#include "observers/tombstones.h"
#include "observers/totals.h"

struct records {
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
	struct strict_card strict;
};

/* Sets the port's hook. @records must be all zeros. */
void records_attach(struct records *records, struct switch_port *port, const char *port_name);

static inline struct records *nic_records(const struct nic *nic)
{
	return nic->port.records;
}

/* The name of its port, for a sentence. */
static inline const char *nic_label(const struct nic *nic)
{
	return nic_records(nic)->journal.port_name;
}

#endif
