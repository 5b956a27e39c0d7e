// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/ring.h"

enum {
	MAX_DEPTH_SHIFT = 20
};

static bool shape_valid(struct qprnic_ring_shape shape, struct ring_limits limits)
{
	return shape.depth_shift <= MAX_DEPTH_SHIFT &&
	       qprnic_ring_depth(shape) <= limits.max_depth &&
	       shape.stride_shift >= limits.min_stride_shift &&
	       shape.stride_shift <= limits.max_stride_shift;
}

enum qprnic_cmd_status ring_open(struct ring *ring, struct dma *dma,
				 const struct qprnic_ring_desc *desc, struct ring_limits limits)
{
	struct qprnic_ring_shape shape = { desc->depth_shift, desc->stride_shift };
	struct qprnic_ring_control *control;

	if (!shape_valid(shape, limits) || !page_list_valid(&desc->pages))
		return QPRNIC_CMD_BAD_PARAMETER;
	control = page_list_pin(dma, &desc->pages, qprnic_ring_control_offset(shape),
				sizeof(*control));
	if (!control || !page_list_translate(dma, &desc->pages, 0, qprnic_ring_stride(shape)))
		return QPRNIC_CMD_BAD_MEMORY;
	*ring = (struct ring){
		.dma = dma, .pages = desc->pages, .control = control, .shape = shape
	};
	return QPRNIC_CMD_OK;
}

void ring_open_absent(struct ring *ring)
{
	/* Nobody posts here, and nobody reads what we publish. */
	static struct qprnic_ring_control nowhere;

	*ring = (struct ring){ .control = &nowhere };
}

void *ring_entry(const struct ring *ring, uint32_t index)
{
	return page_list_translate(ring->dma, &ring->pages, qprnic_ring_offset(ring->shape, index),
				   qprnic_ring_stride(ring->shape));
}

bool ring_refresh(struct ring *ring)
{
	uint32_t posted = ring_read_host_index(ring) - ring->index;

	if (posted > qprnic_ring_depth(ring->shape) || posted < ring_posted(ring))
		return false;
	ring->host_index = ring->index + posted;
	return true;
}

void ring_skip_all(struct ring *ring)
{
	ring->host_index = ring_read_host_index(ring);
	ring->index = ring->host_index;
	ring_publish(ring);
}

uint32_t ring_untaken(const struct ring *ring)
{
	uint32_t untaken = ring->index - ring_read_host_index(ring);
	uint32_t depth = qprnic_ring_depth(ring->shape);

	return untaken < depth ? untaken : depth;
}

void ring_watch(struct ring *ring)
{
	if (ring->watching)
		return;
	ring->watching = true;
	qprnic_store_release(&ring->control->watching, 1);
}

void ring_unwatch(struct ring *ring)
{
	if (!ring->watching)
		return;
	ring->watching = false;
	qprnic_store_release(&ring->control->watching, 0);
	/* Pairs with qprnic_ring_needs_doorbell(). */
	qprnic_mb();
}

bool ring_rest(struct ring *ring)
{
	uint32_t known = ring->host_index;

	ring_unwatch(ring);
	if (!ring_refresh(ring) || ring->host_index == known)
		return true;
	ring_watch(ring);
	return false;
}

bool ring_take_arm(struct ring *ring)
{
	uint32_t answered = ring->arm;

	/*
	 * Pairs with qprnic_ring_arm(): the guest sees the entry, or we see the request.
	 * Each completion comes here, and qprnic_mb() is a slower fence for the sake of guests.
	 */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	ring->arm = qprnic_load_acquire(&ring->control->arm);
	return ring->arm != answered;
}
