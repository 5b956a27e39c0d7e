/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The control socket, which qprnicctl talks to. No client can make the data thread wait. */
#ifndef QPRNIC_CONTROL_CONTROL_H
#define QPRNIC_CONTROL_CONTROL_H

#include "control/client.h"

#define MAX_CLIENTS 16

struct control {
	const char *path;
	int fd;
	struct watch watch;
	struct timer retry;
	struct ports ports;
	struct client clients[MAX_CLIENTS];
};

/* Clients can connect, but wait until control_answer(). Logs the cause if it fails. */
bool control_start(struct control *control, const char *path, struct ports ports);
/* These two do nothing unless it was started. */
void control_answer(struct control *control);
void control_stop(struct control *control);

#endif
