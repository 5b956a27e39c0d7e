/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* How often each kind of event has happened at which a fault could strike. */
#ifndef QPRNIC_FAULTS_TALLY_H
#define QPRNIC_FAULTS_TALLY_H

#include <stdint.h>

enum {
	/* More than there are commands, states, and opcodes on each type of QP. */
	MAX_EVENT_KINDS = 128
};

/* The values of the settings that pick such events. Each is static text, or NULL. */
struct event_kind {
	const char *opcode;
	const char *type;
	const char *state;
	uint64_t count;
};

struct tally {
	unsigned int used;
	struct event_kind kinds[MAX_EVENT_KINDS]; /* in the order in which each first happened */
};

void tally_add(struct tally *tally, struct event_kind kind);

#endif
