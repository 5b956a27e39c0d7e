/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One-shot timers of the data thread. Starting one needs no memory, so it cannot fail. */
#ifndef QPRNIC_BASE_TIMER_H
#define QPRNIC_BASE_TIMER_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define MICROSECONDS UINT64_C(1000)
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)
#define NEVER UINT64_MAX

static inline struct timespec timespec_of(uint64_t nanoseconds)
{
	return (struct timespec){ (time_t)(nanoseconds / SECONDS), (long)(nanoseconds % SECONDS) };
}

struct timer {
	void (*expired)(struct timer *timer);
	uint64_t deadline;
	bool pending;
	/* A pairing heap. @before is the previous sibling, or the parent of a first child. */
	struct timer *child;
	struct timer *next;
	struct timer *before;
};

/* Timers in the order of their deadlines, by whichever clock their owner keeps. */
struct timer_heap {
	struct timer *earliest;
};

/* A timer that is pending gets the new deadline. */
void timer_heap_add(struct timer_heap *heap, struct timer *timer, uint64_t deadline);
void timer_heap_remove(struct timer_heap *heap, struct timer *timer);

static inline uint64_t timer_heap_next(const struct timer_heap *heap)
{
	return heap->earliest ? heap->earliest->deadline : NEVER;
}

/* Monotonic nanoseconds, as of the start of this turn of the loop. */
uint64_t clock_now(void);
uint64_t clock_update(void);
/* The time at this instant. It leaves clock_now() as it is, so no timer is affected. */
uint64_t clock_read(void);

/* A timer that is pending gets the new delay. */
void timer_start(struct timer *timer, uint64_t delay);
void timer_cancel(struct timer *timer);

uint64_t timers_next_deadline(void);
void timers_run(void);

#endif
