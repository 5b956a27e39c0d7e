// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/table.h"

#include <stdlib.h>

bool table_add(struct table *table, uint32_t number, void *object)
{
	struct table_leaf **leaf = &table->leaves[number >> TABLE_LEAF_SHIFT];

	if (!*leaf)
		*leaf = calloc(1, sizeof(**leaf));
	if (!*leaf)
		return false;
	(*leaf)->objects[number % TABLE_LEAF_SIZE] = object;
	(*leaf)->used++;
	table->used++;
	return true;
}

void table_remove(struct table *table, uint32_t number)
{
	struct table_leaf **leaf = &table->leaves[number >> TABLE_LEAF_SHIFT];

	(*leaf)->objects[number % TABLE_LEAF_SIZE] = NULL;
	table->used--;
	if (--(*leaf)->used == 0) {
		free(*leaf);
		*leaf = NULL;
	}
}

void *table_next(const struct table *table, uint32_t *number)
{
	for (; *number < TABLE_CAPACITY; ++*number) {
		void *object = table_get(table, *number);

		if (object)
			return object;
		if (!table->leaves[*number >> TABLE_LEAF_SHIFT])
			*number |= TABLE_LEAF_SIZE - 1;
	}
	return NULL;
}
