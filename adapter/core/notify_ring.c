// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/notify_ring.h"

#include "core/nic.h"

enum {
	MAX_NOTIFY_RING_DEPTH = 1 << 16
};

enum qprnic_cmd_status notify_ring_open(struct notify_ring *notify_ring, struct nic *nic,
					unsigned int vector, const struct qprnic_ring_desc *desc,
					uint8_t stride_shift)
{
	struct ring_limits limits = { MAX_NOTIFY_RING_DEPTH, stride_shift, stride_shift };
	enum qprnic_cmd_status status;

	if (notify_ring->nic)
		return QPRNIC_CMD_EXISTS;
	status = ring_open(&notify_ring->ring, &nic->dma, desc, limits);
	if (status)
		return status;
	notify_ring->nic = nic;
	notify_ring->vector = vector;
	TAILQ_INIT(&notify_ring->waiting);
	ring_watch(&notify_ring->ring);
	return QPRNIC_CMD_OK;
}

static bool find_room(struct ring *ring)
{
	if (ring_full(ring)) {
		ring_unwatch(ring);
		if (ring_full(ring))
			return false;
	}
	ring_watch(ring);
	return true;
}

void notify_ring_drain(struct notify_ring *notify_ring)
{
	struct ring *ring = &notify_ring->ring;
	uint64_t before = notify_ring->written;
	struct notification *notification;

	if (!notify_ring->nic)
		return;
	while ((notification = TAILQ_FIRST(&notify_ring->waiting)) && find_room(ring)) {
		void *entry = ring_entry(ring, ring->index);

		if (!entry) {
			notify_ring->nic->fault(notify_ring->nic, QPRNIC_FAULT_RING);
			return;
		}
		notification->serial = ++notify_ring->written;
		if (!notification->write(notification, entry))
			notify_ring_withdraw(notify_ring, notification);
		ring->index++;
	}
	if (notify_ring->written != before)
		nic_publish(notify_ring->nic, ring, notify_ring->vector);
}

void notify_ring_post(struct notify_ring *notify_ring, struct notification *notification)
{
	if (!notify_ring->nic || notification->waiting)
		return;
	notification->waiting = true;
	TAILQ_INSERT_TAIL(&notify_ring->waiting, notification, link);
	notify_ring_drain(notify_ring);
}

void notify_ring_withdraw(struct notify_ring *notify_ring, struct notification *notification)
{
	if (!notification->waiting)
		return;
	notification->waiting = false;
	TAILQ_REMOVE(&notify_ring->waiting, notification, link);
}

bool notify_ring_holds(const struct notify_ring *notify_ring,
		       const struct notification *notification)
{
	return notification->waiting ||
	       (notification->serial &&
		notify_ring->written - notification->serial < ring_untaken(&notify_ring->ring));
}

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
