// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* UC and UD: a request is complete once it is sent, and what is lost stays lost. */
#include "core/qp_journal.h"
#include "core/strict.h"
#include "roce/causes.h"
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

static enum qprnic_wc_status aim_datagram(struct roce_qp *roce)
{
	const struct send_request *request = &roce->requester.request;
	const struct qprnic_wqe_datagram *datagram = &request->wqe.datagram;
	struct qp *qp = roce->qp;

	roce->attr.mtu = datagram_mtu(qp->nic);
	if (request->length > roce->attr.mtu)
		return qp_blame(
			qp, QPRNIC_WC_LOCAL_LENGTH,
			cause_new(QPRNIC_REASON_TOO_LONG,
				  "the datagram has %u bytes, and the port's active MTU is %u",
				  request->length, roce->attr.mtu));
	if (!path_build(&roce->path, &nic_roce(qp->nic)->gids, &datagram->address, qp->number,
			datagram->qpn))
		return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
				path_cause(&nic_roce(qp->nic)->gids, &datagram->address));
	return QPRNIC_WC_SUCCESS;
}

/* Nothing is under way, so no request has to wait. */
static enum qprnic_wc_status load_request(struct roce_qp *roce)
{
	struct qp *qp = roce->qp;
	enum qprnic_wc_status status;

	if (sq_admit(qp, (struct sq_position){ qp->sq.index, 0 }, &roce->requester.request,
		     &status) != ADMIT_SEND)
		return status;
	if (qp->type == QPRNIC_QP_UD)
		status = aim_datagram(roce);
	roce->requester.loaded = !status;
	roce->requester.sent = 0;
	return status;
}

/* False if its memory is out of reach. */
static bool send_packet(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct pieces payload;
	struct packet packet;

	if (!request_packet(roce, 0, &packet, &payload))
		return false;
	requester->next_psn = psn_add(requester->next_psn, 1);
	requester->sent += payload.length;
	requester->loaded = !(packet_traits(&packet) & IS_LAST);
	count_request(roce->qp, QPRNIC_TX, &packet);
	roce_send(roce, &packet);
	return true;
}

bool unreliable_step(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	enum qprnic_wc_status status = QPRNIC_WC_SUCCESS;
	struct qp *qp = roce->qp;

	if (!roce_is_sending(roce))
		return false;
	if (!requester->loaded) {
		if (qp->state != QPRNIC_QP_RTS || !ring_posted(&qp->sq) ||
		    strict_holds(qp, qp->sq.index))
			return false;
		requester->sq_fresh = qp->sq.index + 1;
		status = load_request(roce);
	}
	if (requester->loaded && !roce_may_send(roce))
		return false;
	if (requester->loaded && !send_packet(roce)) {
		if (paging_defers(qp, 0))
			return false;
		status = QPRNIC_WC_LOCAL_PROTECTION;
	}
	/* An error stops only the send queue. Receiving goes on. */
	if (status) {
		requester->loaded = false;
		qp_fail_sends(qp, qp->cause);
	}
	if (!requester->loaded)
		sq_complete(qp, status);
	return true;
}

/*
 * Anyone may send too much, so that costs at most a receive. A bad receive is our own mistake, and
 * so is a key for memory that the QP cannot write to.
 */
static void fail_if_at_fault(struct qp *qp, enum delivery delivery)
{
	if (delivery == NOT_PINNED)
		event_raise(&qp->events, QPRNIC_EVENT_QP_ACCESS);
	if (delivery == RECEIVE_UNUSABLE || delivery == NOT_PINNED)
		qp_fail(qp, qp->cause);
}

static struct cause gap_cause(const struct roce_qp *roce, uint32_t psn)
{
	struct cause cause = roce_inward_loss(roce, roce->responder.expected_psn, psn);

	if (cause.reason)
		return cause;
	return cause_new(QPRNIC_REASON_PACKET_LOST, "PSN %u was expected, and PSN %u came",
			 roce->responder.expected_psn, psn);
}

void uc_receive(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;
	bool in_sequence = packet->psn == responder->expected_psn;
	enum delivery delivery;
	bool is_remainder;

	if (!in_sequence) {
		count(&roce->qp->counters->out_of_sequence, 1);
		qp_report(roce->qp, gap_cause(roce, packet->psn), "missed packets from %s",
			  phrase_peer(roce).text);
	}
	responder->expected_psn = psn_add(packet->psn, 1);
	/* The rest of a message that has a gap is refused, since it continues nothing. */
	if (!in_sequence || (packet_traits(packet) & IS_FIRST))
		responder->message = 0;
	/* What follows a packet that was dropped has the same cause, which was told. */
	is_remainder = !responder->message && !(packet_traits(packet) & IS_FIRST);
	delivery = deliver_message(roce, packet);
	if (delivery && !is_remainder)
		roce_report_drop(roce, packet->psn, roce->qp->cause);
	if (delivery)
		responder->message = 0;
	fail_if_at_fault(roce->qp, delivery);
}

void ud_receive(struct roce_qp *roce, const struct arrival *arrival)
{
	enum delivery delivery = deliver_datagram(roce, arrival);
	struct qp *qp = roce->qp;

	if (delivery)
		roce_report_datagram(qp, arrival);
	else if (qp->number == QPRNIC_GSI_QPN)
		cm_watch_received(qp->nic, arrival);
	fail_if_at_fault(qp, delivery);
}
