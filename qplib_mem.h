/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Memory that the adapter reaches by DMA: buffers, page lists and rings. */
#ifndef QPRNIC_QPLIB_MEM_H
#define QPRNIC_QPLIB_MEM_H

#include <linux/device.h>

#include "include/qprnic_ring.h"

/* One table of a multi-level page list. */
#define QPLIB_TABLE_ENTRIES	BIT(QPRNIC_LEAF_SHIFT)
#define QPLIB_TABLE_SIZE	(QPLIB_TABLE_ENTRIES * sizeof(__le64))

struct qplib_buffer {
	void *cpu;
	dma_addr_t bus;
	size_t size;
};

/* The tables behind a struct qprnic_page_list. The pages themselves are the caller's. */
struct qplib_pages {
	struct qprnic_page_list desc;
	struct qplib_buffer root;
	struct qplib_buffer *leaves;
	size_t leaf_count;
	size_t count;	/* of the pages */
};

/* A ring's memory. A user ring has no @chunks, since its pages are pinned instead. */
struct qplib_ring_mem {
	struct qprnic_ring_shape shape;
	struct qplib_pages pages;
	void **chunks;
	dma_addr_t *chunk_bus;
	u32 chunk_count;
};

/* Each free function also accepts a zeroed structure. */
int qplib_buffer_alloc(struct device *dev, struct qplib_buffer *buffer, size_t size);
void qplib_buffer_free(struct device *dev, struct qplib_buffer *buffer);

int qplib_pages_alloc(struct device *dev, struct qplib_pages *pages, size_t count, u8 page_shift);
void qplib_pages_set(struct qplib_pages *pages, size_t index, dma_addr_t bus);
void qplib_pages_free(struct device *dev, struct qplib_pages *pages);

int qplib_ring_alloc(struct device *dev, struct qplib_ring_mem *mem, struct qprnic_ring *ring,
		     struct qprnic_ring_shape shape);
void qplib_ring_free(struct device *dev, struct qplib_ring_mem *mem);

/* Empties a ring that the adapter is not using. */
static inline void qplib_ring_reset(struct qprnic_ring *ring)
{
	memset(ring->control, 0, sizeof(*ring->control));
	ring->index = 0;
}

/* Whether the adapter has added entries. This reads only the control block, so needs no lock. */
static inline bool qplib_ring_pending(const struct qprnic_ring *ring)
{
	return qprnic_ring_adapter_index(ring) != qprnic_load_acquire(&ring->control->host_index);
}

static inline struct qprnic_ring_desc qplib_ring_desc(const struct qplib_ring_mem *mem)
{
	return (struct qprnic_ring_desc){
		.pages = mem->pages.desc,
		.depth_shift = mem->shape.depth_shift,
		.stride_shift = mem->shape.stride_shift,
	};
}

#endif
