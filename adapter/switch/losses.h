/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What became of the packets that were not carried out. Whoever drops or refuses one notes the
 * cause here, under the packet's addresses, and a sender that gives up looks for it. So a timeout
 * is explained by what happened then, not by how things stand now, and on whatever path.
 */
#ifndef QPRNIC_SWITCH_LOSSES_H
#define QPRNIC_SWITCH_LOSSES_H

#include <netinet/in.h>

#include "base/cause.h"
#include "qprnic_hw.h"
#include "switch/frame.h"

enum {
	ROCE_UDP_PORT = 4791
};

enum loss_kind {
	LOSS_ROCE = 1,
	LOSS_ROCE_REFUSAL, /* the packet was answered with a NAK */
	LOSS_TCP,
};

/* One direction of a connection. It is compared as bytes. */
struct loss_key {
	struct in6_addr source;
	struct in6_addr destination;
	uint32_t kind;
	uint32_t channel; /* from loss_channel() or loss_ports() */
};

/* The last one under its key. */
struct loss {
	struct loss_key key;
	uint32_t sequence; /* the PSN, or TCP's number */
	uint64_t time;
	struct cause cause;
};

/* The GSI QP serves every connection of its guest, so each of its packets has a key of its own. */
static inline uint32_t loss_channel(uint32_t qpn, uint32_t psn)
{
	return qpn == QPRNIC_GSI_QPN ? 1U << 31 | psn : qpn;
}

/* The ports are in network byte order. */
static inline uint32_t loss_ports(in_port_t source, in_port_t destination)
{
	return (uint32_t)ntohs(source) << 16 | ntohs(destination);
}

/* Fills in the key and the sequence. False for a frame that is neither RoCE nor TCP. */
bool loss_identify(const struct frame *frame, struct loss *loss);

void loss_note(struct loss_key key, uint32_t sequence, struct cause cause);
void loss_note_frame(const struct frame *frame, struct cause cause);

/* The frame has arrived, so a note that gave it up for @reason was wrong. */
void loss_retract(const struct frame *frame, enum qprnic_reason reason);

/* NULL if there was none since that time, or if another key has taken its place. */
const struct loss *loss_find(struct loss_key key, uint64_t since);
/* For a frame that has come damaged: the fault that did that, or else @otherwise. */
struct cause loss_blame_damage(const struct frame *frame, struct cause otherwise);

#endif
