// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/causes.h"

#include "base/util.h"
#include "base/values.h"
#include "core/qp_journal.h"
#include "switch/drops.h"
#include "switch/losses.h"

static struct loss_key key_outward(const struct roce_qp *roce, enum loss_kind kind)
{
	const struct route *route = &roce->path.route;

	return (struct loss_key){ route->source, route->destination, kind, roce->attr.peer_qpn };
}

static struct loss_key key_inward(const struct roce_qp *roce, enum loss_kind kind)
{
	const struct route *route = &roce->path.route;

	return (struct loss_key){ route->destination, route->source, kind, roce->qp->number };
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

bool roce_peer_is_outside(const struct roce_qp *roce)
{
	return !peer_nic(roce);
}

struct phrase phrase_peer(const struct roce_qp *roce)
{
	if (peer_qp(roce))
		return phrase_qp(peer_qp(roce));
	return phrase_of("QP %u at %s", roce->attr.peer_qpn,
			 phrase_address(&roce->path.route.destination).text);
}

static struct phrase phrase_route(const struct in6_addr *from, const struct in6_addr *to,
				  uint16_t vlan)
{
	return phrase_of("from %s to %s%s", phrase_address(from).text, phrase_address(to).text,
			 vlan == QPRNIC_NO_VLAN ? "" : phrase_of(" on VLAN %u", vlan).text);
}

static struct cause no_such_qp(const struct nic *nic, uint32_t qpn)
{
	const struct tombstone *gone = tombstone_find(&nic->dead_qps, qpn);

	if (!gone)
		return cause_new(QPRNIC_REASON_NO_SUCH_QP, "%s has no QP %u", nic_label(nic), qpn);
	return cause_new(
		QPRNIC_REASON_NO_SUCH_QP, "%s before the packet arrived",
		phrase_end(gone, nic_label(nic), "destroyed", phrase_of("QP %u", qpn).text).text);
}

static struct cause wrong_state(const struct qp *qp)
{
	if (qp->state != QPRNIC_QP_ERROR)
		return cause_new(QPRNIC_REASON_QP_STATE,
				 "%s is in %s, and takes packets from RTR on", phrase_qp(qp).text,
				 qprnic_state_name(qp->state));
	if (cause_is_orderly(qp->failure))
		return cause_new(QPRNIC_REASON_QP_STATE, "%s", cause_facts(qp->failure));
	return cause_after(qp->failure, QPRNIC_REASON_QP_STATE, "%s is in ERR, after",
			   phrase_qp(qp).text);
}

static struct cause wrong_address(const struct qp *qp, const struct route *came)
{
	const struct route *own = &((const struct roce_qp *)qp->transport)->path.route;
	struct phrase actual = phrase_route(&came->source, &came->destination, came->vlan);

	return cause_new(QPRNIC_REASON_ADDRESS_MISMATCH,
			 "the packet came %s, and %s takes those %s", actual.text,
			 phrase_qp(qp).text,
			 phrase_route(&own->destination, &own->source, own->vlan).text);
}

static struct cause stray_cause(const struct qp *qp, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	const struct roce_qp *roce = qp->transport;

	if (qp->state < QPRNIC_QP_RTR || qp->state == QPRNIC_QP_ERROR)
		return wrong_state(qp);
	if (packet_qp_type(packet) != qp->type)
		return cause_new(QPRNIC_REASON_QP_TYPE, "the packet is %s%s, and %s is %s",
				 packet_qp_type(packet) > QPRNIC_QP_UD ? "for " : "",
				 qprnic_type_name(packet_qp_type(packet)), phrase_qp(qp).text,
				 qprnic_type_name(qp->type));
	if (qp->type == QPRNIC_QP_UD && packet->qkey != roce->attr.qkey)
		return cause_new(QPRNIC_REASON_QKEY_MISMATCH,
				 "the packet has the Q_Key %#x, and %s has %#x", packet->qkey,
				 phrase_qp(qp).text, roce->attr.qkey);
	if (qp->number == QPRNIC_GSI_QPN && packet->payload->length > MAD_LENGTH)
		return cause_new(QPRNIC_REASON_BAD_PACKET, "it has %zu bytes, and a MAD has %d",
				 packet->payload->length, MAD_LENGTH);
	return wrong_address(qp, &arrival->route);
}

/*
 * RC packets cross the start and the end of any connection, and their sender repeats them or has
 * stopped as well. If it does fail for one, its own entry says so.
 */
static bool is_a_race(const struct nic *nic, const struct qp *qp, const struct packet *packet,
		      struct cause cause)
{
	if (!type_is_reliable(packet_qp_type(packet)))
		return false;
	return qp ? cause.reason == QPRNIC_REASON_QP_STATE :
		    tombstone_find(&nic->dead_qps, packet->qpn) != NULL;
}

/* What one sender loses is no repeat of what another has lost. */
static struct cause about_sender(struct cause cause, const struct arrival *arrival)
{
	cause = cause_about_bytes(cause, &arrival->route.source, sizeof(arrival->route.source));
	return cause_about(cause_about(cause, arrival->packet.source_qpn), arrival->packet.qpn);
}

static void note_arrival(const struct arrival *arrival, struct cause cause)
{
	const struct packet *packet = &arrival->packet;

	loss_note((struct loss_key){ arrival->route.source, arrival->route.destination, LOSS_ROCE,
				     loss_channel(packet->qpn, packet->psn) },
		  packet->psn, cause);
}

void roce_report_datagram(const struct qp *qp, const struct arrival *arrival)
{
	note_arrival(arrival, qp->cause);
	qp_report(qp, about_sender(qp->cause, arrival), "dropped a datagram from QP %u at %s",
		  arrival->packet.source_qpn, phrase_address(&arrival->route.source).text);
}

void roce_report_stray(struct nic *nic, const struct qp *qp, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	const struct route *route = &arrival->route;
	struct cause cause = qp ? stray_cause(qp, arrival) : no_such_qp(nic, packet->qpn);

	note_arrival(arrival, cause);
	if (is_a_race(nic, qp, packet, cause))
		return;
	cause = about_sender(cause, arrival);
	if (qp)
		qp_report(qp, cause, "dropped a packet from %s",
			  phrase_address(&route->source).text);
	else
		journal_add(&nic->port.journal, (struct journal_subject){}, cause,
			    "dropped a packet from %s", phrase_address(&route->source).text);
}

/* A guest that routes gets such packets without end, and they must not push other causes out. */
static struct cause foreign_cause(const struct nic *nic, const struct route *route)
{
	static struct known_route {
		const struct nic *nic;
		struct route route;
		struct cause cause;
	} recent[32];
	static size_t next;
	struct known_route *known;

