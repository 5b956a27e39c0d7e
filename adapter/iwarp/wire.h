/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* DDP (RFC 5041) and RDMAP (RFC 5040) headers, in network byte order. */
#ifndef QPRNIC_IWARP_WIRE_H
#define QPRNIC_IWARP_WIRE_H

#include <endian.h>

#include "base/pieces.h"
#include "qprnic_platform.h"

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	DDP_VERSION = 0x01,
	RDMAP_VERSION = 0x40,
	RDMAP_OPCODE_MASK = 0x0f,
};

enum {
	/* The payload of a train that is copied for TCP, or that takes a link's time. */
	SHORT_TRAIN = 64 << 10
};

enum rdmap_opcode {
	RDMAP_WRITE = 0,
	RDMAP_READ_REQUEST = 1,
	RDMAP_READ_RESPONSE = 2,
	RDMAP_SEND = 3,
	RDMAP_SEND_INV = 4,
	RDMAP_SEND_SE = 5,
	RDMAP_SEND_SE_INV = 6,
	RDMAP_TERMINATE = 7,
};

enum ddp_queue {
	DDP_QUEUE_SEND,
	DDP_QUEUE_READ,
	DDP_QUEUE_TERMINATE,
	DDP_QUEUES
};

/* A Terminate's layer, error type and error code, as they stand in its first 16 bits. */
enum terminate_code {
	TERMINATE_TYPE_MASK = 0xff00,

	TERMINATE_LOCAL_CATASTROPHE = 0x0000,

	TERMINATE_PROTECTION = 0x0100,
	TERMINATE_INVALID_STAG = 0x0100,
	TERMINATE_BOUNDS = 0x0101,
	TERMINATE_ACCESS_RIGHTS = 0x0102,
	TERMINATE_FOREIGN_STAG = 0x0103,
	TERMINATE_CANNOT_INVALIDATE = 0x0109,

	TERMINATE_RDMAP_VERSION = 0x0205,
	TERMINATE_UNEXPECTED_OPCODE = 0x0206,
	TERMINATE_STREAM_CATASTROPHE = 0x0207,

	TERMINATE_TAGGED = 0x1100,
	TERMINATE_TAGGED_INVALID_STAG = 0x1100,
	TERMINATE_TAGGED_BOUNDS = 0x1101,
	TERMINATE_TAGGED_FOREIGN_STAG = 0x1102,
	TERMINATE_TAGGED_VERSION = 0x1104,

	TERMINATE_UNTAGGED = 0x1200,
	TERMINATE_INVALID_QUEUE = 0x1201,
	TERMINATE_NO_BUFFER = 0x1202,
	TERMINATE_INVALID_MSN = 0x1203,
	TERMINATE_INVALID_OFFSET = 0x1204,
	TERMINATE_TOO_LONG = 0x1205,
	TERMINATE_UNTAGGED_VERSION = 0x1206,

	TERMINATE_MPA = 0x2000,
	TERMINATE_MPA_CRC = 0x2002,
	TERMINATE_INSUFFICIENT_IRD = 0x2006,
	TERMINATE_NO_MATCHING_RTR = 0x2007,
};

/* What a Terminate quotes of the segment that caused it. */
enum {
	QUOTES_LENGTH = 0x8000,
	QUOTES_DDP_HEADER = 0x4000,
	QUOTES_READ_REQUEST = 0x2000,
};

struct __attribute__((packed)) ddp_tagged {
	__be32 stag;
	__be64 offset;
};

struct __attribute__((packed)) rdmap_read_request {
	__be32 sink_stag;
	__be64 sink_offset;
	__be32 size;
	__be32 source_stag;
	__be64 source_offset;
};

struct __attribute__((packed)) rdmap_terminate {
	__be16 code;
	__be16 attached_headers;
};

struct __attribute__((packed)) ddp_untagged {
	__be32 invalidate_stag;
	__be32 queue;
	__be32 msn;
	__be32 offset;
	union __attribute__((packed)) {
		struct rdmap_read_request read;
		struct rdmap_terminate terminate;
	};
};

struct __attribute__((packed)) segment_header {
	uint8_t ddp_control;
	uint8_t rdmap_control;
	union __attribute__((packed)) {
		struct ddp_tagged tagged;
		struct ddp_untagged untagged;
	};
};

enum {
	TAGGED_HEADER_LENGTH = 14,
	UNTAGGED_HEADER_LENGTH = 18,
};

static_assert(sizeof(struct segment_header) == 46);

struct segment {
	struct segment_header header;
	/*
	 * The bytes of this message that are still to come. No header says that, but
	 * a hand-over can, and so a message that will not fit is refused whole.
	 */
	uint32_t remaining;
	/* A train: this many more segments follow, and @payload holds theirs too. */
	uint32_t extra_segments;
	struct pieces payload;
};

static inline enum rdmap_opcode segment_opcode(const struct segment *segment)
{
	return segment->header.rdmap_control & RDMAP_OPCODE_MASK;
}

static inline bool segment_is_last(const struct segment *segment)
{
	return segment->header.ddp_control & DDP_LAST;
}

static inline bool opcode_is_tagged(enum rdmap_opcode opcode)
{
	return opcode == RDMAP_WRITE || opcode == RDMAP_READ_RESPONSE;
}

static inline bool opcode_is_send(enum rdmap_opcode opcode)
{
	return opcode >= RDMAP_SEND && opcode <= RDMAP_SEND_SE_INV;
}

static inline enum ddp_queue opcode_queue(enum rdmap_opcode opcode)
{
	if (opcode_is_send(opcode))
		return DDP_QUEUE_SEND;
	return opcode == RDMAP_READ_REQUEST ? DDP_QUEUE_READ : DDP_QUEUE_TERMINATE;
}

static inline size_t opcode_header_length(enum rdmap_opcode opcode)
{
	if (opcode_is_tagged(opcode))
		return TAGGED_HEADER_LENGTH;
	if (opcode == RDMAP_READ_REQUEST)
		return UNTAGGED_HEADER_LENGTH + sizeof(struct rdmap_read_request);
	if (opcode == RDMAP_TERMINATE)
		return UNTAGGED_HEADER_LENGTH + sizeof(struct rdmap_terminate);
	return UNTAGGED_HEADER_LENGTH;
}

/* The bytes of the headers and the payload of all segments of a train. */
static inline size_t segment_length(const struct segment *segment)
{
	return (segment->extra_segments + 1) * opcode_header_length(segment_opcode(segment)) +
	       segment->payload.length;
}

/* A last segment with no payload. A tagged one has no use for @msn and @offset. */
static inline void segment_init(struct segment *segment, enum rdmap_opcode opcode, uint32_t msn,
				uint32_t offset)
{
	bool tagged = opcode_is_tagged(opcode);

	segment->header = (struct segment_header){
		.ddp_control = DDP_VERSION | DDP_LAST | (tagged ? DDP_TAGGED : 0),
		.rdmap_control = RDMAP_VERSION | opcode,
		.untagged = {},
	};
	if (!tagged) {
		segment->header.untagged.queue = htobe32(opcode_queue(opcode));
		segment->header.untagged.msn = htobe32(msn);
		segment->header.untagged.offset = htobe32(offset);
	}
	segment->remaining = 0;
	segment->extra_segments = 0;
	pieces_clear(&segment->payload);
}

#endif
