// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/mpa.h"

#include <isa-l/crc.h>
#include <netinet/tcp.h>

#include "switch/frame.h"

enum {
	KEY_LENGTH = 16,
	FLAG_MARKERS = 0x80,
	FLAG_CRC = 0x40,
	FLAG_REJECTED = 0x20,
	FLAG_ENHANCED = 0x10,

	/* Revision 2 starts the private data with two words, whose top bits are flags. */
	ENHANCED_LENGTH = 4,
	IRD_PEER_TO_PEER = 0x8000,
	IRD_RTR_SEND = 0x4000,
	ORD_RTR_WRITE = 0x8000,
	ORD_RTR_READ = 0x4000,

	LENGTH_FIELD = sizeof(uint16_t),
	CRC_LENGTH = sizeof(uint32_t),
	ALIGNMENT = 4,
	MIN_MAX_SEGMENT = 128,
};

static const char *const keys[] = {
	[MPA_REQUEST] = "MPA ID Req Frame",
	[MPA_REPLY] = "MPA ID Rep Frame",
};

static void take_enhanced(struct mpa_startup *startup)
{
	uint16_t ird = get16(startup->private_data);
	uint16_t ord = get16(startup->private_data + sizeof(ird));

	startup->ird = ird & MPA_UNSTATED;
	startup->ord = ord & MPA_UNSTATED;
	startup->peer_to_peer = ird & IRD_PEER_TO_PEER;
	startup->rtr_opcodes = (ird & IRD_RTR_SEND ? 1 << RDMAP_SEND : 0) |
			       (ord & ORD_RTR_WRITE ? 1 << RDMAP_WRITE : 0) |
			       (ord & ORD_RTR_READ ? 1 << RDMAP_READ_REQUEST : 0);
	startup->private_data += ENHANCED_LENGTH;
	startup->length -= ENHANCED_LENGTH;
}

enum mpa_verdict mpa_parse_startup(const uint8_t *bytes, size_t length, enum mpa_kind kind,
				   struct mpa_startup *startup, size_t *used)
{
	uint8_t flags;

	/* Another protocol's client may send less than a header, and then wait. */
	if (memcmp(bytes, keys[kind], MIN(length, KEY_LENGTH)) != 0)
		return MPA_MALFORMED;
	if (length < MPA_HEADER_LENGTH)
		return MPA_INCOMPLETE;
	flags = bytes[KEY_LENGTH];
	*startup = (struct mpa_startup){
		.revision = bytes[KEY_LENGTH + 1],
		.markers = flags & FLAG_MARKERS,
		.rejected = kind == MPA_REPLY && (flags & FLAG_REJECTED),
		.ird = MPA_UNSTATED,
		.ord = MPA_UNSTATED,
		.private_data = bytes + MPA_HEADER_LENGTH,
		.length = get16(bytes + KEY_LENGTH + 2),
	};
	startup->enhanced = startup->revision == 2 && (flags & FLAG_ENHANCED);
	if (startup->length > MPA_MAX_PRIVATE_DATA ||
	    (startup->enhanced && startup->length < ENHANCED_LENGTH))
		return MPA_MALFORMED;
	if (length < MPA_HEADER_LENGTH + startup->length)
		return MPA_INCOMPLETE;
	*used = MPA_HEADER_LENGTH + startup->length;
	if (startup->enhanced)
		take_enhanced(startup);
	return MPA_WHOLE;
}

static uint8_t *put_enhanced(uint8_t *at, const struct mpa_startup *startup)
{
	uint8_t rtr = startup->rtr_opcodes;

	at = put16(at, startup->ird | (startup->peer_to_peer ? IRD_PEER_TO_PEER : 0) |
			       (rtr & 1 << RDMAP_SEND ? IRD_RTR_SEND : 0));
	return put16(at, startup->ord | (rtr & 1 << RDMAP_WRITE ? ORD_RTR_WRITE : 0) |
				 (rtr & 1 << RDMAP_READ_REQUEST ? ORD_RTR_READ : 0));
}

