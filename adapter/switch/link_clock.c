// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/link_clock.h"

/* The clock catches up in steps. The shortest step is one turn's work at the highest rates. */
#define MIN_STEP (50 * MICROSECONDS)
#define MAX_STEP (400 * MICROSECONDS)
#define MAX_LAG (100 * MILLISECONDS)

enum {
	LAG_PER_STEP = 64
};

static void run_step(struct timer *wakeup);

/* The wakeup is never immediate, so that other tasks run while the clock catches up. */
static void schedule(struct link_clock *clock)
{
	uint64_t next = timer_heap_next(&clock->timers);

	clock->wakeup.expired = run_step;
	if (next == NEVER)
		timer_cancel(&clock->wakeup);
	else
		timer_start(&clock->wakeup, MAX(next + clock->lost, clock_now() + 1) - clock_now());
}

static void run_step(struct timer *wakeup)
{
	struct link_clock *clock = container_of(wakeup, struct link_clock, wakeup);
	uint64_t first = timer_heap_next(&clock->timers);
	uint64_t lag = clock_now() - clock->lost - first;
	uint64_t end = first + MIN(lag, MIN(MAX(lag / LAG_PER_STEP, MIN_STEP), MAX_STEP));

	if (lag > MAX_LAG)
		clock->lost += lag - MAX_LAG;
	clock->in_timer = true;
	while (timer_heap_next(&clock->timers) <= end) {
		struct timer *timer = clock->timers.earliest;

		clock->now = timer->deadline;
		timer_heap_remove(&clock->timers, timer);
		timer->expired(timer);
	}
	clock->in_timer = false;
	schedule(clock);
}

void link_timer_start(struct link_clock *clock, struct timer *timer, uint64_t delay)
{
	uint64_t first = timer_heap_next(&clock->timers);

	timer_heap_add(&clock->timers, timer, link_clock_now(clock) + delay);
	if (!clock->in_timer && timer_heap_next(&clock->timers) != first)
		schedule(clock);
}

void link_timer_cancel(struct link_clock *clock, struct timer *timer)
{
	if (!timer->pending)
		return;
	timer_heap_remove(&clock->timers, timer);
	if (!clock->in_timer)
		schedule(clock);
}
