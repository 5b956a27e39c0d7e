// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/switch.h"

#include <string.h>

void switch_init(struct ethernet_switch *ethernet)
{
	memset(ethernet, 0, sizeof(*ethernet));
	TAILQ_INIT(&ethernet->ports);
}

void switch_plug(struct ethernet_switch *ethernet, struct switch_port *port)
{
	port->owner = ethernet;
	ethernet->has_uplink |= port->uplink;
	TAILQ_INSERT_TAIL(&ethernet->ports, port, link);
}

void switch_set_link(struct switch_port *port, bool up)
{
	port->up = up;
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

static void tally(struct switch_port *port, enum qprnic_direction direction,
		  const struct frame *frame)
{
	uint64_t frames = frame->extra_packets + 1;

	port->traffic[direction].frames += frames;
	port->traffic[direction].bytes += frames * frame_wire_length(frame);
}

static void show(struct switch_port *port, const struct frame *frame)
{
	struct port_observer *observer;

	LIST_FOREACH(observer, &port->observers, link)
		observer->observe(observer, frame);
}

static void arrive(struct switch_port *port, const struct frame *frame)
{
	tally(port, QPRNIC_RX, frame);
	port->receive(port, frame);
}

static void enter(struct switch_port *port, const struct frame *frame)
{
	show(port, frame);
	arrive(port, frame);
}

/* Nothing goes from uplink to uplink, so no loop can run through this switch. */
static void offer(struct switch_port *from, struct switch_port *to, const struct frame *frame)
{
	if (to == from || !to->up || (to->uplink && from->uplink))
		return;
	if (to->filter)
		to->filter->intercept(to->filter, PORT_INGRESS, frame);
	else
		enter(to, frame);
}

static void distribute(struct switch_port *from, const struct frame *frame)
{
	const struct ether_header *header = (const void *)frame->head;
	struct switch_port *to;

	if (mac_is_group(header->ether_shost))
		return;
	learn(from, header->ether_shost);

	to = learnt_port(from->owner, header->ether_dhost);
	if (to) {
		offer(from, to, frame);
		return;
	}
	TAILQ_FOREACH(to, &from->owner->ports, link)
		offer(from, to, frame);
}

void switch_pass(struct switch_port *port, enum port_direction dir, const struct frame *frame)
{
	if (!port->up)
		return;
	if (dir == PORT_EGRESS)
		distribute(port, frame);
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
	if (!port->up)
		return;
	tally(port, QPRNIC_TX, frame);
	show(port, frame);
	filter_or_pass(port, dir, frame);
}

void switch_forward(struct switch_port *from, const struct frame *frame)
{
	leave(from, PORT_EGRESS, frame);
}

void switch_loop_back(struct switch_port *port, const struct frame *frame)
{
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

	if (!from->up || !to || !to->takes_trains || !has_address(to, address))
		return NULL;
	return switch_port_needs_frames(from) || switch_port_needs_frames(to) ? NULL : to;
}

void switch_send_train(struct switch_port *from, struct switch_port *to, const struct frame *train)
{
	tally(from, QPRNIC_TX, train);
	arrive(to, train);
}

struct switch_port *switch_find_port(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *port;

	TAILQ_FOREACH(port, &from->owner->ports, link)
		if (has_address(port, address))
			return port;
	return NULL;
}
