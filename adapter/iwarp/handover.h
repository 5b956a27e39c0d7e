/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Connections between adapters of this process, whose segments go straight to the peer's engine. */
#ifndef QPRNIC_IWARP_HANDOVER_H
#define QPRNIC_IWARP_HANDOVER_H

#include "iwarp/connection.h"

/* Says false, having done nothing, if the connection needs frames. */
bool handover_connect(struct connection *active);

#endif
