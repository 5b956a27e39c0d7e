// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/wire.h"

#include <netinet/udp.h>

#include "roce/packet.h"

static bool find_roce(const uint8_t *bytes, size_t length, struct headers *headers)
{
	return headers_parse(headers, bytes, length) && headers_lead_to(headers, IPPROTO_UDP) &&
	       length >= headers->transport + offsetof(struct udphdr, len) &&
	       get16(bytes + headers->transport + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT;
}

bool wire_is_roce(const struct frame *frame)
{
	uint8_t start[MAX_HEADERS + sizeof(struct udphdr)];
	struct headers headers;

	return find_roce(start, frame_peek(frame, start, sizeof(start)), &headers);
}

/* RoCEv2 allows neither options nor fragments. */
static bool ip_is_acceptable(const struct headers *headers)
{
	return headers_are_intact(headers) &&
	       (!headers->ipv4 || headers->transport - headers->ip == sizeof(struct iphdr));
}

static enum wire_verdict split(const uint8_t *bytes, size_t bth, size_t end,
			       struct checked_frame *checked)
{
	size_t headers, padding, trailer;

	packet_layout(bytes + bth, &headers, &padding);
	trailer = padding + ICRC_LENGTH;
	if ((end - bth) % 4 || end - bth < headers + trailer)
		return WIRE_MALFORMED;
	pieces_clear(&checked->payload);
	pieces_add(&checked->payload, (uint8_t *)bytes + bth + headers,
		   end - bth - headers - trailer);
	checked->frame = (struct frame){
		.head = bytes,
		.head_length = bth + headers,
		.payload = &checked->payload,
		.offloaded = trailer,
	};
	return WIRE_SOUND;
}

enum wire_verdict wire_check(const struct frame *frame, struct checked_frame *checked)
{
	size_t length = frame_length(frame);
	const uint8_t *bytes = frame->head;
	struct headers headers;
	size_t bth, end;
	uint32_t icrc;

	/* A payload is in guest memory, where it could change after the check. */
	if (frame->payload->length) {
		frame_assemble(frame, checked->copy);
		bytes = checked->copy;
	}
	if (!find_roce(bytes, length, &headers) || !ip_is_acceptable(&headers))
		return WIRE_MALFORMED;
	bth = headers.transport + sizeof(struct udphdr);
	end = headers_packet_end(&headers);
	if (end > length || end < bth + BTH_LENGTH + ICRC_LENGTH ||
	    get16(bytes + headers.transport + offsetof(struct udphdr, len)) !=
		    end - headers.transport)
		return WIRE_MALFORMED;

	icrc = icrc_of(&headers, end - ICRC_LENGTH);
	if (memcmp(&icrc, bytes + end - ICRC_LENGTH, ICRC_LENGTH) != 0)
		return WIRE_BAD_ICRC;
	return split(bytes, bth, end, checked);
}
