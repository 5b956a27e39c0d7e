/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* MPA's start-up: the request, the reply, and what they settle. */
#ifndef QPRNIC_IWARP_STARTUP_H
#define QPRNIC_IWARP_STARTUP_H

#include "iwarp/connection.h"

/* Says false if there is no flow for it. */
bool startup_connect(struct connection *connection);
/* A peer has opened @flow to a listener. */
void startup_arrive(struct tcp_host *host, struct flow *flow);
/* Puts both ends of an established hand-over on MPA, between two segments. No guest sees it. */
void startup_replace_handover(struct connection *initiator);

#endif
