// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Places the sends and writes that arrive in order, for every service. */
#include "core/rq.h"
#include "core/translate.h"
#include "roce/transport.h"

static struct receive_target target_of(const struct roce_qp *roce)
{
	struct srq *srq;

	if (roce->qp->type != QPRNIC_QP_XRC_RECV)
		return rq_own_target(roce->qp);
	srq = table_get(&roce->qp->nic->srqs, roce->responder.srq);
	return (struct receive_target){ srq, srq->cq };
}

/* A UC QP may still hold the receive of a message that it dropped. */
static struct delivery hold_receive(const struct roce_qp *roce)
{
	struct qp *qp = roce->qp;
	struct result result = qp->receive.held ? done() : rq_take(qp, target_of(roce));

	qp->receive.placed = 0;
	if (!result.outcome)
		return delivered();
	count(&qp->counters->out_of_buffer, 1);
	tell_trace(qp_event, qp, TRACE_NO_RECEIVE, 0);
	return (struct delivery){ NO_RECEIVE, result.reason };
}

struct delivery delivery_of(struct roce_qp *roce, struct result translation)
{
	struct qp *qp = roce->qp;

	if (!translation.outcome)
		return delivered();
	if (translation.outcome == NOT_YET) {
		count(&qp->counters->rx_page_fault_drops, 1);
		roce->responder.counted = true;
		return (struct delivery){ NO_PAGE, qp_observe(qp, WHY_PAGE_FAULT) };
	}
	count(&qp->counters->resp_remote_access_errors, 1);
	if (translation.verdict == KEY_QP_NO_RIGHT)
		return invalid_request(translation.reason);
	return (struct delivery){ translation.verdict == KEY_ON_DEMAND ? NOT_PINNED : ACCESS_DENIED,
				  translation.reason };
}

/* Adds what the packet carries besides its data. */
static struct qprnic_cqe *describe(const struct packet *packet, unsigned int traits,
				   struct qprnic_cqe *cqe)
{
	if (traits & HAS_IMMEDIATE) {
		cqe->flags |= QPRNIC_CQE_IMMEDIATE;
		cqe->immediate = packet->immediate;
	}
	if (traits & HAS_IETH) {
		cqe->flags |= QPRNIC_CQE_INVALIDATED;
		cqe->key = packet->key;
	}
	if (packet->solicited)
		cqe->flags |= QPRNIC_CQE_SOLICITED;
	return cqe;
}

static struct delivery fail_receive(struct roce_qp *roce, struct result result)
{
	bool too_short = result.status == QPRNIC_WC_LOCAL_LENGTH;
	struct qp *qp = roce->qp;

	if (result.outcome == NOT_YET)
		return delivery_of(roce, result);
	/* UC and UD drop the message and keep the receive, unless other QPs of an SRQ need it. */
	if (too_short && !qp_is_reliable(qp) && !qp->srq)
		count(&qp->counters->rx_too_long_drops, 1);
	else
		rq_complete_error(qp, result.status, result.reason);
	return (struct delivery){ too_short ? RECEIVE_TOO_SHORT : RECEIVE_UNUSABLE, result.reason };
}

/* A refused key ends an RC QP, and the receive that the message took gets @status. UC keeps it. */
static struct delivery deny_message(struct roce_qp *roce, struct result result,
				    enum qprnic_wc_status status)
{
	struct delivery delivery = delivery_of(roce, result);

	if (result.outcome == FAILED && roce->qp->receive.held && qp_is_reliable(roce->qp))
		rq_complete_error(roce->qp, status, result.reason);
	return delivery;
}

static struct delivery place_send(struct roce_qp *roce, const struct packet *packet,
				  unsigned int traits)
{
	struct fragment fragment = { packet->payload, &roce->responder.carry, 0, traits & IS_LAST };
	struct result result = rq_receive(request_key_user(roce, QPRNIC_ACCESS_REMOTE), &fragment,
					  describe(packet, traits, &(struct qprnic_cqe){}));

	if (!result.outcome)
		return delivered();
	if (result.status == QPRNIC_WC_MEMORY_MANAGEMENT)
		return deny_message(roce, result, result.status);
	return fail_receive(roce, result);
}

