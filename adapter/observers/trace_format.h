/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The record of a run, as qprnicd keeps it and sends it to qprnicctl: a header, and then the
 * tracks, the events, the marks and the samples, each as an array. Times are those of clock_read().
 *
 * Events are many and small, and marks are few and have a text. Each is a ring that keeps its end.
 * Samples and the header's totals cover the whole run. A port is known by its index on the switch.
 */
#ifndef QPRNIC_OBSERVERS_TRACE_FORMAT_H
#define QPRNIC_OBSERVERS_TRACE_FORMAT_H

#include "base/trace.h"
#include "core/activity.h"
#include "qprnic_cmd.h"
#include "switch/frame.h"

enum {
	DEFAULT_TRACE_EVENTS = 500000,
	MAX_TRACE_EVENTS = 20000000,
	MAX_TRACE_MARKS = 4096,
	MAX_TRACKS = 1 << 17,
	/* When there are this many, every other one goes, and the interval doubles. */
	MAX_SAMPLES = 1024,

	/* Each power of two of nanoseconds has this many buckets. */
	LATENCY_STEP_SHIFT = 4,
	LATENCY_BITS = 48,
	LATENCY_BUCKETS = LATENCY_BITS << LATENCY_STEP_SHIFT,

	/* The status of a request that had not completed when its QP or the trace ended. */
	STATUS_UNFINISHED = 0xff,
	NO_PORT = 0xff,
};

struct trace_event {
	uint64_t time; /* of its start */
	uint64_t duration : LATENCY_BITS;
	uint64_t kind : 8;
	uint64_t detail : 8; /* a request's opcode, or the port of an event that has no track */
	uint64_t value;
	uint64_t message : 56; /* the same for a request and its arrival, or zero */
	uint64_t status : 8;
	uint32_t track; /* its serial, or zero */
	uint32_t bytes;
};

enum mark_kind {
	MARK_REASON,
	MARK_FAULT,
	MARK_LINK_DOWN,
	MARK_LINK_UP,
	MARK_CARD_FAILED,
	MARK_CARD_RESET, /* by its driver, with no failure that the card knows of */
	MARK_CARD_STARTED,
	MARK_KINDS
};

struct trace_mark {
	uint64_t time;
	uint32_t track;
	uint8_t port;
	uint8_t kind;
	uint16_t reason;
	char text[624];
};

/* A QP. When all places are taken, a new one takes that of the QP which ended first. */
struct track {
	uint32_t serial; /* never zero; its place is the remainder by MAX_TRACKS */
	uint32_t next_ended;
	uint32_t qpn;
	uint8_t type;
	uint8_t port;
	uint8_t peer_port;
	uint8_t held_by; /* the port that has last paused or throttled it */
	struct qprnic_owner owner;
	char peer[72];

	struct payload_counts counts;
	uint64_t requests; /* that have succeeded */
	uint64_t failures;
	uint64_t unfinished;
	uint64_t latency_sum;
	uint64_t latency_max; /* of any request, successful or not */
	uint64_t paused_time;
	uint64_t lowest_rate;
	uint64_t missing_receives;
	uint64_t starved_time; /* for which a peer's message has waited for a receive */
};

/* One port at one time. All but the last are totals. */
struct trace_sample {
	uint64_t time;
	struct payload_counts counts; /* for a tap, whole frames are useful */
	uint64_t paused_time;
	uint64_t queue_drops;
	uint64_t ecn_marks;
	uint64_t pauses_sent;
	uint64_t missing_receives;
	uint64_t queue_peak; /* since the sample before */
};

struct traced_port {
	uint64_t rate; /* of its link, or zero, and with @buffer the last that it had */
	uint64_t buffer;
	uint64_t marks[MARK_KINDS];
	uint64_t down_time; /* while its card ran */
	uint64_t congesting_bytes[SWITCH_PORTS];
	uint64_t paused_time_by[SWITCH_PORTS];
	uint64_t counters[QPRNIC_COUNTER_SLOTS]; /* what they have gained */
};

/* The requests of one opcode. All but @failures are of those that have succeeded. */
struct traced_opcode {
	uint64_t failures;
	uint64_t bytes;
	uint64_t latency_max;
	uint64_t latencies[LATENCY_BUCKETS];
};

struct trace_header {
	uint64_t start;
	uint64_t end;
	uint64_t start_since_epoch;
	/* How many there have been. The oldest of a full ring is at the remainder by its size. */
	uint64_t events;
	uint64_t marks;
	uint64_t untracked_events; /* for want of a track or of memory */
	uint64_t replaced_tracks;
	uint32_t event_room;
	uint32_t tracks;
	uint32_t samples; /* of each port; those of one time stand together */
	uint32_t port_count;
	struct traced_port ports[SWITCH_PORTS];
	struct traced_opcode opcodes[QPRNIC_WQE_OPCODES];
};

static inline unsigned int latency_bucket(uint64_t nanoseconds)
{
	unsigned int shift = 63 - __builtin_clzll(nanoseconds >> LATENCY_STEP_SHIFT | 1);

	return (shift << LATENCY_STEP_SHIFT) + (nanoseconds >> shift);
}

/* The longest latency that the bucket holds. */
static inline uint64_t latency_of_bucket(unsigned int bucket)
{
	unsigned int shift = (bucket >> LATENCY_STEP_SHIFT ?: 1) - 1;

	return ((uint64_t)(bucket - (shift << LATENCY_STEP_SHIFT) + 1) << shift) - 1;
}

#endif
