// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Connections between adapters of this process, whose segments go straight to the peer's engine. */
#include "base/log.h"
#include "iwarp/startup.h"
#include "iwarp/stream.h"
#include "tcp/gateway.h"

/* TCP carries a slower link with ease, and a hand-over's trains would be too coarse for it. */
#define FASTEST_TCP_LINK (1000 * MBIT)

static bool has_flows_to_spare(const struct nic *nic)
{
	/* A connection from an adapter to itself takes two flows. */
	return nic_iwarp(nic)->tcp.flows + 2 <= MAX_FLOWS;
}

/* A hand-over can keep to a rate, but it has nothing that could wait in a queue or on a cable. */
static bool link_needs_frames(const struct link *link)
{
	struct link_settings but_rate = link->settings;

	but_rate.rate = 0;
	return link->is_set &&
	       (link->settings.rate <= FASTEST_TCP_LINK || link_settings_any(&but_rate));
}

static bool wants_frames(const struct nic *one, const struct nic *other)
{
	if (switch_port_needs_frames(&one->port) || switch_port_needs_frames(&other->port))
		return true;
	return link_in_use(&one->port) && one != other &&
	       (link_needs_frames(&one->port.link) || link_needs_frames(&other->port.link));
}

/* A capture, a fault or a link that can have no frames is no reason to fail a connection. */
static bool needs_frames(const struct nic *one, const struct nic *other)
{
	static bool told;

	if (!wants_frames(one, other))
		return false;
	if (!gateway_failure() && has_flows_to_spare(one) && has_flows_to_spare(other))
		return true;
	if (!told)
		log_error(
			"captures, packet faults, and link settings besides the rate miss iWARP connections: %s",
			gateway_failure() ?: "an adapter has too many of them");
	told = true;
	return false;
}

static enum stream_readiness peer_ready(struct rdmap *rdmap, const struct segment *segment)
{
	struct connection *connection = connection_of(rdmap);
	struct connection *peer = connection->peer;

	if (!connection_links_up(connection, peer))
		return STREAM_DOWN;
	if (needs_frames(connection->nic, peer->nic) && !rdmap->terminating &&
	    !peer->rdmap.terminating) {
		startup_replace_handover(connection->initiator ? connection : peer);
		return STREAM_FULL;
	}
	return rdmap_can_receive(&peer->rdmap, segment) ? STREAM_READY : STREAM_BUSY;
}

static bool link_has_room(struct rdmap *rdmap)
{
	struct connection *connection = connection_of(rdmap);

	return link_admits_handover(&connection->nic->port, &connection->peer->nic->port,
				    &rdmap->qp->waiter);
}

/* As much as its frames would take, with MPA, TCP, IP and Ethernet around each segment. */
static uint32_t link_bytes(const struct connection *connection, const struct segment *segment)
{
	uint32_t ip = endpoint_is_v4(&connection->route.local) ? sizeof(struct iphdr) :
								 sizeof(struct ip6_hdr);
	uint32_t around = MPA_OVERHEAD + TCPOLEN_TSTAMP_APPA + sizeof(struct tcphdr) + ip +
			  ETH_HLEN + FRAMING_BYTES;

	return segment_length(segment) + (segment->extra_segments + 1) * around;
}

static bool hand_over(struct rdmap *rdmap, const struct segment *segment)
{
	struct connection *connection = connection_of(rdmap), *peer = connection->peer;

	if (link_in_use(&connection->nic->port))
		link_charge(&connection->nic->port, &peer->nic->port,
			    link_bytes(connection, segment));
	return rdmap_receive(&peer->rdmap, segment);
}

static bool is_open(struct rdmap *rdmap)
{
	return connection_links_up(connection_of(rdmap), connection_of(rdmap)->peer);
}

static const struct stream_ops stream = {
	.link_has_room = link_has_room,
	.ready = peer_ready,
	.send = hand_over,
	.is_open = is_open,
	.close = connection_close_stream,
	.knows_refusals = true,
	.longest_train = MAX_PAYLOAD,
};

static void pass_conn_param(const struct connection *connection)
{
	connection->peer->details.conn_param = connection->conn_param;
}

static void accept_request(struct connection *passive)
{
	struct connection *active = passive->peer;
	uint32_t mtu = MIN(active->nic->mtu, passive->nic->mtu);
	/* Segments are as long as MPA would make them, so that the counts match a real wire's. */
	uint32_t max_segment = mpa_max_segment(endpoint_mss(&active->route.local, mtu));

	connection_establish(passive, &stream, max_segment);
	/* The active end learns the ORD that was settled, as it would from MPA's reply. */
	passive->conn_param.ord = passive->qp->ord;
	pass_conn_param(passive);
	connection_establish(active, &stream, max_segment);
}

static void close_end(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason)
{
	if (connection->state == CONNECTION_REQUESTED)
		pass_conn_param(connection);
}

static const struct llp_ops llp = { accept_request, close_end };

static void send_request(struct connection *active, struct nic *nic, struct listener *listener)
{
	struct tcp_route back = { active->route.remote, active->route.local,
				  .vlan = active->route.vlan, .tos = listener->tos };
	struct connection *passive;

	memcpy(back.next_hop, active->nic->port.address, ETH_ALEN);
	passive = connection_new(nic, &back);
	if (!passive) {
		connection_close(active, QPRNIC_CLOSE_REFUSED,
				 nic_observe(nic, WHY_NO_ROOM_FOR_CONNECTION));
		return;
	}
	active->llp = &llp;
	passive->llp = &llp;
	active->peer = passive;
	passive->peer = active;
	/* The deadline of the active end closes both ends. */
	timer_cancel(&passive->deadline);
	pass_conn_param(active);
	connection_offer(passive, listener);
}

/* Without a listener there, the next hop's guest routes the request on, or refuses it. */
static bool can_ask_guest(const struct nic *nic, const struct switch_port *next_hop)
{
	return next_hop != &nic->port && !gateway_failure() && has_flows_to_spare(nic);
}

bool handover_connect(struct connection *active)
{
	struct switch_port *port = switch_find_port(&active->nic->port, active->route.next_hop);
	struct listener *listener = connection_local_listener(active);
	struct nic *nic = connection_next_hop(active);

	if (!active->nic->port.up || (!port && !active->nic->port.owner->has_uplink))
		connection_close_for(active, QPRNIC_CLOSE_TIMEOUT, WHY_PEER_SILENT);
	else if (listener && !needs_frames(active->nic, nic))
		send_request(active, nic, listener);
	else if (port && !listener && !can_ask_guest(active->nic, port))
		connection_close(active, QPRNIC_CLOSE_REFUSED,
				 port_observe(port, WHY_NO_REMOTE_LISTENER, .connection = active));
	else
		return false;
	return true;
}
