// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Cuts requests into packets, for every service, and sends packets. */
#include "roce/transport.h"

#define QKEY_OF_THE_QP (1U << 31)

void roce_send(struct roce_qp *roce, const struct packet *packet)
{
	struct qp *qp = roce->qp;
	uint32_t packets = packet_count(packet);
	struct frame frame;
	size_t bytes = packets * path_frame(&roce->path, packet, &frame);

	/* Count first, since the peer may complete a receive before the send returns. */
	qp_count_packets(qp, QPRNIC_TX, packet->opcode, packets, bytes);
	roce->bytes_this_turn += bytes;
	if (gid_is_group(&roce->path.route.destination)) {
		count(&qp->counters->tx_multicast_pkts, packets);
		/* It may be copied to a thousand members, which is more than a turn's work. */
		roce->bytes_this_turn = BYTES_PER_TURN;
	}
	if (qp->number == QPRNIC_GSI_QPN)
		qp_observe(qp, NOTE_MAD_SENT, .packet = packet);
	if (roce->congestion.dcqcn.limited)
		dcqcn_sent(&roce->congestion.dcqcn, frame_link_bytes(&frame), roce_now(roce));
	/* RC's buffers are ours until the peer has answered. Inline data is in no buffer. */
	frame.lends_payload = qp_is_reliable(qp) && packet->payload->length > QPRNIC_MAX_INLINE;
	path_send(qp->nic, &roce->path, &frame);
}

uint32_t train_extra_packets(const struct roce_qp *roce, uint32_t left, uint32_t most)
{
	uint32_t mtu = roce->attr.mtu;
	const struct switch_port *to;
	struct link_path path;

	to = left > 2 * mtu ? switch_route_train(&roce->qp->nic->port, roce->path.head) : NULL;
	if (!to)
		return 0;
	path = roce_link_path(roce);
	if (path.rate)
		most = MIN(most, MAX(path.train_bytes / mtu, 1) - 1);
	return MIN(MIN(left - 1, to->longest_train) / mtu - 1, most);
}

static enum operation operation_for(uint8_t wqe_opcode, bool first, bool last)
{
	/* Middle, first, last and only. */
	static const uint8_t operations[QPRNIC_WQE_OPCODES][4] = {
		[QPRNIC_WQE_SEND] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST, OP_SEND_ONLY },
		[QPRNIC_WQE_SEND_IMM] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_IMM,
					  OP_SEND_ONLY_IMM },
		[QPRNIC_WQE_SEND_INV] = { OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_INV,
					  OP_SEND_ONLY_INV },
		[QPRNIC_WQE_WRITE] = { OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST,
				       OP_WRITE_ONLY },
		[QPRNIC_WQE_WRITE_IMM] = { OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST_IMM,
					   OP_WRITE_ONLY_IMM },
	};

	return operations[wqe_opcode][first + 2 * last];
}

static void describe_answered_request(struct requester *requester, struct packet *packet,
				      struct pieces *payload)
{
	struct qprnic_wqe_rdma *rdma = &requester->request.wqe.rdma;

	packet->operand = rdma->operand;
	switch (requester->request.wqe.opcode) {
	case QPRNIC_WQE_COMPARE_SWAP:
		packet->opcode = OP_COMPARE_SWAP;
		packet->compare = rdma->compare;
		break;
	case QPRNIC_WQE_FETCH_ADD:
		packet->opcode = OP_FETCH_ADD;
		break;
	case QPRNIC_WQE_ATOMIC_WRITE:
		packet->opcode = OP_ATOMIC_WRITE;
		packet->dma_length = sizeof(rdma->operand);
		pieces_add(payload, &rdma->operand, sizeof(rdma->operand));
		break;
	case QPRNIC_WQE_FLUSH:
		packet->opcode = OP_FLUSH;
		packet->dma_length = rdma->flush_length;
		packet->flush_type = rdma->flush_type;
		packet->flush_level = rdma->flush_level;
		break;
	default:
		/* A read that is asked for again starts at what is missing. */
		packet->opcode = OP_READ_REQUEST;
		packet->addr += requester->sent;
		packet->dma_length -= requester->sent;
	}
}

static void address_datagram(const struct roce_qp *roce, struct packet *packet)
{
	const struct qprnic_wqe_datagram *datagram = &roce->requester.request.wqe.datagram;

	packet->qpn = datagram->qpn;
	packet->qkey = datagram->qkey & QKEY_OF_THE_QP ? roce->attr.qkey : datagram->qkey;
	packet->source_qpn = roce->qp->number;
}

struct result request_packet(struct roce_qp *roce, uint32_t most_extra, struct packet *packet,
			     struct pieces *payload)
{
	struct requester *requester = &roce->requester;
	struct send_request *request = &requester->request;
	const struct qprnic_send_wqe *wqe = &request->wqe;
	uint32_t length = MIN(request->length - requester->sent, roce->attr.mtu);
	bool last = requester->sent + length == request->length;

	pieces_clear(payload);
	*packet = (struct packet){
		.qpn = roce->attr.peer_qpn,
		.psn = requester->next_psn,
		.key = wqe->opcode == QPRNIC_WQE_SEND_INV ? wqe->key : wqe->rdma.key,
		.addr = wqe->rdma.addr,
		.dma_length = request->length,
		.immediate = wqe->immediate,
		.srq = wqe->srq,
		.payload = payload,
	};
	if (needs_own_response(wqe->opcode)) {
		describe_answered_request(requester, packet, payload);
		packet->opcode |= service_of(roce->qp->type);
		return done();
	}

	packet->opcode =
		service_of(roce->qp->type) | operation_for(wqe->opcode, requester->sent == 0, last);
	if (requester->sent && most_extra)
		packet->extra_packets =
			train_extra_packets(roce, request->length - requester->sent, most_extra);
	packet->solicited =
		last && wqe->opcode != QPRNIC_WQE_WRITE && (wqe->flags & QPRNIC_WQE_SOLICITED);
	if (roce->qp->type == QPRNIC_QP_UD)
		address_datagram(roce, packet);
	return sq_map(roce->qp, request, requester->sent, length * packet_count(packet), payload);
}
