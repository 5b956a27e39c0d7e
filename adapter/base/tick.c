// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/tick.h"

#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/timer.h"

static void (*tick_check)(void);
static struct timespec interval;
static timer_t timer;
static volatile sig_atomic_t asleep;
static volatile sig_atomic_t ticking;

static void tick(int number)
{
	int saved_errno = errno;

	if (asleep) {
		timer_settime(timer, 0, &(struct itimerspec){}, NULL);
		ticking = false;
	} else {
		tick_check();
	}
	errno = saved_errno;
}

bool tick_start(void (*check)(void), uint64_t nanoseconds)
{
	struct sigaction action = { .sa_handler = tick, .sa_flags = SA_RESTART };
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = SIGALRM,
		._sigev_un._tid = gettid(),
	};

	if (sigaction(SIGALRM, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer))
		return false;
	interval = timespec_of(nanoseconds);
	tick_check = check;
	return true;
}

void tick_sleep(void)
{
	asleep = true;
}

void tick_wake(void)
{
	asleep = false;
	if (ticking || !tick_check)
		return;
	ticking = true;
	timer_settime(timer, 0, &(struct itimerspec){ interval, interval }, NULL);
	tick_check();
}
