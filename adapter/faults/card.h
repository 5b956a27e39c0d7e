/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Faults that act on an adapter's queues, its commands and the card as a whole. */
#ifndef QPRNIC_FAULTS_CARD_H
#define QPRNIC_FAULTS_CARD_H

#include "faults/set.h"

extern const struct nic_hooks card_hooks;

/* For an immediate fault. Complains if there is nothing to strike. */
bool card_strike_now(struct fault *fault, struct complaint *complaint);
/* Ends what the fault holds, if anything. */
void card_let_go(struct fault *fault);

#endif
