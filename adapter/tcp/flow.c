// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/flow.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tcp/stack.h"

#define HALF_OPEN_TIMEOUT (20 * SECONDS)
#define CLOSING_TIMEOUT (30 * SECONDS)
#define CLOSED_TIMEOUT (2 * SECONDS)

/* Aliases are allocated cyclically, so Linux has no state left for one when it is reused. */
static struct table by_alias;
static uint32_t aliases_used;

static uint32_t slot_of(uint32_t alias)
{
	return alias % TABLE_CAPACITY;
}

struct flow *flow_by_alias(uint32_t alias)
{
	struct flow *flow = table_get(&by_alias, slot_of(alias));

	return flow && flow->alias == alias ? flow : NULL;
}

static unsigned int bucket_of(const struct tcp_route *route)
{
	uint32_t hash = ntohl(endpoint_v4_address(&route->remote));

	hash = hash * 251 + ntohs(route->local.port);
	return (hash * 251 + ntohs(route->remote.port)) % FLOW_BUCKETS;
}

struct flow *flow_by_route(struct tcp_host *host, const struct tcp_route *route)
{
	struct flow *flow;

	LIST_FOREACH(flow, &host->by_route[bucket_of(route)], same_bucket)
		if (!flow->superseded && flow->route.vlan == route->vlan &&
		    endpoints_equal(&flow->route.local, &route->local) &&
		    endpoints_equal(&flow->route.remote, &route->remote))
			return flow;
	return NULL;
}

void flow_set_state(struct flow *flow, enum flow_state state)
{
	if (flow->state == FLOW_HALF_OPEN)
		flow->host->half_open--;
	flow->state = state;
	if (state == FLOW_OPEN)
		timer_cancel(&flow->expiry);
	else
		timer_start(&flow->expiry,
			    state == FLOW_CLOSING ? CLOSING_TIMEOUT : CLOSED_TIMEOUT);
}

void flow_end(struct flow *flow)
{
	static const struct linger at_once = { .l_onoff = 1 };

	if (flow->fd >= 0) {
		setsockopt(flow->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
		close(flow->fd);
	}
	free(flow->unsent);
	flow->unsent = NULL;
	flow->unsent_length = 0;
	flow->fd = -1;
	flow->user = NULL;
	flow_set_state(flow, FLOW_CLOSED);
}

static void flow_free(struct flow *flow)
{
	flow_end(flow);
	timer_cancel(&flow->expiry);
	LIST_REMOVE(flow, same_bucket);
	table_remove(&by_alias, slot_of(flow->alias));
	flow->host->flows--;
	free(flow);
}

void flows_free(struct tcp_host *host)
{
	struct flow *flow;

	table_for_each(&by_alias, flow) {
		if (flow->host == host)
			flow_free(flow);
	}
}

/* A half-open flow that has a user is left alone: that user has its own timeout. */
static void expire(struct timer *timer)
{
	struct flow *flow = container_of(timer, struct flow, expiry);

	if (flow->state == FLOW_CLOSING)
		flow_end(flow);
	else if (!flow->user)
		flow_free(flow);
}

struct flow *flow_new(struct tcp_host *host, const struct tcp_route *route)
{
	struct flow *earlier = flow_by_route(host, route);
	struct flow draft = {
		.host = host,
		.route = *route,
		.expiry.expired = expire,
		.stack_port = htons(STACK_PORT),
		.fd = -1,
	};
	struct flow *flow;

	if (host->flows == MAX_FLOWS || by_alias.used == TABLE_CAPACITY ||
	    (earlier && earlier->user))
		return NULL;
	do
		draft.alias = FIRST_ALIAS + aliases_used++ % ALIASES;
	while (table_get(&by_alias, slot_of(draft.alias)));
	flow = nic_store(&by_alias, slot_of(draft.alias), &draft, sizeof(draft));
	if (!flow)
		return NULL;
	if (earlier) {
		flow_end(earlier);
		earlier->superseded = true;
	}
	LIST_INSERT_HEAD(&host->by_route[bucket_of(route)], flow, same_bucket);
	host->flows++;
	host->half_open++;
	timer_start(&flow->expiry, HALF_OPEN_TIMEOUT);
	return flow;
}
