/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A learning Ethernet switch that joins the adapters of one process, and its uplinks. */
#ifndef QPRNIC_SWITCH_SWITCH_H
#define QPRNIC_SWITCH_SWITCH_H

#include <string.h>
#include <sys/queue.h>

#include "base/facts.h"
#include "base/trace.h"
#include "qprnic_counters.h"
#include "switch/link.h"
#include "switch/offload.h"

enum {
	SWITCH_STATIONS = 4096
};

/* Which way a frame passes a port, as seen from the adapter or the link behind it. */
enum port_direction {
	PORT_EGRESS,
	PORT_INGRESS,
	PORT_LOOPBACK, /* from an adapter to itself */
};

/* Sees what the port's owner sends and receives, so it is on the owner's side of a filter. */
struct port_observer {
	void (*observe)(struct port_observer *observer, const struct frame *frame);
	LIST_ENTRY(port_observer) link;
};

struct port_filter {
	/* Stands in for switch_pass(), which it may call now, later, twice or never. */
	void (*intercept)(struct port_filter *filter, enum port_direction dir,
			  const struct frame *frame);
};

struct port_traffic {
	uint64_t frames;
	uint64_t bytes;
};

struct switch_port {
	/* Must not forward a frame itself: replies wait for a turn of their own. */
	void (*receive)(struct switch_port *port, const struct frame *frame);
	uint8_t address[ETH_ALEN];
	/* Optional: whether the owner has this address besides, as for a macvlan. */
	bool (*has_secondary)(const struct switch_port *port, const uint8_t *address);
	/* Optional. Must not forward a frame either. */
	void (*link_event)(struct switch_port *port, enum link_event event, uint64_t amount);
	bool up;
	/* A signal handler has put zeros in place of the owner's memory, so it must send nothing. */
	volatile bool reads_zeros;
	bool uplink;
	uint32_t longest_train; /* in bytes of payload; zero if the port takes no trains */

	LIST_HEAD(, port_observer) observers;
	struct port_filter *filter;
	struct port_traffic traffic[QPRNIC_DIRECTIONS];

	struct ethernet_switch *owner;
	unsigned int index;
	TAILQ_ENTRY(switch_port) next;
	struct link link;

	/* Optional: the hook of observers/, and what that folder keeps about this port. */
	struct reason (*observe)(const struct facts *facts);
	struct records *records;
};

struct station {
	uint8_t address[ETH_ALEN];
	struct switch_port *port;
};

struct ethernet_switch {
	TAILQ_HEAD(, switch_port) ports;
	unsigned int port_count;
	bool has_uplink;
	bool guest_got_roce; /* a card has passed a RoCE packet to its guest, which may route it */
	uint64_t link_users; /* ports that have settings, and frames that are on a link */
	struct link_clock clock;
	/* A hash with no chains: a collision costs only a flooded frame. */
	struct station stations[SWITCH_STATIONS];
};

/* True while a capture or a fault acts on this port's frames, so no shortcut may skip them. */
static inline bool switch_port_needs_frames(const struct switch_port *port)
{
	return port->filter || !LIST_EMPTY(&port->observers);
}

static inline bool switch_port_owns(const struct switch_port *port, const uint8_t *address)
{
	return memcmp(port->address, address, ETH_ALEN) == 0 ||
	       (port->has_secondary && port->has_secondary(port, address));
}

static inline port_set port_bit(const struct switch_port *port)
{
	return (port_set)1 << port->index;
}

/* Whether any link of the switch has settings or frames. If not, link.h can be skipped. */
static inline bool link_in_use(const struct switch_port *port)
{
	return port->owner->link_users;
}

struct reason switch_observe(const struct facts *facts) __attribute__((cold, noinline));
/* Takes a kind of fact, its values in braces, and any other fields of struct facts by name. */
#define port_observe(port_, ...) \
	switch_observe(&(struct facts){ .port = (port_), .kind = __VA_ARGS__ })

void switch_init(struct ethernet_switch *ethernet);
/* A switch has room for SWITCH_PORTS ports. */
void switch_plug(struct ethernet_switch *ethernet, struct switch_port *port);
void switch_set_link(struct switch_port *port, bool up);

void switch_forward(struct switch_port *from, const struct frame *frame);
void switch_loop_back(struct switch_port *port, const struct frame *frame);
/* Loops a multicast frame that was just forwarded back to the sender's own port. */
void switch_hear_own(struct switch_port *port, const struct frame *frame);
/* Sends a frame on its way from just past the port's filter. */
void switch_pass(struct switch_port *port, enum port_direction dir, const struct frame *frame);

/*
 * The port or the uplink of that address, if it takes trains and nothing on the way needs single
 * frames.
 */
struct switch_port *switch_route_train(struct switch_port *from, const uint8_t *address);
void switch_send_train(struct switch_port *from, struct switch_port *to, const struct frame *train);

/* The adapter's port, possibly @from itself, whose link is up and whose own address this is. */
struct switch_port *switch_find_port(struct switch_port *from, const uint8_t *address);
/* The port, possibly @from itself or an uplink, behind which that address is. NULL if unknown. */
struct switch_port *switch_port_of(struct switch_port *from, const uint8_t *address);

/* For the links: a frame or a train has reached the switch, or the far end of a port's link. */
void switch_distribute(const struct frame *frame);
void switch_deliver(struct switch_port *to, const struct frame *frame);
/* The port to which switch_distribute() would offer it. NULL if that is none, or may be several. */
struct switch_port *switch_sole_destination(const struct frame *frame);

#endif
