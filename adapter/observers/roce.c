// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Why a RoCE packet was not carried out. It is noted at the drop, and found by the sender. */
#include <inttypes.h>

#include "base/values.h"
#include "observers/congestion.h"
#include "observers/drops.h"
#include "observers/wording.h"

static struct drop_key key_outward(const struct roce_qp *roce, enum drop_kind kind)
{
	const struct route *route = &roce->path.route;

	return (struct drop_key){ route->source, route->destination, kind, roce->attr.peer_qpn };
}

static struct drop_key key_inward(const struct roce_qp *roce, enum drop_kind kind)
{
	const struct route *route = &roce->path.route;

	return (struct drop_key){ route->destination, route->source, kind, roce->qp->number };
}

static const struct nic *nic_with_mac(struct nic *from, const uint8_t *address)
{
	struct switch_port *port = switch_find_port(&from->port, address);

	return port ? container_of(port, struct nic, port) : NULL;
}

const struct nic *roce_nic_at(struct nic *from, const uint8_t *next_hop, const struct route *route)
{
	const struct nic *nic = nic_with_mac(from, next_hop);

	if (nic && nic_is_roce(nic) &&
	    gid_table_has(&nic_roce(nic)->gids, &route->destination, route->vlan))
		return nic;
	return NULL;
}

static const struct nic *peer_nic(const struct roce_qp *roce)
{
	return roce_nic_at(roce->qp->nic, roce->path.head, &roce->path.route);
}

static const struct qp *peer_qp(const struct roce_qp *roce)
{
	return peer_nic(roce) ? table_get(&peer_nic(roce)->qps, roce->attr.peer_qpn) : NULL;
}

struct short_text peer_text(const struct roce_qp *roce)
{
	if (peer_qp(roce))
		return qp_text(peer_qp(roce));
	return text_of("QP %u at %s", roce->attr.peer_qpn,
		       address_text(&roce->path.route.destination).text);
}

static struct short_text route_text(const struct in6_addr *from, const struct in6_addr *to,
				    uint16_t vlan)
{
	return text_of("from %s to %s%s", address_text(from).text, address_text(to).text,
		       vlan == QPRNIC_NO_VLAN ? "" : text_of(" on VLAN %u", vlan).text);
}

static struct reason no_such_qp(const struct nic *nic, uint32_t qpn)
{
	const struct tombstone *gone = tombstone_find(&nic_records(nic)->dead_qps, qpn);

	if (!gone)
		return reason_new(QPRNIC_REASON_NO_SUCH_QP, "%s has no QP %u", nic_label(nic), qpn);
	return reason_new(
		QPRNIC_REASON_NO_SUCH_QP, "%s before the packet arrived",
		tombstone_text(gone, nic_label(nic), "destroyed", text_of("QP %u", qpn).text).text);
}

static struct reason wrong_state(const struct qp *qp)
{
	if (qp->state != QPRNIC_QP_ERROR)
		return reason_new(QPRNIC_REASON_QP_STATE,
				  "%s is in %s, and takes packets from RTR on", qp_text(qp).text,
				  qprnic_state_name(qp->state));
	if (reason_is_orderly(qp->failure))
		return reason_new(QPRNIC_REASON_QP_STATE, "%s", reason_facts(qp->failure));
	return reason_after(qp->failure, QPRNIC_REASON_QP_STATE, "%s is in ERR, after",
			    qp_text(qp).text);
}

static struct reason wrong_address(const struct qp *qp, const struct route *came)
{
	const struct route *own = &((const struct roce_qp *)qp->transport)->path.route;
	struct short_text actual = route_text(&came->source, &came->destination, came->vlan);

	return reason_new(QPRNIC_REASON_ADDRESS_MISMATCH,
			  "the packet came %s, and %s takes those %s", actual.text,
			  qp_text(qp).text,
			  route_text(&own->destination, &own->source, own->vlan).text);
}

