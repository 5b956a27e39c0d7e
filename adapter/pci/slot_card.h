/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Serves one adapter to this machine's own kernel, through the software slot's character device. */
#ifndef QPRNIC_PCI_SLOT_CARD_H
#define QPRNIC_PCI_SLOT_CARD_H

#include "pci/bars.h"
#include "pci/guest_ram.h"
#include "uapi/qprnic-slot.h"

enum slot_card_state {
	SLOT_CARD_UNPLUGGED,
	SLOT_CARD_PLUGGING,
	SLOT_CARD_PLUGGED,
	SLOT_CARD_UNPLUGGING,
};

struct slot_card {
	/* Set by the owner. Called when the card has become plugged or unplugged. */
	void (*changed)(struct slot_card *card);
	enum slot_card_state state;
	char pci_address[sizeof("ffffffff:00:00.0")];

	struct function function;
	struct guest_ram ram;
	struct iovec window;
	int fd;
	struct watch watch;
	struct task task;
	/* A request that was read ahead of its turn, unless its type is zero. */
	struct qprnic_slot_request ahead;
	/* Each vector at most once. */
	struct qprnic_slot_response interrupts[MSIX_VECTORS];
	size_t interrupt_count;
	struct task interrupt_task;
};

/* Needs root's capabilities, and logs the cause if it fails. Follow it with slot_card_close(). */
bool slot_card_open(struct slot_card *card, const struct function_config *config,
		    struct ethernet_switch *ethernet);
/* These two only start the change, during which the loop must run. */
bool slot_card_plug(struct slot_card *card, const struct function_config *config);
void slot_card_unplug(struct slot_card *card);
void slot_card_close(struct slot_card *card);

#endif
