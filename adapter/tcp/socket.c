// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/socket.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/log.h"
#include "tcp/stack.h"

enum {
	BUFFER_BYTES = 256 << 10
};

static size_t send_some(struct flow *flow, const void *bytes, size_t length)
{
	ssize_t sent = send(flow->fd, bytes, length, MSG_EOR | MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	if (errno != EAGAIN && !flow->error)
		flow->error = errno;
	return 0;
}

static void send_unsent(struct flow *flow)
{
	size_t sent;

	if (!flow->unsent_length)
		return;
	sent = send_some(flow, flow->unsent, flow->unsent_length);
	flow->unsent_length -= sent;
	memmove(flow->unsent, flow->unsent + sent, flow->unsent_length);
}

static void keep_unsent(struct flow *flow, const uint8_t *bytes, size_t length)
{
	uint8_t *grown = realloc(flow->unsent, flow->unsent_length + length);

	if (!grown) {
		flow->error = ENOMEM;
		flow->user->ready(flow->user);
		return;
	}
	memcpy(grown + flow->unsent_length, bytes, length);
	flow->unsent = grown;
	flow->unsent_length += length;
}

bool tcp_has_room(const struct flow *flow)
{
	return !flow->unsent_length && !flow->error;
}

bool tcp_write(struct flow *flow, const void *record, size_t length)
{
	size_t sent = tcp_has_room(flow) ? send_some(flow, record, length) : 0;

	if (sent < length && !flow->error)
		keep_unsent(flow, (const uint8_t *)record + sent, length - sent);
	return !flow->error;
}

/* Received data is returned before any error, since it may hold the peer's Terminate message. */
ssize_t tcp_read(struct flow *flow, void *bytes, size_t length)
{
	ssize_t got;

	if (flow->state == FLOW_HALF_OPEN)
		return -EAGAIN;
	got = recv(flow->fd, bytes, length, 0);
	if (got > 0)
		return got;
	if (flow->error)
		return -flow->error;
	return got ? -errno : 0;
}

static int tcp_state(const struct flow *flow)
{
	struct tcp_info info = { .tcpi_state = TCP_CLOSE };
	socklen_t length = sizeof(info);

	getsockopt(flow->fd, SOL_TCP, TCP_INFO, &info, &length);
	return info.tcpi_state;
}

/* A closed socket answers more data with a reset, losing unsent data. So wait for TCP_CLOSE. */
static void continue_closing(struct flow *flow)
{
	int state;

	recv(flow->fd, NULL, INT_MAX, MSG_TRUNC);
	/* Only once: each shutdown() raises an event, which brings us back here. */
	if (!flow->unsent_length && !flow->shut_down) {
		shutdown(flow->fd, SHUT_WR);
		flow->shut_down = true;
	}
	state = tcp_state(flow);
	if (flow->error || state == TCP_CLOSE || state == TCP_SYN_SENT)
		flow_end(flow);
}

void tcp_close(struct flow *flow)
{
	if (flow->state == FLOW_HALF_OPEN) {
		flow_end(flow);
		return;
	}
	flow->user = NULL;
	flow_set_state(flow, FLOW_CLOSING);
	continue_closing(flow);
}

static void socket_ready(struct watch *watch)
{
	struct flow *flow = container_of(watch, struct flow, watch);

	send_unsent(flow);
	if (flow->user)
		flow->user->ready(flow->user);
	else
		continue_closing(flow);
}

/* If the path's bandwidth-delay product needs larger buffers, Linux is left to tune them. */
static bool limit_buffers(const struct flow *flow, int fd)
{
	struct link_path path = link_path_to(&flow->host->nic->port, flow->route.next_hop);
	int bytes = BUFFER_BYTES;

	return bytes_in_time(path.rate, path.round_trip) > BUFFER_BYTES / 2 ||
	       (!setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes)) &&
		!setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes)));
}

bool tcp_attach(struct flow *flow, int fd)
{
	flow->watch.ready = socket_ready;
	if (fd >= 0 && limit_buffers(flow, fd) &&
	    loop_watch(fd, EPOLLIN | EPOLLOUT | EPOLLET, &flow->watch)) {
		flow->fd = fd;
		flow_set_state(flow, FLOW_OPEN);
		return true;
	}
	log_error("%s: no socket for a TCP connection: %s", flow->host->nic->name, strerror(errno));
	if (fd >= 0)
		close(fd);
	return false;
}

struct flow *tcp_expect(struct tcp_host *host, const struct tcp_route *route, struct tcp_user *user)
{
	struct flow *flow = flow_new(host, route);

	if (flow)
		flow->user = user;
	return flow;
}

struct flow *tcp_connect(struct tcp_host *host, const struct tcp_route *route,
			 struct tcp_user *user)
{
	struct flow *flow = tcp_expect(host, route, user);

	if (!flow || tcp_attach(flow, stack_connect(flow->alias, &flow->stack_port)))
		return flow;
	flow_end(flow);
	return NULL;
}