static struct reason stray_reason(const struct qp *qp, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	const struct roce_qp *roce = qp->transport;

	if (qp->state < QPRNIC_QP_RTR || qp->state == QPRNIC_QP_ERROR)
		return wrong_state(qp);
	if (packet_qp_type(packet) != qp->type)
		return reason_new(QPRNIC_REASON_QP_TYPE, "the packet is %s%s, and %s is %s",
				  packet_qp_type(packet) > QPRNIC_QP_UD ? "for " : "",
				  qprnic_type_name(packet_qp_type(packet)), qp_text(qp).text,
				  qprnic_type_name(qp->type));
	if (qp->type == QPRNIC_QP_UD && packet->qkey != roce->attr.qkey)
		return reason_new(QPRNIC_REASON_QKEY_MISMATCH,
				  "the packet has the Q_Key %#x, and %s has %#x", packet->qkey,
				  qp_text(qp).text, roce->attr.qkey);
	if (qp->number == QPRNIC_GSI_QPN && packet->payload->length > MAD_LENGTH)
		return reason_new(QPRNIC_REASON_BAD_PACKET, "it has %zu bytes, and a MAD has %d",
				  packet->payload->length, MAD_LENGTH);
	return wrong_address(qp, &arrival->route);
}

/*
 * RC packets cross the start and the end of any connection, and their sender repeats them or has
 * stopped as well. If it does fail for one, its own entry says so.
 */
static bool is_a_race(const struct nic *nic, const struct qp *qp, const struct packet *packet,
		      struct reason reason)
{
	if (!type_is_reliable(packet_qp_type(packet)))
		return false;
	return qp ? reason.number == QPRNIC_REASON_QP_STATE :
		    tombstone_find(&nic_records(nic)->dead_qps, packet->qpn) != NULL;
}

/* What one sender loses is no repeat of what another has lost. */
static struct reason about_sender(struct reason reason, const struct arrival *arrival)
{
	reason = reason_about_bytes(reason, &arrival->route.source, sizeof(arrival->route.source));
	return reason_about(reason_about(reason, arrival->packet.source_qpn), arrival->packet.qpn);
}

static void note_arrival(const struct arrival *arrival, struct reason reason)
{
	const struct packet *packet = &arrival->packet;

	drop_note((struct drop_key){ arrival->route.source, arrival->route.destination, DROP_ROCE,
				     drop_channel(packet->qpn, packet->psn) },
		  packet->psn, reason);
}

static void drop_datagram(const struct facts *facts)
{
	const struct arrival *arrival = facts->arrival;

	note_arrival(arrival, facts->reason);
	qp_journal(facts->qp, about_sender(facts->reason, arrival),
		   "dropped a datagram from QP %u at %s", arrival->packet.source_qpn,
		   address_text(&arrival->route.source).text);
}

/* No QP can take the packet. The facts have the one with its number, if there is one. */
static void drop_stray(const struct facts *facts)
{
	const struct arrival *arrival = facts->arrival;
	const struct nic *nic = facts_nic(facts);
	const struct qp *qp = facts->qp;
	const struct packet *packet = &arrival->packet;
	const struct route *route = &arrival->route;
	struct reason reason = qp ? stray_reason(qp, arrival) : no_such_qp(nic, packet->qpn);

	note_arrival(arrival, reason);
	if (is_a_race(nic, qp, packet, reason))
		return;
	reason = about_sender(reason, arrival);
	if (qp)
		qp_journal(qp, reason, "dropped a packet from %s",
			   address_text(&route->source).text);
	else
		journal_add(&nic_records(nic)->journal, (struct journal_subject){}, reason,
			    "dropped a packet from %s", address_text(&route->source).text);
}

/* A guest that routes gets such packets without end, and they must not push other reasons out. */
static struct reason foreign_reason(const struct nic *nic, const struct route *route)
{
	static struct known_route {
		const struct nic *nic;
		struct route route;
		struct reason reason;
	} recent[32];
	static size_t next;
	struct known_route *known;

