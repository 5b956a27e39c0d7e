/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * RoCE's connections are made by the guests, with MADs between their GSI QPs. We only read those
 * as they pass, to say why a connection did not come about.
 */
#ifndef QPRNIC_ROCE_CM_WATCH_H
#define QPRNIC_ROCE_CM_WATCH_H

#include "roce/network.h"

enum {
	MAD_LENGTH = 256,
	MAD_TRANSACTION_AT = 8,
	CM_SERVICE_AT = 32,
	WATCHED_REQUESTS = 64,
};

enum cm_message {
	CM_NONE = 0,
	CM_REQUEST = 0x0010,
	CM_REJECT = 0x0012,
	CM_REPLY = 0x0013,
};

/* The latest connect requests that the guest has sent. */
struct cm_watch {
	uint32_t count;
	struct cm_request {
		uint32_t id;
		uint32_t qpn;
		uint32_t psn;
		uint16_t port;
		bool open;
		uint64_t first_sent;
		uint64_t last_sent;
		struct route route;
		uint8_t next_hop[ETH_ALEN];
	} requests[WATCHED_REQUESTS];
};

/* Copies the MAD, if the packet has one. */
enum cm_message cm_message_of(const struct packet *packet, uint8_t mad[MAD_LENGTH]);

void cm_watch_sent(struct nic *nic, const struct path *path, const struct packet *packet);
void cm_watch_received(struct nic *nic, const struct arrival *arrival);

#endif
