/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The files that a client shares as its guest's RAM. If one is truncated, or its file system fills
 * up, an access raises SIGBUS. The handler maps zeros over that file, and only its adapter stops.
 * When a driver revokes its lease, all of its guest's RAM is replaced with zeros in the same way.
 * The window of a slot is such a file too, and raises SIGBUS for a page that is not mapped for DMA.
 */
#ifndef QPRNIC_PCI_GUEST_RAM_H
#define QPRNIC_PCI_GUEST_RAM_H

#include <signal.h>
#include <sys/uio.h>

#include "pci/function.h"

struct ram_mapping {
	struct function *function;
	uint64_t start; /* the bus address */
	struct iovec pages;
	volatile sig_atomic_t lost;
	volatile size_t refused_at; /* the offset in @pages of the access that raised SIGBUS */
};

struct guest_ram {
	/* Set by the front end, and called outside the handlers, before the function is stopped. */
	void (*mapping_lost)(struct guest_ram *ram, const struct ram_mapping *mapping);
	void (*lease_revoked)(struct guest_ram *ram); /* without it, no lease is checked */

	struct function *function;
	volatile sig_atomic_t revoked;
	unsigned int count;
	struct ram_mapping mappings[MAX_DMA_REGIONS];
	LIST_ENTRY(guest_ram) link;
};

/* These install the SIGBUS handler and the lease timer, once per process. False sets errno. */
bool guest_ram_catch_losses(void);
bool guest_ram_watch_leases(void);

void guest_ram_open(struct guest_ram *ram, struct function *function);
void guest_ram_close(struct guest_ram *ram);

/* @pages is the whole mapping that @region starts in. Logs what it has to leave out. */
void guest_ram_add(struct guest_ram *ram, struct dma_region region, struct iovec pages);
void guest_ram_remove(struct guest_ram *ram, uint64_t start);
/* Removes every mapping as lost, without a report. For a front end that knows of the loss. */
void guest_ram_give_up(struct guest_ram *ram);

#endif
