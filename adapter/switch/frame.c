// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/frame.h"

#include <isa-l/crc.h>

enum {
	/* Where InfiniBand has its local route header, the CRC takes ones. */
	ABSENT_LRH_LENGTH = 8,
	BTH_CONGESTION_BYTE = 4,
	BTH_PSN_BITS = 24,
};

struct frame frame_of(const uint8_t *bytes, size_t length)
{
	return (struct frame){ .head = bytes, .head_length = length, .payload = &no_pieces };
}

/* The headers of a train end with the BTH's last word: the request for an ACK, and the PSN. */
struct frame frame_of_train(const struct frame *train, uint32_t index, struct packet_parts *parts)
{
	size_t each = payload_of_each(train->payload, train->extra_packets);
	uint32_t psn_mask = (1U << BTH_PSN_BITS) - 1, word;
	struct frame frame = *train;
	struct headers headers;
	uint8_t *last;

	memcpy(parts->head, train->head, train->head_length);
	headers_parse(&headers, train->head, train->head_length);
	/* The BTH's last word. */
	last = parts->head + headers.transport + sizeof(struct udphdr) + BTH_LENGTH - sizeof(word);
	memcpy(&word, last, sizeof(word));
	word = ntohl(word);
	word = htonl((index == train->extra_packets ? word & ~psn_mask : 0) |
		     ((word + index) & psn_mask));
	memcpy(last, &word, sizeof(word));
	pieces_cut(&parts->payload, train->payload, index * each, each);
	frame.head = parts->head;
	frame.payload = &parts->payload;
	frame.extra_packets = 0;
	return frame;
}

size_t frame_peek(const struct frame *frame, uint8_t *bytes, size_t length)
{
	size_t done = MIN(length, frame->head_length);

	memcpy(bytes, frame->head, done);
	for (unsigned int i = 0; i < frame->payload->count && done < length; i++) {
		const struct piece *piece = &frame->payload->piece[i];
		size_t run = MIN(piece->length, length - done);

		memcpy(bytes + done, piece->data, run);
		done += run;
	}
	return done;
}

/* Routers may change these fields, so they count as all ones. */
static void mask_variant_fields(uint8_t *ip, uint8_t *udp, bool ipv4)
{
	if (ipv4) {
		ip[offsetof(struct iphdr, tos)] = 0xff;
		ip[offsetof(struct iphdr, ttl)] = 0xff;
		memset(ip + offsetof(struct iphdr, check), 0xff, sizeof(uint16_t));
	} else {
		/* The traffic class and the flow label, but not the version. */
		ip[0] |= 0x0f;
		memset(ip + 1, 0xff, sizeof(uint32_t) - 1);
		ip[offsetof(struct ip6_hdr, ip6_hlim)] = 0xff;
	}
	memset(udp + offsetof(struct udphdr, check), 0xff, sizeof(uint16_t));
	udp[sizeof(struct udphdr) + BTH_CONGESTION_BYTE] = 0xff;
}

uint32_t icrc_of(const struct headers *headers, size_t end)
{
	uint8_t masked[ABSENT_LRH_LENGTH + MAX_IP_HEADER + sizeof(struct udphdr) + BTH_LENGTH];
	size_t ip_length = headers->transport - headers->ip;
	size_t copied = ip_length + sizeof(struct udphdr) + BTH_LENGTH;
	const uint8_t *ip = headers->bytes + headers->ip;
	uint8_t *copy = masked + ABSENT_LRH_LENGTH;
	uint32_t crc;

	memset(masked, 0xff, ABSENT_LRH_LENGTH);
	memcpy(copy, ip, copied);
	mask_variant_fields(copy, copy + ip_length, headers->ipv4);
	crc = crc32_gzip_refl(0, masked, ABSENT_LRH_LENGTH + copied);
	return crc32_gzip_refl(crc, ip + copied, end - headers->ip - copied);
}

static void finish_offload(const struct frame *frame, uint8_t *bytes)
{
	size_t covered = frame_wire_length(frame) - ICRC_LENGTH;
	struct headers headers;
	uint32_t icrc;

	/* Parsed from our own copy, since @bytes may be a guest's. */
	headers_parse(&headers, frame->head, frame->head_length);
	headers.bytes = bytes;
	memset(bytes + frame_length(frame), 0, frame->offloaded - ICRC_LENGTH);
	icrc = icrc_of(&headers, covered);
	memcpy(bytes + covered, &icrc, sizeof(icrc));
}

size_t frame_assemble(const struct frame *frame, uint8_t *bytes)
{
	pieces_gather(mempcpy(bytes, frame->head, frame->head_length), frame->payload);
	if (frame->offloaded)
		finish_offload(frame, bytes);
	/* Its checksums would vouch for the zeros, so it goes to an address that nobody has. */
	if (pieces_are_lost(frame->payload))
		memset(bytes, 0, ETH_ALEN);
	return frame_wire_length(frame);
}

struct frame frame_copy(const struct frame *frame, uint8_t *bytes)
{
	struct frame copy = frame_of(bytes, frame_assemble(frame, bytes));

	copy.urgent = frame->urgent;
	copy.origin = frame->origin;
	copy.withheld_from = frame->withheld_from;
	return copy;
}
