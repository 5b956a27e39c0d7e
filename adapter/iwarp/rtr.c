// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The ready-to-receive message of peer-to-peer mode (RFC 6581): an empty write, read or send,
 * after which the responder may send. It counts as a packet, but is no program's request.
 */
#include "iwarp/rdmap.h"

/* No one checks the key of an empty transfer, except that some cards will not have zero. */
#define ANY_STAG htobe32(1)

static void send_segment(struct rdmap *rdmap, const struct segment *segment)
{
	count_segment(rdmap->qp, QPRNIC_TX, segment);
	rdmap->stream->send(rdmap, segment);
}

void rtr_send(struct rdmap *rdmap, enum rdmap_opcode opcode)
{
	struct segment segment;

	if (opcode == RDMAP_WRITE) {
		segment_init(&segment, opcode, 0, 0);
		segment.header.tagged.stag = ANY_STAG;
	} else {
		segment_init(&segment, opcode, rdmap->send_msn[DDP_QUEUE_READ]++, 0);
		segment.header.untagged.read.sink_stag = ANY_STAG;
		segment.header.untagged.read.source_stag = ANY_STAG;
	}
	send_segment(rdmap, &segment);
}

static void answer(struct rdmap *rdmap, const struct rdmap_read_request *request)
{
	struct segment response;

	segment_init(&response, RDMAP_READ_RESPONSE, 0, 0);
	response.header.tagged = (struct ddp_tagged){ request->sink_stag, request->sink_offset };
	send_segment(rdmap, &response);
}

bool rtr_receive(struct rdmap *rdmap, enum rdmap_opcode opcode, const struct segment *segment)
{
	const struct rdmap_read_request *read = &segment->header.untagged.read;

	count_segment(rdmap->qp, QPRNIC_RX, segment);
	if (segment_opcode(segment) != opcode || !segment_is_last(segment) ||
	    segment->payload.length || (opcode == RDMAP_READ_REQUEST && read->size))
		return rdmap_refuse(
			rdmap, TERMINATE_NO_MATCHING_RTR,
			qp_observe(rdmap->qp, WHY_WRONG_RTR,
				   { opcode, segment->payload.length, segment_opcode(segment) }));
	if (!rdmap_check_header(rdmap, segment))
		return false;
	if (!opcode_is_tagged(opcode))
		rdmap->receive_msn[opcode_queue(opcode)]++;
	if (opcode == RDMAP_READ_REQUEST)
		answer(rdmap, read);
	return true;
}
