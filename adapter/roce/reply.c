// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: sends read responses, atomic results and acknowledgements, in the order of their PSNs. */
#include "base/util.h"
#include "roce/transport.h"

static enum operation read_response(bool first, bool last)
{
	if (first)
		return last ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_FIRST;
	return last ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_MIDDLE;
}

static bool was_answered(const struct responder *responder)
{
	return (int32_t)(responder->reply_next - responder->reply_fresh) < 0;
}

static void finish_reply(struct responder *responder)
{
	if (!was_answered(responder))
		responder->reply_fresh = responder->reply_next + 1;
	responder->reply_next++;
	responder->reply_sent = 0;
}

static void finish_part(struct roce_qp *roce, struct reply *reply, uint32_t last_psn)
{
	uint32_t part;

	if (reply->part_end == reply->asked_end) {
		finish_reply(&roce->responder);
		return;
	}
	part = reply->part_end - reply_offset(roce, reply, reply->resume_psn);
	reply->resume_psn = psn_add(last_psn, 1);
	reply->part_end = MIN(reply->part_end + part, reply->asked_end);
	roce->responder.reply_sent = 0;
}

static void send_reply(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;
	struct reply *reply = &responder->replies[responder->reply_next % QPRNIC_MAX_READS];
	uint32_t psn = psn_add(reply->resume_psn, responder->reply_sent);
	uint32_t offset = reply_offset(roce, reply, psn);
	uint32_t length = MIN(reply->part_end - offset, roce->attr.mtu);
	bool last = offset + length == reply->part_end;
	struct pieces payload;
	struct packet packet = {
		.opcode = reply->atomic ? OP_ATOMIC_ACKNOWLEDGE :
					  read_response(!responder->reply_sent, last),
		.qpn = roce->attr.peer_qpn,
		.psn = psn,
		.syndrome = ACK_WITHOUT_CREDITS,
		.msn = reply->msn,
		.operand = reply->value,
		.payload = &payload,
	};
	enum key_verdict verdict;

	/* What is sent again goes singly, since the requester may have any part of it. */
	if (responder->reply_sent && offset >= reply->fresh_offset)
		packet.extra_packets =
			train_extra_packets(roce, reply->part_end - offset, UINT32_MAX);
	pieces_clear(&payload);
	verdict = qp_map_remote(roce->qp, QPRNIC_ACCESS_REMOTE_READ, reply->key,
				reply->value + offset, length * packet_count(&packet), &payload);
	/* The request may be a stray copy of one that is complete, and whose key is rightly gone. */
	if (verdict && was_answered(responder)) {
		finish_reply(responder);
		return;
	}
	if (verdict) {
		count(&roce->qp->counters->resp_remote_access_errors, 1);
		responder->reply_next = responder->reply_end;
		responder_refuse(
			roce, verdict == KEY_QP_NO_RIGHT ? NAK_INVALID_REQUEST : NAK_ACCESS, psn);
		return;
	}
	reply->fresh_offset = MAX(reply->fresh_offset, offset + payload.length);
	if (last)
		finish_part(roce, reply, psn);
	else
		responder->reply_sent += packet_count(&packet);
	roce_send(roce, &packet);
}

static enum qprnic_event_type event_for(enum syndrome syndrome)
{
	if (syndrome == NAK_ACCESS)
		return QPRNIC_EVENT_QP_ACCESS;
	return syndrome == NAK_INVALID_REQUEST ? QPRNIC_EVENT_QP_BAD_REQUEST :
						 QPRNIC_EVENT_QP_FATAL;
}

static void send_acknowledgement(struct roce_qp *roce)
{
	static const struct pieces nothing;
	struct responder *responder = &roce->responder;
	bool positive = (responder->syndrome & SYNDROME_KIND) == SYNDROME_ACK;
	struct packet packet = {
		.opcode = OP_ACKNOWLEDGE,
		.qpn = roce->attr.peer_qpn,
		.psn = positive ? psn_add(responder->expected_psn, PSN_MASK) : responder->nak_psn,
		.syndrome = responder->syndrome,
		.msn = responder->msn,
		.payload = &nothing,
	};

	responder->ack_due = false;
	responder->discard_unreported = false;
	roce_send(roce, &packet);
	if (responder->failing) {
		event_raise(&roce->qp->events, event_for(packet.syndrome));
		qp_fail(roce->qp, responder->refusal);
	}
}

bool responder_step(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;

	if (roce->qp->state == QPRNIC_QP_ERROR)
		return false;
	if (responder->reply_next != responder->reply_end) {
		if (!roce_may_send(roce))
			return false;
		send_reply(roce);
	} else if (responder->ack_due) {
		send_acknowledgement(roce);
	} else {
		return false;
	}
	return true;
}
