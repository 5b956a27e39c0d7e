/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* An offloaded TCP connection: its addresses on the wire and in the stack, and its socket. */
#ifndef QPRNIC_TCP_FLOW_H
#define QPRNIC_TCP_FLOW_H

#include "core/nic.h"
#include "tcp/datagram.h"

enum {
	MAX_FLOWS = 4096,
	MAX_HALF_OPEN_FLOWS = 1024,
	FLOW_BUCKETS = 1024,
};

struct tcp_route {
	struct qprnic_endpoint local;
	struct qprnic_endpoint remote;
	uint8_t next_hop[ETH_ALEN];
	uint16_t vlan;
	uint8_t tos; /* of outgoing packets */
};

struct tcp_user {
	/* The flow may be readable or writable. This is edge-triggered. */
	void (*ready)(struct tcp_user *user);
	void (*retransmitted)(struct tcp_user *user, uint32_t segments, uint32_t bytes);
};

enum flow_state {
	FLOW_HALF_OPEN, /* the peer opens it, and there is no socket yet */
	FLOW_OPEN,
	FLOW_CLOSING, /* closed by its user, with data still to be sent */
	FLOW_CLOSED,  /* kept briefly, to route the last segments */
};

struct flow {
	struct tcp_host *host;
	struct tcp_user *user;
	struct tcp_route route;
	enum flow_state state;
	struct timer expiry;
	LIST_ENTRY(flow) same_bucket;
	bool superseded; /* a newer flow has this route, and takes what arrives on it */

	uint32_t alias;
	in_port_t stack_port;
	uint16_t mss;
	uint32_t sent_up_to;
	bool has_sent;

	int fd;
	int error;
	bool shut_down;
	struct watch watch;
	uint8_t *unsent;
	size_t unsent_length;
};

/* One adapter's flows. */
struct tcp_host {
	struct nic *nic;
	/* If a listener has the route's local end, this gives the route that listener's TOS. */
	bool (*listens)(struct tcp_host *host, struct tcp_route *route);
	/* A peer has opened @flow. The callback must set the flow's user or close the flow. */
	void (*accepted)(struct tcp_host *host, struct flow *flow);

	uint32_t flows;
	uint32_t half_open;
	LIST_HEAD(, flow) by_route[FLOW_BUCKETS];
};

/* A new half-open flow. NULL at the limit, out of memory, or if the route is in use. */
struct flow *flow_new(struct tcp_host *host, const struct tcp_route *route);
void flow_set_state(struct flow *flow, enum flow_state state);
/* Closes the socket, with a reset unless TCP has finished. */
void flow_end(struct flow *flow);
/* Frees all of an adapter's flows. Their users must have closed them. */
void flows_free(struct tcp_host *host);

struct flow *flow_by_route(struct tcp_host *host, const struct tcp_route *route);
struct flow *flow_by_alias(uint32_t alias);

#endif
