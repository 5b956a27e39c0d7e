/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A strict card does all that a real one may do, and checks for the bugs that this brings out. */
#ifndef QPRNIC_OBSERVERS_STRICT_H
#define QPRNIC_OBSERVERS_STRICT_H

#include "core/nic.h"

struct strict_card {
	unsigned short random[3];
	LIST_HEAD(, strict_qp) held_qps; /* until their processes poll */
};

/* The adapter's port must have its records. @seed is for the delays. */
void strict_attach(struct nic *nic, uint32_t seed);

#endif
