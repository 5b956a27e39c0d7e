// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <stdlib.h>

#include "switch/switch.h"

/* Shares of the buffer. Marks begin early, so that a pause or a drop is only the last resort. */
#define MARK_FROM (1.0 / 64)
#define RESUME_AT (1.0 / 2)
#define PAUSE_FROM (3.0 / 4)
#define DROP_FROM (15.0 / 16)
/* The chance of a mark rises to this, until the queue is that many times as long. Then it is 1. */
#define MARK_PROBABILITY 0.5
#define MARK_RAMP 4

#define TRAIN_TIME (25 * MICROSECONDS)
/* After this long without congestion, a queue's senders are counted anew. */
#define CALM_TIME (100 * MILLISECONDS)

enum {
	/* So that one sender's trains stay below the marks. */
	TRAINS_PER_BUFFER = 128,
	/* A queue's senders are known by about this many buffers of their traffic. */
	REMEMBERED_BUFFERS = 16,
};

static struct link_clock *clock_of(const struct switch_port *port)
{
	return &port->owner->clock;
}

static void notify_owner(struct switch_port *port, enum link_event event, uint64_t amount)
{
	if (port->link_event)
		port->link_event(port, event, amount);
}

/* Counts a newly queued frame as a user of the links. Passes NULL through. */
static struct queued_frame *hold(struct switch_port *origin, struct queued_frame *frame)
{
	if (frame) {
		frame->frame.origin = origin;
		origin->owner->link_users++;
	}
	return frame;
}

static void release(struct queued_frame *frame)
{
	frame->frame.origin->owner->link_users--;
	queued_free(frame);
}

static uint64_t packets_in(const struct queued_frame *frame)
{
	return frame->placeholder ? 0 : frame_packets(&frame->frame);
}

void link_count_discards(struct switch_port *port, uint64_t packets)
{
	port->link.counters.tx_discards += packets;
	notify_owner(port, LINK_DISCARDED, packets);
}

static struct reason full_reason(struct switch_port *port, const struct transmitter *queue)
{
	return port_observe(port, WHY_BUFFER_FULL,
			    { transmitter_depth(queue), port->link.buffer, queue->rate,
			      queue == &port->link.egress });
}

static struct reason memory_reason(struct switch_port *sender)
{
	return port_observe(sender, WHY_LINK_MEMORY,
			    { sender->link.sent.memory, MAX_QUEUED_MEMORY });
}

static void discard(struct switch_port *from, const struct frame *frame, struct reason reason)
{
	link_count_discards(from, frame_packets(frame));
	port_observe(from, NOTE_FRAME_DROPPED, .frame = frame, .reason = reason);
}

static void drop(struct switch_port *to, const struct frame *frame, struct reason reason)
{
	to->link.counters.queue_drops += frame_packets(frame);
	port_observe(to, NOTE_FRAME_DROPPED, .frame = frame, .reason = reason);
}

static void pause_transmitters(struct switch_port *port, bool paused)
{
	transmitter_pause(&port->link.transmitter, paused);
	for (unsigned int i = 0; i < port->owner->port_count; i++)
		transmitter_pause(&port->link.lanes[i], paused);
}

static void pause_sender(struct switch_port *port, struct switch_port *sender)
{
	struct link *link = &sender->link;

	if (port->link.pausing & port_bit(sender))
		return;
	port->link.pausing |= port_bit(sender);
	port->link.counters.pauses_sent++;
	link->counters.pauses_received++;
	notify_owner(port, LINK_PAUSED_OTHER, 1);
	notify_owner(sender, LINK_PAUSED, 1);
	link->last_pauser = port;
	link->paused_by_since[port->index] = link_clock_now(clock_of(sender));
	tell_trace(port_event, sender, TRACE_PAUSE, port->index);
	if (link->paused_by++)
		return;
	link->paused_at = link_clock_now(clock_of(sender));
	pause_transmitters(sender, true);
}

