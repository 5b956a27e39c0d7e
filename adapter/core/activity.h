/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a QP has got done, and what has held it back. The protocol decides nothing by it. */
#ifndef QPRNIC_CORE_ACTIVITY_H
#define QPRNIC_CORE_ACTIVITY_H

#include "base/timer.h"
#include "qprnic_counters.h"

#define RATE_PERIOD (500 * MILLISECONDS)

struct qp;

/* Useful bytes are payload, and count once: when first sent, or when placed. */
struct payload_counts {
	uint64_t useful[QPRNIC_DIRECTIONS];
	uint64_t resent_bytes;
	uint64_t resent_packets;
};

static inline struct payload_counts payload_counts_since(struct payload_counts now,
							 struct payload_counts then)
{
	for (int way = 0; way < QPRNIC_DIRECTIONS; way++)
		now.useful[way] -= then.useful[way];
	now.resent_bytes -= then.resent_bytes;
	now.resent_packets -= then.resent_packets;
	return now;
}

struct activity {
	struct payload_counts counts;
	/* The useful bytes of both directions at the last two beginnings of a RATE_PERIOD. */
	struct rate_mark {
		uint64_t time;
		uint64_t bytes;
	} newer, older;

	/* One request at a time is timed, as in TCP, since reading the clock for each costs much. */
	bool is_timing;
	bool has_work; /* only while links are in use; its port's pauses then count for it */
	uint32_t timed_index;
	uint64_t timed_since;
	uint64_t next_timing;
	uint64_t latency; /* smoothed nanoseconds, or zero */

	uint64_t paused;      /* nanoseconds */
	uint64_t port_paused; /* its port's, when @paused was last brought up to date */
	/* When each last happened, or zero. */
	uint64_t paused_at;
	uint64_t resent_at;
	uint64_t journalled_at[2]; /* as throttled, and as paused */
};

void activity_begin_period(struct activity *activity);
/* Useful bytes a second, in both directions, over the last one to two periods. */
uint64_t activity_rate(const struct activity *activity);

void activity_start_timing(struct activity *activity, uint32_t index);
/* The request at that index has succeeded. Call it only if the QP is timing or has work. */
void activity_completed(struct qp *qp, uint32_t index);
/* Call after each turn while links are in use. */
void activity_count_pauses(struct qp *qp);
/* The QP changes its state. */
void activity_stop(struct qp *qp);
/* In nanoseconds, including a pause that is under way. */
uint64_t activity_paused_time(const struct qp *qp);

#endif
