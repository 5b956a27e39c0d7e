// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/network.h"

#include <stdlib.h>

#include "base/timer.h"
#include "base/util.h"

/* Most stragglers are overtaken by a few frames, and some outlast a timeout. */
#define SHORT_DELAY (200 * MICROSECONDS)
#define LONG_DELAY (10 * MILLISECONDS)

struct held_frame {
	struct timer timer;
	struct switch_port *port;
	size_t length;
	uint8_t bytes[];
};

static void release(struct timer *timer)
{
	struct held_frame *held = container_of(timer, struct held_frame, timer);
	struct frame frame = frame_of(held->bytes, held->length);

	switch_pass(held->port, PORT_EGRESS, &frame);
	free(held);
}

static void hold(struct switch_port *port, const struct frame *frame, uint64_t delay)
{
	struct held_frame *held = malloc(sizeof(*held) + frame_wire_length(frame));

	assert(held);
	*held = (struct held_frame){ .timer.expired = release, .port = port };
	held->length = frame_assemble(frame, held->bytes);
	timer_start(&held->timer, delay);
}

static bool strikes(struct bad_link *link, double share)
{
	bool struck = drand48() < share;

	link->faults += struck;
	return struck;
}

static void straggle(struct bad_link *link, const struct frame *frame)
{
	uint64_t longest = drand48() < 0.1 ? LONG_DELAY : SHORT_DELAY;

	hold(link->port, frame, link->network.latency + lrand48() % longest);
}

static void intercept(struct port_filter *filter, enum port_direction dir,
		      const struct frame *frame)
{
	struct bad_link *link = container_of(filter, struct bad_link, filter);

	if (dir != PORT_EGRESS) {
		switch_pass(link->port, dir, frame);
		return;
	}
	if (strikes(link, link->network.loss))
		return;
	if (strikes(link, link->network.duplication))
		straggle(link, frame);
	if (strikes(link, link->network.reordering)) {
		straggle(link, frame);
	} else if (link->network.latency) {
		/* Timers with equal deadlines expire in any order. */
		link->last_arrival =
			MAX(link->last_arrival + 1, clock_now() + link->network.latency);
		hold(link->port, frame, link->last_arrival - clock_now());
	} else {
		switch_pass(link->port, dir, frame);
	}
}

void bad_link_attach(struct bad_link *link, struct switch_port *port, struct network network)
{
	*link = (struct bad_link){ .filter.intercept = intercept,
				   .port = port,
				   .network = network };
	port->filter = &link->filter;
}
