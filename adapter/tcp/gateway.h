/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Carries the offloaded connections' segments between the adapters' ports and the stack. */
#ifndef QPRNIC_TCP_GATEWAY_H
#define QPRNIC_TCP_GATEWAY_H

#include "tcp/flow.h"

/* Creates the TCP stack: see stack_create(). No flow may be created unless that succeeds. */
void gateway_start(void);
/* Why there is no stack, or NULL if there is one. */
const char *gateway_failure(void);

/* Returns false if the frame is not for an offloaded connection, and so belongs to the guest. */
bool gateway_receive(struct tcp_host *host, const struct frame *frame);

#endif
