// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "qplib_mem.h"

int qplib_buffer_alloc(struct device *dev, struct qplib_buffer *buffer, size_t size)
{
	buffer->size = size;
	buffer->cpu = dma_alloc_coherent(dev, size, &buffer->bus, GFP_KERNEL);
	return buffer->cpu ? 0 : -ENOMEM;
}

void qplib_buffer_free(struct device *dev, struct qplib_buffer *buffer)
{
	if (buffer->cpu)
		dma_free_coherent(dev, buffer->size, buffer->cpu, buffer->bus);
	buffer->cpu = NULL;
}

static int alloc_leaves(struct device *dev, struct qplib_pages *pages, size_t count)
{
	__le64 *root = pages->root.cpu;

	pages->leaves = kvcalloc(count, sizeof(*pages->leaves), GFP_KERNEL);
	if (!pages->leaves)
		return -ENOMEM;
	for (; pages->leaf_count < count; pages->leaf_count++) {
		struct qplib_buffer *leaf = &pages->leaves[pages->leaf_count];

		if (qplib_buffer_alloc(dev, leaf, QPLIB_TABLE_SIZE))
			return -ENOMEM;
		root[pages->leaf_count] = cpu_to_le64(leaf->bus);
	}
	return 0;
}

int qplib_pages_alloc(struct device *dev, struct qplib_pages *pages, size_t count, u8 page_shift)
{
	size_t leaves = count > QPLIB_TABLE_ENTRIES ? DIV_ROUND_UP(count, QPLIB_TABLE_ENTRIES) : 0;
	int err;

	*pages = (struct qplib_pages){ .desc.page_shift = page_shift, .count = count };
	if (count <= 1)
		return 0;

	err = qplib_buffer_alloc(dev, &pages->root, (leaves ?: count) * sizeof(__le64));
	if (!err && leaves)
		err = alloc_leaves(dev, pages, leaves);
	if (err) {
		qplib_pages_free(dev, pages);
		return err;
	}
	pages->desc.addr = cpu_to_le64(pages->root.bus);
	pages->desc.levels = leaves ? 2 : 1;
	return 0;
}

void qplib_pages_set(struct qplib_pages *pages, size_t index, dma_addr_t bus)
{
	__le64 *entry = &pages->desc.addr;

	if (pages->leaves)
		entry = (__le64 *)pages->leaves[index / QPLIB_TABLE_ENTRIES].cpu +
			index % QPLIB_TABLE_ENTRIES;
	else if (pages->root.cpu)
		entry = (__le64 *)pages->root.cpu + index;
	*entry = cpu_to_le64(bus);
}

void qplib_pages_free(struct device *dev, struct qplib_pages *pages)
{
	while (pages->leaf_count)
		qplib_buffer_free(dev, &pages->leaves[--pages->leaf_count]);
	kvfree(pages->leaves);
	pages->leaves = NULL;
	qplib_buffer_free(dev, &pages->root);
}

/* Allocates page by page, since the largest CQ is too large for one contiguous allocation. */
static int alloc_chunks(struct device *dev, struct qplib_ring_mem *mem, u32 count)
{
	mem->chunks = kvcalloc(count, sizeof(*mem->chunks), GFP_KERNEL);
	mem->chunk_bus = kvcalloc(count, sizeof(*mem->chunk_bus), GFP_KERNEL);
	if (!mem->chunks || !mem->chunk_bus)
		return -ENOMEM;
	for (; mem->chunk_count < count; mem->chunk_count++) {
		u32 i = mem->chunk_count;

		mem->chunks[i] = dma_alloc_coherent(dev, PAGE_SIZE, &mem->chunk_bus[i], GFP_KERNEL);
		if (!mem->chunks[i])
			return -ENOMEM;
		qplib_pages_set(&mem->pages, i, mem->chunk_bus[i]);
	}
	return 0;
}

int qplib_ring_alloc(struct device *dev, struct qplib_ring_mem *mem, struct qprnic_ring *ring,
		     struct qprnic_ring_shape shape)
{
	u32 count = DIV_ROUND_UP(qprnic_ring_size(shape), PAGE_SIZE);
	int err;

	*mem = (struct qplib_ring_mem){ .shape = shape };
	err = qplib_pages_alloc(dev, &mem->pages, count, PAGE_SHIFT);
	if (!err)
		err = alloc_chunks(dev, mem, count);
	if (err) {
		qplib_ring_free(dev, mem);
		return err;
	}
	qprnic_ring_init(ring, shape, mem->chunks, PAGE_SHIFT);
	return 0;
}

void qplib_ring_free(struct device *dev, struct qplib_ring_mem *mem)
{
	while (mem->chunk_count) {
		u32 i = --mem->chunk_count;

		dma_free_coherent(dev, PAGE_SIZE, mem->chunks[i], mem->chunk_bus[i]);
	}
	kvfree(mem->chunk_bus);
	kvfree(mem->chunks);
	mem->chunk_bus = NULL;
	mem->chunks = NULL;
	qplib_pages_free(dev, &mem->pages);
}
