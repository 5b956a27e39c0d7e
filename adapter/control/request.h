/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The requests of the control socket. */
#ifndef QPRNIC_CONTROL_REQUEST_H
#define QPRNIC_CONTROL_REQUEST_H

#include "control/protocol.h"
#include "faults/spec.h"
#include "qprnic_reasons.h"
#include "switch/link_settings.h"

enum request_verb {
	REQUEST_LIST,
	REQUEST_STATS,
	REQUEST_METRICS,
	REQUEST_CAPTURE,
	REQUEST_TRACE,
	REQUEST_FAULT_ADD,
	REQUEST_FAULT_LIST,
	REQUEST_FAULT_CLEAR,
	REQUEST_FAULT_EVENTS,
	REQUEST_WHY,
	REQUEST_QPS,
	REQUEST_OBJECTS,
	REQUEST_EXPECT,
	REQUEST_LINK_SET,
	REQUEST_LINK_SHOW,
	REQUEST_LINK_CLEAR,
};

struct capture_limits {
	uint64_t count;
	uint64_t snaplen;
};

/* Which reasons or QPs to show. Zero selects all. */
struct selection {
	uint64_t qpn;
	uint64_t after; /* the "last" of an earlier answer */
};

/* A change to the reasons that a test expects. */
struct expectation {
	bool forgets; /* those that were expected before */
	bool adds[QPRNIC_REASON_LIMIT];
};

struct request {
	enum request_verb verb;
	const char *port; /* NULL for all */
	struct capture_limits capture;
	uint64_t trace_events;
	struct selection selection;
	struct expectation expectation;
	struct link_change link;
	struct fault_spec fault;
	uint64_t fault_id;	/* to clear; zero for all */
	char line[MAX_REQUEST]; /* what the pointers above point into */
};

/* Takes any bytes, without the newline, and touches nothing but its arguments. */
bool request_parse(struct request *request, const char *bytes, size_t length,
		   struct errmsg *errmsg);

#endif
