// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The card's DMA operations, which put pages into the window and take them out. */
#include "slot.h"

#include <linux/dma-map-ops.h>
#include <linux/scatterlist.h>

static struct slot *slot_of_device(struct device *dev)
{
	return slot_of_bus(to_pci_dev(dev)->bus);
}

static dma_addr_t map_ram(struct device *dev, phys_addr_t start, size_t size)
{
	int err = slot_window_add(slot_of_device(dev), start, size, GFP_ATOMIC);

	return err ? DMA_MAPPING_ERROR : start;
}

#ifdef SLOT_HAS_MAP_PHYS
static dma_addr_t map_phys(struct device *dev, phys_addr_t start, size_t size,
			   enum dma_data_direction direction, unsigned long attrs)
{
	/* The window is cached, which another device's registers must not be. */
	return attrs & DMA_ATTR_MMIO ? DMA_MAPPING_ERROR : map_ram(dev, start, size);
}
#else
static dma_addr_t map_page(struct device *dev, struct page *page, unsigned long offset, size_t size,
			   enum dma_data_direction direction, unsigned long attrs)
{
	return map_ram(dev, page_to_phys(page) + offset, size);
}
#endif

static void unmap(struct device *dev, dma_addr_t bus, size_t size,
		  enum dma_data_direction direction, unsigned long attrs)
{
	slot_window_remove(slot_of_device(dev), bus, size);
}

static void unmap_sg(struct device *dev, struct scatterlist *list, int count,
		     enum dma_data_direction direction, unsigned long attrs)
{
	struct scatterlist *entry;
	int i;

	for_each_sg(list, entry, count, i)
		slot_window_remove(slot_of_device(dev), sg_dma_address(entry), sg_dma_len(entry));
}

static int map_sg(struct device *dev, struct scatterlist *list, int count,
		  enum dma_data_direction direction, unsigned long attrs)
{
	struct scatterlist *entry;
	int i, err;

	for_each_sg(list, entry, count, i) {
		err = slot_window_add(slot_of_device(dev), sg_phys(entry), entry->length,
				      GFP_ATOMIC);
		if (err) {
			unmap_sg(dev, list, i, direction, attrs);
			return err;
		}
		sg_dma_address(entry) = sg_phys(entry);
		sg_dma_len(entry) = entry->length;
	}
	return count;
}

static void *alloc_coherent(struct device *dev, size_t size, dma_addr_t *bus, gfp_t gfp,
			    unsigned long attrs)
{
	void *memory = alloc_pages_exact(size, gfp | __GFP_ZERO);

	if (!memory)
		return NULL;
	*bus = virt_to_phys(memory);
	if (!slot_window_add(slot_of_device(dev), *bus, size, gfp))
		return memory;
	free_pages_exact(memory, size);
	return NULL;
}

static void free_coherent(struct device *dev, size_t size, void *memory, dma_addr_t bus,
			  unsigned long attrs)
{
	slot_window_remove(slot_of_device(dev), bus, size);
	slot_window_free_later(slot_of_device(dev), memory, size);
}

const struct dma_map_ops slot_dma_ops = {
	.alloc = alloc_coherent,
	.free = free_coherent,
#ifdef SLOT_HAS_MAP_PHYS
	.map_phys = map_phys,
	.unmap_phys = unmap,
#else
	.map_page = map_page,
	.unmap_page = unmap,
#endif
	.map_sg = map_sg,
	.unmap_sg = unmap_sg,
};
