// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/qp.h"

#define TIMING_INTERVAL (1 * MILLISECONDS)

enum {
	LATENCY_SMOOTHING = 8
};

static struct rate_mark mark_now(const struct activity *activity)
{
	const uint64_t *useful = activity->counts.useful;

	return (struct rate_mark){ clock_now(), useful[QPRNIC_RX] + useful[QPRNIC_TX] };
}

static bool has_been_idle(const struct activity *activity)
{
	return clock_now() - activity->newer.time >= 2 * RATE_PERIOD;
}

void activity_begin_period(struct activity *activity)
{
	activity->older = has_been_idle(activity) ? mark_now(activity) : activity->newer;
	activity->newer = mark_now(activity);
}

uint64_t activity_rate(const struct activity *activity)
{
	struct rate_mark now = mark_now(activity), then = activity->older;

	if (has_been_idle(activity) || now.time == then.time)
		return 0;
	return (uint64_t)((double)(now.bytes - then.bytes) * SECONDS /
			  (double)(now.time - then.time));
}

void activity_start_timing(struct activity *activity, uint32_t index)
{
	activity->is_timing = true;
	activity->timed_index = index;
	activity->timed_since = clock_now();
	activity->next_timing = NEVER;
}

static void stop_timing(struct activity *activity)
{
	activity->is_timing = false;
	activity->next_timing = activity->timed_since + TIMING_INTERVAL;
}

uint64_t activity_paused_time(const struct qp *qp)
{
	const struct activity *activity = &qp->activity;

	return activity->paused +
	       (activity->has_work ? link_paused_time(&qp->nic->port) - activity->port_paused : 0);
}

static void count_pauses(struct qp *qp, bool has_work)
{
	struct activity *activity = &qp->activity;
	uint64_t paused = activity_paused_time(qp);
	bool was_paused = paused != activity->paused || (has_work && qp->nic->port.link.paused_by);

	activity->paused = paused;
	activity->port_paused = link_paused_time(&qp->nic->port);
	activity->has_work = has_work;
	if (!was_paused)
		return;
	activity->paused_at = clock_now();
	qp_observe(qp, NOTE_PAUSED);
}

/* A responder's work shows only as its wait for the link. */
void activity_count_pauses(struct qp *qp)
{
	count_pauses(qp,
		     (qp->state == QPRNIC_QP_RTS && ring_posted(&qp->sq)) || qp->waiter.waits_at);
}

void activity_completed(struct qp *qp, uint32_t index)
{
	struct activity *activity = &qp->activity;
	uint64_t taken, earlier = activity->latency;

	if (activity->has_work && !ring_posted(&qp->sq))
		activity_count_pauses(qp);
	if (!activity->is_timing || index != activity->timed_index)
		return;
	stop_timing(activity);
	taken = clock_read() - activity->timed_since;
	activity->latency =
		earlier ? (earlier * (LATENCY_SMOOTHING - 1) + taken) / LATENCY_SMOOTHING : taken;
}

void activity_stop(struct qp *qp)
{
	stop_timing(&qp->activity);
	if (qp->activity.has_work)
		count_pauses(qp, false);
}
