// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/switch.h"

void switch_init(struct ethernet_switch *ethernet)
{
	memset(ethernet, 0, sizeof(*ethernet));
	TAILQ_INIT(&ethernet->ports);
}

void switch_plug(struct ethernet_switch *ethernet, struct switch_port *port)
{
	port->owner = ethernet;
	ethernet->has_uplink |= port->uplink;
	port->index = ethernet->port_count++;
	TAILQ_INSERT_TAIL(&ethernet->ports, port, next);
	link_init(port);
}

struct reason switch_observe(const struct facts *facts)
{
	return facts->port->observe ? facts->port->observe(facts) : facts->reason;
}

void switch_set_link(struct switch_port *port, bool up)
{
	bool goes_down = port->up && !up;

	port->up = up;
	if (up)
		port_observe(port, NOTE_LINK_UP);
	if (goes_down) {
		port->link.counters.downs++;
		link_lose_frames(port);
	}
}

static struct station *station_for(struct ethernet_switch *ethernet, const uint8_t *address)
{
	uint32_t hash = 0;

	for (int i = 0; i < ETH_ALEN; i++)
		hash = hash * 251 + address[i];
	return &ethernet->stations[hash % SWITCH_STATIONS];
}

static void learn(struct switch_port *port, const uint8_t *address)
{
	struct station *station = station_for(port->owner, address);

	memcpy(station->address, address, ETH_ALEN);
	station->port = port;
}

/* What was learnt on a link that has since gone down no longer counts. */
static struct switch_port *learnt_port(struct ethernet_switch *ethernet, const uint8_t *address)
{
	const struct station *station = station_for(ethernet, address);

	if (!station->port || !station->port->up)
		return NULL;
	return memcmp(station->address, address, ETH_ALEN) == 0 ? station->port : NULL;
}

static void count_traffic(struct switch_port *port, enum qprnic_direction direction,
			  const struct frame *frame)
{
	uint64_t frames = frame_packets(frame);

	if (frame->offload) {
		port->traffic[direction].frames += frame->offload->segments;
		port->traffic[direction].bytes += offload_wire_bytes(frame);
		return;
	}
	port->traffic[direction].frames += frames;
	port->traffic[direction].bytes += frames * frame_wire_length(frame);
}

static void notify_observers(struct switch_port *port, const struct frame *frame)
{
	struct port_observer *observer;

	LIST_FOREACH(observer, &port->observers, link)
		observer->observe(observer, frame);
}

static void arrive(struct switch_port *port, const struct frame *frame)
{
	count_traffic(port, QPRNIC_RX, frame);
	port->receive(port, frame);
}

static void enter(struct switch_port *port, const struct frame *frame)
{
	notify_observers(port, frame);
	arrive(port, frame);
}

static void deliver_one(struct switch_port *to, const struct frame *frame)
{
	if (to->filter)
		to->filter->intercept(to->filter, PORT_INGRESS, frame);
	else
		enter(to, frame);
}

static bool takes_train(const struct switch_port *to, const uint8_t *address)
{
	return to->longest_train && !switch_port_needs_frames(to) &&
	       (to->uplink || switch_port_owns(to, address));
}

/* A capture may have begun, or the address have moved, while a train was on a link. */
void switch_deliver(struct switch_port *to, const struct frame *frame)
{
	struct packet_parts parts;

	if (!frame->extra_packets || takes_train(to, frame->head)) {
		deliver_one(to, frame);
		return;
	}
	for (uint32_t i = 0; i < frame_packets(frame); i++) {
		struct frame packet = frame_of_train(frame, i, &parts);

		deliver_one(to, &packet);
	}
}

/* Nothing goes from uplink to uplink, so no loop can run through this switch. */
static bool may_reach(const struct switch_port *to, const struct frame *frame)
{
	return to != frame->origin && to->up && !(to->uplink && frame->origin->uplink) &&
	       !(frame->withheld_from & port_bit(to));
}

static void offer(struct switch_port *to, const struct frame *frame)
{
	if (may_reach(to, frame) && !(link_in_use(to) && link_enqueue(to, frame)))
		switch_deliver(to, frame);
}

struct switch_port *switch_sole_destination(const struct frame *frame)
{
	struct switch_port *to = learnt_port(frame->origin->owner, frame->head);

	return to && may_reach(to, frame) ? to : NULL;
}

