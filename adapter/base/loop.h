/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The data thread. It owns the state of every adapter, so nothing is locked.
 * Tasks take turns of bounded work; with none awake, the thread sleeps.
 */
#ifndef QPRNIC_BASE_LOOP_H
#define QPRNIC_BASE_LOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/timer.h"

/* A listener that cannot accept stays readable, so it is left alone for this long. */
#define ACCEPT_RETRY_DELAY (1 * SECONDS)

/* Groups take turns, and so do the tasks of each. Having more tasks gains a group no time. */
struct task_group {
	TAILQ_HEAD(, task) awake;
	TAILQ_ENTRY(task_group) link;
};

struct task {
	/* Does one turn of work. Returns false if there was none. */
	bool (*run)(struct task *task);
	/* Optional. Called before the task sleeps. Returns false if work has just come. */
	bool (*rest)(struct task *task);
	/* Optional. The tasks that have none form a group of their own. */
	struct task_group *group;

	TAILQ_ENTRY(task) link;
	uint64_t ticket; /* a serial number, which is new each time the task joins the queue */
	bool awake;
	bool watching;
	uint64_t worked_at;
};

struct watch {
	void (*ready)(struct watch *watch);
};

/* These three return false and leave the cause in errno. */
bool loop_init(void);
bool loop_watch(int fd, uint32_t epoll_events, struct watch *watch);
bool loop_run(void);

void loop_unwatch(int fd);
void loop_quit(void);
/* Gives the next task its turn. False if none is awake. */
bool loop_turn(void);

uint64_t loop_last_ticket(void);
/* Whether every task that was awake when loop_last_ticket() gave @ticket has had a turn since. */
bool loop_has_served(uint64_t ticket);

/* The task gets turns until one of them finds no work. */
void task_wake(struct task *task);
/* The task also gets turns for a while when idle, to poll for new work. It must have @rest. */
void task_watch(struct task *task);
void task_cancel(struct task *task);

#endif
