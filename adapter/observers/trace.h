/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Records a run, for its timeline and its report. There is at most one trace at a time. */
#ifndef QPRNIC_OBSERVERS_TRACE_H
#define QPRNIC_OBSERVERS_TRACE_H

#include <sys/uio.h>

#include "observers/records.h"
#include "observers/trace_format.h"
#include "switch/switch.h"

enum {
	TRACE_PARTS = 5
};

struct trace {
	struct trace_header header;
	struct track *tracks;
	struct trace_event *events;
	struct trace_mark *marks;
	struct trace_sample *samples;

	struct ethernet_switch *ethernet;
	uint32_t number;
	uint32_t next_event;
	/* The turn in which the clock was last read, and how often it may yet be read in that. */
	uint64_t turn;
	uint64_t time;
	unsigned int readings_left;

	struct timer sampler;
	uint64_t interval;
	struct port_state {
		uint64_t queue_peak;
		uint64_t queue_shown;
		uint64_t missing_receives;
		uint64_t down_since;
	} ports[SWITCH_PORTS];

	LIST_HEAD(, traced_qp) qps;
	uint64_t pending_room; /* of all of them */
	uint32_t ended_tracks;
	uint32_t first_ended;
	uint32_t last_ended;
};

/* The one that is being recorded, or NULL. */
extern struct trace *recording;

/* NULL for want of memory. */
struct trace *trace_start(struct ethernet_switch *ethernet, uint32_t events);
/* Stops it, and gives the parts that trace_format.h describes. */
void trace_stop(struct trace *trace, struct iovec parts[TRACE_PARTS]);
void trace_free(struct trace *trace);

/* For the other observers to call while one is recorded. */
void trace_facts(const struct facts *facts);
void trace_entry(struct journal *journal, struct journal_entry *entry, struct reason reason);

/*
 * Reading the clock for every small request would slow them down by a third. So the later events
 * of a busy turn share the time of an earlier one, unless they follow a long copy.
 */
static inline uint64_t trace_time(uint32_t bytes_copied)
{
	enum {
		READINGS_PER_TURN = 3,
		LONG_COPY = 4096
	};

	if (recording->turn != clock_now()) {
		recording->turn = clock_now();
		recording->readings_left = READINGS_PER_TURN;
	}
	if (recording->readings_left || bytes_copied >= LONG_COPY)
		recording->time = clock_read();
	recording->readings_left -= recording->readings_left != 0;
	return recording->time;
}

static inline void trace_add(struct trace_event event)
{
	recording->events[recording->next_event++] = event;
	if (recording->next_event == recording->header.event_room)
		recording->next_event = 0;
	recording->header.events++;
}

/* trace_qps.c. The first four are the hooks. */
void trace_request_starts(struct qp *qp, const struct send_request *request);
void trace_request_ends(struct qp *qp, uint8_t status);
void trace_arrival(struct qp *qp, uint32_t sequence, const struct arrival *datagram);
void trace_qp_event(struct qp *qp, enum trace_kind kind, uint64_t value);
/* NULL if there is no such QP, or no room for its track. */
struct track *trace_track_of(struct switch_port *port, uint32_t qpn);
/* The QP is being paused or throttled. */
void trace_hindrance(struct qp *qp);
void trace_end_qp(const struct qp *qp);
void trace_end_all_qps(void);

#endif
