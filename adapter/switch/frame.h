/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Ethernet frames, as they pass between ports and as they are on a wire. */
#ifndef QPRNIC_SWITCH_FRAME_H
#define QPRNIC_SWITCH_FRAME_H

#include <netinet/udp.h>

#include "base/pieces.h"
#include "qprnic_hw.h"
#include "switch/headers.h"

enum {
	MAX_FRAME = QPRNIC_MAX_MTU + QPRNIC_FRAME_OVERHEAD,
	ROCE_UDP_PORT = 4791,
	BTH_LENGTH = 12,
	XRCETH_LENGTH = 4,
	ICRC_LENGTH = 4,
	SWITCH_PORTS = 72,
};

struct offload;
struct switch_port;

/* A bit for each port of the switch. */
typedef unsigned __int128 port_set;

/* @head holds at least the Ethernet header, in memory that no guest can change. */
struct frame {
	const uint8_t *head;
	size_t head_length;
	const struct pieces *payload;
	/* RoCE: the length of the padding and ICRC, which are left out as an offload would. */
	size_t offloaded;
	/*
	 * RoCE: this many more frames have the same headers, but for the PSN, and equal parts
	 * of the payload. Such a train goes only by switch_send_train(). Lengths are of one frame.
	 */
	uint32_t extra_packets;
	/* RoCE: the payload stays where it is, and as it is, until link_return_payloads(). */
	bool lends_payload;
	/* The frame has strict priority: it bypasses queues and pauses. */
	bool urgent;
	/* Only for switch_forward(), switch_loop_back() and a port's receive(). See offload.h. */
	const struct offload *offload;

	/* For the switch and the filters. @origin is set once the frame has left its port. */
	struct switch_port *origin;
	port_set withheld_from;
};

static inline uint32_t frame_packets(const struct frame *frame)
{
	return frame->extra_packets + 1;
}

static inline bool mac_is_group(const uint8_t *address)
{
	return address[0] & 1;
}

/* The payload of one packet of a train. The test spares single packets a division. */
static inline size_t payload_of_each(const struct pieces *payload, uint32_t extra_packets)
{
	return extra_packets ? payload->length / (extra_packets + 1) : payload->length;
}

static inline size_t frame_length(const struct frame *frame)
{
	return frame->head_length + payload_of_each(frame->payload, frame->extra_packets);
}

/* At most MAX_FRAME, unless it has an offload. */
static inline size_t frame_wire_length(const struct frame *frame)
{
	return frame_length(frame) + frame->offloaded;
}

/* Describes bytes that are a complete frame, with nothing offloaded. */
struct frame frame_of(const uint8_t *bytes, size_t length);

/* Storage for the one packet of a train that frame_of_train() returns. */
struct packet_parts {
	uint8_t head[MAX_HEADERS + sizeof(struct udphdr) + BTH_LENGTH + XRCETH_LENGTH];
	struct pieces payload;
};

struct frame frame_of_train(const struct frame *train, uint32_t index, struct packet_parts *parts);

/* Copies the start of the frame, and returns how much there was. */
size_t frame_peek(const struct frame *frame, uint8_t *bytes, size_t length);

/* Writes the frame as it is on a wire, and returns frame_wire_length(). */
size_t frame_assemble(const struct frame *frame, uint8_t *bytes);

/* Assembles the frame in @bytes, as it is on a wire, and describes that copy. */
struct frame frame_copy(const struct frame *frame, uint8_t *bytes);

/* RoCEv2's invariant CRC of the frame up to @end, where its padding ends. It must have a BTH. */
uint32_t icrc_of(const struct headers *headers, size_t end);

#endif
