/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Checks that a Unix socket can be made at a path. */
#ifndef QPRNIC_BASE_SOCKET_PATH_H
#define QPRNIC_BASE_SOCKET_PATH_H

#include <stdbool.h>

/* Removes a socket that a dead process left. Logs the cause if the path cannot be used. */
bool socket_path_claim(const char *path);

#endif
