// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/dissector.h"

#include "faults/spec.h"
#include "iwarp/connection.h"
#include "roce/transport.h"

void dissector_init(struct dissector *dissector, const struct nic *nic, const struct frame *frame)
{
	dissector->nic = nic;
	dissector->frame = frame;
	dissector->parsed = false;
}

static const struct packet *roce_packet(struct dissector *dissector)
{
	const struct frame *frame = dissector->frame;

	if (!dissector->parsed) {
		dissector->parsed = true;
		if (wire_is_roce(frame) && !frame->offloaded &&
		    wire_check(frame, &dissector->checked) == WIRE_SOUND)
			frame = &dissector->checked.frame;
		dissector->roce = NULL;
		if (frame->offloaded && frame_parse(frame, QPRNIC_MAX_MTU, &dissector->arrival))
			dissector->roce = frame;
	}
	return dissector->roce ? &dissector->arrival.packet : NULL;
}

static enum packet_class class_of(const struct packet *packet)
{
	unsigned int traits = packet_traits(packet);

	if (traits & IS_RESPONSE)
		return traits & HAS_PAYLOAD ? PACKETS_READ_RESPONSE : PACKETS_ACK;
	if (traits & IS_SEND)
		return PACKETS_SEND;
	if (traits & IS_WRITE)
		return PACKETS_WRITE;
	return traits & IS_READ ? PACKETS_READ : PACKETS_ATOMIC;
}

bool dissector_has_opcode(struct dissector *dissector, uint32_t opcode_or_class)
{
	const struct packet *packet = roce_packet(dissector);

	return packet && (packet->opcode == opcode_or_class || class_of(packet) == opcode_or_class);
}

const uint8_t *qp_peer_mac(const struct qp *qp)
{
	const struct connection *connection = qp->transport;
	const struct roce_qp *roce = qp->transport;

	if (nic_is_roce(qp->nic))
		return qp->type == QPRNIC_QP_UD ? NULL : roce->path.head;
	return connection ? connection->route.next_hop : NULL;
}

static bool is_of_roce_qp(struct dissector *dissector, const struct qp *qp,
			  enum qprnic_direction direction)
{
	const struct packet *packet = roce_packet(dissector);
	const struct roce_qp *roce = qp->transport;

	if (!packet)
		return false;
	if (direction == QPRNIC_RX)
		return packet->qpn == qp->number;
	if (packet_traits(packet) & HAS_DETH)
		return packet->source_qpn == qp->number;
	return packet->qpn == roce->attr.peer_qpn &&
	       IN6_ARE_ADDR_EQUAL(&dissector->arrival.route.destination,
				  &roce->path.route.destination);
}

static bool is_of_connection(const struct frame *frame, const struct connection *connection,
			     enum qprnic_direction direction)
{
	bool out = direction == QPRNIC_TX;
	uint8_t bytes[MAX_FRAME];
	struct datagram tcp;

	return connection &&
	       datagram_parse(bytes, frame_assemble(frame, bytes), &tcp) != DATAGRAM_NOT_TCP &&
	       endpoints_equal(out ? &tcp.source : &tcp.destination, &connection->route.local) &&
	       endpoints_equal(out ? &tcp.destination : &tcp.source, &connection->route.remote);
}

bool dissector_is_of_qp(struct dissector *dissector, uint32_t qpn, enum qprnic_direction direction)
{
	const struct qp *qp = table_get(&dissector->nic->qps, qpn);

	if (!qp)
		return false;
	return nic_is_roce(dissector->nic) ?
		       is_of_roce_qp(dissector, qp, direction) :
		       is_of_connection(dissector->frame, qp->transport, direction);
}

bool dissector_is_connect_request(struct dissector *dissector, uint8_t mad[MAD_LENGTH])
{
	const struct packet *packet = roce_packet(dissector);

	return packet && switch_port_owns(&dissector->nic->port, dissector->frame->head) &&
	       cm_message_of(packet, mad) == CM_REQUEST;
}
