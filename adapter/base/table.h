/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Objects by number. Memory follows the numbers in use, not the highest one allowed. */
#ifndef QPRNIC_BASE_TABLE_H
#define QPRNIC_BASE_TABLE_H

#include <stdbool.h>
#include <stdint.h>

enum {
	TABLE_LEAF_SHIFT = 9,
	TABLE_LEAF_SIZE = 1 << TABLE_LEAF_SHIFT,
	TABLE_CAPACITY = 1 << 18,
};

struct table_leaf {
	uint32_t used;
	void *objects[TABLE_LEAF_SIZE];
};

struct table {
	struct table_leaf *leaves[TABLE_CAPACITY / TABLE_LEAF_SIZE];
	uint32_t used;
};

static inline void *table_get(const struct table *table, uint32_t number)
{
	const struct table_leaf *leaf =
		number < TABLE_CAPACITY ? table->leaves[number >> TABLE_LEAF_SHIFT] : 0;

	return leaf ? leaf->objects[number % TABLE_LEAF_SIZE] : 0;
}

/* The number must be free and below TABLE_CAPACITY. Fails only for want of memory. */
bool table_add(struct table *table, uint32_t number, void *object);
void table_remove(struct table *table, uint32_t number);

/* The first object at or after *number, which is set to where it was found. */
void *table_next(const struct table *table, uint32_t *number);

/* The body may remove the object. */
#define table_for_each(table, object) \
	for (uint32_t at_ = 0; ((object) = table_next(table, &at_)); at_++)

#endif
