// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/packet.h"

#include <endian.h>

enum {
	BTH_SOLICITED = 1 << 23,
	BTH_PAD_SHIFT = 20,
	BTH_BECN = 1 << 30,
	BTH_VERSION = 0xf << 16,
	DEFAULT_PKEY = 0xffff,
	/* The top bit of a P_Key says only whether the membership is full. */
	PKEY_PARTITION = 0x7fff,
	TOP_BYTE = 24,
	FETH_LEVEL_SHIFT = 4,
	CNP_RESERVED_LENGTH = 16,

	ONLY = IS_FIRST | IS_LAST,
	SEND = IS_SEND | HAS_PAYLOAD,
	WRITE = IS_WRITE | HAS_PAYLOAD,
	READ_RESPONSE = IS_RESPONSE | HAS_PAYLOAD,
};

#define BTH_ACK_REQUEST (1U << 31)

static const uint16_t operation_traits[OPERATIONS] = {
	[OP_SEND_FIRST] = SEND | IS_FIRST,
	[OP_SEND_MIDDLE] = SEND,
	[OP_SEND_LAST] = SEND | IS_LAST,
	[OP_SEND_LAST_IMM] = SEND | IS_LAST | HAS_IMMEDIATE,
	[OP_SEND_LAST_INV] = SEND | IS_LAST | HAS_IETH,
	[OP_SEND_ONLY] = SEND | ONLY,
	[OP_SEND_ONLY_IMM] = SEND | ONLY | HAS_IMMEDIATE,
	[OP_SEND_ONLY_INV] = SEND | ONLY | HAS_IETH,
	[OP_WRITE_FIRST] = WRITE | IS_FIRST | HAS_RETH,
	[OP_WRITE_MIDDLE] = WRITE,
	[OP_WRITE_LAST] = WRITE | IS_LAST,
	[OP_WRITE_LAST_IMM] = WRITE | IS_LAST | HAS_IMMEDIATE,
	[OP_WRITE_ONLY] = WRITE | ONLY | HAS_RETH,
	[OP_WRITE_ONLY_IMM] = WRITE | ONLY | HAS_RETH | HAS_IMMEDIATE,
	[OP_READ_REQUEST] = IS_READ | ONLY | HAS_RETH,
	[OP_FLUSH] = IS_READ | ONLY | HAS_FETH | HAS_RETH,
	[OP_COMPARE_SWAP] = IS_ATOMIC | ONLY | HAS_ATOMIC_ETH,
	[OP_FETCH_ADD] = IS_ATOMIC | ONLY | HAS_ATOMIC_ETH,
	[OP_ATOMIC_WRITE] = IS_ATOMIC | ONLY | HAS_RETH | HAS_PAYLOAD,
	[OP_READ_RESPONSE_FIRST] = READ_RESPONSE | IS_FIRST | HAS_AETH,
	[OP_READ_RESPONSE_MIDDLE] = READ_RESPONSE,
	[OP_READ_RESPONSE_LAST] = READ_RESPONSE | IS_LAST | HAS_AETH,
	[OP_READ_RESPONSE_ONLY] = READ_RESPONSE | ONLY | HAS_AETH,
	[OP_ACKNOWLEDGE] = IS_RESPONSE | ONLY | HAS_AETH,
	[OP_ATOMIC_ACKNOWLEDGE] = IS_RESPONSE | ONLY | HAS_AETH | HAS_ATOMIC_ACK_ETH,
};

unsigned int packet_traits(const struct packet *packet)
{
	enum operation operation = packet_operation(packet);
	unsigned int traits = operation_traits[operation];

	switch (packet->opcode & SERVICE_MASK) {
	case SERVICE_RC:
		return traits;
	case SERVICE_UC:
		return operation <= OP_WRITE_ONLY_IMM ? traits : 0;
	case SERVICE_UD:
		return operation == OP_SEND_ONLY || operation == OP_SEND_ONLY_IMM ?
			       traits | HAS_DETH :
			       0;
	case SERVICE_XRC:
		if (!traits || operation > OP_SEND_ONLY_INV)
			return 0;
		return traits & IS_RESPONSE ? traits : traits | HAS_XRCETH;
	default:
		return packet->opcode == OPCODE_CNP ? IS_CNP : 0;
	}
}

static void put32(uint8_t **at, uint32_t value)
{
	value = htobe32(value);
	*at = mempcpy(*at, &value, sizeof(value));
}

static void put64(uint8_t **at, uint64_t value)
{
	put32(at, value >> 32);
	put32(at, value);
}

