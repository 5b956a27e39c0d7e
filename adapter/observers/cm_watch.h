/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * RoCE's connections are made by the guests, with MADs between their GSI QPs. We only read those
 * as they pass, to say why a connection did not come about.
 */
#ifndef QPRNIC_OBSERVERS_CM_WATCH_H
#define QPRNIC_OBSERVERS_CM_WATCH_H

#include "observers/cm_message.h"
#include "roce/network.h"

enum {
	MAD_TRANSACTION_AT = 8,
	CM_SERVICE_AT = 32,
	CM_PORT_AT = CM_SERVICE_AT + 6, /* rdma_cm ends a service ID with the port */
	WATCHED_ATTEMPTS = 256,
};

enum cm_stage {
	CM_OVER,
	CM_REQUESTED,
	CM_ACCEPTED, /* from then on: a rejection can cross the client's confirmation */
};

/* One end of an attempt to connect. */
struct cm_attempt {
	uint32_t client_id;
	bool is_client;
	enum cm_stage stage;
	uint64_t stage_began;
	uint32_t qpn; /* zero until this end has named one */
	uint16_t port;
	uint32_t request_psn;
	struct route route; /* from this end to the other */

	/* The last message that this end has sent, if there is one. */
	uint64_t sent_at;
	uint32_t sent_psn;
	uint8_t next_hop[ETH_ALEN];
};

/* The latest attempts, as client or as server. */
struct cm_watch {
	uint64_t count;
	struct cm_attempt attempts[WATCHED_ATTEMPTS];
};

/* Copies the MAD, if the packet has one. */
enum cm_message cm_message_of(const struct packet *packet, uint8_t mad[MAD_LENGTH]);

void cm_watch_sent(const struct facts *facts);
void cm_watch_received(const struct facts *facts);

#endif
