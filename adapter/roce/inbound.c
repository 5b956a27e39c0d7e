// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Places the sends and writes that arrive in order, for every service. */
#include <inttypes.h>

#include "core/qp_journal.h"
#include "core/rq.h"
#include "roce/transport.h"

static struct receive_target target_of(const struct roce_qp *roce)
{
	struct srq *srq;

	if (roce->qp->type != QPRNIC_QP_XRC_RECV)
		return rq_own_target(roce->qp);
	srq = table_get(&roce->qp->nic->srqs, roce->responder.srq);
	return (struct receive_target){ srq, srq->cq };
}

/* It may still hold the receive of a message that it dropped. */
static bool hold_receive(const struct roce_qp *roce)
{
	struct qp *qp = roce->qp;

	qp->receive.placed = 0;
	if (qp->receive.held || rq_take(qp, target_of(roce)))
		return true;
	count(&qp->counters->out_of_buffer, 1);
	qp->cause = rq_missing_cause(qp, target_of(roce));
	return false;
}

bool defer_for_page(struct roce_qp *roce, uint64_t ahead)
{
	struct qp *qp = roce->qp;

	if (!paging_defers(qp, ahead))
		return false;
	count(&qp->counters->rx_page_fault_drops, 1);
	qp->cause = paging_cause(qp);
	roce->responder.counted = true;
	return true;
}

static void complete_receive(struct qp *qp, const struct packet *packet, struct qprnic_cqe *cqe)
{
	if (packet_traits(packet) & HAS_IMMEDIATE) {
		cqe->flags |= QPRNIC_CQE_IMMEDIATE;
		cqe->immediate = packet->immediate;
	}
	if (packet->solicited)
		cqe->flags |= QPRNIC_CQE_SOLICITED;
	rq_complete(qp, cqe);
}

/* As InfiniBand has it. A receive of an SRQ cannot be kept, since other QPs would go without. */
static bool drops_too_long(const struct qp *qp)
{
	return !qp_is_reliable(qp) && !qp->srq;
}

static enum delivery fail_receive(struct roce_qp *roce, enum qprnic_wc_status status)
{
	struct qp *qp = roce->qp;

	if (defer_for_page(roce, 0))
		return NO_PAGE;
	if (status == QPRNIC_WC_LOCAL_LENGTH && drops_too_long(qp)) {
		count(&qp->counters->rx_too_long_drops, 1);
		return RECEIVE_TOO_SHORT;
	}
	rq_complete(qp, &(struct qprnic_cqe){ .status = status });
	return status == QPRNIC_WC_LOCAL_LENGTH ? RECEIVE_TOO_SHORT : RECEIVE_UNUSABLE;
}

enum delivery deny_key(struct qp *qp, enum key_verdict verdict)
{
	count(&qp->counters->resp_remote_access_errors, 1);
	if (verdict == KEY_ON_DEMAND)
		return NOT_PINNED;
	return verdict == KEY_QP_NO_RIGHT ? INVALID_REQUEST : ACCESS_DENIED;
}

/* The refusal ends an RC QP, and the receive that the message took says why. UC keeps it. */
static enum delivery deny_message(struct qp *qp, enum key_verdict verdict,
				  enum qprnic_wc_status status)
{
	enum delivery delivery = deny_key(qp, verdict);

	if (qp->receive.held && qp_is_reliable(qp))
		rq_complete(qp, &(struct qprnic_cqe){ .status = status });
	return delivery;
}

static enum delivery place_send(struct roce_qp *roce, const struct packet *packet,
				unsigned int traits)
{
	struct fragment fragment = { packet->payload, &roce->responder.carry, 0, traits & IS_LAST };
	struct qp *qp = roce->qp;
	struct qprnic_cqe cqe = {};
	enum qprnic_wc_status status;

	if (traits & HAS_IETH) {
		enum key_verdict verdict = qp_may_invalidate(qp, QPRNIC_ACCESS_REMOTE, packet->key);

		if (verdict)
			return deny_message(qp, verdict, QPRNIC_WC_MEMORY_MANAGEMENT);
	}
	status = rq_place(qp, &fragment);
	if (status)
		return fail_receive(roce, status);
	if (traits & HAS_IETH) {
		key_invalidate(qp->nic, packet->key);
		cqe.flags = QPRNIC_CQE_INVALIDATED;
		cqe.key = packet->key;
	}
	if (traits & IS_LAST)
		complete_receive(qp, packet, &cqe);
	return DELIVERED;
}

