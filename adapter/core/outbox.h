/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A ring of notices to the driver, with an interrupt: the EQ or an NQ. While the
 * ring is full, notices wait inside the objects that they are about, so none is lost.
 */
#ifndef QPRNIC_CORE_OUTBOX_H
#define QPRNIC_CORE_OUTBOX_H

#include <sys/queue.h>

#include "core/ring.h"

struct nic;

struct notice {
	/* Fills in a ring entry. Says whether the object has more to tell. */
	bool (*write)(struct notice *notice, void *entry);
	TAILQ_ENTRY(notice) link;
	uint64_t serial; /* of its latest entry, from 1 */
	bool waiting;
};

struct outbox {
	struct nic *nic; /* NULL until it is opened */
	struct ring ring;
	unsigned int vector;
	uint64_t written;
	TAILQ_HEAD(, notice) waiting;
};

enum qprnic_cmd_status outbox_open(struct outbox *outbox, struct nic *nic, unsigned int vector,
				   const struct qprnic_ring_desc *desc, uint8_t stride_shift);
void outbox_post(struct outbox *outbox, struct notice *notice);
void outbox_withdraw(struct outbox *outbox, struct notice *notice);
/* Whether the notice is in the ring, or on its way there. */
bool outbox_holds(const struct outbox *outbox, const struct notice *notice);
/* The driver has made room. */
void outbox_drain(struct outbox *outbox);

#endif
