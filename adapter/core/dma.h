/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The one checked translation from a guest's bus addresses to our own. */
#ifndef QPRNIC_CORE_DMA_H
#define QPRNIC_CORE_DMA_H

#include "base/pieces.h"
#include "qprnic_hw.h"

enum {
	MAX_DMA_REGIONS = 64
};

struct dma_region {
	uint64_t start;
	uint64_t size;
	uint8_t *data;
	bool pinned; /* a pointer into it is being kept */
};

struct dma {
	unsigned int count;
	struct dma_region regions[MAX_DMA_REGIONS];
};

bool dma_add_region(struct dma *dma, uint64_t start, uint64_t size, void *data);
/* Says whether the region was pinned. If so, its users must stop before it is unmapped. */
bool dma_remove_region(struct dma *dma, uint64_t start);
void dma_unpin_all(struct dma *dma);

/* NULL unless all of the range is in one region. The pointer lasts for this turn. */
void *dma_translate(const struct dma *dma, uint64_t addr, uint64_t length);
/* The same for an aligned structure, whose pointer lasts until the adapter stops. */
void *dma_pin(struct dma *dma, uint64_t addr, uint64_t length);

bool page_list_valid(const struct qprnic_page_list *list);
/* The range must not cross a page. The tables stay in guest memory, and are read each time. */
void *page_list_translate(const struct dma *dma, const struct qprnic_page_list *list,
			  uint64_t offset, uint64_t length);
void *page_list_pin(struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		    uint64_t length);
bool page_list_map(const struct dma *dma, const struct qprnic_page_list *list, uint64_t offset,
		   uint64_t length, struct pieces *pieces);

enum table_walk {
	WALK_DONE,
	WALK_ABSENT,
	WALK_BAD_ADDRESS, /* an entry leads out of the guest's memory */
};

/* For an on-demand MR. Each page must have the @flags; @pieces end before one that has not. */
bool page_table_valid(const struct qprnic_page_list *table);
enum table_walk page_table_map(const struct dma *dma, const struct qprnic_page_list *table,
			       uint64_t offset, uint64_t length, uint64_t flags,
			       struct pieces *pieces);

#endif
