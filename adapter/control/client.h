/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One connection to the control socket: a request, its answer, and perhaps a capture or a trace. */
#ifndef QPRNIC_CONTROL_CLIENT_H
#define QPRNIC_CONTROL_CLIENT_H

#include "base/backlog.h"
#include "control/ports.h"
#include "control/request.h"
#include "control/tracing.h"

struct capture {
	struct port_observer observer;
	struct capture_limits limits; /* its count goes down */
	uint64_t lost;
	bool running;
};

struct client {
	bool connected;
	int fd;
	struct ports ports;
	struct watch watch;
	struct task task;
	struct timer timeout;

	char line[MAX_REQUEST];
	size_t line_length;
	struct backlog output; /* it has memory once the request is answered */
	struct capture capture;
	struct tracing tracing;
};

/* Takes over the descriptor, which must not block. */
void client_open(struct client *client, int fd, struct ports ports);
void client_close(struct client *client);

#endif
