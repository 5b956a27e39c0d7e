/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Ring arithmetic, and the host's half of the ring protocol. */
#ifndef QPRNIC_RING_H
#define QPRNIC_RING_H

#include "qprnic_hw.h"

/*
 * A ring has 2^depth_shift entries of 2^stride_shift bytes, then its control
 * block. Nothing crosses a 4 KiB page, since each is aligned to its own size.
 */
struct qprnic_ring_shape {
	__u8 depth_shift;
	__u8 stride_shift;
};

static inline __u32 qprnic_ring_depth(struct qprnic_ring_shape shape)
{
	return 1U << shape.depth_shift;
}

static inline __u32 qprnic_ring_stride(struct qprnic_ring_shape shape)
{
	return 1U << shape.stride_shift;
}

static inline __u32 qprnic_ring_slot(struct qprnic_ring_shape shape, __u32 index)
{
	return index & (qprnic_ring_depth(shape) - 1);
}

static inline __u32 qprnic_ring_offset(struct qprnic_ring_shape shape, __u32 index)
{
	return qprnic_ring_slot(shape, index) << shape.stride_shift;
}

static inline __u32 qprnic_ring_control_offset(struct qprnic_ring_shape shape)
{
	__u32 entries = qprnic_ring_depth(shape) << shape.stride_shift;

	return entries > sizeof(struct qprnic_ring_control) ?
	       entries : sizeof(struct qprnic_ring_control);
}

static inline __u32 qprnic_ring_size(struct qprnic_ring_shape shape)
{
	return qprnic_ring_control_offset(shape) + sizeof(struct qprnic_ring_control);
}

/* The base-2 logarithm of @count, rounded up, and at least @least. */
static inline __u8 qprnic_shift_for(__u32 count, __u8 least)
{
	__u8 shift = least;

	while ((1ULL << shift) < count)
		shift++;
	return shift;
}

static inline struct qprnic_ring_shape qprnic_shape(__u32 entries, __u8 stride_shift)
{
	return (struct qprnic_ring_shape){ qprnic_shift_for(entries, 0), stride_shift };
}

static inline struct qprnic_ring_shape qprnic_sq_shape(__u32 wrs, __u32 sges, __u32 inline_bytes)
{
	__u32 payload = sges * sizeof(struct qprnic_sge);

	if (payload < inline_bytes)
		payload = inline_bytes;
	return qprnic_shape(wrs, qprnic_shift_for(sizeof(struct qprnic_send_wqe) + payload,
						  QPRNIC_MIN_SQ_STRIDE_SHIFT));
}

static inline struct qprnic_ring_shape qprnic_rq_shape(__u32 wrs, __u32 sges)
{
	__u32 size = sizeof(struct qprnic_recv_wqe) + sges * sizeof(struct qprnic_sge);

	return qprnic_shape(wrs, qprnic_shift_for(size, QPRNIC_MIN_RQ_STRIDE_SHIFT));
}

static inline __u32 qprnic_sges_in(__u32 bytes)
{
	__u32 sges = bytes / sizeof(struct qprnic_sge);

	return sges < QPRNIC_MAX_SGES ? sges : QPRNIC_MAX_SGES;
}

static inline __u32 qprnic_sq_max_inline(struct qprnic_ring_shape shape)
{
	return qprnic_ring_stride(shape) - sizeof(struct qprnic_send_wqe);
}

static inline __u32 qprnic_sq_max_sges(struct qprnic_ring_shape shape)
{
	return qprnic_sges_in(qprnic_sq_max_inline(shape));
}

static inline __u32 qprnic_rq_max_sges(struct qprnic_ring_shape shape)
{
	return qprnic_sges_in(qprnic_ring_stride(shape) - sizeof(struct qprnic_recv_wqe));
}

/**
 * struct qprnic_ring - a ring as the driver and the provider see it
 * @chunks: the ring's memory, in pieces of 2^@chunk_shift bytes
 * @control: the control block, within that memory
 * @index: the next entry that the host fills or takes; the adapter sees it once published
 * @shape: depth and stride
 * @chunk_shift: see @chunks
 */
struct qprnic_ring {
	void **chunks;
	struct qprnic_ring_control *control;
	__u32 index;
	struct qprnic_ring_shape shape;
	__u8 chunk_shift;
};

static inline void *qprnic_ring_at(const struct qprnic_ring *ring, __u32 offset)
{
	return (__u8 *)ring->chunks[offset >> ring->chunk_shift] +
	       (offset & ((1U << ring->chunk_shift) - 1));
}

static inline void *qprnic_ring_entry(const struct qprnic_ring *ring, __u32 index)
{
	return qprnic_ring_at(ring, qprnic_ring_offset(ring->shape, index));
}

static inline void qprnic_ring_init(struct qprnic_ring *ring, struct qprnic_ring_shape shape,
				    void **chunks, __u8 chunk_shift)
{
	ring->chunks = chunks;
	ring->chunk_shift = chunk_shift;
	ring->shape = shape;
	ring->index = 0;
	ring->control = qprnic_ring_at(ring, qprnic_ring_control_offset(shape));
}

static inline __u32 qprnic_ring_adapter_index(const struct qprnic_ring *ring)
{
	return qprnic_load_acquire(&ring->control->adapter_index);
}

/* Entries to take from a ring that the adapter fills. A nonsense index gives none. */
static inline __u32 qprnic_ring_ready(const struct qprnic_ring *ring)
{
	__u32 ready = qprnic_ring_adapter_index(ring) - ring->index;

	return ready <= qprnic_ring_depth(ring->shape) ? ready : 0;
}

static inline void qprnic_ring_publish(struct qprnic_ring *ring)
{
	qprnic_store_release(&ring->control->host_index, ring->index);
}

/*
 * Call after publishing. The adapter clears its flag, fences and reads the index
 * once more, so either it sees the new index or we see that it needs waking.
 */
static inline bool qprnic_ring_needs_doorbell(const struct qprnic_ring *ring)
{
	qprnic_mb();
	return !qprnic_load_acquire(&ring->control->watching);
}

/* Asks for one notification. Look at the ring again afterwards: earlier entries bring none. */
static inline void qprnic_ring_arm(struct qprnic_ring *ring, bool solicited_only)
{
	__le32 *arm = solicited_only ? &ring->control->arm_solicited : &ring->control->arm;

	qprnic_store_release(arm, qprnic_load_acquire(arm) + 1);
	qprnic_mb();
}

#endif