static enum delivery place_write(struct roce_qp *roce, const struct packet *packet,
				 unsigned int traits)
{
	struct responder *responder = &roce->responder;
	size_t length = packet->payload->length;
	struct fragment fragment = { packet->payload, &responder->carry, 0, traits & IS_LAST };
	struct qp *qp = roce->qp;
	enum key_verdict verdict;
	uint32_t left;

	if (traits & IS_FIRST) {
		responder->write_addr = packet->addr;
		responder->write_key = packet->key;
		responder->write_length = packet->dma_length;
		responder->written = 0;
	}
	left = responder->write_length - responder->written;
	if (left > QPRNIC_MAX_MESSAGE || (traits & IS_LAST ? length != left : length >= left))
		return invalid_request(qp, cause_new(QPRNIC_REASON_BAD_PACKET,
						     "a write that announced %u bytes %s after %zu",
						     responder->write_length,
						     traits & IS_LAST ? "ends" : "goes on",
						     responder->written + length));
	/* The whole range first, so that a write that will not fit changes nothing. */
	if (traits & IS_FIRST)
		fragment.remaining = left - length;
	verdict = qp_place_remote(qp, responder->write_key,
				  responder->write_addr + responder->written, &fragment);
	if (verdict)
		return defer_for_page(roce, left - length) ?
			       NO_PAGE :
			       deny_message(qp, verdict, QPRNIC_WC_LOCAL_ACCESS);

	responder->written += length;
	if (traits & HAS_IMMEDIATE) {
		qp->receive.placed = responder->written;
		complete_receive(qp, packet, &(struct qprnic_cqe){ .flags = QPRNIC_CQE_WRITTEN });
	}
	return DELIVERED;
}

static bool continues_properly(const struct roce_qp *roce, const struct packet *packet,
			       unsigned int traits)
{
	unsigned int expected = traits & IS_FIRST ? 0 : traits & (IS_SEND | IS_WRITE);
	size_t length = payload_of_each(packet->payload, packet->extra_packets);

	return roce->responder.message == expected &&
	       (traits & IS_LAST ? length <= roce->attr.mtu : length == roce->attr.mtu);
}

static struct cause improper_cause(const struct roce_qp *roce, const struct packet *packet,
				   unsigned int traits)
{
	size_t length = payload_of_each(packet->payload, packet->extra_packets);

	if (traits & IS_LAST ? length > roce->attr.mtu : length != roce->attr.mtu)
		return cause_new(QPRNIC_REASON_MTU_MISMATCH,
				 "a packet carries %zu bytes, and the path_mtu of %s is %u", length,
				 phrase_qp(roce->qp).text, roce->attr.mtu);
	return cause_new(QPRNIC_REASON_BAD_PACKET, "a packet with the opcode %#x came %s",
			 packet->opcode,
			 roce->responder.message ? "within another message" : "with no first one");
}

enum delivery deliver_message(struct roce_qp *roce, const struct packet *packet)
{
	unsigned int traits = packet_traits(packet);
	bool takes_receive = traits & (traits & IS_SEND ? IS_FIRST : HAS_IMMEDIATE);
	enum delivery delivery;

	if (!continues_properly(roce, packet, traits))
		return invalid_request(roce->qp, improper_cause(roce, packet, traits));
	if (takes_receive && !hold_receive(roce))
		return NO_RECEIVE;
	if (traits & IS_FIRST)
		roce->responder.carry = (struct carry){};
	count_arrival(roce, packet);
	delivery = traits & IS_SEND ? place_send(roce, packet, traits) :
				      place_write(roce, packet, traits);
	if (delivery == NO_PAGE)
		return delivery;
	roce->responder.message =
		delivery || (traits & IS_LAST) ? 0 : traits & (IS_SEND | IS_WRITE);
	return delivery;
}

enum delivery deliver_datagram(struct roce_qp *roce, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	struct qprnic_cqe cqe = {
		.source_qpn = packet->source_qpn,
		.vlan_tag = arrival->vlan_tag,
		.flags = QPRNIC_CQE_DATAGRAM |
			 (gid_is_v4(&arrival->route.source) ? QPRNIC_CQE_IPV4 : 0) |
			 (arrival->route.vlan != QPRNIC_NO_VLAN ? QPRNIC_CQE_VLAN : 0),
	};
	enum qprnic_wc_status status;
	uint8_t grh[GRH_LENGTH];
	struct carry carry = {};
	struct pieces header;

	if (!hold_receive(roce))
		return NO_RECEIVE;
	count_request(roce->qp, QPRNIC_RX, packet);
	arrival_grh(arrival, grh);
	pieces_clear(&header);
	pieces_add(&header, grh, sizeof(grh));
	status = rq_place(roce->qp,
			  &(struct fragment){ &header, &carry, packet->payload->length, false });
	if (!status)
		status = rq_place(roce->qp, &(struct fragment){ packet->payload, &carry, 0, true });
	if (status)
		return fail_receive(roce, status);
	complete_receive(roce->qp, packet, &cqe);
	return DELIVERED;
}