static void resume_sender(struct switch_port *port, struct switch_port *sender)
{
	struct link *link = &sender->link;
	uint64_t before = link->counters.paused_time;

	link->paused_by_time[port->index] = link_paused_time_by(sender, port);
	tell_trace(port_event, sender, TRACE_RESUME, port->index);
	if (link->paused_by == 1) {
		link->counters.paused_time = link_paused_time(sender);
		notify_owner(sender, LINK_RESUMED,
			     link->counters.paused_time / MICROSECONDS - before / MICROSECONDS);
		pause_transmitters(sender, false);
	}
	link->paused_by--;
}

static void resume_senders(struct switch_port *port)
{
	struct switch_port *sender;

	TAILQ_FOREACH(sender, &port->owner->ports, next)
		if (port->link.pausing & port_bit(sender))
			resume_sender(port, sender);
	port->link.pausing = 0;
}

uint64_t link_paused_time(struct switch_port *port)
{
	const struct link *link = &port->link;

	return link->counters.paused_time +
	       (link->paused_by ? link_clock_now(clock_of(port)) - link->paused_at : 0);
}

uint64_t link_paused_time_by(struct switch_port *port, const struct switch_port *by)
{
	uint64_t time = port->link.paused_by_time[by->index];

	if (by->link.pausing & port_bit(port))
		time += link_clock_now(clock_of(port)) - port->link.paused_by_since[by->index];
	return time;
}

bool link_may_be_paused(const struct switch_port *port)
{
	const struct switch_port *other;

	TAILQ_FOREACH(other, &port->owner->ports, next)
		if (other != port && other->link.settings.pfc)
			return true;
	return false;
}

static bool needs_egress_queue(const struct link *link)
{
	return link->is_set || transmitter_depth(&link->egress) ||
	       !STAILQ_EMPTY(&link->downward.frames);
}

static double fill_of(const struct link *link)
{
	return (double)transmitter_depth(&link->egress) / (double)link->buffer;
}

/* With a sharp limit, senders at equal rates would keep their phase, and one would always lose. */
static bool has_room(struct link *link, const struct queued_frame *frame)
{
	double fill = fill_of(link) + (double)frame->bytes / (double)link->buffer;

	return fill <= DROP_FROM || fill <= DROP_FROM + erand48(link->random) * (1 - DROP_FROM);
}

/* One frame that waits for another is no congestion, however small the buffer. */
static double congested_from(const struct link *link)
{
	return MAX(MARK_FROM * (double)link->buffer, MAX_FRAME + FRAMING_BYTES);
}

static void count_sender(struct switch_port *port, const struct queued_frame *frame)
{
	struct queue_senders *senders = &port->link.senders;
	uint64_t now = link_clock_now(clock_of(port));

	if (now - senders->last_at > CALM_TIME && fill_of(&port->link) < RESUME_AT)
		*senders = (struct queue_senders){};
	if (senders->total > REMEMBERED_BUFFERS * port->link.buffer) {
		senders->total = 0;
		for (unsigned int i = 0; i < port->owner->port_count; i++)
			senders->total += senders->bytes[i] /= 2;
	}
	senders->bytes[frame->frame.origin->index] += frame->bytes;
	senders->total += frame->bytes;
	senders->last_at = now;
	tell_trace(congestion, port, frame->frame.origin, frame->bytes);
}

static void trace_queue(struct switch_port *port)
{
	tell_trace(port_event, port, TRACE_QUEUE, transmitter_depth(&port->link.egress));
}

static void carry(struct cable *cable, struct queued_frame *frame);

static void enter_queue(struct switch_port *port, struct queued_frame *frame)
{
	struct switch_port *sender = frame->frame.origin;
	struct link *link = &port->link;
	/* PFC never drops a frame that is already in flight, but it cannot pause a tap's host. */
	bool lossless = link->settings.pfc && !sender->uplink;

	if (frame->frame.urgent) {
		carry(&link->downward, frame);
		return;
	}
	if (link->is_set && (double)transmitter_depth(&link->egress) > congested_from(link))
		count_sender(port, frame);
	if (link->is_set && !lossless && !has_room(link, frame)) {
		struct pieces payload;
		struct frame lost = queued_view(frame, &payload);

		drop(port, &lost, full_reason(port, &link->egress));
		release(frame);
		return;
	}
	transmitter_add(&link->egress, frame);
	trace_queue(port);
	link->counters.queue_peak =
		MAX(link->counters.queue_peak, transmitter_depth(&link->egress));
	if (lossless && fill_of(link) >= PAUSE_FROM)
		pause_sender(port, sender);
}

