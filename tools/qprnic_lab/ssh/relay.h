/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Has the lab run a command, and stands in for it, in the messages of in_guest/frames.py. */
#ifndef QPRNIC_SSH_RELAY_H
#define QPRNIC_SSH_RELAY_H

#include <stdbool.h>

enum {
	SSH_FAILED = 255
};

/* Returns the command's exit status. An empty @line starts a shell. */
int relay_command(int lab, const char *line, bool on_terminal, bool has_input);

#endif
