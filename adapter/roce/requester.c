// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: sends requests, for the first time or again. acknowledge.c decides when to go back. */
#include "base/util.h"
#include "roce/transport.h"

enum {
	/* Unacknowledged packets. A read may pass it, as one request. */
	WINDOW = 256,
	ACK_INTERVAL = WINDOW / 8,
};

void requester_fail(struct roce_qp *roce, enum qprnic_wc_status status)
{
	/* Whoever sees the completion must find the QP in the error state. */
	qp_fail(roce->qp);
	sq_complete(roce->qp, status);
}

/* An error is reported in its turn, so this waits until the WQE is the oldest. */
static bool fail_in_turn(struct roce_qp *roce, enum qprnic_wc_status status)
{
	if (roce->requester.sq_next != roce->qp->sq.index)
		return false;
	requester_fail(roce, status);
	return true;
}

static uint32_t request_packets(const struct roce_qp *roce, const struct send_request *request)
{
	return request_is_local(request) ? 0 : packets_for(roce, request->length);
}

static bool must_wait(const struct roce_qp *roce, const struct send_request *request)
{
	const struct requester *requester = &roce->requester;

	/* An earlier request may need the key again, to be resent. */
	if (request->wqe.opcode == QPRNIC_WQE_LOCAL_INV && requester->sq_next != roce->qp->sq.index)
		return true;
	if (!requester->awaited)
		return false;
	return (request->wqe.flags & QPRNIC_WQE_FENCE) ||
	       (needs_own_response(request->wqe.opcode) && requester->awaited >= roce->qp->ord);
}

static enum qprnic_wc_status admit_new(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	const struct send_request *request = &requester->request;
	enum qprnic_wc_status status = request_is_local(request) ? sq_run_local(roce->qp, request) :
								   sq_check_keys(roce->qp, request);

	if (status)
		return status;
	*in_flight_at(requester, requester->sq_fresh++) = (struct in_flight){
		.end_psn = psn_add(requester->next_psn, request_packets(roce, request)),
		.opcode = request->wqe.opcode,
	};
	requester->sent = 0;
	return QPRNIC_WC_SUCCESS;
}

/* The WQE was read from guest memory again, and must still be what it was. */
static enum qprnic_wc_status admit_again(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	const struct send_request *request = &requester->request;
	const struct in_flight *known = in_flight_at(requester, requester->sq_next);
	uint32_t first_psn = requester->sq_next == roce->qp->sq.index ? requester->oldest_psn :
									requester->next_psn;

	if (known->opcode != request->wqe.opcode ||
	    known->end_psn != psn_add(first_psn, request_packets(roce, request)))
		return QPRNIC_WC_LOCAL_OPERATION;
	requester->sent = psn_distance(first_psn, requester->next_psn) * roce->attr.mtu;
	return QPRNIC_WC_SUCCESS;
}

static bool may_start_new(const struct roce_qp *roce)
{
	const struct qp *qp = roce->qp;
	uint32_t index = roce->requester.sq_next;

	return qp->state == QPRNIC_QP_RTS && index != qp->sq.host_index &&
	       index - qp->sq.index < MAX_IN_FLIGHT;
}

static bool load_request(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	bool fresh = requester->sq_next == requester->sq_fresh;
	enum qprnic_wc_status status;

	if (fresh && !may_start_new(roce))
		return false;
	status = sq_fetch(roce->qp, requester->sq_next, &requester->request);
	if (!status && must_wait(roce, &requester->request))
		return false;
	if (!status)
		status = fresh ? admit_new(roce) : admit_again(roce);
	if (status)
		return fail_in_turn(roce, status);

	if (request_is_local(&requester->request)) {
		requester->sq_next++;
		requester_retire(roce);
	} else {
		requester->loaded = true;
	}
	return true;
}

/* Moves the cursor past the packet or train. */
static void advance(struct requester *requester, const struct packet *packet)
{
	const struct in_flight *current = in_flight_at(requester, requester->sq_next);

	if (packet_traits(packet) & IS_LAST) {
		requester->next_psn = current->end_psn;
		requester->awaited += needs_own_response(current->opcode);
		requester->loaded = false;
		requester->sq_next++;
	} else {
		requester->next_psn = psn_add(requester->next_psn, packet_count(packet));
		requester->sent += packet->payload->length;
	}
}

static bool send_packet(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	bool fresh = requester->next_psn == requester->fresh_psn;
	uint32_t room = WINDOW - psn_distance(requester->unacked_psn, requester->next_psn);
	struct pieces payload;
	struct packet packet;

	/* What is sent again goes singly, since the responder may have any part of it. */
	if (!request_packet(roce, fresh ? room - 1 : 0, &packet, &payload))
		return fail_in_turn(roce, QPRNIC_WC_LOCAL_PROTECTION);
	/* A train asks for an ACK if any of its packets would have. */
	packet.ack_request =
		(packet_traits(&packet) & IS_LAST) ||
		(packet.psn + packet.extra_packets) % ACK_INTERVAL <= packet.extra_packets;
	requester_start_timeout(roce);
	advance(requester, &packet);
	if (fresh) {
		requester->fresh_psn = requester->next_psn;
		count_request(roce->qp, QPRNIC_TX, &packet);
	}
	roce_send(roce, &packet);
	return true;
}

bool requester_step(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;

	if (!roce_is_sending(roce) || roce->responder.failing || requester->rnr_wait ||
	    psn_distance(requester->unacked_psn, requester->next_psn) >= WINDOW)
		return false;
	if (!requester->loaded && !load_request(roce))
		return false;
	return !requester->loaded || send_packet(roce);
}
