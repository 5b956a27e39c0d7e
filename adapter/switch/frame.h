/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Ethernet frames, as they pass between ports and as they are on a wire. */
#ifndef QPRNIC_SWITCH_FRAME_H
#define QPRNIC_SWITCH_FRAME_H

#include <net/ethernet.h>

#include "base/pieces.h"
#include "qprnic_hw.h"

enum {
	MAX_FRAME = QPRNIC_MAX_MTU + QPRNIC_FRAME_OVERHEAD,
	VLAN_TAG_LENGTH = 4,
	VLAN_ID_MASK = 0xfff,
	BTH_LENGTH = 12,
	ICRC_LENGTH = 4,
};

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
};

static inline bool mac_is_group(const uint8_t *address)
{
	return address[0] & 1;
}

static inline uint16_t get16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static inline uint8_t *put16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
	return at + sizeof(value);
}

/* Most packets travel alone, and need no division. */
static inline size_t payload_of_each(const struct pieces *payload, uint32_t extra_packets)
{
	return extra_packets ? payload->length / (extra_packets + 1) : payload->length;
}

static inline size_t frame_length(const struct frame *frame)
{
	return frame->head_length + payload_of_each(frame->payload, frame->extra_packets);
}

/* At most MAX_FRAME. */
static inline size_t frame_wire_length(const struct frame *frame)
{
	return frame_length(frame) + frame->offloaded;
}

/* A frame that is whole already. */
struct frame frame_of(const uint8_t *bytes, size_t length);

/* Copies the start of the frame, and returns how much there was. */
size_t frame_peek(const struct frame *frame, uint8_t *bytes, size_t length);

/* Writes the frame as it is on a wire, and returns frame_wire_length(). */
size_t frame_assemble(const struct frame *frame, uint8_t *bytes);

/* The length of the Ethernet header that starts these bytes, with its VLAN tag if any. */
static inline size_t link_header_length(const uint8_t *bytes)
{
	bool tagged = get16(bytes + offsetof(struct ether_header, ether_type)) == ETHERTYPE_VLAN;

	return ETH_HLEN + (tagged ? VLAN_TAG_LENGTH : 0);
}

/* RoCEv2's invariant CRC. @length runs from the IP header to the padding, and spans a BTH. */
uint32_t icrc_of(const uint8_t *ip, size_t length, bool ipv4);

#endif