static struct delivery place_write(struct roce_qp *roce, const struct packet *packet,
				   unsigned int traits)
{
	struct responder *responder = &roce->responder;
	size_t length = packet->payload->length;
	struct fragment fragment = { packet->payload, &responder->carry, 0, traits & IS_LAST };
	struct qp *qp = roce->qp;
	struct result result;
	uint32_t left;

	if (traits & IS_FIRST) {
		responder->write_addr = packet->addr;
		responder->write_key = packet->key;
		responder->write_length = packet->dma_length;
		responder->written = 0;
	}
	left = responder->write_length - responder->written;
	if (left > QPRNIC_MAX_MESSAGE || (traits & IS_LAST ? length != left : length >= left))
		return invalid_request(
			qp_observe(qp, WHY_WRITE_LENGTH,
				   { responder->write_length, responder->written + length },
				   .packet = packet));
	/* The whole range first, so that a write that will not fit changes nothing. */
	if (traits & IS_FIRST)
		fragment.remaining = left - length;
	result = place_remote(request_key_user(roce, QPRNIC_ACCESS_REMOTE_WRITE),
			      responder->write_key, responder->write_addr + responder->written,
			      left - length, &fragment);
	if (result.outcome)
		return deny_message(roce, result, QPRNIC_WC_LOCAL_ACCESS);

	responder->written += length;
	if (traits & HAS_IMMEDIATE) {
		qp->receive.placed = responder->written;
		rq_complete(qp, describe(packet, traits,
					 &(struct qprnic_cqe){ .flags = QPRNIC_CQE_WRITTEN }));
	}
	return delivered();
}

static bool continues_properly(const struct roce_qp *roce, const struct packet *packet,
			       unsigned int traits)
{
	unsigned int expected = traits & IS_FIRST ? 0 : traits & (IS_SEND | IS_WRITE);
	size_t length = payload_of_each(packet->payload, packet->extra_packets);

	return roce->responder.message == expected &&
	       (traits & IS_LAST ? length <= roce->attr.mtu : length == roce->attr.mtu);
}

struct delivery deliver_message(struct roce_qp *roce, const struct packet *packet)
{
	unsigned int traits = packet_traits(packet);
	bool takes_receive = traits & (traits & IS_SEND ? IS_FIRST : HAS_IMMEDIATE);
	struct delivery delivery;

	if (!continues_properly(roce, packet, traits))
		return invalid_request(
			qp_observe(roce->qp, WHY_PACKET_OUT_OF_PLACE, .packet = packet));
	delivery = takes_receive ? hold_receive(roce) : delivered();
	if (delivery.status)
		return delivery;
	if (traits & IS_FIRST)
		roce->responder.carry = (struct carry){};
	count_arrival(roce, packet);
	delivery = traits & IS_SEND ? place_send(roce, packet, traits) :
				      place_write(roce, packet, traits);
	if (delivery.status == NO_PAGE)
		return delivery;
	roce->responder.message =
		delivery.status || (traits & IS_LAST) ? 0 : traits & (IS_SEND | IS_WRITE);
	if (delivery.status)
		return delivery;
	qp_count_useful(roce->qp, QPRNIC_RX, packet->payload->length);
	if (traits & IS_LAST)
		tell_trace(arrival, roce->qp, packet->psn, NULL);
	return delivery;
}

struct delivery deliver_datagram(struct roce_qp *roce, const struct arrival *arrival)
{
	const struct packet *packet = &arrival->packet;
	struct qprnic_cqe cqe = {
		.source_qpn = packet->source_qpn,
		.vlan_tag = arrival->vlan_tag,
		.flags = QPRNIC_CQE_DATAGRAM |
			 (gid_is_v4(&arrival->route.source) ? QPRNIC_CQE_IPV4 : 0) |
			 (arrival->route.vlan != QPRNIC_NO_VLAN ? QPRNIC_CQE_VLAN : 0),
	};
	struct delivery delivery = hold_receive(roce);
	struct result result;
	uint8_t grh[GRH_LENGTH];
	struct carry carry = {};
	struct pieces header;

	if (delivery.status)
		return delivery;
	count_request(roce->qp, QPRNIC_RX, packet);
	arrival_grh(arrival, grh);
	pieces_clear(&header);
	pieces_add(&header, grh, sizeof(grh));
	result = rq_place(roce->qp,
			  &(struct fragment){ &header, &carry, packet->payload->length, false });
	if (!result.outcome)
		result = rq_place(roce->qp, &(struct fragment){ packet->payload, &carry, 0, true });
	if (result.outcome)
		return fail_receive(roce, result);
	qp_count_useful(roce->qp, QPRNIC_RX, packet->payload->length);
	tell_trace(arrival, roce->qp, packet->psn, arrival);
	rq_complete(roce->qp, describe(packet, packet_traits(packet), &cqe));
	return delivered();
}