	for (known = recent; known < recent + ARRAY_SIZE(recent); known++)
		if (known->nic == nic && known->route.vlan == route->vlan &&
		    IN6_ARE_ADDR_EQUAL(&known->route.source, &route->source) &&
		    IN6_ARE_ADDR_EQUAL(&known->route.destination, &route->destination) &&
		    reason_has_facts(known->reason))
			return known->reason;
	known = &recent[next++ % ARRAY_SIZE(recent)];
	known->nic = nic;
	known->route = *route;
	known->reason = reason_new(
		QPRNIC_REASON_ADDRESS_MISMATCH,
		"the packet came %s, and %s has no such GID, so its network stack got the packet",
		route_text(&route->source, &route->destination, route->vlan).text, nic_label(nic));
	return known->reason;
}

/* The card has no GID for the frame, which goes to its guest. That may yet route it. */
static void pass_foreign(const struct facts *facts)
{
	const struct route *route = facts->route;
	const struct nic *nic = facts_nic(facts);
	struct journal_subject subject = { .topic = route->destination.s6_addr32[3] };
	struct reason reason = foreign_reason(nic, route);

	drop_note_frame(facts->frame, reason);
	journal_add(&nic_records(nic)->journal, subject, reason, "did not take a packet from %s",
		    address_text(&route->source).text);
}

/* The QP drops the packet with that PSN, and does not answer. */
static void drop_packet(const struct facts *facts)
{
	const struct roce_qp *roce = facts->qp->transport;

	drop_note(key_inward(roce, DROP_ROCE), facts->values[0], facts->reason);
	qp_journal(facts->qp, facts->reason, "dropped a packet from %s", peer_text(roce).text);
}

/* The QP answers the packet with that PSN by a NAK. */
static void note_nak(const struct facts *facts)
{
	drop_note(key_inward(facts->qp->transport, DROP_ROCE_REFUSAL), facts->values[0],
		  facts->reason);
}

static void defer_request(const struct facts *facts)
{
	struct roce_qp *roce = facts->qp->transport;
	struct responder *responder = &roce->responder;

	note_nak(facts);
	if (!responder->starved_since)
		responder->starved_since = clock_now();
	/* A requester in this process gets an entry of its own. */
	if (clock_now() - responder->starved_since >= RECEIVE_OVERDUE && !peer_nic(roce))
		qp_journal(facts->qp, facts->reason, "keeps a request from %s waiting",
			   peer_text(roce).text);
}

static struct reason missed_packets(const struct facts *facts)
{
	const struct roce_qp *roce = facts->qp->transport;
	const struct drop *drop = drop_find(key_inward(roce, DROP_ROCE), 0);
	uint32_t first = roce->responder.expected_psn, end = facts->values[0];

	if (drop && !psn_before(end, first) &&
	    psn_distance(first, drop->sequence) < psn_distance(first, end))
		return drop->reason;
	return reason_new(QPRNIC_REASON_PACKET_LOST, "PSN %u was expected, and PSN %u came", first,
			  end);
}

/* For a NAK of the oldest packet that is not acknowledged. */
static struct reason nak_reason(const struct facts *facts)
{
	static const char *const names[] = { "invalid request", "remote access error",
					     "remote operational error" };
	const struct roce_qp *roce = facts->qp->transport;
	uint8_t syndrome = facts->values[0];
	const struct requester *requester = &roce->requester;
	const struct drop *refusal =
		drop_find(key_outward(roce, DROP_ROCE_REFUSAL), requester->busy_since);

	if (refusal && refusal->sequence == requester->unacked_psn)
		return refusal->reason;
	if ((syndrome & SYNDROME_KIND) == SYNDROME_RNR)
		return reason_new(QPRNIC_REASON_NO_RECEIVE,
				  "%s answers that it is not ready (RNR NAK)",
				  peer_text(roce).text);
	if (syndrome < NAK_INVALID_REQUEST || syndrome > NAK_OPERATION)
		return reason_new(QPRNIC_REASON_BAD_PACKET,
				  "%s answered with the unknown syndrome %#x", peer_text(roce).text,
				  syndrome);
	return reason_new(QPRNIC_REASON_UNKNOWN_PEER,
			  "%s answered with the NAK \"%s\", and its own reason is unknown here",
			  peer_text(roce).text, names[syndrome - NAK_INVALID_REQUEST]);
}

