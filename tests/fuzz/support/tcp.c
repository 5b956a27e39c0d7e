// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/tcp.h"

#include <errno.h>

#include "base/util.h"

struct far_end far_end;

bool tcp_attach(struct flow *flow, int fd)
{
	flow->mss = TCP_MSS_DEFAULT;
	flow_set_state(flow, FLOW_OPEN);
	return true;
}

struct flow *tcp_expect(struct tcp_host *host, const struct tcp_route *route, struct tcp_user *user)
{
	return tcp_connect(host, route, user);
}

struct flow *tcp_connect(struct tcp_host *host, const struct tcp_route *route,
			 struct tcp_user *user)
{
	struct flow *flow = flow_new(host, route);

	if (flow && tcp_attach(flow, -1))
		flow->user = user;
	return flow;
}

ssize_t tcp_read(struct flow *flow, void *bytes, size_t length)
{
	length = MIN(length, MIN(far_end.length, far_end.longest_read));
	if (!length)
		return far_end.ended ? -far_end.error : -EAGAIN;
	memcpy(bytes, far_end.unread, length);
	far_end.length -= length;
	memmove(far_end.unread, far_end.unread + length, far_end.length);
	return (ssize_t)length;
}

bool tcp_write(struct flow *flow, const void *record, size_t length)
{
	return !far_end.error;
}

bool tcp_has_room(const struct flow *flow)
{
	return !far_end.full && !far_end.error;
}

void tcp_close(struct flow *flow)
{
	flow_end(flow);
}
