// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What the watched processes are doing, and how much of a CPU this node gets. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "watch.h"

enum {
	NANOSECONDS = 1000 * 1000 * 1000,
	/* Several of a scheduler's time slices, so that a busy host takes the CPU away meanwhile. */
	PROBE_NANOSECONDS = 20 * 1000 * 1000,
	/* More than any clock takes to read. */
	GAP_NANOSECONDS = 500 * 1000,
	/* A loop that polls gives its CPU away once before it sleeps, so two looks might miss that. */
	MORE_LOOKS = 4,
	LOOK_MICROSECONDS = 50,
};

/* A process has the last of these that any of its threads has. */
enum state {
	ASLEEP,	 /* until something else wakes it */
	TIMED,	 /* it may wake by itself */
	BLOCKED, /* in the kernel, where no signal reaches it */
	RUNNING,
};

/* Which threads sleep in a call that a new client would end. */
enum accepts {
	NO_THREAD,
	OTHER_THREAD,
	MAIN_THREAD,
};

enum timeout {
	NO_TIMEOUT,
	MILLISECONDS, /* negative for none */
	POINTER,      /* NULL for none */
};

/* Any other call is taken to end by itself. rdma_get_cm_event() sleeps in write(). */
static const struct sleeping_call {
	long number;
	bool accepts;
	enum timeout timeout;
	unsigned int argument;
} sleeping_calls[] = {
	{ SYS_read, false, NO_TIMEOUT, 0 },
	{ SYS_recvfrom, false, NO_TIMEOUT, 0 },
	{ SYS_recvmsg, false, NO_TIMEOUT, 0 },
	{ SYS_wait4, false, NO_TIMEOUT, 0 },
	{ SYS_waitid, false, NO_TIMEOUT, 0 },
	{ SYS_pause, false, NO_TIMEOUT, 0 },
	{ SYS_rt_sigsuspend, false, NO_TIMEOUT, 0 },
	{ SYS_futex, false, POINTER, 3 },
	{ SYS_write, true, NO_TIMEOUT, 0 },
	{ SYS_accept, true, NO_TIMEOUT, 0 },
	{ SYS_accept4, true, NO_TIMEOUT, 0 },
	{ SYS_poll, true, MILLISECONDS, 2 },
	{ SYS_ppoll, true, POINTER, 2 },
	{ SYS_select, true, POINTER, 4 },
	{ SYS_pselect6, true, POINTER, 4 },
	{ SYS_epoll_wait, true, MILLISECONDS, 3 },
	{ SYS_epoll_pwait, true, MILLISECONDS, 3 },
};

struct sample {
	pid_t pid;
	pid_t live_thread;
	enum state state;
	enum accepts accepts;
};

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now = {};

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NANOSECONDS + now.tv_nsec;
}

static bool has_timeout(const struct sleeping_call *call, char *arguments)
{
	unsigned long long value = 0;

	for (unsigned int i = 0; i <= call->argument; i++)
		value = strtoull(arguments, &arguments, 16);
	return call->timeout == POINTER ? value != 0 :
					  call->timeout == MILLISECONDS && (int)value >= 0;
}

static enum state state_of_sleeper(pid_t tid, struct sample *sample)
{
	char text[256], *arguments;
	long number;

	proc_read(tid, "syscall", text, sizeof(text));
	number = strtol(text, &arguments, 10);
	for (size_t i = 0; i < sizeof(sleeping_calls) / sizeof(sleeping_calls[0]); i++) {
		const struct sleeping_call *call = &sleeping_calls[i];

		if (arguments == text || call->number != number)
			continue;
		if (call->accepts && sample->accepts != MAIN_THREAD)
			sample->accepts = tid == sample->pid ? MAIN_THREAD : OTHER_THREAD;
		return has_timeout(call, arguments) ? TIMED : ASLEEP;
	}
	return TIMED;
}

/* The letter that ps shows. A thread that has gone counts as a zombie. */
static char letter_of(pid_t tid)
{
	const char *after_name;
	char text[128];

	proc_read(tid, "stat", text, sizeof(text));
	after_name = strrchr(text, ')');
	if (!after_name)
		return 'Z';
	return after_name[2];
}

/*
 * On a busy host, the timers of a guest expire together. A thread that sleeps between its polls is
 * then awake whenever the watcher is, and only letting it go on tells it from one that spins.
 */
static bool soon_pauses(pid_t tid, struct sample *sample)
{
	for (int look = 0; look < MORE_LOOKS; look++) {
		usleep(LOOK_MICROSECONDS);
		if (letter_of(tid) == 'S')
			return state_of_sleeper(tid, sample) == TIMED;
	}
	return false;
}

static void sample_thread(pid_t tid, void *context)
{
	struct sample *sample = context;
	const char letter = letter_of(tid);
	enum state state = TIMED;

	if (letter == 'Z')
		return;
	if (letter == 'R')
		state = sample->state != RUNNING && soon_pauses(tid, sample) ? TIMED : RUNNING;
	else if (letter == 'D')
		state = BLOCKED;
	else if (letter == 'S')
		state = state_of_sleeper(tid, sample);
	sample->live_thread = tid;
	if (state > sample->state)
		sample->state = state;
}

static void sample_process(pid_t pid)
{
	static const char *const uses[] = { "none", "rdma", "lost" };
	static const char *const states[] = { "asleep", "timed", "blocked", "running" };
	static const char *const accepts[] = { "none", "other", "main" };
	struct sample sample = { .pid = pid };
	clockid_t clock;

	proc_for_each_thread(pid, sample_thread, &sample);
	if (!sample.live_thread || clock_getcpuclockid(pid, &clock))
		return;
	printf("process %d %s %s %s %llu %s\n", pid, uses[proc_rdma_use(sample.live_thread)],
	       states[sample.state], accepts[sample.accepts], (unsigned long long)read_clock(clock),
	       proc_name(pid).text);
}

/* An emulated CPU's clocks run on while the host runs something else, so only the gaps show that. */
static double measure_share(void)
{
	uint64_t start = read_clock(CLOCK_MONOTONIC), now = start, ran = 0;

	while (now - start < PROBE_NANOSECONDS) {
		uint64_t before = now;

		now = read_clock(CLOCK_MONOTONIC);
		if (now - before < GAP_NANOSECONDS)
			ran += now - before;
	}
	return (double)ran / (double)(now - start);
}

void sample_print(void)
{
	tracer_for_each_process(sample_process);
	printf("share %.3f\n", measure_share());
}