static bool should_mark(struct link *link)
{
	double from = congested_from(link);
	double excess = ((double)transmitter_depth(&link->egress) / from - 1) / (MARK_RAMP - 1);

	return excess >= 1 || (excess > 0 && erand48(link->random) < excess * MARK_PROBABILITY);
}

/* ECN marks on dequeue, so that a mark reflects the current depth and is never dropped. */
static void left_queue(struct transmitter *egress, struct queued_frame *frame)
{
	struct switch_port *port = container_of(egress, struct switch_port, link.egress);
	struct link *link = &port->link;

	trace_queue(port);
	if (link->settings.ecn && should_mark(link) && !frame->placeholder &&
	    headers_mark_congestion((uint8_t *)frame->frame.head, frame->frame.head_length))
		link->counters.ecn_marks += packets_in(frame);
	if (link->pausing && fill_of(link) <= RESUME_AT)
		resume_senders(port);
	carry(&link->downward, frame);
}

static void reach_switch(struct queued_frame *queued, const struct frame *frame)
{
	struct switch_port *to = switch_sole_destination(frame);

	/* A unicast frame moves to the egress queue as it is, without being queued anew. */
	if (to && needs_egress_queue(&to->link)) {
		enter_queue(to, queued);
		return;
	}
	switch_distribute(frame);
	release(queued);
}

static void arrive(struct cable *cable, struct queued_frame *queued)
{
	struct pieces payload;
	struct frame frame;

	if (queued->placeholder) {
		release(queued);
		return;
	}
	frame = queued_view(queued, &payload);
	if (cable == &cable->port->link.upward) {
		reach_switch(queued, &frame);
		return;
	}
	switch_deliver(cable->port, &frame);
	release(queued);
}

static void start_arrival_timer(struct cable *cable)
{
	const struct queued_frame *first = STAILQ_FIRST(&cable->frames);
	struct link_clock *clock = clock_of(cable->port);

	if (first)
		link_timer_start(clock, &cable->timer, first->arrives_at - link_clock_now(clock));
}

static void first_arrives(struct timer *timer)
{
	struct cable *cable = container_of(timer, struct cable, timer);
	struct queued_frame *first = STAILQ_FIRST(&cable->frames);

	STAILQ_REMOVE_HEAD(&cable->frames, link);
	start_arrival_timer(cable);
	arrive(cable, first);
}

/* A cable keeps frames in order, whatever the jitter or a new delay says. */
static void carry(struct cable *cable, struct queued_frame *frame)
{
	struct link *link = &cable->port->link;
	uint64_t delay = link->settings.delay, jitter = link->settings.jitter;
	bool empty = STAILQ_EMPTY(&cable->frames);

	if (!delay && empty) {
		arrive(cable, frame);
		return;
	}
	if (jitter)
		delay += (uint64_t)(erand48(link->random) * 2 * (double)jitter) - jitter;
	frame->arrives_at = link_clock_now(clock_of(cable->port)) + delay;
	if (!empty)
		frame->arrives_at = MAX(frame->arrives_at, cable->last_arrival);
	cable->last_arrival = frame->arrives_at;
	STAILQ_INSERT_TAIL(&cable->frames, frame, link);
	if (empty)
		start_arrival_timer(cable);
}

static void left_sender(struct transmitter *transmitter, struct queued_frame *frame)
{
	carry(&frame->frame.origin->link.upward, frame);
}

/* NULL if a frame to that port, or to several, can go straight into the switch. */
static struct transmitter *transmitter_for(struct switch_port *from, const struct switch_port *to)
{
	struct link *link = &from->link;

