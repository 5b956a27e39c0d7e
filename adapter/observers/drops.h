/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What became of the packets that were not carried out. Whoever drops or refuses one notes the
 * reason here, under the packet's addresses, and a sender that gives up looks for it. So a timeout
 * is explained by what happened then, not by how things stand now, and on whatever path.
 */
#ifndef QPRNIC_OBSERVERS_DROPS_H
#define QPRNIC_OBSERVERS_DROPS_H

#include <netinet/in.h>

#include "observers/reason.h"
#include "switch/switch.h"

enum drop_kind {
	DROP_ROCE = 1,
	DROP_ROCE_REFUSAL, /* the packet was answered with a NAK */
	DROP_TCP,
};

/* One direction of a connection. It is compared as bytes. */
struct drop_key {
	struct in6_addr source;
	struct in6_addr destination;
	uint32_t kind;
	uint32_t channel; /* from drop_channel() or drop_ports() */
};

/* The last packet that was dropped or refused under a key. */
struct drop {
	struct drop_key key;
	uint32_t sequence; /* the PSN, or TCP's number */
	uint64_t time;
	struct reason reason;
};

/* The GSI QP serves every connection of its guest, so each of its packets has a key of its own. */
static inline uint32_t drop_channel(uint32_t qpn, uint32_t psn)
{
	return qpn == QPRNIC_GSI_QPN ? 1U << 31 | psn : qpn;
}

/* The ports are in network byte order. */
static inline uint32_t drop_ports(in_port_t source, in_port_t destination)
{
	return (uint32_t)ntohs(source) << 16 | ntohs(destination);
}

/* Fills in the key and the sequence. False for a frame that is neither RoCE nor TCP. */
bool drop_identify(const struct frame *frame, struct drop *drop);

void drop_note(struct drop_key key, uint32_t sequence, struct reason reason);
void drop_note_frame(const struct frame *frame, struct reason reason);

/* NULL if there was none since that time, or if another key has taken its place. */
const struct drop *drop_find(struct drop_key key, uint64_t since);

/* Notes the frame for its sender to find, and enters it in the journal of the port. */
void drop_frame(const struct facts *facts);
/* The frame has arrived, so a guest that was given it for a foreign address has routed it. */
void drop_retract_foreign(const struct facts *facts);

/*
 * What stands between a port and that address now: a link that is down, the lack of any such port,
 * or an uplink, beyond which nothing is known. No reason if it is an adapter's, whose link is up.
 */
struct reason switch_path_reason(struct switch_port *from, const uint8_t *address);

#endif