size_t mpa_build_startup(uint8_t *bytes, enum mpa_kind kind, const struct mpa_startup *startup)
{
	uint8_t *at = mempcpy(bytes, keys[kind], KEY_LENGTH);

	*at++ = FLAG_CRC | (startup->rejected ? FLAG_REJECTED : 0) |
		(startup->enhanced ? FLAG_ENHANCED : 0);
	*at++ = startup->revision;
	at = put16(at, startup->length + (startup->enhanced ? ENHANCED_LENGTH : 0));
	if (startup->enhanced)
		at = put_enhanced(at, startup);
	at = mempcpy(at, startup->private_data, startup->length);
	return at - bytes;
}

/* What the CRC covers: the length field, the segment and the padding. */
static size_t covered_length(size_t segment_bytes)
{
	return roundup(LENGTH_FIELD + segment_bytes, ALIGNMENT);
}

/* Unlike every other field, it is sent with its lowest byte first. */
static uint32_t crc_of(const uint8_t *bytes, size_t length)
{
	return htole32(~crc32_iscsi((uint8_t *)bytes, length, UINT32_MAX));
}

enum mpa_verdict mpa_parse_fpdu(const uint8_t *bytes, size_t length, struct segment *segment,
				size_t *used)
{
	size_t segment_bytes, header_length, covered;
	uint32_t crc;

	if (length < LENGTH_FIELD)
		return MPA_INCOMPLETE;
	segment_bytes = get16(bytes);
	covered = covered_length(segment_bytes);
	if (length < covered + CRC_LENGTH)
		return MPA_INCOMPLETE;
	crc = crc_of(bytes, covered);
	if (memcmp(&crc, bytes + covered, CRC_LENGTH) != 0)
		return MPA_BAD_CRC;

	bytes += LENGTH_FIELD;
	memset(&segment->header, 0, sizeof(segment->header));
	memcpy(&segment->header, bytes, MIN(segment_bytes, sizeof(segment->header)));
	header_length = opcode_header_length(segment_opcode(segment));
	if (segment_bytes < header_length)
		return MPA_MALFORMED;
	segment->remaining = 0;
	segment->extra_segments = 0;
	pieces_clear(&segment->payload);
	pieces_add(&segment->payload, (uint8_t *)bytes + header_length,
		   segment_bytes - header_length);
	*used = covered + CRC_LENGTH;
	return MPA_WHOLE;
}

size_t mpa_build_fpdu(uint8_t *bytes, const struct segment *segment)
{
	size_t length = segment_length(segment);
	size_t covered = covered_length(length);
	uint8_t *payload =
		mempcpy(put16(bytes, length), &segment->header, length - segment->payload.length);
	uint32_t crc;

	pieces_gather(payload, &segment->payload);
	memset(bytes + LENGTH_FIELD + length, 0, covered - LENGTH_FIELD - length);
	crc = crc_of(bytes, covered);
	if (pieces_are_lost(&segment->payload))
		crc = ~crc;
	memcpy(bytes + covered, &crc, CRC_LENGTH);
	return covered + CRC_LENGTH;
}

size_t mpa_build_train(uint8_t *bytes, const struct segment *train, uint32_t max_segment)
{
	enum rdmap_opcode opcode = segment_opcode(train);
	size_t room = max_segment - opcode_header_length(opcode), length = 0;
	struct segment segment;

	segment.extra_segments = 0;
	for (uint32_t i = 0; i <= train->extra_segments; i++) {
		bool last = i == train->extra_segments;
		struct segment_header *header = &segment.header;
		size_t skip = i * room;

		*header = train->header;
		if (!last)
			header->ddp_control &= ~DDP_LAST;
		if (opcode_is_tagged(opcode))
			header->tagged.offset = htobe64(be64toh(header->tagged.offset) + skip);
		else
			header->untagged.offset = htobe32(be32toh(header->untagged.offset) + skip);
		pieces_cut(&segment.payload, &train->payload, skip,
			   last ? train->payload.length - skip : room);
		length += mpa_build_fpdu(bytes + length, &segment);
	}
	return length;
}

uint32_t mpa_max_segment(uint32_t mss)
{
	int room = (int)(mss - mss % ALIGNMENT) - TCPOLEN_TSTAMP_APPA - MPA_OVERHEAD;

	return MAX(room, MIN_MAX_SEGMENT);
}
