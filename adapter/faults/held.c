// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/held.h"

#include <stdlib.h>

enum {
	FRAMES_PER_TURN = 32
};

struct held_frame {
	TAILQ_ENTRY(held_frame) link;
	uint64_t deadline;
	enum port_direction dir;
	struct frame frame;
	uint8_t bytes[];
};

/* Never for this instant, so that a long queue leaves the others their turns. */
static void schedule(struct held_frames *held, const struct held_frame *first)
{
	if (first)
		timer_start(&held->timer, MAX(first->deadline, clock_now() + 1) - clock_now());
}

static void enqueue(struct held_frames *held, struct held_frame *copy, uint64_t delay)
{
	struct held_frame *before = TAILQ_LAST(&held->by_deadline, held_queue);

	copy->deadline = clock_now() + delay;
	while (before && before->deadline > copy->deadline)
		before = TAILQ_PREV(before, held_queue, link);
	if (before)
		TAILQ_INSERT_AFTER(&held->by_deadline, before, copy, link);
	else
		TAILQ_INSERT_HEAD(&held->by_deadline, copy, link);
	schedule(held, TAILQ_FIRST(&held->by_deadline));
}

static void release(struct held_frames *held, struct held_frame *copy)
{
	if (held->overtakable[copy->dir] == copy)
		held->overtakable[copy->dir] = NULL;
	TAILQ_REMOVE(&held->by_deadline, copy, link);
	held->count--;
	switch_pass(held->port, copy->dir, &copy->frame);
	free(copy);
}

static void release_due(struct timer *timer)
{
	struct held_frames *held = container_of(timer, struct held_frames, timer);
	struct held_frame *copy = TAILQ_FIRST(&held->by_deadline);

	for (int i = 0; i < FRAMES_PER_TURN && copy && copy->deadline <= clock_now(); i++) {
		struct held_frame *next = TAILQ_NEXT(copy, link);

		release(held, copy);
		copy = next;
	}
	schedule(held, copy);
}

void held_init(struct held_frames *held, struct switch_port *port)
{
	*held = (struct held_frames){ .port = port, .timer.expired = release_due };
	TAILQ_INIT(&held->by_deadline);
}

static struct held_frame *hold(struct held_frames *held, enum port_direction dir,
			       const struct frame *frame, uint64_t delay)
{
	struct held_frame *copy = NULL;

	if (held->count < MAX_HELD_FRAMES)
		copy = malloc(sizeof(*copy) + frame_wire_length(frame));
	if (!copy)
		return NULL;
	copy->dir = dir;
	copy->frame = frame_copy(frame, copy->bytes);
	held->count++;
	enqueue(held, copy, delay);
	return copy;
}

bool held_pass(struct held_frames *held, enum port_direction dir, const struct frame *frame,
	       uint64_t delay)
{
	if (delay)
		return hold(held, dir, frame, delay) != NULL;
	switch_pass(held->port, dir, frame);
	return true;
}

bool held_await_overtaking(struct held_frames *held, enum port_direction dir,
			   const struct frame *frame, uint64_t longest)
{
	held->overtakable[dir] = hold(held, dir, frame, longest);
	return held->overtakable[dir] != NULL;
}

void held_follow(struct held_frames *held, enum port_direction dir, uint64_t delay)
{
	struct held_frame *overtaken = held->overtakable[dir];

	if (!delay) {
		release(held, overtaken);
		return;
	}
	held->overtakable[dir] = NULL;
	TAILQ_REMOVE(&held->by_deadline, overtaken, link);
	enqueue(held, overtaken, delay);
}
