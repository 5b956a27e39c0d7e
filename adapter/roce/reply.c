// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: sends read responses, atomic results and acknowledgements, in the order of their PSNs. */
#include "core/translate.h"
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

static void acknowledge(struct roce_qp *roce, uint8_t syndrome, uint32_t psn)
{
	struct packet packet = {
		.opcode = service_of(roce->qp->type) | OP_ACKNOWLEDGE,
		.qpn = roce->attr.peer_qpn,
		.psn = psn,
		.syndrome = syndrome,
		.msn = roce->responder.msn,
		.payload = &no_pieces,
	};

	roce_send(roce, &packet);
}

/* The reply stays due. A requester that has lost patience is told to wait, and spends no retry. */
static bool stall(struct roce_qp *roce, uint32_t psn)
{
	struct responder *responder = &roce->responder;

	responder->reply_stalled = true;
	if (!responder->stall_nak_due)
		return false;
	responder->stall_nak_due = false;
	qp_observe(roce->qp, NOTE_REPLY_DEFERRED, { psn },
		   .reason = qp_observe(roce->qp, WHY_PAGE_FAULT));
	acknowledge(roce, responder_page_nak(responder), psn);
	return true;
}

static struct result map_reply(struct qp *qp, const struct reply *reply, uint32_t offset,
			       uint32_t length, struct pieces *payload)
{
	struct key_user user = qp_key_user(qp, QPRNIC_ACCESS_REMOTE_READ);

	pieces_clear(payload);
	if (length && qp->type == QPRNIC_QP_XRC_RECV) {
		const struct srq *srq = xrc_srq(qp, reply->srq);

		if (!srq)
			return key_refused(KEY_QP_NO_RIGHT,
					   qp_observe(qp, WHY_BAD_XRC_SRQ, { reply->srq }));
		user.pd = srq->pd;
	}
	return translate_remote(user, reply->key, reply->value + offset, length,
				reply->part_end - offset - length, payload);
}

static bool send_reply(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;
	struct reply *reply = &responder->replies[responder->reply_next % QPRNIC_MAX_READS];
	uint32_t psn = psn_add(reply->resume_psn, responder->reply_sent);
	uint32_t offset = reply_offset(roce, reply, psn);
	uint32_t length = MIN(reply->part_end - offset, roce->attr.mtu);
	bool last = offset + length == reply->part_end;
	struct pieces payload;
	struct packet packet = {
		.opcode = service_of(roce->qp->type) |
			  (reply->atomic ? OP_ATOMIC_ACKNOWLEDGE :
					   read_response(!responder->reply_sent, last)),
		.qpn = roce->attr.peer_qpn,
		.psn = psn,
		.syndrome = ACK_WITHOUT_CREDITS,
		.msn = reply->msn,
		.operand = reply->value,
		.payload = &payload,
	};
	struct result result;

	/* What is sent again goes singly, since the requester may have any part of it. */
	if (responder->reply_sent && offset >= reply->fresh_offset)
		packet.extra_packets =
			train_extra_packets(roce, reply->part_end - offset, UINT32_MAX);
	length *= packet_count(&packet);
	result = map_reply(roce->qp, reply, offset, length, &payload);
	if (result.outcome == NOT_YET)
		return stall(roce, psn);
	if (responder->reply_stalled)
		responder->page_naks = 0;
	responder->reply_stalled = false;
	responder->stall_nak_due = false;
	/*
	 * The request may be a stray copy of one that is complete, and whose key is rightly gone.
	 */
	if (result.outcome && was_answered(responder)) {
		finish_reply(responder);
		return true;
	}
	if (result.outcome) {
		count(&roce->qp->counters->resp_remote_access_errors, 1);
		responder->reply_next = responder->reply_end;
		responder_refuse(
			roce, result.verdict == KEY_QP_NO_RIGHT ? NAK_INVALID_REQUEST : NAK_ACCESS,
			psn, result.reason);
		return true;
	}
	if (offset < reply->fresh_offset || was_answered(responder))
		qp_count_resent(roce->qp, packet_count(&packet), payload.length);
	else
		qp_count_useful(roce->qp, QPRNIC_TX, payload.length);
	reply->fresh_offset = MAX(reply->fresh_offset, offset + payload.length);
	if (last)
		finish_part(roce, reply, psn);
	else
		responder->reply_sent += packet_count(&packet);
	roce_send(roce, &packet);
	return true;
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
	struct responder *responder = &roce->responder;
	bool positive = (responder->syndrome & SYNDROME_KIND) == SYNDROME_ACK;

	responder->ack_due = false;
	responder->discard_needs_nak = false;
	acknowledge(roce, responder->syndrome,
		    positive ? psn_add(responder->expected_psn, PSN_MASK) : responder->nak_psn);
	if (responder->failing) {
		event_raise(&roce->qp->events, event_for(responder->syndrome));
		qp_fail(roce->qp, responder->refusal);
	}
}

bool responder_step(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;

	if (roce->qp->state == QPRNIC_QP_ERROR)
		return false;
	if (responder->reply_next != responder->reply_end)
		return roce_may_send(roce) && send_reply(roce);
	if (!responder->ack_due)
		return false;
	send_acknowledgement(roce);
	return true;
}
