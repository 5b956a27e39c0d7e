/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A ring of notifications to the driver, with an interrupt: the EQ or an NQ. While the
 * ring is full, notifications wait inside the objects that they are about, so none is lost.
 */
#ifndef QPRNIC_CORE_NOTIFY_RING_H
#define QPRNIC_CORE_NOTIFY_RING_H

#include <sys/queue.h>

#include "core/ring.h"

struct nic;

struct notification {
	/* Fills in a ring entry. Says whether the object has more to tell. */
	bool (*write)(struct notification *notification, void *entry);
	TAILQ_ENTRY(notification) link;
	uint64_t serial; /* of its latest entry, from 1 */
	bool waiting;
};

struct notify_ring {
	struct nic *nic; /* NULL until it is opened */
	struct ring ring;
	unsigned int vector;
	uint64_t written;
	TAILQ_HEAD(, notification) waiting;
};

enum qprnic_cmd_status notify_ring_open(struct notify_ring *notify_ring, struct nic *nic,
					unsigned int vector, const struct qprnic_ring_desc *desc,
					uint8_t stride_shift);
void notify_ring_post(struct notify_ring *notify_ring, struct notification *notification);
void notify_ring_withdraw(struct notify_ring *notify_ring, struct notification *notification);
/* Whether the notification is in the ring, or on its way there. */
bool notify_ring_holds(const struct notify_ring *notify_ring,
		       const struct notification *notification);
/* The driver has made room. */
void notify_ring_drain(struct notify_ring *notify_ring);

/* An object's events for the EQ. Each type is pending at most once. */
struct event_source {
	/* Optional. Fills in what the event carries besides its type and its ID. */
	void (*describe)(struct event_source *source, struct qprnic_event *event);
	struct notify_ring *eq;
	struct notification notification;
	uint32_t id;
	uint32_t pending; /* a bit for each enum qprnic_event_type */
};

void event_source_init(struct event_source *source, struct notify_ring *eq, uint32_t id);
void event_raise(struct event_source *source, enum qprnic_event_type type);
void event_source_cancel(struct event_source *source);

#endif
