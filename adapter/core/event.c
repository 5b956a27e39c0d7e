// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/event.h"

#include "base/util.h"

static bool write_event(struct notification *notification, void *entry)
{
	struct event_source *source = container_of(notification, struct event_source, notification);
	struct qprnic_event event = { .type = __builtin_ctz(source->pending), .id = source->id };

	source->pending &= source->pending - 1;
	if (source->describe)
		source->describe(source, &event);
	memcpy(entry, &event, sizeof(event));
	return source->pending != 0;
}

void event_source_init(struct event_source *source, struct notify_ring *eq, uint32_t id)
{
	*source = (struct event_source){ .eq = eq, .notification.write = write_event, .id = id };
}

void event_raise(struct event_source *source, enum qprnic_event_type type)
{
	source->pending |= 1U << type;
	notify_ring_post(source->eq, &source->notification);
}

void event_source_cancel(struct event_source *source)
{
	source->pending = 0;
	notify_ring_withdraw(source->eq, &source->notification);
}
