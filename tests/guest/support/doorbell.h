/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The doorbell of a card in the software slot, without the provider. */
#ifndef DOORBELL_H
#define DOORBELL_H

#include "verbs.h"

/* The slot takes its PCI domains from 0x7000 on, and a guest's own cards are in domain 0. */
static inline bool in_slot(void)
{
	return lab_variable("QPRNIC_PCI")[0] == '7';
}

/* Returns an errno, or zero. */
int try_ring(struct ibv_context *context, uint32_t value);

#endif
