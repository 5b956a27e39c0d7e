/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A flow as a stream of bytes. No function here blocks. */
#ifndef QPRNIC_TCP_SOCKET_H
#define QPRNIC_TCP_SOCKET_H

#include <sys/types.h>

#include "tcp/flow.h"

/* Starts to connect, or returns NULL. The flow can be written to before it is established. */
struct flow *tcp_connect(struct tcp_host *host, const struct tcp_route *route,
			 struct tcp_user *user);
/* Accepts the one connection that will arrive on @route, without a listener. */
struct flow *tcp_expect(struct tcp_host *host, const struct tcp_route *route,
			struct tcp_user *user);
/* Gives a half-open flow its socket. Logs errno if that fails, or if @fd is negative. */
bool tcp_attach(struct flow *flow, int fd);

/* As read(), but an error is returned as a negative number. */
ssize_t tcp_read(struct flow *flow, void *bytes, size_t length);

/* A record starts a TCP segment. It is taken whole, unless the connection has failed. */
bool tcp_write(struct flow *flow, const void *record, size_t length);
/* What the socket cannot take is kept in memory, so a writer of many records must ask first. */
bool tcp_has_room(const struct flow *flow);

/* Closes the flow gracefully: unlike flow_end(), this still delivers what was written. */
void tcp_close(struct flow *flow);

#endif
