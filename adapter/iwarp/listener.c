// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/listener.h"

#include <stdlib.h>

#include "tcp/datagram.h"

static const uint8_t any_v6[16];
static const uint8_t any_v4[16] = { [10] = 0xff, [11] = 0xff };

static bool has_address(const struct qprnic_endpoint *endpoint, const uint8_t *addr)
{
	return memcmp(endpoint->addr, addr, sizeof(endpoint->addr)) == 0;
}

static bool covers(const struct listener *listener, const struct qprnic_endpoint *endpoint)
{
	if (listener->local.port != endpoint->port)
		return false;
	if (has_address(&listener->local, any_v6))
		return !listener->v6_only || !endpoint_is_v4(endpoint);
	if (has_address(&listener->local, any_v4))
		return endpoint_is_v4(endpoint);
	return has_address(&listener->local, endpoint->addr);
}

static unsigned int bucket_of(const struct qprnic_endpoint *endpoint)
{
	return ntohs(endpoint->port) % LISTENER_BUCKETS;
}

struct listener *listener_find(struct listeners *listeners, const struct qprnic_endpoint *local)
{
	struct listener *listener;

	LIST_FOREACH(listener, &listeners->by_port[bucket_of(local)], same_bucket)
		if (covers(listener, local))
			return listener;
	return NULL;
}

enum qprnic_cmd_status listeners_set_addresses(struct listeners *listeners, const struct dma *dma,
					       const struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_set_addresses *request = &cmd->set_addresses;
	size_t length = request->count * sizeof(listeners->addresses[0]);
	const void *addresses;

	if (request->count > QPRNIC_MAX_ADDRESSES)
		return QPRNIC_CMD_BAD_PARAMETER;
	addresses = dma_translate(dma, request->addr, length);
	if (!addresses)
		return QPRNIC_CMD_BAD_MEMORY;
	memcpy(listeners->addresses, addresses, length);
	listeners->address_count = request->count;
	return QPRNIC_CMD_OK;
}

struct listener *listener_for_request(struct listeners *listeners, const struct nic *nic,
				      const struct qprnic_endpoint *local, const uint8_t *from)
{
	struct listener *listener = listener_find(listeners, local);

	/* The guest has chosen to send it to itself, as it does for a loopback address. */
	if (!listener || memcmp(from, nic->port.address, ETH_ALEN) == 0)
		return listener;
	for (uint32_t i = 0; i < listeners->address_count; i++)
		if (has_address(local, listeners->addresses[i]))
			return listener;
	return NULL;
}

static bool overlaps_another(struct listeners *listeners, const struct listener *wanted)
{
	const struct listener *other;

	LIST_FOREACH(other, &listeners->by_port[bucket_of(&wanted->local)], same_bucket)
		if (covers(other, &wanted->local) || covers(wanted, &other->local))
			return true;
	return false;
}

enum qprnic_cmd_status listener_create(struct listeners *listeners, const struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_create_listener *request = &cmd->create_listener;
	enum qprnic_cmd_status status =
		check_number_free(&listeners->by_number, cmd->id, QPRNIC_MAX_LISTENERS);
	struct listener draft = {
		.number = cmd->id,
		.local = request->local,
		.v6_only = request->flags & QPRNIC_LISTENER_V6_ONLY,
		.tos = request->tos,
	};
	struct listener *listener;

	if (status)
		return status;
	if (!draft.local.port || (request->flags & ~QPRNIC_LISTENER_V6_ONLY))
		return QPRNIC_CMD_BAD_PARAMETER;
	if (overlaps_another(listeners, &draft))
		return QPRNIC_CMD_ADDRESS_IN_USE;
	listener = nic_store(&listeners->by_number, draft.number, &draft, sizeof(draft));
	if (!listener)
		return QPRNIC_CMD_NO_RESOURCES;
	LIST_INSERT_HEAD(&listeners->by_port[bucket_of(&draft.local)], listener, same_bucket);
	return QPRNIC_CMD_OK;
}

void listener_free(struct listeners *listeners, struct listener *listener)
{
	LIST_REMOVE(listener, same_bucket);
	table_remove(&listeners->by_number, listener->number);
	free(listener);
}