static const struct drop *awaited_drop(const struct roce_qp *roce, struct drop_key key)
{
	const struct requester *requester = &roce->requester;
	const struct drop *drop = drop_find(key, requester->busy_since);

	if (drop && psn_distance(requester->unacked_psn, drop->sequence) <
			    psn_distance(requester->unacked_psn, requester->fresh_psn))
		return drop;
	return NULL;
}

/* Its peer has carried the request out, but answers another QP. */
static struct reason misdirected(const struct roce_qp *roce)
{
	const struct roce_qp *peer = peer_qp(roce) ? peer_qp(roce)->transport : NULL;

	if (!peer || !peer->responder.heard || peer->attr.peer_qpn == roce->qp->number)
		return (struct reason){};
	return reason_new(QPRNIC_REASON_PEER_MISMATCH,
			  "%s has the dest_qp_num %u, so its answers do not come to QP %u",
			  qp_text(peer->qp).text, peer->attr.peer_qpn, roce->qp->number);
}

/* No reason unless the links alone keep an answer past the timeout. */
static struct reason slow_link(const struct roce_qp *roce)
{
	struct switch_port *port = &roce->qp->nic->port;
	uint64_t round_trip = roce_link_path(roce).round_trip;
	uint64_t queued = link_queue_time(port, roce->path.head) / MICROSECONDS * MICROSECONDS;

	if (round_trip + queued < requester_timeout(roce))
		return (struct reason){};
	return reason_new(
		QPRNIC_REASON_SLOW_LINK,
		"the round trip to %s takes %s and the queues %s more, and its timeout is %s",
		peer_text(roce).text, time_text(round_trip).text, time_text(queued).text,
		time_text(requester_timeout(roce) / MICROSECONDS * MICROSECONDS).text);
}

/* No reason unless a pause holds its packets back now, or the answers to them. */
static struct reason paused_path(const struct roce_qp *roce)
{
	struct switch_port *own = &roce->qp->nic->port;
	struct switch_port *far = switch_find_port(own, roce->path.head);

	if (own->link.paused_by)
		return hindrance_reason(roce->qp);
	if (far && far->link.paused_by)
		return reason_within(pause_reason(far), "at the answer to PSN %u",
				     roce->requester.unacked_psn);
	return (struct reason){};
}

static struct reason unexplained(const struct roce_qp *roce)
{
	struct reason reason = switch_path_reason(&roce->qp->nic->port, roce->path.head);
	const struct nic *hop = nic_with_mac(roce->qp->nic, roce->path.head);

	if (reason.number || !hop)
		return reason;
	if (!nic_is_roce(hop))
		return reason_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"its packets went to the guest of %s, a card that speaks iWARP, so "
			"what became of them is unknown",
			nic_label(hop));
	return reason_new(QPRNIC_REASON_TIMEOUT,
			  "%s has not answered PSN %u for %s, and no loss is on record",
			  peer_text(roce).text, roce->requester.unacked_psn,
			  age_text(roce->requester.waiting_since).text);
}

/* What became of the packets that await an answer, or of their answers. */
static struct reason silence_reason(const struct facts *facts)
{
	const struct roce_qp *roce = facts->qp->transport;
	const struct drop *request = awaited_drop(roce, key_outward(roce, DROP_ROCE));
	const struct drop *answer = awaited_drop(roce, key_inward(roce, DROP_ROCE));
	struct reason reason = misdirected(roce);

	/* A wrong PSN or QP number could never have worked, whatever was dropped besides. */
	if (roce->requester.disagreement.number)
		return roce->requester.disagreement;
	if (reason.number)
		return reason;
	if (request && (!answer || request->time >= answer->time))
		return reason_within(request->reason, "at its packet with PSN %u",
				     request->sequence);
	if (answer)
		return reason_within(answer->reason, "at the answer to PSN %u", answer->sequence);
	reason = paused_path(roce);
	if (!reason.number)
		reason = slow_link(roce);
	return reason.number ? reason : unexplained(roce);
}

static bool has_peer(const struct roce_qp *roce)
{
	return roce->qp->type != QPRNIC_QP_UD && (roce->attr.mask & QPRNIC_QP_ATTR_ADDRESS);
}

