/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Carries the offloaded connections' segments between the adapters' ports and the stack. */
#ifndef QPRNIC_TCP_GATEWAY_H
#define QPRNIC_TCP_GATEWAY_H

#include "tcp/flow.h"

/* Makes the stack: see stack_create(). There may be no flow unless it succeeds. */
void gateway_start(void);
/* Why there is no stack, or NULL if there is one. */
const char *gateway_failure(void);

/* Says false if the frame is not for an offloaded connection, and so is the guest's. */
bool gateway_receive(struct tcp_host *host, const struct frame *frame);

#endif