	if (to && transmitter_depth(&link->lanes[to->index]))
		return &link->lanes[to->index];
	/* A tap cannot be held back, so its frames would only wait in another queue. */
	if (to && to->link.is_set && !link->settings.rate && !from->uplink)
		return &link->lanes[to->index];
	if (link->is_set || link->paused_by || transmitter_depth(&link->transmitter) ||
	    !STAILQ_EMPTY(&link->upward.frames))
		return &link->transmitter;
	return NULL;
}

bool link_send(struct switch_port *from, const struct frame *frame)
{
	struct transmitter *transmitter = transmitter_for(from, switch_port_of(from, frame->head));
	struct link *link = &from->link;
	struct queued_frame *queued;

	if (!transmitter)
		return false;
	if (from->uplink &&
	    transmitter_depth(transmitter) + frame_link_bytes(frame) > link->buffer) {
		discard(from, frame, full_reason(from, transmitter));
		return true;
	}
	queued = hold(from, queued_new(&link->sent, frame));
	if (!queued)
		discard(from, frame, memory_reason(from));
	else if (frame->urgent)
		carry(&link->upward, queued);
	else
		transmitter_add(transmitter, queued);
	return true;
}

bool link_enqueue(struct switch_port *to, const struct frame *frame)
{
	struct queued_frame *queued;

	if (!needs_egress_queue(&to->link))
		return false;
	queued = hold(frame->origin, queued_new(&frame->origin->link.sent, frame));
	if (queued)
		enter_queue(to, queued);
	else
		drop(to, frame, memory_reason(frame->origin));
	return true;
}

bool link_admits(struct switch_port *from, const uint8_t *address, struct link_waiter *waiter)
{
	struct switch_port *to = switch_port_of(from, address);
	struct transmitter *transmitter = from->up && to != from ? transmitter_for(from, to) : NULL;

	return !transmitter || transmitter_admits(transmitter, waiter);
}

static void add_to_path(struct link_path *path, const struct link *link)
{
	uint64_t rate = link_settings_rate(&link->settings);
	uint64_t train_bytes =
		MIN(bytes_in_time(rate, TRAIN_TIME), link->buffer / TRAINS_PER_BUFFER);

	if (!link->is_set)
		return;
	path->train_bytes = path->rate ? MIN(path->train_bytes, train_bytes) : train_bytes;
	path->rate = path->rate ? MIN(path->rate, rate) : rate;
	path->round_trip += 2 * (link->settings.delay + link->settings.jitter);
}

struct link_path link_path_to(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *to = switch_port_of(from, address);
	struct link_path path = {};

	if (to == from)
		return path;
	add_to_path(&path, &from->link);
	if (to)
		add_to_path(&path, &to->link);
	path.line_rate = from->link.settings.rate ?: path.rate;
	return path;
}

static uint64_t time_to_drain(const struct transmitter *transmitter)
{
	return time_of_bytes(transmitter->rate, transmitter_depth(transmitter));
}

uint64_t link_queue_time(struct switch_port *from, const uint8_t *address)
{
	const struct switch_port *to = switch_port_of(from, address);
	const struct transmitter *near = transmitter_for(from, to);

	return (near ? time_to_drain(near) : 0) + (to ? time_to_drain(&to->link.egress) : 0);
}

bool link_admits_handover(struct switch_port *from, struct switch_port *to,
			  struct link_waiter *waiter)
{
	struct transmitter *near = &from->link.transmitter, *far = &to->link.egress;

	if (from == to || !(from->link.is_set || to->link.is_set))
		return true;
	return transmitter_admits(
		to->link.is_set && time_to_drain(far) >= time_to_drain(near) ? far : near, waiter);
}

static void charge(struct switch_port *from, struct transmitter *transmitter, uint32_t bytes)
{
	struct queued_frame *placeholder =
		hold(from, queued_new_placeholder(&from->link.sent, bytes));

	if (placeholder)
		transmitter_add(transmitter, placeholder);
}

void link_charge(struct switch_port *from, struct switch_port *to, uint32_t bytes)
{
	if (from != to && from->link.is_set)
		charge(from, &from->link.transmitter, bytes);
	if (from != to && to->link.is_set)
		charge(from, &to->link.egress, bytes);
}