struct reason roce_peer_gone(const struct qp *qp)
{
	const struct roce_qp *roce = qp->transport;
	const struct nic *nic =
		has_peer(roce) && qp->state >= QPRNIC_QP_RTR ? peer_nic(roce) : NULL;
	const struct qp *peer = nic ? peer_qp(roce) : NULL;
	const struct tombstone *gone;
	struct short_text name;

	if (peer && peer->state == QPRNIC_QP_ERROR)
		return reason_after(peer->failure, QPRNIC_REASON_PEER_GONE,
				    "its peer, %s, is in ERR after", qp_text(peer).text);
	if (peer || !nic)
		return (struct reason){};
	gone = tombstone_find(&nic_records(nic)->dead_qps, roce->attr.peer_qpn);
	name = text_of("QP %u", roce->attr.peer_qpn);
	if (!gone)
		return reason_new(QPRNIC_REASON_PEER_GONE, "QP %u has no peer: %s has no %s",
				  qp->number, nic_label(nic), name.text);
	return reason_new(QPRNIC_REASON_PEER_GONE, "QP %u has no peer: %s ago", qp->number,
			  tombstone_text(gone, nic_label(nic), "destroyed", name.text).text);
}

struct qp_peer roce_qp_peer(const struct qp *qp)
{
	const struct roce_qp *roce = qp->transport;

	return has_peer(roce) ? (struct qp_peer){ peer_text(roce), peer_qp(roce) } :
				(struct qp_peer){};
}

void roce_view_qp(const struct qp *qp, struct qp_view *view)
{
	const struct roce_qp *roce = qp->transport;
	const struct requester *requester = &roce->requester;

	if (paging_waits(qp)) {
		view->waits_for = text_of("a page, for %s", age_text(qp->paging->since).text);
		view->reason = qp_observe(qp, WHY_PAGE_FAULT);
		return;
	}
	if (!qp_is_reliable(qp) || !roce_is_sending(roce) ||
	    requester->unacked_psn == requester->fresh_psn)
		return;
	if (requester->rnr_since) {
		view->reason = qp_observe(qp, WHY_NAK, { SYNDROME_RNR });
		view->waits_for = text_of(
			"a %s at the peer, for %s",
			view->reason.number == QPRNIC_REASON_PAGE_FAULT ? "page" : "receive",
			age_text(requester->rnr_since).text);
		return;
	}
	view->waits_for = text_of("the answer to PSN %u, for %s", requester->unacked_psn,
				  age_text(requester->waiting_since).text);
	view->reason = qp_observe(qp, WHY_NO_ACK);
	if (view->reason.number == QPRNIC_REASON_TIMEOUT)
		view->reason = (struct reason){};
}

/* With rnr_retry 7 nothing ever fails, so this is all that tells of the hang. */
static void watch_starvation(const struct facts *facts)
{
	struct requester *requester = &((struct roce_qp *)facts->qp->transport)->requester;
	const struct qp *qp = facts->qp;
	struct journal_entry *entry;

	if (!requester->rnr_since) {
		requester->rnr_since = clock_now();
		requester->rnr_in_journal = false;
	}
	if (requester->rnr_in_journal || clock_now() - requester->rnr_since < RECEIVE_OVERDUE)
		return;
	requester->rnr_in_journal = true;
	entry = qp_journal(qp, nak_reason(facts), "%s has waited for %s",
			   request_text(qp, qp->sq.index).text,
			   age_text(requester->rnr_since).text);
	entry_set_post(qp, entry);
	if (entry->reason == QPRNIC_REASON_NO_RECEIVE)
		mark_finding(qp->nic, entry);
}

static struct reason bad_source_gid(const struct facts *facts)
{
	const struct gid_table *table = &nic_roce(facts_nic(facts))->gids;
	const struct qprnic_address *address = facts->address;
	unsigned int index = address->source_gid_index;

	if (index >= QPRNIC_MAX_GIDS || !table->entries[index].valid)
		return reason_new(QPRNIC_REASON_BAD_GID_INDEX, "there is no GID at sgid_index %u",
				  index);
	return reason_new(QPRNIC_REASON_BAD_GID_INDEX,
			  "the GID at sgid_index %u is %s, and the destination is %s", index,
			  address_text(&table->entries[index].gid).text,
			  address_text(address->gid).text);
}

