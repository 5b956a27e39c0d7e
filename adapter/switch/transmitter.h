/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A queue of frames that leave one by one at a rate, and the senders that wait for room in it.
 *
 * A sender that asks first is let in for one burst. If there is no room, it waits in line and gets
 * a turn at the very instant when the frames before it have left, so the link is never idle while
 * someone has work, and the queue stays short however many wait.
 */
#ifndef QPRNIC_SWITCH_TRANSMITTER_H
#define QPRNIC_SWITCH_TRANSMITTER_H

#include "base/loop.h"
#include "switch/link_clock.h"
#include "switch/queued.h"

#define BURST_TIME (50 * MICROSECONDS)

/* A sender that waits for room in a transmitter: a QP or an Ethernet ring. */
struct link_waiter {
	struct task *task;
	struct transmitter *waits_at;
	TAILQ_ENTRY(link_waiter) link;
	/* During its turn, the sender may go on until @served_by->taken reaches @limit. */
	struct transmitter *served_by;
	uint64_t limit;
};

struct transmitter {
	struct link_clock *clock;
	/* Takes over a frame whose last bit has left. */
	void (*sent)(struct transmitter *transmitter, struct queued_frame *frame);
	uint64_t rate;
	bool paused;

	struct frame_queue frames;
	bool sending; /* the first of @frames is leaving, until @timer expires */
	struct timer timer;
	uint64_t remainder; /* of the last frame's time, so that rounding does not add up */
	/* Running totals of the bytes that were queued, and of those that have left. */
	uint64_t taken;
	uint64_t done;

	TAILQ_HEAD(, link_waiter) waiters;
	uint64_t serve_at; /* the first waiter has its turn when @done reaches this */
};

static inline uint64_t bytes_in_time(uint64_t rate, uint64_t nanoseconds)
{
	return (uint64_t)((double)rate * (double)nanoseconds / (8.0 * SECONDS));
}

static inline uint64_t time_of_bytes(uint64_t rate, uint64_t bytes)
{
	return bytes * 8 * SECONDS / rate;
}

static inline uint64_t transmitter_depth(const struct transmitter *transmitter)
{
	return transmitter->taken - transmitter->done;
}

void transmitter_init(struct transmitter *transmitter, struct link_clock *clock,
		      void (*sent)(struct transmitter *, struct queued_frame *));
void transmitter_add(struct transmitter *transmitter, struct queued_frame *frame);
/* A pause does not interrupt the frame that is leaving. */
void transmitter_pause(struct transmitter *transmitter, bool paused);
/* Moves its frames to the end of @lost. Its waiters get an ordinary turn. */
void transmitter_flush(struct transmitter *transmitter, struct frame_queue *lost);

/* Whether the sender may add a frame now. If not, its task is run once it may. */
bool transmitter_admits(struct transmitter *transmitter, struct link_waiter *waiter);
void link_waiter_cancel(struct link_waiter *waiter);

#endif