size_t packet_encode(const struct packet *packet, uint8_t *headers)
{
	unsigned int traits = packet_traits(packet);
	uint8_t *at = headers;

	put32(&at, (uint32_t)packet->opcode << TOP_BYTE | (packet->solicited ? BTH_SOLICITED : 0) |
			   packet_padding(packet) << BTH_PAD_SHIFT | DEFAULT_PKEY);
	put32(&at, (traits & IS_CNP ? BTH_BECN : 0) | (packet->qpn & QPN_MASK));
	put32(&at, (packet->ack_request ? BTH_ACK_REQUEST : 0) | packet->psn);
	if (traits & HAS_XRCETH)
		put32(&at, packet->srq & QPN_MASK);
	if (traits & HAS_DETH) {
		put32(&at, packet->qkey);
		put32(&at, packet->source_qpn);
	}
	if (traits & HAS_FETH)
		put32(&at,
		      (packet->flush_level & 3) << FETH_LEVEL_SHIFT | (packet->flush_type & 0xf));
	if (traits & (HAS_RETH | HAS_ATOMIC_ETH)) {
		put64(&at, packet->addr);
		put32(&at, packet->key);
	}
	if (traits & HAS_RETH)
		put32(&at, packet->dma_length);
	if (traits & HAS_AETH)
		put32(&at, (uint32_t)packet->syndrome << TOP_BYTE | (packet->msn & PSN_MASK));
	if (traits & (HAS_ATOMIC_ETH | HAS_ATOMIC_ACK_ETH))
		put64(&at, packet->operand);
	if (traits & HAS_ATOMIC_ETH)
		put64(&at, packet->compare);
	if (traits & HAS_IMMEDIATE)
		put32(&at, be32toh(packet->immediate));
	if (traits & HAS_IETH)
		put32(&at, packet->key);
	if (traits & IS_CNP)
		at = (uint8_t *)memset(at, 0, CNP_RESERVED_LENGTH) + CNP_RESERVED_LENGTH;
	return at - headers;
}

void packet_layout(const uint8_t *bth, size_t *headers, size_t *padding)
{
	uint8_t scratch[MAX_TRANSPORT_HEADERS];

	*headers =
		packet_encode(&(struct packet){ .opcode = bth[0], .payload = &no_pieces }, scratch);
	*padding = (uint32_t)get16(bth) << 16 >> BTH_PAD_SHIFT & 3;
}

/* Past the end it gives zeros, and @left goes below zero. */
struct reader {
	const uint8_t *at;
	ptrdiff_t left;
};

static uint32_t read32(struct reader *reader)
{
	uint32_t value = 0;

	reader->left -= sizeof(value);
	if (reader->left >= 0) {
		memcpy(&value, reader->at, sizeof(value));
		reader->at += sizeof(value);
	}
	return be32toh(value);
}

static uint64_t read64(struct reader *reader)
{
	uint64_t high = read32(reader);

	return high << 32 | read32(reader);
}

static void decode_extensions(struct packet *packet, unsigned int traits, struct reader *reader)
{
	uint32_t word;

	if (traits & HAS_XRCETH)
		packet->srq = read32(reader) & QPN_MASK;
	if (traits & HAS_DETH) {
		packet->qkey = read32(reader);
		packet->source_qpn = read32(reader) & QPN_MASK;
	}
	if (traits & HAS_FETH) {
		word = read32(reader);
		packet->flush_level = word >> FETH_LEVEL_SHIFT & 3;
		packet->flush_type = word & 0xf;
	}
	if (traits & (HAS_RETH | HAS_ATOMIC_ETH)) {
		packet->addr = read64(reader);
		packet->key = read32(reader);
	}
	if (traits & HAS_RETH)
		packet->dma_length = read32(reader);
	if (traits & HAS_AETH) {
		word = read32(reader);
		packet->syndrome = word >> TOP_BYTE;
		packet->msn = word & PSN_MASK;
	}
	if (traits & (HAS_ATOMIC_ETH | HAS_ATOMIC_ACK_ETH))
		packet->operand = read64(reader);
	if (traits & HAS_ATOMIC_ETH)
		packet->compare = read64(reader);
	if (traits & HAS_IMMEDIATE)
		packet->immediate = htobe32(read32(reader));
	if (traits & HAS_IETH)
		packet->key = read32(reader);
	if (traits & IS_CNP)
		reader->left -= CNP_RESERVED_LENGTH;
}

bool packet_decode(struct packet *packet, const uint8_t *headers, size_t length)
{
	struct reader reader = { headers, (ptrdiff_t)length };
	uint32_t first = read32(&reader);
	uint32_t second = read32(&reader);
	uint32_t third = read32(&reader);
	unsigned int traits;

	packet->opcode = first >> TOP_BYTE;
	packet->solicited = first & BTH_SOLICITED;
	packet->qpn = second & QPN_MASK;
	packet->ack_request = third & BTH_ACK_REQUEST;
	packet->psn = third & PSN_MASK;
	traits = packet_traits(packet);
	decode_extensions(packet, traits, &reader);
	return traits && reader.left == 0 && !(first & BTH_VERSION) &&
	       (first & PKEY_PARTITION) == PKEY_PARTITION &&
	       ((traits & HAS_PAYLOAD) || !packet->payload->length);
}
