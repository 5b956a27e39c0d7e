// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: sends requests, for the first time or again. acknowledge.c decides when to go back. */
#include "roce/transport.h"

/* On a link with settings: how late an ACK may be at no cost, and how often one is asked for. */
#define ACK_ALLOWANCE (2 * MILLISECONDS)
#define ACK_TIME (1 * MILLISECONDS)

enum {
	/* The window counts unacknowledged packets. One long read may exceed it. */
	MIN_WINDOW = 256,
	MAX_WINDOW = 1 << 20,
	MAX_ACK_INTERVAL = MIN_WINDOW / 8,
};

struct pace {
	uint32_t window;
	uint32_t ack_interval; /* a power of two */
};

/* A long link needs a window that fills it, and a slow one an ACK well within the timeout. */
static struct pace pace_of(const struct roce_qp *roce)
{
	struct link_path path = roce_link_path(roce);
	struct pace pace = { MIN_WINDOW, MAX_ACK_INTERVAL };
	uint64_t under_way;

	/* A peer that is silent may only be slow, and a window of copies would bury it deeper. */
	if (roce->requester.timed_out)
		return (struct pace){ MAX_ACK_INTERVAL, MAX_ACK_INTERVAL };
	if (!path.rate)
		return pace;
	under_way = bytes_in_time(path.rate, path.round_trip + ACK_ALLOWANCE) / roce->attr.mtu;
	pace.window = MIN(MAX(under_way, MIN_WINDOW), MAX_WINDOW);
	while (pace.ack_interval > 1 &&
	       (uint64_t)pace.ack_interval * roce->attr.mtu > bytes_in_time(path.rate, ACK_TIME))
		pace.ack_interval /= 2;
	return pace;
}

void requester_fail(struct roce_qp *roce, struct result failure)
{
	/* Whoever sees the completion must find the QP in the error state. */
	qp_fail(roce->qp, failure.reason);
	sq_complete_error(roce->qp, failure);
}

/* Completions come in order, so this does nothing until the WQE is the oldest. */
static bool fail_in_turn(struct roce_qp *roce, struct result failure)
{
	if (roce->requester.sq_next != roce->qp->sq.index)
		return false;
	requester_fail(roce, failure);
	return true;
}

static uint32_t request_packets(const struct roce_qp *roce, const struct send_request *request)
{
	return request_is_local(request) ? 0 : packets_for(roce, request->length);
}

static void number_new(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	const struct send_request *request = &requester->request;

	*in_flight_at(requester, requester->sq_fresh++) = (struct in_flight){
		.end_psn = psn_add(requester->next_psn, request_packets(roce, request)),
		.opcode = request->wqe.opcode,
	};
	requester->sent = 0;
}

/* The WQE was read from guest memory again, and must still be what it was. */
static bool resume_known(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	const struct send_request *request = &requester->request;
	const struct in_flight *known = in_flight_at(requester, requester->sq_next);
	uint32_t first_psn = requester->sq_next == roce->qp->sq.index ? requester->oldest_psn :
									requester->next_psn;

	if (known->opcode != request->wqe.opcode ||
	    known->end_psn != psn_add(first_psn, request_packets(roce, request)))
		return false;
	requester->sent = psn_distance(first_psn, requester->next_psn) * roce->attr.mtu;
	return true;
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
	struct sq_position at = { requester->sq_next, requester->awaited };
	struct result result;

	if (fresh && !may_start_new(roce))
		return false;
	result = fresh ? sq_admit(roce->qp, at, &requester->request) :
			 sq_readmit(roce->qp, at, &requester->request);
	if (result.outcome == NOT_YET)
		return false;
	if (result.outcome) {
		requester_fail(roce, result);
		return true;
	}
	if (fresh)
		number_new(roce);
	else if (!resume_known(roce))
		return fail_in_turn(roce, sq_wqe_changed(roce->qp));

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

static bool send_packet(struct roce_qp *roce, struct pace pace)
{
	struct requester *requester = &roce->requester;
	bool fresh = requester->next_psn == requester->fresh_psn;
	uint32_t room = pace.window - psn_distance(requester->unacked_psn, requester->next_psn);
	struct pieces payload;
	struct packet packet;
	struct result result;

	/* What is sent again goes singly, since the responder may have any part of it. */
	result = request_packet(roce, fresh ? room - 1 : 0, &packet, &payload);
	if (result.outcome)
		return result.outcome == FAILED && fail_in_turn(roce, result);
	/* A train asks for an ACK if any of its packets would have. */
	packet.ack_request = (packet_traits(&packet) & IS_LAST) ||
			     ((packet.psn + packet.extra_packets) & (pace.ack_interval - 1)) <=
				     packet.extra_packets;
	requester_start_timeout(roce);
	advance(requester, &packet);
	if (packet.ack_request)
		requester_asks(roce, requester->next_psn);
	if (fresh) {
		requester->fresh_psn = requester->next_psn;
		count_request(roce->qp, QPRNIC_TX, &packet);
		qp_count_useful(roce->qp, QPRNIC_TX, payload.length);
	} else {
		qp_count_resent(roce->qp, 1, payload.length);
	}
	roce_send(roce, &packet);
	return true;
}

bool requester_step(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct pace pace = pace_of(roce);

	if (requester->page_wait)
		requester->page_wait = paging_waits(roce->qp);
	if (!roce_is_sending(roce) || roce->responder.failing || requester->rnr_wait ||
	    requester->page_wait ||
	    psn_distance(requester->unacked_psn, requester->next_psn) >= pace.window)
		return false;
	if (!requester->loaded && !load_request(roce))
		return false;
	return !requester->loaded || (roce_may_send(roce) && send_packet(roce, pace));
}
