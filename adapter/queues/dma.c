// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queues/dma.h"

#include "base/util.h"

bool dma_add_region(struct dma *dma, uint64_t start, uint64_t size, void *data)
{
	unsigned int place = dma->count;

	if (dma->count == MAX_DMA_REGIONS)
		return false;
	/* Largest first, since that is where most searches end. */
	for (; place && dma->regions[place - 1].size < size; place--)
		dma->regions[place] = dma->regions[place - 1];
	dma->regions[place] = (struct dma_region){ .start = start, .size = size, .data = data };
	dma->count++;
	return true;
}

bool dma_remove_region(struct dma *dma, uint64_t start)
{
	for (unsigned int i = 0; i < dma->count; i++) {
		struct dma_region *region = &dma->regions[i];
		bool pinned = region->pinned;

		if (region->start != start)
			continue;
		memmove(region, region + 1, (--dma->count - i) * sizeof(*region));
		return pinned;
	}
	return false;
}

void dma_unpin_all(struct dma *dma)
{
	for (unsigned int i = 0; i < dma->count; i++)
		dma->regions[i].pinned = false;
}

static const struct dma_region *find_region(const struct dma *dma, uint64_t addr, uint64_t length)
{
	for (unsigned int i = 0; i < dma->count; i++) {
		const struct dma_region *region = &dma->regions[i];
		uint64_t offset = addr - region->start;

		if (offset < region->size)
			return length <= region->size - offset ? region : NULL;
	}
	return NULL;
}

void *dma_translate(const struct dma *dma, uint64_t addr, uint64_t length)
{
	const struct dma_region *region = find_region(dma, addr, length);

	return region ? region->data + (addr - region->start) : NULL;
}

void *dma_pin(struct dma *dma, uint64_t addr, uint64_t length)
{
	const struct dma_region *region = find_region(dma, addr, length);

	if (!region || addr % sizeof(uint64_t))
		return NULL;
	dma->regions[region - dma->regions].pinned = true;
	return region->data + (addr - region->start);
}

bool page_list_valid(const struct qprnic_page_list *list)
{
	return list->levels <= 2 && list->page_shift >= QPRNIC_MIN_PAGE_SHIFT &&
	       list->page_shift <= QPRNIC_MAX_PAGE_SHIFT;
}

/* Replaces the address of a table with that table's entry. */
static bool follow(const struct dma *dma, uint64_t *addr, uint64_t index)
{
	const uint64_t *entry = dma_translate(dma, *addr + index * sizeof(*entry), sizeof(*entry));

	if (!entry || *addr % sizeof(*entry))
		return false;
	*addr = __atomic_load_n(entry, __ATOMIC_RELAXED);
	return true;
}

static bool bus_address(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
			uint64_t *addr)
{
	uint64_t page_mask = (UINT64_C(1) << list->page_shift) - 1;
	uint64_t page = offset >> list->page_shift;

	*addr = list->addr;
	if (list->levels == 0) {
		*addr += offset;
		return true;
	}
	if (list->levels == 2) {
		if (!follow(dma, addr, page >> QPRNIC_LEAF_SHIFT))
			return false;
		page %= 1 << QPRNIC_LEAF_SHIFT;
	}
	if (!follow(dma, addr, page) || (*addr & page_mask))
		return false;
	*addr += offset & page_mask;
	return true;
}

void *page_list_translate(const struct dma *dma, const struct qprnic_page_list *list,
			  uint64_t offset, uint64_t length)
{
	uint64_t addr;

	return bus_address(dma, list, offset, &addr) ? dma_translate(dma, addr, length) : NULL;
}

void *page_list_pin(struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		    uint64_t length)
{
	uint64_t addr;

	return bus_address(dma, list, offset, &addr) ? dma_pin(dma, addr, length) : NULL;
}

bool page_list_map(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		   uint64_t length, struct pieces *pieces)
{
	uint64_t page_size = UINT64_C(1) << list->page_shift;

	while (length) {
		uint64_t in_page = page_size - (offset & (page_size - 1));
		uint64_t run = list->levels ? MIN(length, in_page) : length;
		void *data = page_list_translate(dma, list, offset, run);

		if (!data || !pieces_add(pieces, data, run))
			return false;
		offset += run;
		length -= run;
	}
	return true;
}
