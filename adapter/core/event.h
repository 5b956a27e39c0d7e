/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* An object's events for the EQ. Each type is pending at most once. */
#ifndef QPRNIC_CORE_EVENT_H
#define QPRNIC_CORE_EVENT_H

#include "core/notify_ring.h"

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
