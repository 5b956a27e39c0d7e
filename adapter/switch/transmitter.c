// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/transmitter.h"

static uint64_t burst_of(const struct transmitter *transmitter)
{
	return MAX(bytes_in_time(transmitter->rate, BURST_TIME), 1);
}

static void start_next(struct transmitter *transmitter)
{
	const struct queued_frame *frame = STAILQ_FIRST(&transmitter->frames);
	uint64_t time;

	if (!frame || transmitter->sending || transmitter->paused)
		return;
	time = (uint64_t)frame->bytes * 8 * SECONDS + transmitter->remainder;
	transmitter->remainder = time % transmitter->rate;
	transmitter->sending = true;
	link_timer_start(transmitter->clock, &transmitter->timer, time / transmitter->rate);
}

static void serve(struct transmitter *transmitter, struct link_waiter *waiter)
{
	link_waiter_cancel(waiter);
	waiter->served_by = transmitter;
	waiter->limit = transmitter->taken + burst_of(transmitter);
	/* A sender that has more work, and is not waiting for the link, runs as a normal task. */
	if (waiter->task->run(waiter->task) && !waiter->waits_at)
		task_wake(waiter->task);
	waiter->served_by = NULL;
	transmitter->serve_at = transmitter->taken;
}

static void proceed(struct timer *timer)
{
	struct transmitter *transmitter = container_of(timer, struct transmitter, timer);
	struct queued_frame *frame = STAILQ_FIRST(&transmitter->frames);

	if (transmitter->sending) {
		STAILQ_REMOVE_HEAD(&transmitter->frames, link);
		transmitter->sending = false;
		transmitter->done += frame->bytes;
		transmitter->sent(transmitter, frame);
	}
	while (!transmitter->paused && !TAILQ_EMPTY(&transmitter->waiters) &&
	       transmitter->done >= transmitter->serve_at)
		serve(transmitter, TAILQ_FIRST(&transmitter->waiters));
	start_next(transmitter);
}

void transmitter_init(struct transmitter *transmitter, struct link_clock *clock,
		      void (*sent)(struct transmitter *, struct queued_frame *))
{
	*transmitter =
		(struct transmitter){ .clock = clock, .sent = sent, .timer.expired = proceed };
	STAILQ_INIT(&transmitter->frames);
	TAILQ_INIT(&transmitter->waiters);
}

void transmitter_add(struct transmitter *transmitter, struct queued_frame *frame)
{
	STAILQ_INSERT_TAIL(&transmitter->frames, frame, link);
	transmitter->taken += frame->bytes;
	start_next(transmitter);
}

void transmitter_pause(struct transmitter *transmitter, bool paused)
{
	transmitter->paused = paused;
	if (!paused && !transmitter->sending &&
	    (transmitter_depth(transmitter) || !TAILQ_EMPTY(&transmitter->waiters)))
		link_timer_start(transmitter->clock, &transmitter->timer, 0);
}

void transmitter_flush(struct transmitter *transmitter, struct frame_queue *lost)
{
	struct link_waiter *waiter;

	STAILQ_CONCAT(lost, &transmitter->frames);
	transmitter->sending = false;
	transmitter->done = transmitter->taken;
	link_timer_cancel(transmitter->clock, &transmitter->timer);
	while ((waiter = TAILQ_FIRST(&transmitter->waiters))) {
		link_waiter_cancel(waiter);
		task_wake(waiter->task);
	}
}

static bool has_room(const struct transmitter *transmitter, const struct link_waiter *waiter)
{
	if (transmitter->paused)
		return false;
	if (waiter->served_by && waiter->served_by->taken < waiter->limit)
		return true;
	return TAILQ_EMPTY(&transmitter->waiters) &&
	       transmitter_depth(transmitter) < burst_of(transmitter);
}

bool transmitter_admits(struct transmitter *transmitter, struct link_waiter *waiter)
{
	if (waiter->waits_at)
		return false;
	if (has_room(transmitter, waiter))
		return true;
	if (TAILQ_EMPTY(&transmitter->waiters))
		transmitter->serve_at = transmitter->taken;
	waiter->waits_at = transmitter;
	TAILQ_INSERT_TAIL(&transmitter->waiters, waiter, link);
	return false;
}

void link_waiter_cancel(struct link_waiter *waiter)
{
	if (waiter->waits_at)
		TAILQ_REMOVE(&waiter->waits_at->waiters, waiter, link);
	waiter->waits_at = NULL;
}
