/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * How a driver reaches a card in the software slot, whose registers cannot be mapped. Such a card
 * has a struct qprnic_slot_io as its platform data, so the driver needs no symbol of the slot's.
 */
#ifndef QPRNIC_SLOT_IO_H
#define QPRNIC_SLOT_IO_H

#include <linux/mutex.h>
#include <linux/types.h>

#define QPRNIC_SLOT_IO_VERSION	1

/*
 * Someone untrusted, such as a process, for whom the driver accesses the card. A client that
 * is faster than the card sleeps, so that it delays no other. The driver initialises @lock, and
 * zeroes the rest.
 */
struct qprnic_slot_client {
	struct mutex lock;	/* held for each access; protects @ticket */
	u64 ticket;		/* the count of all requests, as of the client's last one */
};

/*
 * Accesses reach the card in their order. @client is NULL for the driver's own. The BAR that is
 * plain memory is RAM, and must be mapped as cached.
 */
struct qprnic_slot_io {
	u32 version;

	/*
	 * Sleeps. If the card does not answer, it loses its access to memory, and then this returns
	 * all ones. A client that is killed meanwhile gets all ones too.
	 */
	u64 (*read)(struct qprnic_slot_io *io, struct qprnic_slot_client *client, u8 bar,
		    u32 offset, u8 size);
	/* A posted write, from any context. */
	void (*write)(struct qprnic_slot_io *io, u8 bar, u32 offset, u32 value);
	/* A posted write, left out if an equal one is on its way. It sleeps only for a client. */
	void (*ring)(struct qprnic_slot_io *io, struct qprnic_slot_client *client, u8 bar,
		     u32 offset, u32 value);
	/* Sleeps until the card has lost the pages that were unmapped, which else takes a while. */
	void (*flush_unmaps)(struct qprnic_slot_io *io);
};

#endif
