/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Stands in for the adapter's TCP sockets, so that no fuzzer ever opens one. */
#ifndef QPRNIC_FUZZ_TCP_H
#define QPRNIC_FUZZ_TCP_H

#include "tcp/socket.h"

/* The far end of every TCP flow. All that the adapter writes to a flow is dropped. */
struct far_end {
	uint8_t unread[1 << 16];
	size_t length;
	size_t longest_read;
	bool ended;
	int error; /* with which it has ended */
	bool full;
};

extern struct far_end far_end;

#endif