	for (known = recent; known < recent + ARRAY_SIZE(recent); known++)
		if (known->nic == nic && known->route.vlan == route->vlan &&
		    IN6_ARE_ADDR_EQUAL(&known->route.source, &route->source) &&
		    IN6_ARE_ADDR_EQUAL(&known->route.destination, &route->destination) &&
		    cause_has_facts(known->cause))
			return known->cause;
	known = &recent[next++ % ARRAY_SIZE(recent)];
	known->nic = nic;
	known->route = *route;
	known->cause = cause_new(
		QPRNIC_REASON_ADDRESS_MISMATCH,
		"the packet came %s, and %s has no such GID, so its network stack got the packet",
		phrase_route(&route->source, &route->destination, route->vlan).text,
		nic_label(nic));
	return known->cause;
}

void roce_report_foreign(struct nic *nic, const struct frame *frame, const struct route *route)
{
	struct journal_subject subject = { .topic = route->destination.s6_addr32[3] };
	struct cause cause = foreign_cause(nic, route);

	loss_note_frame(frame, cause);
	journal_add(&nic->port.journal, subject, cause, "did not take a packet from %s",
		    phrase_address(&route->source).text);
}

void roce_report_drop(struct roce_qp *roce, uint32_t psn, struct cause cause)
{
	loss_note(key_inward(roce, LOSS_ROCE), psn, cause);
	qp_report(roce->qp, cause, "dropped a packet from %s", phrase_peer(roce).text);
}

void roce_note_refusal(struct roce_qp *roce, uint32_t psn)
{
	loss_note(key_inward(roce, LOSS_ROCE_REFUSAL), psn, roce->qp->cause);
}

struct cause roce_inward_loss(const struct roce_qp *roce, uint32_t first, uint32_t end)
{
	const struct loss *loss = loss_find(key_inward(roce, LOSS_ROCE), 0);

	if (loss && !psn_before(end, first) &&
	    psn_distance(first, loss->sequence) < psn_distance(first, end))
		return loss->cause;
	return (struct cause){};
}

struct cause roce_nak_cause(const struct roce_qp *roce, uint8_t syndrome)
{
	static const char *const names[] = { "invalid request", "remote access error",
					     "remote operational error" };
	const struct requester *requester = &roce->requester;
	const struct loss *refusal =
		loss_find(key_outward(roce, LOSS_ROCE_REFUSAL), requester->busy_since);

