// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/clock.h"

#include <time.h>

#include "base/loop.h"
#include "base/timer.h"

#define TURN (25 * MICROSECONDS)

static uint64_t now = SECONDS;

/* The Makefile turns the adapter's calls of clock_gettime() into this. */
int sim_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = (struct timespec){ (time_t)(now / SECONDS), (long)(now % SECONDS) };
	return 0;
}

void sim_advance(uint64_t nanoseconds)
{
	now += nanoseconds;
	clock_update();
	timers_run();
}

bool sim_turn(void)
{
	if (!loop_turn())
		return false;
	sim_advance(TURN);
	return true;
}

bool sim_sleep(void)
{
	uint64_t deadline = timers_next_deadline();

	if (deadline == NEVER)
		return false;
	sim_advance(deadline > now ? deadline - now : 0);
	return true;
}

void sim_run(unsigned int turns)
{
	while (turns && sim_turn())
		turns--;
}