static struct reason over_mtu(const struct nic *nic, size_t length)
{
	return reason_new(QPRNIC_REASON_LINK_MTU,
			  "the IP packet has %zu bytes, and the interface of %s has an MTU of %u",
			  length, nic_label(nic), nic->mtu);
}

static struct reason too_long_to_send(const struct facts *facts)
{
	return over_mtu(facts_nic(facts), facts->values[0]);
}

/* Why frame_parse() has refused the frame. */
static struct reason ill_formed(const struct facts *facts)
{
	const struct frame *frame = facts->frame;
	const struct nic *nic = facts_nic(facts);
	size_t length = frame_wire_length(frame);
	struct headers headers;
	const uint8_t *bth;

	if (!headers_parse(&headers, frame->head, frame->head_length) ||
	    frame->head_length < headers.transport + sizeof(struct udphdr) + BTH_LENGTH)
		return reason_new(QPRNIC_REASON_BAD_PACKET, "its headers are cut short");
	if (length - headers.ip > nic->mtu)
		return over_mtu(nic, length - headers.ip);
	bth = frame->head + headers.transport + sizeof(struct udphdr);
	return reason_new(
		QPRNIC_REASON_BAD_PACKET,
		"its BTH has the opcode %#x, version %u and P_Key %#x, with %zu bytes of "
		"payload; the card takes the opcodes of RC, UC, UD and XRC, version 0 and P_Key 0xffff",
		bth[0], bth[1] & 0xf, get16(bth + 2), frame->payload->length);
}

static struct reason out_of_place(const struct facts *facts)
{
	const struct roce_qp *roce = facts->qp->transport;
	const struct packet *packet = facts->packet;
	size_t length = payload_of_each(packet->payload, packet->extra_packets);

	if (packet_traits(packet) & IS_LAST ? length > roce->attr.mtu : length != roce->attr.mtu)
		return reason_new(QPRNIC_REASON_MTU_MISMATCH,
				  "a packet carries %zu bytes, and the path_mtu of %s is %u",
				  length, qp_text(roce->qp).text, roce->attr.mtu);
	return reason_new(QPRNIC_REASON_BAD_PACKET, "a packet with the opcode %#x came %s",
			  packet->opcode,
			  roce->responder.message ? "within another message" : "with no first one");
}

static struct reason wrong_write_length(const struct facts *facts)
{
	return reason_new(
		QPRNIC_REASON_BAD_PACKET,
		"a write that announced %" PRIu64 " bytes %s after %" PRIu64, facts->values[0],
		packet_traits(facts->packet) & IS_LAST ? "ends" : "goes on", facts->values[1]);
}

/* The values are the packet's offset in the response, and the length that was asked for. */
static struct reason wrong_response_length(const struct facts *facts)
{
	const struct roce_qp *roce = facts->qp->transport;
	const struct packet *packet = facts->packet;
	size_t each = payload_of_each(packet->payload, packet->extra_packets);
	bool last = packet_traits(packet) & IS_LAST;

	if (last ? each > roce->attr.mtu : each != roce->attr.mtu)
		return reason_new(QPRNIC_REASON_MTU_MISMATCH,
				  "%s answers in packets of %zu bytes, and path_mtu is %u here",
				  peer_text(roce).text, each, roce->attr.mtu);
	return reason_new(QPRNIC_REASON_BAD_PACKET,
			  "the answer of %s %s after %" PRIu64 " bytes, and %" PRIu64
			  " were asked for",
			  peer_text(roce).text, last ? "ends" : "goes on",
			  facts->values[0] + packet->payload->length, facts->values[1]);
}

static struct reason bad_xrc_srq(const struct facts *facts)
{
	const struct qp *qp = facts->qp;
	uint32_t number = facts->values[0];
	const struct srq *srq = table_get(&qp->nic->srqs, number);

	if (srq && srq->cq)
		return reason_new(QPRNIC_REASON_BAD_XRC_SRQ,
				  "SRQ %u is in the XRC domain %u, and %s in %u", number, srq->xrcd,
				  qp_text(qp).text, qp->xrcd);
	return reason_new(QPRNIC_REASON_BAD_XRC_SRQ, "%s has no XRC SRQ %u", nic_label(qp->nic),
			  number);
}

