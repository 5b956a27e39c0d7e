// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/timer.h"

#include <stddef.h>

static uint64_t now;
static struct timer_heap timers;

uint64_t clock_now(void)
{
	return now;
}

uint64_t clock_read(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECONDS + (uint64_t)time.tv_nsec;
}

uint64_t clock_update(void)
{
	now = clock_read();
	return now;
}

static struct timer *meld(struct timer *one, struct timer *other)
{
	struct timer *root;
	struct timer *below;

	if (!one || !other)
		return one ? one : other;
	root = other->deadline < one->deadline ? other : one;
	below = root == one ? other : one;
	below->before = root;
	below->next = root->child;
	if (root->child)
		root->child->before = below;
	root->child = below;
	return root;
}

/* Melding in pairs first is what keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *sibling)
{
	struct timer *pairs = NULL;
	struct timer *root = NULL;

	while (sibling) {
		struct timer *second = sibling->next;
		struct timer *rest = second ? second->next : NULL;
		struct timer *pair = meld(sibling, second);

		pair->next = pairs;
		pairs = pair;
		sibling = rest;
	}
	while (pairs) {
		struct timer *rest = pairs->next;

		root = meld(root, pairs);
		pairs = rest;
	}
	return root;
}

void timer_heap_remove(struct timer_heap *heap, struct timer *timer)
{
	if (!timer->pending)
		return;
	timer->pending = false;
	if (timer == heap->earliest) {
		heap->earliest = NULL;
	} else {
		if (timer->before->child == timer)
			timer->before->child = timer->next;
		else
			timer->before->next = timer->next;
		if (timer->next)
			timer->next->before = timer->before;
	}
	heap->earliest = meld(heap->earliest, meld_siblings(timer->child));
}

void timer_heap_add(struct timer_heap *heap, struct timer *timer, uint64_t deadline)
{
	timer_heap_remove(heap, timer);
	timer->deadline = deadline;
	timer->pending = true;
	timer->child = NULL;
	heap->earliest = meld(heap->earliest, timer);
}

void timer_start(struct timer *timer, uint64_t delay)
{
	timer_heap_add(&timers, timer, now + delay);
}

void timer_cancel(struct timer *timer)
{
	timer_heap_remove(&timers, timer);
}

uint64_t timers_next_deadline(void)
{
	return timer_heap_next(&timers);
}

void timers_run(void)
{
	while (timers.earliest && timers.earliest->deadline <= now) {
		struct timer *timer = timers.earliest;

		timer_cancel(timer);
		timer->expired(timer);
	}
}
