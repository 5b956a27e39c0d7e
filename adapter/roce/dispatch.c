// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Finds the QPs that a frame is for. It never sends: replies wait for a QP's own turn. */
#include "base/util.h"
#include "core/ethernet.h"
#include "roce/causes.h"
#include "roce/transport.h"
#include "roce/wire.h"
#include "switch/drops.h"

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
		return gid_table_has(&nic_roce(qp->nic)->gids, &route->destination, route->vlan);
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
	if (arrival_is_marked(arrival))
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

static void deliver_to_group(struct nic *nic, const struct arrival *arrival)
{
	const struct roce *roce = nic_roce(nic);

	for (uint32_t i = 0; i < roce->membership_count; i++) {
		struct qp *qp = roce->memberships[i].qp;

		if (!IN6_ARE_ADDR_EQUAL(&roce->memberships[i].group, &arrival->route.destination) ||
		    !can_receive(qp, &arrival->packet))
			continue;
		count(&qp->counters->rx_multicast_pkts, 1);
		deliver(qp, arrival);
	}
}

static union qprnic_counter_set *port_counters(struct nic *nic)
{
	return &nic->counter_sets[QPRNIC_DEFAULT_COUNTER_SET];
}

/* VLAN 0 only carries a priority, unless the guest has made an interface for it. */
static void ignore_priority_tag(const struct nic *nic, struct route *route)
{
	if (route->vlan == 0 && !gid_table_has(&nic_roce(nic)->gids, &route->destination, 0))
		route->vlan = QPRNIC_NO_VLAN;
}

static void receive_cnp(struct nic *nic, struct qp *qp, const struct arrival *arrival)
{
	if (!qp || qp->type == QPRNIC_QP_UD || qp->state < QPRNIC_QP_RTR ||
	    qp->state == QPRNIC_QP_ERROR || !is_for(qp, &arrival->route)) {
		count(&port_counters(nic)->rp_cnp_ignored, 1);
		return;
	}
	qp_count_packets(qp, QPRNIC_RX, OPCODE_CNP, 1, arrival->length);
	congestion_notified(qp->transport);
}

static void receive_packet(struct nic *nic, const struct frame *frame)
{
	struct arrival arrival;
	struct qp *qp;

	if (!frame_parse(frame, nic->mtu, &arrival)) {
		count(&port_counters(nic)->rx_drops, frame->extra_packets + 1);
		switch_drop(&nic->port, frame, frame_cause(nic, frame));
		return;
	}
	ignore_priority_tag(nic, &arrival.route);
	if (mac_is_group(frame->head)) {
		if (arrival.packet.qpn == MULTICAST_QPN)
			deliver_to_group(nic, &arrival);
		return;
	}
	qp = table_get(&nic->qps, arrival.packet.qpn);
	if (arrival.packet.opcode == OPCODE_CNP) {
		receive_cnp(nic, qp, &arrival);
		return;
	}
	if (qp && can_receive(qp, &arrival.packet) && is_for(qp, &arrival.route)) {
		deliver(qp, &arrival);
		return;
	}
	count(&port_counters(nic)->rx_drops, frame->extra_packets + 1);
	roce_report_stray(nic, qp, &arrival);
}

static void receive_whole(struct nic *nic, const struct frame *frame)
{
	struct checked_frame checked;
	enum wire_verdict verdict = wire_check(frame, &checked);
	struct cause cause;

	if (verdict == WIRE_SOUND) {
		receive_packet(nic, &checked.frame);
		return;
	}
	if (verdict == WIRE_BAD_ICRC) {
		count(&port_counters(nic)->rx_icrc_encapsulated, 1);
		cause = cause_new(QPRNIC_REASON_BAD_CRC, "the ICRC of a packet from %s is wrong",
				  phrase_mac(frame->head + ETH_ALEN).text);
	} else {
		count(&port_counters(nic)->rx_drops, 1);
		cause = cause_new(QPRNIC_REASON_BAD_PACKET,
				  "a packet from %s has IP options, is a fragment, or has a wrong "
				  "length or IP checksum",
				  phrase_mac(frame->head + ETH_ALEN).text);
	}
	switch_drop(&nic->port, frame, loss_blame_damage(frame, cause));
}

void roce_receive(struct switch_port *port, const struct frame *frame)
{
	struct nic *nic = container_of(port, struct nic, port);
	/* The switch floods other stations' frames while it is learning. */
	bool ours = mac_is_group(frame->head) || switch_port_owns(port, frame->head);

	if (ours && frame->offloaded)
		receive_packet(nic, frame);
	else if (ours && wire_is_roce(frame))
		receive_whole(nic, frame);
	else
		ethernet_receive(port, frame);
}
