// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/busy_poll.h"

#include <immintrin.h>
#include <sched.h>

#include "base/timer.h"
#include "base/util.h"

#define MAX_POLL_TIME (200 * MICROSECONDS)
#define GROWTH_PER_TURN (MICROSECONDS / 2)
/* About what a doorbell takes. A shorter spin ends before the guest can post again. */
#define LOW_POLL_TIME (25 * MICROSECONDS)
#define SHORTEST_SLICE (100 * MICROSECONDS)

enum {
	MISSES_PER_PROBE = 128,
	NO_CLIENT = -1,
};

static uint64_t poll_time = MAX_POLL_TIME;
static uint64_t worked_at;
static bool just_worked;
static unsigned int misses;
static int client_cpu = NO_CLIENT;

/* From Linux 6.12, a thread with a shorter time slice takes the core as soon as it wakes. */
void busy_poll_init(void)
{
#if __GLIBC_PREREQ(2, 41)
	struct sched_attr attr;

	if (sched_getattr(0, &attr, sizeof(attr), 0) || attr.sched_policy != SCHED_OTHER)
		return;
	attr.sched_runtime = SHORTEST_SLICE;
	sched_setattr(0, &attr, 0);
#endif
}

void busy_poll_note_client(int cpu)
{
	client_cpu = cpu;
}

void busy_poll_grow(void)
{
	poll_time = MIN(poll_time + GROWTH_PER_TURN, MAX_POLL_TIME);
	just_worked = true;
}

bool busy_poll_continues(void)
{
	/* The clock stands still during a turn, so the wait starts with the next. */
	if (just_worked)
		worked_at = clock_now();
	just_worked = false;
	if (client_cpu != NO_CLIENT && client_cpu == sched_getcpu())
		return false;
	return clock_now() - worked_at < poll_time;
}

void busy_poll_relax(void)
{
	if (client_cpu != NO_CLIENT)
		_mm_pause();
}

void busy_poll_shrink(void)
{
	poll_time /= 2;
	misses++;
}

/* With no core idle, Linux wakes this thread on the core of the guest, which then cannot post. */
static void change_core(void)
{
	cpu_set_t allowed, others;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	others = allowed;
	CPU_CLR(sched_getcpu(), &others);
	if (!sched_setaffinity(0, sizeof(others), &others))
		sched_setaffinity(0, sizeof(allowed), &allowed);
}

void busy_poll_probe(void)
{
	if (misses < MISSES_PER_PROBE || poll_time >= LOW_POLL_TIME)
		return;
	misses = 0;
	change_core();
	poll_time = MAX_POLL_TIME;
}
