/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Linux's TCP, in a network namespace whose only interface is a tun device of ours.
 *
 * No guest's address is ever set up there. The stack has one address and one listener, and knows
 * each connection's peer by an alias that is that connection's alone. So guests share no ports,
 * may use any address of either IP version, and cannot make us reconfigure anything.
 */
#ifndef QPRNIC_TCP_STACK_H
#define QPRNIC_TCP_STACK_H

#include <netinet/in.h>
#include <stdbool.h>

enum {
	STACK_ADDRESS = 0x0a000001,
	STACK_PREFIX_LENGTH = 8,
	STACK_PORT = 5044,
	FIRST_ALIAS = 0x0a800000,
	ALIAS_PREFIX_LENGTH = 10,
	ALIASES = 1 << (32 - ALIAS_PREFIX_LENGTH),
	ALIAS_PORT = 5044,
};

struct stack {
	int device;
	int listener;
	char failure[256]; /* why stack_create() failed */
};

/* Moves the whole process into the new namespace, so it must have no other thread yet. */
bool stack_create(struct stack *stack);

/* A socket that has begun to connect to @alias from @port, or -1 with errno set. */
int stack_connect(uint32_t alias, in_port_t *port);
/* The next socket that the listener has, and its peer, or -1 with errno set. */
int stack_accept(const struct stack *stack, uint32_t *alias);

#endif
