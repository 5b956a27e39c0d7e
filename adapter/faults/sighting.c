// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/sighting.h"

#include "faults/spec.h"
#include "iwarp/connection.h"
#include "roce/transport.h"

enum {
	MAD_CLASS_AT = 1,
	MAD_ATTRIBUTE_AT = 16,
	CLASS_CM = 0x07,
	CM_CONNECT_REQUEST = 0x0010,
};

void sighting_init(struct sighting *sighting, const struct nic *nic, const struct frame *frame)
{
	sighting->nic = nic;
	sighting->frame = frame;
	sighting->parsed = false;
}

static const struct packet *roce_packet(struct sighting *sighting)
{
	const struct frame *frame = sighting->frame;

	if (!sighting->parsed) {
		sighting->parsed = true;
		if (wire_is_roce(frame) && !frame->offloaded &&
		    wire_check(frame, &sighting->checked) == WIRE_SOUND)
			frame = &sighting->checked.frame;
		sighting->roce = NULL;
		if (frame->offloaded && frame_parse(frame, QPRNIC_MAX_MTU, &sighting->arrival))
			sighting->roce = frame;
	}
	return sighting->roce ? &sighting->arrival.packet : NULL;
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

bool sighting_has_opcode(struct sighting *sighting, uint32_t opcode_or_class)
{
	const struct packet *packet = roce_packet(sighting);

	return packet && (packet->opcode == opcode_or_class || class_of(packet) == opcode_or_class);
}

static bool is_of_roce_qp(struct sighting *sighting, const struct qp *qp,
			  enum qprnic_direction direction)
{
	const struct packet *packet = roce_packet(sighting);
	const struct roce_qp *roce = qp->transport;

	if (!packet)
		return false;
	if (direction == QPRNIC_RX)
		return packet->qpn == qp->number;
	if (packet_traits(packet) & HAS_DETH)
		return packet->source_qpn == qp->number;
	return packet->qpn == roce->attr.peer_qpn &&
	       IN6_ARE_ADDR_EQUAL(&sighting->arrival.route.destination,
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

bool sighting_is_of_qp(struct sighting *sighting, uint32_t qpn, enum qprnic_direction direction)
{
	const struct qp *qp = table_get(&sighting->nic->qps, qpn);

	if (!qp)
		return false;
	return nic_is_roce(sighting->nic) ?
		       is_of_roce_qp(sighting, qp, direction) :
		       is_of_connection(sighting->frame, qp->transport, direction);
}

bool sighting_asks_connection(struct sighting *sighting, uint8_t mad[CM_MAD_LENGTH])
{
	const struct packet *packet = roce_packet(sighting);

	if (!packet || packet->qpn != QPRNIC_GSI_QPN || packet->payload->length != CM_MAD_LENGTH ||
	    memcmp(sighting->frame->head, sighting->nic->port.address, ETH_ALEN) != 0)
		return false;
	pieces_gather(mad, packet->payload);
	return mad[MAD_CLASS_AT] == CLASS_CM && get16(mad + MAD_ATTRIBUTE_AT) == CM_CONNECT_REQUEST;
}
