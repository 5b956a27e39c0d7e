/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Faults that act on an adapter's queues, its commands and the card as a whole. */
#ifndef QPRNIC_FAULTS_CARD_H
#define QPRNIC_FAULTS_CARD_H

#include "faults/set.h"

extern const struct fault_hooks card_hooks;

/* For an immediate fault. Fails if there is nothing to act on. */
bool card_inject_now(struct fault *fault, struct errmsg *errmsg);
/* Lets the link, the card or the command go on, if the fault holds one up. */
void card_release(struct fault *fault);

#endif
