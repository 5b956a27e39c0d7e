// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/dma.h"

#include "base/util.h"

#define LEAF_PAGES (UINT64_C(1) << QPRNIC_LEAF_SHIFT)
#define ENTRY_FLAGS ((uint64_t)(QPRNIC_PAGE_PRESENT | QPRNIC_PAGE_WRITABLE))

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

static bool region_holds(const struct dma_region *region, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - region->start;

	return offset < region->size && length <= region->size - offset;
}

static const struct dma_region *find_region(const struct dma *dma, uint64_t addr, uint64_t length)
{
	for (unsigned int i = 0; i < dma->count; i++)
		if (region_holds(&dma->regions[i], addr, length))
			return &dma->regions[i];
	return NULL;
}

void *dma_translate(const struct dma *dma, uint64_t addr, uint64_t length)
{
	const struct dma_region *region = dma->regions;

	/* A request needs about ten translations, and nearly all end in the largest region. */
	if (!dma->count || !region_holds(region, addr, length))
		region = find_region(dma, addr, length);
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

static uint64_t read_entry(const uint64_t *entry)
{
	return __atomic_load_n(entry, __ATOMIC_RELAXED);
}

/* NULL unless @count entries of the table, from @first on, are in guest memory. */
static const uint64_t *table_entries(const struct dma *dma, uint64_t table, uint64_t first,
				     uint64_t count)
{
	if (table % sizeof(uint64_t))
		return NULL;
	return dma_translate(dma, table + first * sizeof(uint64_t), count * sizeof(uint64_t));
}

/* The addresses of @count pages, which must lie in one leaf. The guest can still change them. */
static const uint64_t *leaf_entries(const struct dma *dma, const struct qprnic_page_list *list,
				    uint64_t page, uint64_t count)
{
	const uint64_t *leaf;

	if (list->levels == 1)
		return table_entries(dma, list->addr, page, count);
	leaf = table_entries(dma, list->addr, page / LEAF_PAGES, 1);
	return leaf ? table_entries(dma, read_entry(leaf), page % LEAF_PAGES, count) : NULL;
}

static bool bus_address(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
			uint64_t *addr)
{
	uint64_t page_mask = (UINT64_C(1) << list->page_shift) - 1;
	const uint64_t *entry;

	if (list->levels == 0) {
		*addr = list->addr + offset;
		return true;
	}
	entry = leaf_entries(dma, list, offset >> list->page_shift, 1);
	if (!entry)
		return false;
	*addr = read_entry(entry);
	if (*addr & page_mask)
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

static bool map_run(const struct dma *dma, uint64_t addr, uint64_t length, struct pieces *pieces)
{
	void *data = dma_translate(dma, addr, length);

	return data && pieces_add(pieces, data, length);
}

/* @region is that of the page before, which the caller's loop keeps in registers. */
static inline bool map_next_page(const struct dma *dma, struct dma_region *region, uint64_t addr,
				 uint64_t length, struct pieces *pieces)
{
	if (!region_holds(region, addr, length)) {
		const struct dma_region *found = find_region(dma, addr, length);

		if (!found)
			return false;
		*region = *found;
	}
	return pieces_add(pieces, region->data + (addr - region->start), length);
}

/* The range lies in one leaf, which is looked up once for all its pages. */
static bool map_pages(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		      uint64_t length, struct pieces *restrict pieces)
{
	uint64_t page_size = UINT64_C(1) << list->page_shift;
	uint64_t skip = offset & (page_size - 1);
	uint64_t count = ((skip + length - 1) >> list->page_shift) + 1;
	const uint64_t *entry = leaf_entries(dma, list, offset >> list->page_shift, count);
	struct dma_region region = {};

	for (; entry && length; entry++, skip = 0) {
		uint64_t run = MIN(length, page_size - skip);
		uint64_t addr = read_entry(entry);

		if ((addr & (page_size - 1)) ||
		    !map_next_page(dma, &region, addr + skip, run, pieces))
			return false;
		length -= run;
	}
	return !length;
}

static bool __attribute__((noinline)) map_leaves(const struct dma *dma,
						 const struct qprnic_page_list *list,
						 uint64_t offset, uint64_t length,
						 struct pieces *pieces)
{
	uint64_t leaf_bytes = LEAF_PAGES << list->page_shift;

	while (length) {
		uint64_t run = MIN(length, leaf_bytes - (offset & (leaf_bytes - 1)));

		if (!map_pages(dma, list, offset, run, pieces))
			return false;
		offset += run;
		length -= run;
	}
	return true;
}

bool page_list_map(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		   uint64_t length, struct pieces *pieces)
{
	uint64_t addr;

	if (!length)
		return true;
	/* Most small messages lie within one page, and need none of the loops. */
	if (list->levels && (offset ^ (offset + length - 1)) >> list->page_shift)
		return map_leaves(dma, list, offset, length, pieces);
	return bus_address(dma, list, offset, &addr) && map_run(dma, addr, length, pieces);
}

bool page_table_valid(const struct qprnic_page_list *table)
{
	return table->levels >= 1 && table->levels <= QPRNIC_MAX_TABLE_LEVELS &&
	       table->page_shift >= QPRNIC_MIN_PAGE_SHIFT &&
	       table->page_shift <= QPRNIC_MAX_PAGE_SHIFT;
}

static enum table_walk find_leaf(const struct dma *dma, const struct qprnic_page_list *table,
				 uint64_t page, uint64_t *leaf)
{
	if (page >> (table->levels * QPRNIC_LEAF_SHIFT))
		return WALK_ABSENT;
	*leaf = table->addr;
	for (unsigned int level = table->levels - 1; level; level--) {
		const uint64_t *entry = table_entries(
			dma, *leaf, (page >> (level * QPRNIC_LEAF_SHIFT)) % LEAF_PAGES, 1);

		if (!entry)
			return WALK_BAD_ADDRESS;
		*leaf = __atomic_load_n(entry, __ATOMIC_ACQUIRE);
		if (!(*leaf & QPRNIC_PAGE_PRESENT))
			return WALK_ABSENT;
		*leaf &= ~ENTRY_FLAGS;
	}
	return WALK_DONE;
}

enum table_walk page_table_map(const struct dma *dma, const struct qprnic_page_list *table,
			       uint64_t offset, uint64_t length, uint64_t flags,
			       struct pieces *restrict pieces)
{
	uint64_t page_size = UINT64_C(1) << table->page_shift;
	uint64_t page = offset >> table->page_shift;
	uint64_t skip = offset & (page_size - 1);
	const uint64_t *entries = NULL;
	struct dma_region region = {};

	for (; length; page++, skip = 0) {
		uint64_t run = MIN(length, page_size - skip);
		uint64_t addr;

		if (!entries || page % LEAF_PAGES == 0) {
			enum table_walk walk = find_leaf(dma, table, page, &addr);

			if (walk)
				return walk;
			entries = table_entries(dma, addr, 0, LEAF_PAGES);
		}
		if (!entries)
			return WALK_BAD_ADDRESS;
		addr = read_entry(&entries[page % LEAF_PAGES]);
		if (flags & ~addr)
			return WALK_ABSENT;
		addr &= ~ENTRY_FLAGS;
		if ((addr & (page_size - 1)) ||
		    !map_next_page(dma, &region, addr + skip, run, pieces))
			return WALK_BAD_ADDRESS;
		length -= run;
	}
	return WALK_DONE;
}
