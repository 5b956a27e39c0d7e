/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The commands that run for the lab, and their streams. A connection is one without a process. */
#ifndef QPRNIC_AGENT_COMMAND_H
#define QPRNIC_AGENT_COMMAND_H

#include <poll.h>

#include "frames.h"

/* Takes a frame of the lab's that concerns a command, and frees it. */
void commands_take(struct frame *frame);
/* @name is that of the listening socket. */
void commands_add_connection(int fd, const char *name);

/* How many entries commands_watch() will fill. */
size_t commands_watch_count(void);
void commands_watch(struct pollfd *watches);
/* Call it with the entries that poll() has answered, before any command is added. */
void commands_serve(const struct pollfd *watches);

#endif
