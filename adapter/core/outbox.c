// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/outbox.h"

#include "core/nic.h"

enum {
	MAX_OUTBOX_DEPTH = 1 << 16
};

enum qprnic_cmd_status outbox_open(struct outbox *outbox, struct nic *nic, unsigned int vector,
				   const struct qprnic_ring_desc *desc, uint8_t stride_shift)
{
	struct ring_limits limits = { MAX_OUTBOX_DEPTH, stride_shift, stride_shift };
	enum qprnic_cmd_status status;

	if (outbox->nic)
		return QPRNIC_CMD_EXISTS;
	status = ring_open(&outbox->ring, &nic->dma, desc, limits);
	if (status)
		return status;
	outbox->nic = nic;
	outbox->vector = vector;
	TAILQ_INIT(&outbox->waiting);
	ring_watch(&outbox->ring);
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

void outbox_drain(struct outbox *outbox)
{
	struct ring *ring = &outbox->ring;
	uint64_t before = outbox->written;
	struct notice *notice;

	if (!outbox->nic)
		return;
	while ((notice = TAILQ_FIRST(&outbox->waiting)) && find_room(ring)) {
		void *entry = ring_entry(ring, ring->index);

		if (!entry) {
			nic_fault(outbox->nic, QPRNIC_FAULT_RING);
			return;
		}
		notice->serial = ++outbox->written;
		if (!notice->write(notice, entry))
			outbox_withdraw(outbox, notice);
		ring->index++;
	}
	if (outbox->written != before)
		nic_publish(outbox->nic, ring, outbox->vector);
}

void outbox_post(struct outbox *outbox, struct notice *notice)
{
	if (!outbox->nic || notice->waiting)
		return;
	notice->waiting = true;
	TAILQ_INSERT_TAIL(&outbox->waiting, notice, link);
	outbox_drain(outbox);
}

void outbox_withdraw(struct outbox *outbox, struct notice *notice)
{
	if (!notice->waiting)
		return;
	notice->waiting = false;
	TAILQ_REMOVE(&outbox->waiting, notice, link);
}

bool outbox_holds(const struct outbox *outbox, const struct notice *notice)
{
	return notice->waiting ||
	       (notice->serial && outbox->written - notice->serial < ring_untaken(&outbox->ring));
}
