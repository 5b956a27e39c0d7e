// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* UC and UD: a request is complete once it is sent, and what is lost stays lost. */
#include "roce/transport.h"

/* What Linux sets aside for headers when it derives the RDMA MTU from the Ethernet one. */
enum {
	ROCE_OVERHEAD = 96
};

static uint16_t datagram_mtu(const struct nic *nic)
{
	uint32_t mtu = MAX_PATH_MTU;

	while (mtu > MIN_PATH_MTU && mtu + ROCE_OVERHEAD > nic->mtu)
		mtu /= 2;
	return mtu;
}

static struct result aim_datagram(struct roce_qp *roce)
{
	const struct send_request *request = &roce->requester.request;
	const struct qprnic_wqe_datagram *datagram = &request->wqe.datagram;
	struct qp *qp = roce->qp;

	roce->attr.mtu = datagram_mtu(qp->nic);
	if (request->length > roce->attr.mtu)
		return failed(
			QPRNIC_WC_LOCAL_LENGTH,
			qp_observe(qp, WHY_DATAGRAM_TOO_LONG, { request->length, roce->attr.mtu }));
	if (!path_build(&roce->path, &nic_roce(qp->nic)->gids, &datagram->address, qp->number,
			datagram->qpn))
		return failed(QPRNIC_WC_LOCAL_OPERATION,
			      qp_observe(qp, WHY_BAD_SOURCE_GID, .address = &datagram->address));
	return done();
}

/* A local request is carried out here, and leaves nothing loaded. */
static struct result load_request(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct qp *qp = roce->qp;
	struct result result =
		sq_admit(qp, (struct sq_position){ qp->sq.index, 0 }, &requester->request);

	if (result.outcome == NOT_YET)
		return result;
	requester->sq_fresh = qp->sq.index + 1;
	if (result.outcome || request_is_local(&requester->request))
		return result;
	if (qp->type == QPRNIC_QP_UD)
		result = aim_datagram(roce);
	requester->loaded = !result.outcome;
	requester->sent = 0;
	return result;
}

static struct result send_packet(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct pieces payload;
	struct packet packet;
	struct result result = request_packet(roce, 0, &packet, &payload);

	if (result.outcome)
		return result;
	requester->next_psn = psn_add(requester->next_psn, 1);
	requester->sent += payload.length;
	requester->loaded = !(packet_traits(&packet) & IS_LAST);
	count_request(roce->qp, QPRNIC_TX, &packet);
	qp_count_useful(roce->qp, QPRNIC_TX, payload.length);
	roce_send(roce, &packet);
	return done();
}

bool unreliable_step(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct result result = done();
	struct qp *qp = roce->qp;

	if (!roce_is_sending(roce))
		return false;
	if (!requester->loaded) {
		if (qp->state != QPRNIC_QP_RTS || !ring_posted(&qp->sq))
			return false;
		result = load_request(roce);
	}
	if (requester->loaded)
		result = roce_may_send(roce) ? send_packet(roce) : not_yet();
	if (result.outcome == NOT_YET)
		return false;
	/* An error stops only the send queue. Receiving goes on. */
	if (result.outcome) {
		requester->loaded = false;
		qp_fail_sends(qp, result.reason);
		sq_complete_error(qp, result);
	} else if (!requester->loaded) {
		sq_complete(qp);
	}
	return true;
}

/*
 * Anyone may send too much, so that costs at most a receive. A bad receive is our own mistake, and
 * so is a key for memory that the QP cannot write to.
 */
static void fail_if_at_fault(struct qp *qp, struct delivery delivery)
{
	if (delivery.status == NOT_PINNED)
		event_raise(&qp->events, QPRNIC_EVENT_QP_ACCESS);
	if (delivery.status == RECEIVE_UNUSABLE || delivery.status == NOT_PINNED)
		qp_fail(qp, delivery.reason);
}

void uc_receive(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;
	bool in_sequence = packet->psn == responder->expected_psn;
	struct delivery delivery;
	bool is_remainder;

	if (!in_sequence) {
		count(&roce->qp->counters->out_of_sequence, 1);
		qp_observe(roce->qp, NOTE_PACKETS_MISSED, { packet->psn });
	}
	responder->expected_psn = psn_add(packet->psn, 1);
	/* The rest of a message that has a gap is refused, since it continues nothing. */
	if (!in_sequence || (packet_traits(packet) & IS_FIRST))
		responder->message = 0;
	/* The rest of a message goes the way of its dropped packet, which the journal has. */
	is_remainder = !responder->message && !(packet_traits(packet) & IS_FIRST);
	delivery = deliver_message(roce, packet);
	if (delivery.status && !is_remainder)
		qp_observe(roce->qp, NOTE_PACKET_DROPPED, { packet->psn },
			   .reason = delivery.reason);
	if (delivery.status)
		responder->message = 0;
	fail_if_at_fault(roce->qp, delivery);
}

void ud_receive(struct roce_qp *roce, const struct arrival *arrival)
{
	struct delivery delivery = deliver_datagram(roce, arrival);
	struct qp *qp = roce->qp;

	if (delivery.status)
		qp_observe(qp, NOTE_DATAGRAM_DROPPED, .reason = delivery.reason,
			   .arrival = arrival);
	else if (qp->number == QPRNIC_GSI_QPN)
		qp_observe(qp, NOTE_MAD_RECEIVED, .arrival = arrival);
	fail_if_at_fault(qp, delivery);
}