void switch_distribute(const struct frame *frame)
{
	struct ethernet_switch *ethernet = frame->origin->owner;
	struct switch_port *to = learnt_port(ethernet, frame->head);

	if (to) {
		offer(to, frame);
		return;
	}
	if (!frame->origin->up || !mac_is_group(frame->head))
		port_observe(frame->origin, NOTE_FRAME_WITHOUT_PORT, .frame = frame);
	TAILQ_FOREACH(to, &ethernet->ports, next)
		offer(to, frame);
}

static void enter_switch(struct switch_port *from, const struct frame *frame)
{
	const struct ether_header *header = (const void *)frame->head;
	struct frame sent = *frame;

	if (mac_is_group(header->ether_shost))
		return;
	learn(from, header->ether_shost);
	sent.origin = from;
	if (!link_in_use(from) || !link_send(from, &sent))
		switch_distribute(&sent);
}

void switch_pass(struct switch_port *port, enum port_direction dir, const struct frame *frame)
{
	if (!port->up)
		return;
	if (dir == PORT_EGRESS)
		enter_switch(port, frame);
	else if (dir == PORT_INGRESS)
		enter(port, frame);
	else
		arrive(port, frame);
}

static void filter_or_pass(struct switch_port *port, enum port_direction dir,
			   const struct frame *frame)
{
	if (port->filter)
		port->filter->intercept(port->filter, dir, frame);
	else
		switch_pass(port, dir, frame);
}

static void leave(struct switch_port *port, enum port_direction dir, const struct frame *frame)
{
	if (!port->up) {
		link_count_discards(port, 1);
		port_observe(port, NOTE_FRAME_WITHOUT_PORT, .frame = frame);
		return;
	}
	count_traffic(port, QPRNIC_TX, frame);
	notify_observers(port, frame);
	filter_or_pass(port, dir, frame);
}

/* NULL unless the frame goes to one port, past no link, capture or fault. */
static struct switch_port *direct_destination(struct switch_port *from, const struct frame *frame)
{
	const struct ether_header *header = (const void *)frame->head;
	struct switch_port *to;

	if (!from->up || link_in_use(from) || switch_port_needs_frames(from) ||
	    mac_is_group(header->ether_shost))
		return NULL;
	learn(from, header->ether_shost);
	to = learnt_port(from->owner, header->ether_dhost);
	if (!to || to == from || (to->uplink && from->uplink))
		return NULL;
	return switch_port_needs_frames(to) ? NULL : to;
}

void switch_forward(struct switch_port *from, const struct frame *frame)
{
	struct switch_port *to = direct_destination(from, frame);

	if (from->reads_zeros)
		return;
	if (frame->offload && !(to && frame->offload->is_tcp)) {
		offload_finish(frame, switch_forward, from);
	} else if (to) {
		count_traffic(from, QPRNIC_TX, frame);
		arrive(to, frame);
	} else {
		leave(from, PORT_EGRESS, frame);
	}
}

void switch_loop_back(struct switch_port *port, const struct frame *frame)
{
	if (frame->offload)
		offload_finish(frame, switch_loop_back, port);
	else
		leave(port, PORT_LOOPBACK, frame);
}

void switch_hear_own(struct switch_port *port, const struct frame *frame)
{
	if (port->up)
		filter_or_pass(port, PORT_LOOPBACK, frame);
}

static bool has_address(const struct switch_port *port, const uint8_t *address)
{
	return port->up && !port->uplink && switch_port_owns(port, address);
}

struct switch_port *switch_route_train(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *to =
		has_address(from, address) ? from : learnt_port(from->owner, address);

	if (!from->up || switch_port_needs_frames(from) || !to)
		return NULL;
	return takes_train(to, address) ? to : NULL;
}

void switch_send_train(struct switch_port *from, struct switch_port *to, const struct frame *train)
{
	if (from->reads_zeros)
		return;
	count_traffic(from, QPRNIC_TX, train);
	if (link_in_use(from) && to != from)
		enter_switch(from, train);
	else
		arrive(to, train);
}

struct switch_port *switch_find_port(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *port;

	TAILQ_FOREACH(port, &from->owner->ports, next)
		if (has_address(port, address))
			return port;
	return NULL;
}

struct switch_port *switch_port_of(struct switch_port *from, const uint8_t *address)
{
	if (mac_is_group(address))
		return NULL;
	return learnt_port(from->owner, address) ?: switch_find_port(from, address);
}
