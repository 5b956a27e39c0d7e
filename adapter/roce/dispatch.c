// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Finds the QPs that a frame is for, if any. It never sends: replies wait for a QP's own turn. */
#include "core/ethernet.h"
#include "roce/transport.h"
#include "roce/wire.h"

static bool can_receive(const struct qp *qp, const struct packet *packet)
{
	const struct roce_qp *roce = qp->transport;

	if (qp->state < QPRNIC_QP_RTR || qp->state == QPRNIC_QP_ERROR ||
	    packet_qp_type(packet) != qp->type)
		return false;
	/* A longer one would fail its receive, and with it all connection management. */
	if (qp->number == QPRNIC_GSI_QPN && packet->payload->length > MAD_LENGTH)
		return false;
	return qp->type != QPRNIC_QP_UD || packet->qkey == roce->attr.qkey;
}

static bool is_for(const struct qp *qp, const struct route *route)
{
	const struct route *outward = &((const struct roce_qp *)qp->transport)->path.route;

	if (qp->type == QPRNIC_QP_UD)
		return true;
	return route->vlan == outward->vlan &&
	       IN6_ARE_ADDR_EQUAL(&route->destination, &outward->source) &&
	       IN6_ARE_ADDR_EQUAL(&route->source, &outward->destination);
}

static void deliver(struct qp *qp, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	struct roce_qp *roce = qp->transport;

	qp_count_packets(qp, QPRNIC_RX, packet->opcode, packet_count(packet),
			 packet_count(packet) * arrival->length);
	if (ip_ecn(arrival->ip_header, arrival->ipv4) == IPTOS_ECN_CE)
		congestion_marked(roce, packet_count(packet));
	if (qp->type == QPRNIC_QP_UD) {
		ud_receive(roce, arrival);
		return;
	}
	/* This tells the CM of a connection whose last handshake message was lost. */
	if (qp->state == QPRNIC_QP_RTR && !roce->responder.heard)
		event_raise(&qp->events, QPRNIC_EVENT_QP_FIRST_PACKET);
	roce->responder.heard = true;

	if (qp->type == QPRNIC_QP_UC)
		uc_receive(roce, packet);
	else if (packet_traits(packet) & IS_RESPONSE)
		requester_receive(roce, packet);
	else
		responder_receive(roce, packet);
}

/* @qp is the one that it was meant for, or NULL. */
static void drop_stray(struct nic *nic, const struct qp *qp, const struct arrival *arrival)
{
	count(&port_counters(nic)->rx_drops, packet_count(&arrival->packet));
	nic_observe(nic, NOTE_STRAY_PACKET, .qp = qp, .arrival = arrival);
}

/* The group's first member from *@index on, which moves past that. */
static struct qp *next_member(const struct roce *roce, const struct in6_addr *group,
			      uint32_t *index)
{
	while (*index < roce->membership_count) {
		const struct membership *membership = &roce->memberships[(*index)++];

		if (IN6_ARE_ADDR_EQUAL(&membership->group, group))
			return membership->qp;
	}
	return NULL;
}

static void deliver_to_group(struct nic *nic, const struct arrival *arrival)
{
	struct qp *qp, *refuser = NULL;
	bool taken = false;
	uint32_t index = 0;

	while (arrival->packet.qpn == MULTICAST_QPN &&
	       (qp = next_member(nic_roce(nic), &arrival->route.destination, &index))) {
		if (!can_receive(qp, &arrival->packet)) {
			refuser = qp;
			continue;
		}
		count(&qp->counters->rx_multicast_pkts, 1);
		deliver(qp, arrival);
		taken = true;
	}
	if (!taken)
		drop_stray(nic, refuser, arrival);
}

static bool has_address(const struct nic *nic, const struct frame *frame, const struct route *route)
{
	const struct roce *roce = nic_roce(nic);

	if (!mac_is_group(frame->head))
		return gid_table_has(&roce->gids, &route->destination, route->vlan);
	return gid_table_has(&roce->gids, NULL, route->vlan) &&
	       next_member(roce, &route->destination, &(uint32_t){ 0 });
}

/* VLAN 0 only carries a priority, unless the guest has made an interface for it. */
static bool takes(const struct nic *nic, const struct frame *frame, struct route *route)
{
	if (has_address(nic, frame, route))
		return true;
	if (route->vlan != 0)
		return false;
	route->vlan = QPRNIC_NO_VLAN;
	return has_address(nic, frame, route);
}

