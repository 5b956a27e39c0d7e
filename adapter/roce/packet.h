/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* InfiniBand's transport headers, from the BTH on, as RoCEv2 carries them. */
#ifndef QPRNIC_ROCE_PACKET_H
#define QPRNIC_ROCE_PACKET_H

#include "switch/frame.h"

enum {
	MAX_TRANSPORT_HEADERS = 44,
	MAD_LENGTH = 256,
	PSN_MASK = 0xffffff,
	QPN_MASK = 0xffffff,
	MULTICAST_QPN = 0xffffff,
};

/* An opcode is a service in its top three bits, and an operation. */
enum service {
	SERVICE_RC = 0x00,
	SERVICE_UC = 0x20,
	SERVICE_UD = 0x60,
	SERVICE_XRC = 0xa0,
	SERVICE_MASK = 0xe0
};

enum {
	/* A congestion notification packet, which belongs to no service. */
	OPCODE_CNP = 0x81
};

enum operation {
	OP_SEND_FIRST = 0x00,
	OP_SEND_MIDDLE = 0x01,
	OP_SEND_LAST = 0x02,
	OP_SEND_LAST_IMM = 0x03,
	OP_SEND_ONLY = 0x04,
	OP_SEND_ONLY_IMM = 0x05,
	OP_WRITE_FIRST = 0x06,
	OP_WRITE_MIDDLE = 0x07,
	OP_WRITE_LAST = 0x08,
	OP_WRITE_LAST_IMM = 0x09,
	OP_WRITE_ONLY = 0x0a,
	OP_WRITE_ONLY_IMM = 0x0b,
	OP_READ_REQUEST = 0x0c,
	OP_READ_RESPONSE_FIRST = 0x0d,
	OP_READ_RESPONSE_MIDDLE = 0x0e,
	OP_READ_RESPONSE_LAST = 0x0f,
	OP_READ_RESPONSE_ONLY = 0x10,
	OP_ACKNOWLEDGE = 0x11,
	OP_ATOMIC_ACKNOWLEDGE = 0x12,
	OP_COMPARE_SWAP = 0x13,
	OP_FETCH_ADD = 0x14,
	OP_SEND_LAST_INV = 0x16,
	OP_SEND_ONLY_INV = 0x17,
	OP_FLUSH = 0x1c,
	OP_ATOMIC_WRITE = 0x1d,
	OPERATIONS = 0x20,
};

/* What an opcode implies. */
enum trait {
	IS_SEND = 1 << 0,
	IS_WRITE = 1 << 1,
	IS_READ = 1 << 2,   /* or a flush */
	IS_ATOMIC = 1 << 3, /* or an atomic write */
	IS_RESPONSE = 1 << 4,
	IS_FIRST = 1 << 5,
	IS_LAST = 1 << 6,
	HAS_DETH = 1 << 7,
	HAS_FETH = 1 << 8,
	HAS_RETH = 1 << 9,
	HAS_ATOMIC_ETH = 1 << 10,
	HAS_AETH = 1 << 11,
	HAS_ATOMIC_ACK_ETH = 1 << 12,
	HAS_IMMEDIATE = 1 << 13,
	HAS_IETH = 1 << 14,
	HAS_PAYLOAD = 1 << 15,
	IS_CNP = 1 << 16,
	HAS_XRCETH = 1 << 17,
};

/* The AETH's syndrome is a kind and five bits of detail. */
enum syndrome {
	SYNDROME_KIND = 0xe0,
	SYNDROME_ACK = 0x00,
	SYNDROME_RNR = 0x20,

	ACK_WITHOUT_CREDITS = 0x1f,
	NAK_SEQUENCE = 0x60,
	NAK_INVALID_REQUEST = 0x61,
	NAK_ACCESS = 0x62,
	NAK_OPERATION = 0x63,
};

enum {
	FLUSH_GLOBAL = 1,
	FLUSH_WHOLE_MR = 1
};

/* A packet in host byte order. Its traits say which fields count. */
struct packet {
	uint8_t opcode;
	bool solicited;
	bool ack_request;
	uint8_t syndrome;
	uint32_t qpn;
	uint32_t psn;
	uint32_t msn;
	uint32_t qkey;
	uint32_t source_qpn;
	uint32_t srq;
	uint32_t key; /* of the RETH, the AtomicETH or the IETH */
	uint32_t dma_length;
	uint64_t addr;
	uint64_t operand; /* or what an atomic found */
	uint64_t compare;
	__be32 immediate;
	uint8_t flush_type;
	uint8_t flush_level;
	const struct pieces *payload;
	uint32_t extra_packets; /* as in a frame */
};

static inline uint32_t packet_count(const struct packet *packet)
{
	return packet->extra_packets + 1;
}

static inline enum operation packet_operation(const struct packet *packet)
{
	return packet->opcode & ~SERVICE_MASK;
}

/* Zero if there is no such opcode. */
unsigned int packet_traits(const struct packet *packet);

static inline uint8_t service_of(enum qprnic_qp_type type)
{
	static const uint8_t services[] = { SERVICE_RC, SERVICE_UC, SERVICE_UD, SERVICE_XRC,
					    SERVICE_XRC };

	return services[type];
}

/* The type of QP that takes a packet, which must have traits. */
static inline enum qprnic_qp_type packet_qp_type(const struct packet *packet)
{
	enum service service = packet->opcode & SERVICE_MASK;

	if (service == SERVICE_RC)
		return QPRNIC_QP_RC;
	if (service == SERVICE_XRC)
		return packet_traits(packet) & IS_RESPONSE ? QPRNIC_QP_XRC_SEND :
							     QPRNIC_QP_XRC_RECV;
	return service == SERVICE_UC ? QPRNIC_QP_UC : QPRNIC_QP_UD;
}

static inline size_t packet_padding(const struct packet *packet)
{
	return -packet->payload->length % 4;
}

static inline uint32_t psn_add(uint32_t psn, uint32_t packets)
{
	return (psn + packets) & PSN_MASK;
}

static inline uint32_t psn_distance(uint32_t from, uint32_t to)
{
	return (to - from) & PSN_MASK;
}

/* Half of all PSNs lie before any one. */
static inline bool psn_before(uint32_t psn, uint32_t other)
{
	return psn_distance(other, psn) > PSN_MASK / 2;
}

/* Returns the length of the headers, which is at most MAX_TRANSPORT_HEADERS. */
size_t packet_encode(const struct packet *packet, uint8_t *headers);
/* What a BTH says of the lengths of the headers that it starts, and of the padding. */
void packet_layout(const uint8_t *bth, size_t *headers, size_t *padding);
/* False unless they are exactly the headers of a packet with packet->payload. */
bool packet_decode(struct packet *packet, const uint8_t *headers, size_t length);

#endif