	if (refusal && refusal->sequence == requester->unacked_psn)
		return refusal->cause;
	if ((syndrome & SYNDROME_KIND) == SYNDROME_RNR)
		return cause_new(QPRNIC_REASON_NO_RECEIVE,
				 "%s answers that it is not ready (RNR NAK)",
				 phrase_peer(roce).text);
	if (syndrome < NAK_INVALID_REQUEST || syndrome > NAK_OPERATION)
		return cause_new(QPRNIC_REASON_BAD_PACKET,
				 "%s answered with the unknown syndrome %#x",
				 phrase_peer(roce).text, syndrome);
	return cause_new(QPRNIC_REASON_UNKNOWN_PEER,
			 "%s answered with the NAK \"%s\", and its own reason is unknown here",
			 phrase_peer(roce).text, names[syndrome - NAK_INVALID_REQUEST]);
}

static const struct loss *awaited_loss(const struct roce_qp *roce, struct loss_key key)
{
	const struct requester *requester = &roce->requester;
	const struct loss *loss = loss_find(key, requester->busy_since);

	if (loss && psn_distance(requester->unacked_psn, loss->sequence) <
			    psn_distance(requester->unacked_psn, requester->fresh_psn))
		return loss;
	return NULL;
}

/* Its peer has carried the request out, but answers another QP. */
static struct cause misdirected(const struct roce_qp *roce)
{
	const struct roce_qp *peer = peer_qp(roce) ? peer_qp(roce)->transport : NULL;

	if (!peer || !peer->responder.heard || peer->attr.peer_qpn == roce->qp->number)
		return (struct cause){};
	return cause_new(QPRNIC_REASON_PEER_MISMATCH,
			 "%s has the dest_qp_num %u, so its answers do not come to QP %u",
			 phrase_qp(peer->qp).text, peer->attr.peer_qpn, roce->qp->number);
}

/* No cause unless the links alone keep an answer past the timeout. */
static struct cause slow_link(const struct roce_qp *roce)
{
	struct switch_port *port = &roce->qp->nic->port;
	uint64_t round_trip = roce_link_path(roce).round_trip;
	uint64_t queued = link_queue_time(port, roce->path.head) / MICROSECONDS * MICROSECONDS;

	if (round_trip + queued < requester_timeout(roce))
		return (struct cause){};
	return cause_new(
		QPRNIC_REASON_SLOW_LINK,
		"the round trip to %s takes %s and the queues %s more, and its timeout is %s",
		phrase_peer(roce).text, time_text(round_trip).text, time_text(queued).text,
		time_text(requester_timeout(roce) / MICROSECONDS * MICROSECONDS).text);
}

static struct cause unexplained(const struct roce_qp *roce)
{
	struct cause cause = switch_path_cause(&roce->qp->nic->port, roce->path.head);
	const struct nic *hop = nic_with_mac(roce->qp->nic, roce->path.head);

	if (cause.reason || !hop)
		return cause;
	if (!nic_is_roce(hop))
		return cause_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"its packets went to the guest of %s, a card that speaks iWARP, so "
			"what became of them is unknown",
			nic_label(hop));
	return cause_new(QPRNIC_REASON_TIMEOUT,
			 "%s has not answered PSN %u for %s, and no loss is on record",
			 phrase_peer(roce).text, roce->requester.unacked_psn,
			 phrase_since(roce->requester.waiting_since).text);
}

struct cause roce_silence_cause(const struct roce_qp *roce)
{
	const struct loss *request = awaited_loss(roce, key_outward(roce, LOSS_ROCE));
	const struct loss *answer = awaited_loss(roce, key_inward(roce, LOSS_ROCE));
	struct cause cause = misdirected(roce);

	/* With either of these it could never have worked, whatever was lost besides. */
	if (roce->requester.disagreement.reason)
		return roce->requester.disagreement;
	if (cause.reason)
		return cause;
	if (request && (!answer || request->time >= answer->time))
		return cause_within(request->cause, "at its packet with PSN %u", request->sequence);
	if (answer)
		return cause_within(answer->cause, "at the answer to PSN %u", answer->sequence);
	cause = slow_link(roce);
	return cause.reason ? cause : unexplained(roce);
}

void roce_view_qp(const struct qp *qp, struct qp_view *view)
{
	const struct roce_qp *roce = qp->transport;
	const struct requester *requester = &roce->requester;

	if (qp->type != QPRNIC_QP_UD && (roce->attr.mask & QPRNIC_QP_ATTR_ADDRESS))
		view->peer = phrase_peer(roce);
	if (paging_waits(qp)) {
		view->waits_for = phrase_of("a page, for %s", phrase_since(qp->paging->since).text);
		view->obstacle = paging_cause(qp);
		return;
	}
	if (!qp_is_reliable(qp) || !roce_is_sending(roce) ||
	    requester->unacked_psn == requester->fresh_psn)
		return;
	if (requester->rnr_since) {
		view->obstacle = roce_nak_cause(roce, SYNDROME_RNR);
		view->waits_for = phrase_of(
			"a %s at the peer, for %s",
			view->obstacle.reason == QPRNIC_REASON_PAGE_FAULT ? "page" : "receive",
			phrase_since(requester->rnr_since).text);
		return;
	}
	view->waits_for = phrase_of("the answer to PSN %u, for %s", requester->unacked_psn,
				    phrase_since(requester->waiting_since).text);
	view->obstacle = roce_silence_cause(roce);
	if (view->obstacle.reason == QPRNIC_REASON_TIMEOUT)
		view->obstacle = (struct cause){};
}
