/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The adapter's half of the ring protocol. */
#ifndef QPRNIC_CORE_RING_H
#define QPRNIC_CORE_RING_H

#include "core/dma.h"
#include "qprnic_cmd.h"
#include "qprnic_ring.h"

struct ring {
	const struct dma *dma;
	struct qprnic_page_list pages;
	struct qprnic_ring_control *control;
	uint32_t index;	     /* ours: the copy in guest memory is never read back */
	uint32_t host_index; /* the last sound value that the guest gave */
	uint32_t arm;	     /* the request for a notification that was last answered */
	struct qprnic_ring_shape shape;
	bool watching;
};

struct ring_limits {
	uint32_t max_depth;
	uint8_t min_stride_shift;
	uint8_t max_stride_shift;
};

enum qprnic_cmd_status ring_open(struct ring *ring, struct dma *dma,
				 const struct qprnic_ring_desc *desc, struct ring_limits limits);

/* For a queue that its QP does not have. It stays empty. */
void ring_open_absent(struct ring *ring);

/* NULL if the guest's page list leads nowhere. */
void *ring_entry(const struct ring *ring, uint32_t index);

/* The guest's index as it stands in the guest's memory, and so not yet checked. */
static inline uint32_t ring_read_host_index(const struct ring *ring)
{
	return qprnic_load_acquire(&ring->control->host_index);
}

static inline void ring_publish(struct ring *ring)
{
	qprnic_store_release(&ring->control->adapter_index, ring->index);
}

/* Rings that the guest fills. Reads its index; false if that went back or past the depth. */
bool ring_refresh(struct ring *ring);
/* Drops all that the guest has posted, whatever its index says. */
void ring_skip_all(struct ring *ring);

static inline uint32_t ring_posted(const struct ring *ring)
{
	return ring->host_index - ring->index;
}

/* Rings that we fill: the entries that the guest has yet to take. Nonsense reads as full. */
uint32_t ring_untaken(const struct ring *ring);

static inline bool ring_full(const struct ring *ring)
{
	return ring_untaken(ring) == qprnic_ring_depth(ring->shape);
}

void ring_watch(struct ring *ring);
/* Asks for a doorbell. The guest's index must be read once more afterwards. */
void ring_unwatch(struct ring *ring);
/* Unwatches a ring that the guest fills, unless it has just posted: then says false. */
bool ring_rest(struct ring *ring);

/* Call after publishing. True once for each time that the guest has armed the ring. */
bool ring_take_arm(struct ring *ring);

#endif
