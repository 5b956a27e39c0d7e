/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The time by which links and congestion control run. It is the host's, except that it never
 * passes a timer that has not run. So when the data thread is late, all still happens at its
 * proper instant and in its proper order, and the clock catches up step by step between turns.
 * A late thread then neither lowers a rate nor makes a burst that would pass for congestion.
 */
#ifndef QPRNIC_SWITCH_LINK_CLOCK_H
#define QPRNIC_SWITCH_LINK_CLOCK_H

#include "base/timer.h"
#include "base/util.h"

struct link_clock {
	struct timer_heap timers;
	struct timer wakeup; /* on the host's clock, for the earliest of @timers */
	uint64_t now;
	uint64_t lost; /* the lag behind the host's clock that will not be made up */
	bool in_timer;
};

static inline uint64_t link_clock_now(struct link_clock *clock)
{
	if (!clock->in_timer)
		clock->now = MAX(clock->now,
				 MIN(clock_now() - clock->lost, timer_heap_next(&clock->timers)));
	return clock->now;
}

/* A timer that is pending gets the new delay. */
void link_timer_start(struct link_clock *clock, struct timer *timer, uint64_t delay);
void link_timer_cancel(struct link_clock *clock, struct timer *timer);

#endif