void link_return_payloads(struct switch_port *port)
{
	struct queued_frame *queued;

	while ((queued = LIST_FIRST(&port->link.sent.borrowing))) {
		struct pieces payload;
		struct frame frame = queued_view(queued, &payload);

		if (!queued_return_payload(queued))
			discard(port, &frame, memory_reason(port));
	}
}

static void cable_flush(struct cable *cable, struct frame_queue *lost)
{
	STAILQ_CONCAT(lost, &cable->frames);
	link_timer_cancel(clock_of(cable->port), &cable->timer);
}

/* Returns the number of packets. They reach the journal only if a sender fails for them. */
static uint64_t lose_all(struct switch_port *port, struct frame_queue *frames)
{
	struct queued_frame *frame;
	uint64_t packets = 0;

	while ((frame = STAILQ_FIRST(frames))) {
		struct pieces payload;
		struct frame lost = queued_view(frame, &payload);

		if (!frame->placeholder)
			port_observe(port, NOTE_FRAME_CUT_OFF, .frame = &lost);
		packets += packets_in(frame);
		STAILQ_REMOVE_HEAD(frames, link);
		release(frame);
	}
	return packets;
}

void link_lose_frames(struct switch_port *port)
{
	struct frame_queue lost = STAILQ_HEAD_INITIALIZER(lost);
	struct link *link = &port->link;

	transmitter_flush(&link->transmitter, &lost);
	for (unsigned int i = 0; i < port->owner->port_count; i++)
		transmitter_flush(&link->lanes[i], &lost);
	cable_flush(&link->upward, &lost);
	link_count_discards(port, lose_all(port, &lost));

	transmitter_flush(&link->egress, &lost);
	trace_queue(port);
	cable_flush(&link->downward, &lost);
	link->counters.queue_drops += lose_all(port, &lost);
	resume_senders(port);
}

static void set_lane_rate(struct switch_port *from, const struct switch_port *to)
{
	from->link.lanes[to->index].rate =
		from->link.settings.rate ?: link_settings_rate(&to->link.settings);
}

static void adopt_settings(struct switch_port *port)
{
	struct link *link = &port->link;
	struct switch_port *other;

	link->is_set = link_settings_any(&link->settings);
	link->buffer = link_settings_buffer(&link->settings);
	link->transmitter.rate = link_settings_rate(&link->settings);
	link->egress.rate = link->transmitter.rate;
	TAILQ_FOREACH(other, &port->owner->ports, next) {
		set_lane_rate(port, other);
		set_lane_rate(other, port);
	}
}

void link_configure(struct switch_port *port, struct link_settings settings)
{
	struct link *link = &port->link;
	bool pfc_changes = settings.pfc != link->settings.pfc;
	struct switch_port *other;

	port->owner->link_users -= link->is_set;
	link->settings = settings;
	adopt_settings(port);
	port->owner->link_users += link->is_set;
	link->counters.queue_peak = transmitter_depth(&link->egress);
	if (!settings.pfc)
		resume_senders(port);
	TAILQ_FOREACH(other, &port->owner->ports, next)
		if (other == port || pfc_changes)
			notify_owner(other, LINK_CHANGED, 0);
}

static void cable_init(struct cable *cable, struct switch_port *port)
{
	*cable = (struct cable){ .port = port, .timer.expired = first_arrives };
	STAILQ_INIT(&cable->frames);
}

void link_init(struct switch_port *port)
{
	struct link *link = &port->link;

	/* The same on every run, so that the same traffic meets the same marks and jitter. */
	link->random[2] = port->index + 1;
	transmitter_init(&link->transmitter, clock_of(port), left_sender);
	for (unsigned int i = 0; i < SWITCH_PORTS; i++)
		transmitter_init(&link->lanes[i], clock_of(port), left_sender);
	transmitter_init(&link->egress, clock_of(port), left_queue);
	cable_init(&link->upward, port);
	cable_init(&link->downward, port);
	adopt_settings(port);
}