static void receive_cnp(struct nic *nic, struct qp *qp, const struct arrival *arrival)
{
	if (!qp || qp->state < QPRNIC_QP_RTR || qp->state == QPRNIC_QP_ERROR ||
	    !is_for(qp, &arrival->route)) {
		count(&port_counters(nic)->rx_cnp_no_qp, 1);
		return;
	}
	qp_count_packets(qp, QPRNIC_RX, OPCODE_CNP, 1, arrival->length);
	if (qp->type == QPRNIC_QP_UD)
		count(&qp->counters->rp_cnp_ignored, 1);
	else
		congestion_notified(qp->transport);
}

/* False, with nothing done, if it is ill-formed or is not for this card. */
static bool receive_packet(struct nic *nic, const struct frame *frame)
{
	struct arrival arrival;
	struct qp *qp;

	if (!frame_parse(frame, nic->mtu, &arrival) || !takes(nic, frame, &arrival.route))
		return false;
	qp = table_get(&nic->qps, arrival.packet.qpn);
	if (mac_is_group(frame->head))
		deliver_to_group(nic, &arrival);
	else if (arrival.packet.opcode == OPCODE_CNP)
		receive_cnp(nic, qp, &arrival);
	else if (qp && can_receive(qp, &arrival.packet) && is_for(qp, &arrival.route))
		deliver(qp, &arrival);
	else
		drop_stray(nic, qp, &arrival);
	return true;
}

static void drop_ill_formed(struct nic *nic, const struct frame *frame)
{
	count(&port_counters(nic)->rx_drops, frame_packets(frame));
	nic_observe(nic, NOTE_ILL_FORMED_PACKET, .frame = frame);
}

static void receive_whole(struct nic *nic, const struct frame *frame)
{
	struct checked_frame checked;
	enum wire_verdict verdict = wire_check(frame, &checked);

	if (verdict == WIRE_BAD_ICRC) {
		count(&port_counters(nic)->rx_icrc_encapsulated, 1);
		nic_observe(nic, NOTE_BAD_ICRC, .frame = frame);
	} else if (verdict == WIRE_MALFORMED) {
		count(&port_counters(nic)->rx_drops, 1);
		nic_observe(nic, NOTE_BAD_IP_PACKET, .frame = frame);
	} else {
		if (nic->port.owner->guest_got_roce)
			nic_observe(nic, NOTE_PACKET_MAYBE_ROUTED, .frame = frame);
		if (!receive_packet(nic, &checked.frame))
			drop_ill_formed(nic, &checked.frame);
	}
}

/* The guest may route it, or have another RoCE device for it, such as rxe. */
static void pass_to_guest(struct nic *nic, const struct frame *frame, const struct route *route)
{
	struct packet_parts parts;

	if (!mac_is_group(frame->head)) {
		nic->port.owner->guest_got_roce = true;
		nic_observe(nic, NOTE_FOREIGN_PACKET, .frame = frame, .route = route);
	} else if (switch_port_owns(&nic->port, frame->head + ETH_ALEN)) {
		return; /* A card hears its own multicast only for the sake of its QPs. */
	}
	if (!frame->extra_packets) {
		ethernet_receive(&nic->port, frame);
		return;
	}
	for (uint32_t i = 0; i < frame_packets(frame); i++) {
		struct frame packet = frame_of_train(frame, i, &parts);

		ethernet_receive(&nic->port, &packet);
	}
}

void roce_receive(struct switch_port *port, const struct frame *frame)
{
	struct nic *nic = container_of(port, struct nic, port);
	/* The switch floods other stations' frames while it is learning. */
	bool ours = mac_is_group(frame->head) || switch_port_owns(port, frame->head);
	struct route route;

	if (ours && frame->offloaded && receive_packet(nic, frame))
		return;
	if (!ours || !wire_is_roce(frame) || !frame_route(frame, &route))
		ethernet_receive(port, frame);
	else if (!takes(nic, frame, &route))
		pass_to_guest(nic, frame, &route);
	else if (frame->offloaded)
		drop_ill_formed(nic, frame);
	else
		receive_whole(nic, frame);
}
