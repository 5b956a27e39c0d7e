/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The slot cards of one qprnicd, which come and go together. */
#ifndef QPRNIC_SLOTS_H
#define QPRNIC_SLOTS_H

#include "options.h"
#include "pci/slot_card.h"

/* The card stays off the bus for now. Returns NULL, and logs the cause, if it fails. */
struct slot_card *slots_add(const struct function_config *config, struct ethernet_switch *ethernet);
/* While the loop runs, @plugged is called once every card is on the bus. A failure ends the loop. */
void slots_plug(void (*plugged)(void));
/* Ends the loop once every card has left the bus, or at once if it is called a second time. */
void slots_unplug(void);
/* Returns false if a card has failed to come, to stay or to go. */
bool slots_close(void);

#endif
