/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The link of a port: its rate and delay, and the queue in which the switch holds its frames.
 *
 *	sender -> transmitter -> cable -> switch -> egress queue -> cable -> receiver
 *
 * A sender's transmitter pushes back and loses nothing. An egress queue drops, marks or pauses.
 * A port with no rate of its own has a lane for each port that has settings, and sends there at
 * that port's rate. So one sender never congests a link, and its other traffic does not wait.
 *
 * A frame skips each part that has no settings and holds no earlier frame. While no port has
 * settings or queued frames, links cost a frame only the test link_in_use().
 */
#ifndef QPRNIC_SWITCH_LINK_H
#define QPRNIC_SWITCH_LINK_H

#include "switch/link_settings.h"
#include "switch/transmitter.h"

/* The events of a port's link_event() callback, each with an amount. */
enum link_event {
	LINK_CHANGED,	/* the settings changed, or whether any port may pause this one */
	LINK_DISCARDED, /* packets that it sent, but that never reached the switch */
	LINK_PAUSED,
	LINK_RESUMED, /* after that many microseconds */
	LINK_PAUSED_OTHER,
};

struct link_counters {
	uint64_t downs;
	uint64_t tx_discards;
	uint64_t queue_drops;
	uint64_t queue_peak; /* bytes, since the settings last changed */
	uint64_t ecn_marks;
	uint64_t pauses_sent;
	uint64_t pauses_received;
	uint64_t paused_time; /* nanoseconds, of the pauses that are over */
};

/* By the sender's index: the bytes that have lately come to an egress queue that was congested. */
struct queue_senders {
	uint64_t bytes[SWITCH_PORTS];
	uint64_t total;
	uint64_t last_at;
};

struct cable {
	struct switch_port *port;
	struct frame_queue frames;
	uint64_t last_arrival;
	struct timer timer;
};

struct link {
	struct link_settings settings;
	bool is_set;
	uint64_t buffer;
	unsigned short random[3];

	struct queued_frames sent;
	struct transmitter transmitter;
	struct transmitter lanes[SWITCH_PORTS];
	struct cable upward;
	unsigned int paused_by; /* the number of egress queues that are pausing this port */
	uint64_t paused_at;
	struct switch_port *last_pauser;
	/* By the index of the port that pauses: since when, and the nanoseconds of earlier pauses. */
	uint64_t paused_by_since[SWITCH_PORTS];
	uint64_t paused_by_time[SWITCH_PORTS];

	struct transmitter egress;
	struct cable downward;
	port_set pausing;
	struct queue_senders senders;

	struct link_counters counters;
};

/* What a sender should know of the way to an address. All is zero if no link on it is set. */
struct link_path {
	uint64_t rate;	    /* of the slowest link */
	uint64_t line_rate; /* at which the sender's frames leave */
	uint64_t round_trip;
	uint64_t train_bytes; /* longer trains would be too coarse for the rate or the buffer */
};

void link_init(struct switch_port *port);
void link_configure(struct switch_port *port, struct link_settings settings);
/* Drops every frame on a link that has gone down. */
void link_lose_frames(struct switch_port *port);
void link_count_discards(struct switch_port *port, uint64_t packets);

/* Each queues the frame, or returns false if the switch can pass it on at once. */
bool link_send(struct switch_port *from, const struct frame *frame);
bool link_enqueue(struct switch_port *to, const struct frame *frame);

/* How long a frame that is sent there now would wait in the queues, if none were paused. */
uint64_t link_queue_time(struct switch_port *from, const uint8_t *address);
struct link_path link_path_to(struct switch_port *from, const uint8_t *address);
/* Whether @from may send to @address now. If not, the waiter's task is run once it may. */
bool link_admits(struct switch_port *from, const uint8_t *address, struct link_waiter *waiter);

/* Like link_admits(), for an iWARP hand-over. link_charge() then occupies both links for it. */
bool link_admits_handover(struct switch_port *from, struct switch_port *to,
			  struct link_waiter *waiter);
void link_charge(struct switch_port *from, struct switch_port *to, uint32_t bytes);

/* Copies the payloads that queued frames still point at, so that the guest can reuse its RAM. */
void link_return_payloads(struct switch_port *port);

bool link_may_be_paused(const struct switch_port *port);
/* The nanoseconds for which the port has been paused, including a pause that is under way. */
uint64_t link_paused_time(struct switch_port *port);
/* The same, for the pauses that one port's queue has asked for. */
uint64_t link_paused_time_by(struct switch_port *port, const struct switch_port *by);

#endif
