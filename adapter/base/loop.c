// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/loop.h"

#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/busy_poll.h"
#include "base/tick.h"

/* How long an idle queue is watched while others keep the thread awake. */
#define WATCH_TIME (20 * MILLISECONDS)
/* How long a doorbell may wait while other queues keep the thread busy. */
#define POLL_INTERVAL (20 * MICROSECONDS)

static TAILQ_HEAD(, task_group) awake_groups = TAILQ_HEAD_INITIALIZER(awake_groups);
static struct task_group common_group;
static uint64_t last_ticket;
/* The tasks that have had their turn since this ticket have all found no work. */
static uint64_t quiet_ticket;
static int epoll_fd = -1;
static int timer_fd;
static uint64_t armed_for = NEVER;
static bool quitting;
static int failure;
static bool watched_in_vain;

/* The timers that are due run after every wait, so there is nothing more to do. */
static void timer_ready(struct watch *watch)
{
}

bool loop_init(void)
{
	static struct watch timer = { timer_ready };

	busy_poll_init();
	clock_update();
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return false;
	timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	return timer_fd >= 0 && loop_watch(timer_fd, EPOLLIN | EPOLLET, &timer);
}

bool loop_watch(int fd, uint32_t epoll_events, struct watch *watch)
{
	struct epoll_event event = { .events = epoll_events, .data.ptr = watch };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void loop_unwatch(int fd)
{
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void loop_quit(void)
{
	quitting = true;
}

static struct task_group *group_of(const struct task *task)
{
	return task->group ? task->group : &common_group;
}

static void enqueue(struct task *task)
{
	struct task_group *group = group_of(task);

	if (TAILQ_EMPTY(&group->awake)) {
		TAILQ_INIT(&group->awake);
		TAILQ_INSERT_TAIL(&awake_groups, group, link);
	}
	task->ticket = ++last_ticket;
	TAILQ_INSERT_TAIL(&group->awake, task, link);
}

static void dequeue(struct task *task)
{
	struct task_group *group = group_of(task);

	TAILQ_REMOVE(&group->awake, task, link);
	if (TAILQ_EMPTY(&group->awake))
		TAILQ_REMOVE(&awake_groups, group, link);
}

void task_wake(struct task *task)
{
	if (!task->awake) {
		task->awake = true;
		enqueue(task);
	}
	quiet_ticket = last_ticket;
}

void task_watch(struct task *task)
{
	task->watching = true;
	task->worked_at = clock_now();
	task_wake(task);
}

void task_cancel(struct task *task)
{
	if (!task->awake)
		return;
	task->awake = false;
	task->watching = false;
	dequeue(task);
}

uint64_t loop_last_ticket(void)
{
	return last_ticket;
}

bool loop_has_served(uint64_t ticket)
{
	const struct task_group *group;

	TAILQ_FOREACH(group, &awake_groups, link)
		if (TAILQ_FIRST(&group->awake)->ticket <= ticket)
			return false;
	return true;
}

static bool keeps_watching(const struct task *task)
{
	return task->watching && busy_poll_continues() &&
	       clock_now() - task->worked_at < WATCH_TIME;
}

static void relax_once_a_round(void)
{
	if (!loop_has_served(quiet_ticket))
		return;
	busy_poll_relax();
	quiet_ticket = last_ticket;
}

static void take_turn(struct task *task)
{
	if (task->run(task)) {
		task->worked_at = clock_now();
		quiet_ticket = last_ticket;
		busy_poll_grow();
	} else if (keeps_watching(task)) {
		relax_once_a_round();
	} else if (!task->rest || task->rest(task)) {
		watched_in_vain |= task->watching;
		task_cancel(task);
	}
}

bool loop_turn(void)
{
	struct task_group *group = TAILQ_FIRST(&awake_groups);
	struct task *task;

	if (!group)
		return false;
	TAILQ_REMOVE(&awake_groups, group, link);
	TAILQ_INSERT_TAIL(&awake_groups, group, link);
	task = TAILQ_FIRST(&group->awake);
	dequeue(task);
	enqueue(task);
	take_turn(task);
	return true;
}

static void fail(void)
{
	failure = errno;
	quitting = true;
}

/* epoll's own timeout counts only milliseconds, so a timerfd ends each sleep. */
static void arm_timer(uint64_t deadline)
{
	struct itimerspec expiry = {};

	if (deadline == armed_for)
		return;
	armed_for = deadline;
	if (deadline != NEVER)
		expiry.it_value = timespec_of(deadline);
	if (timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &expiry, NULL))
		fail();
}

/* Each call takes only one event, so that a handler may free any watch. */
static bool poll_descriptors(uint64_t deadline)
{
	bool waits = deadline > clock_now();
	struct epoll_event event;
	struct watch *watch;
	int events;

	if (waits) {
		arm_timer(deadline);
		tick_sleep();
	}
	do
		events = epoll_wait(epoll_fd, &event, 1, waits && !quitting ? -1 : 0);
	while (events < 0 && errno == EINTR);
	if (events < 0)
		fail();
	tick_wake();
	clock_update();
	if (events <= 0)
		return false;
	watch = event.data.ptr;
	watch->ready(watch);
	return true;
}

static void sleep_until_needed(void)
{
	bool gave_up = watched_in_vain;

	watched_in_vain = false;
	if (gave_up)
		busy_poll_shrink();
	poll_descriptors(timers_next_deadline());
	if (gave_up)
		busy_poll_probe();
}

bool loop_run(void)
{
	uint64_t next_poll = 0;

	while (!quitting) {
		if (loop_turn()) {
			/* If that was the last task, the sleep polls. */
			if (clock_update() >= next_poll && !TAILQ_EMPTY(&awake_groups) &&
			    !poll_descriptors(0))
				next_poll = clock_now() + POLL_INTERVAL;
		} else {
			sleep_until_needed();
			next_poll = clock_now() + POLL_INTERVAL;
		}
		timers_run();
	}
	errno = failure;
	return !failure;
}