/* clang-format off */
const struct wording roce_wordings[FACT_KINDS] = {
	[WHY_BAD_SOURCE_GID] = { .explain = bad_source_gid },
	[WHY_DATAGRAM_TOO_LONG] = { REASON(TOO_LONG),
	  "the datagram has {0} bytes, and the port's active MTU is {1}" },
	[WHY_PACKET_OUT_OF_PLACE] = { .explain = out_of_place },
	[WHY_WRITE_LENGTH] = { .explain = wrong_write_length },
	[WHY_READ_TOO_LONG] = { REASON(TOO_LONG),
	  "the read asks for {0} bytes, and the limit is {1}" },
	[WHY_REQUEST_WITHIN_MESSAGE] = { REASON(BAD_PACKET),
	  "a read or an atomic came within another message" },
	[WHY_FLUSH_LEVEL] = { REASON(BAD_PACKET), "a flush has the unknown level {0}" },
	[WHY_FLUSH_TYPE] = { REASON(MR_ACCESS),
	  "the flush has the type {0}, and MRs allow only FLUSH_GLOBAL" },
	[WHY_ATOMIC_ADDRESS] = { REASON(BAD_ATOMIC), "its address {0:x} is not aligned" },
	[WHY_ATOMIC_TARGET] = { REASON(BAD_ATOMIC),
	  "its address {0:x} leads to memory that is not aligned" },
	[WHY_ATOMIC_PAYLOAD] = { REASON(BAD_ATOMIC), "it carries {0} bytes" },
	[WHY_NO_MEMORY_FOR_REPLY] = { REASON(OUT_OF_MEMORY), "qprnicd has no room for the reply" },
	[WHY_BAD_XRC_SRQ] = { .explain = bad_xrc_srq },
	[WHY_XRC_SRQ_CHANGED] = { REASON(BAD_XRC_SRQ),
	  "a message began for SRQ {0}, and goes on for SRQ {1}" },
	[WHY_RESPONSE_OPCODE] = { REASON(BAD_PACKET),
	  "{peer} answered with the opcode {0:x}, which does not fit the request" },
	[WHY_RESPONSE_LENGTH] = { .explain = wrong_response_length },
	[WHY_PSN_NEVER_SENT] = { REASON(PSN_MISMATCH),
	  "{peer} expects PSN {0}, and sq_psn is {1}" },
	[WHY_NAK] = { .explain = nak_reason },
	[WHY_NO_ACK] = { .explain = silence_reason },
	[NOTE_RNR_NAK] = { .record = watch_starvation },
	[NOTE_REQUEST_REFUSED] = { .what = "refused a request from {peer}", .record = note_nak },
	[NOTE_REQUEST_DEFERRED] = { .record = defer_request },
	[NOTE_REPLY_DEFERRED] = { .record = note_nak },
	[NOTE_FALSE_DUPLICATE] = { REASON(PSN_MISMATCH),
	  "the rq_psn of {qp} is {1}, so it takes PSN {0} for a duplicate", .record = drop_packet },
	[NOTE_PACKETS_MISSED] = { .explain = missed_packets, .what = "missed packets from {peer}" },
	[NOTE_PACKET_DROPPED] = { .record = drop_packet },
	[NOTE_DATAGRAM_DROPPED] = { .record = drop_datagram },
	[NOTE_STRAY_PACKET] = { .record = drop_stray },
	[NOTE_FOREIGN_PACKET] = { .record = pass_foreign },
	[NOTE_PACKET_MAYBE_ROUTED] = { .record = drop_retract_foreign },
	[NOTE_PACKET_OVER_MTU] = { .explain = too_long_to_send, .record = drop_frame },
	[NOTE_ILL_FORMED_PACKET] = { .explain = ill_formed, .record = drop_frame },
	[NOTE_MAD_SENT] = { .record = cm_watch_sent },
	[NOTE_MAD_RECEIVED] = { .record = cm_watch_received },
};
/* clang-format on */
