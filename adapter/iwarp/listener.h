/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The addresses and ports on which an adapter takes connections. */
#ifndef QPRNIC_IWARP_LISTENER_H
#define QPRNIC_IWARP_LISTENER_H

#include <netinet/in.h>

#include "core/nic.h"

struct connection;

struct listener {
	uint32_t number;
	struct qprnic_endpoint local;
	bool v6_only;
	uint8_t tos;
	LIST_ENTRY(listener) same_bucket;
	LIST_HEAD(, connection) unanswered;
};

enum {
	LISTENER_BUCKETS = 256
};

struct listeners {
	struct table by_number;
	LIST_HEAD(, listener) by_port[LISTENER_BUCKETS];
	/* The guest's own, on this card. A request for any other is one that it may route. */
	uint8_t addresses[QPRNIC_MAX_ADDRESSES][sizeof(struct in6_addr)];
	uint32_t address_count;
};

enum qprnic_cmd_status listener_create(struct listeners *listeners, const struct qprnic_cmd *cmd);
void listener_free(struct listeners *listeners, struct listener *listener);
struct listener *listener_find(struct listeners *listeners, const struct qprnic_endpoint *local);

enum qprnic_cmd_status listeners_set_addresses(struct listeners *listeners, const struct dma *dma,
					       const struct qprnic_cmd *cmd);
/* As listener_find(), for a new request to @nic from the station with the MAC address @from. */
struct listener *listener_for_request(struct listeners *listeners, const struct nic *nic,
				      const struct qprnic_endpoint *local, const uint8_t *from);

#endif
