/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * MPA's start-up: the request, the reply, and what they settle.
 *
 * A stream's state is the function that reads it, and whether it is held:
 *
 *	initiator: take_reply, none while an outside peer settles, then FPDUs
 *	responder: take_request, take_too_early until the driver answers, then FPDUs
 *
 * A new stream is held, so the engine sends nothing. An initiator is released once it has the
 * reply, and the answer to its ready-to-receive message if that was a read. A responder is released
 * by the first FPDU. Outside peer-to-peer mode a grace time does that too, or it is released at
 * once if the initiator is in this process. Every wait before that has a deadline.
 *
 * A responder's terms say "rejected" until the driver accepts, so any close before that sends a
 * reject. A connection is established before its first FPDU is read, and a start-up that replaces a
 * hand-over finds it so already, and raises no event. After a bad FPDU the framing is lost for
 * good, and input is discarded until our Terminate has left. A close stops the reader, the task and
 * the timers at once, but frees the stream only in a later turn, since it mostly comes from within
 * that reader.
 */
#ifndef QPRNIC_IWARP_STARTUP_H
#define QPRNIC_IWARP_STARTUP_H

#include "iwarp/connection.h"

/* Why we refuse a peer's request or reply that is well-formed. */
enum mpa_objection {
	MPA_ACCEPTABLE,
	MPA_UNKNOWN_REVISION,
	MPA_LONG_PRIVATE_DATA,
	MPA_NEEDS_MARKERS,
	MPA_TOO_MANY_READS,
	MPA_UNOFFERED_RTR,
};

/* Says false if there is no flow for it. */
bool startup_connect(struct connection *connection);
/* A peer has opened @flow to a listener. */
void startup_arrive(struct tcp_host *host, struct flow *flow);
/* Puts both ends of an established hand-over on MPA, between two segments. No guest sees it. */
void startup_replace_handover(struct connection *initiator);

#endif
