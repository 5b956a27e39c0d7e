// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/slab.h>

#include "qplib_table.h"

struct table {
	struct qplib_buffer entries;
	u32 used;
};

/* A table's key in the xarray. Leaves are at level 0, and @index counts within a level. */
static unsigned long table_key(unsigned int level, unsigned long index)
{
	return index * QPRNIC_MAX_TABLE_LEVELS + level;
}

static void free_table(struct qplib_tables *tables, unsigned long key)
{
	struct table *table = xa_erase(&tables->all, key);

	qplib_buffer_free(tables->hw->dev, &table->entries);
	kfree(table);
}

static struct table *new_table(struct qplib_tables *tables, unsigned long key)
{
	struct table *table = kzalloc(sizeof(*table), GFP_KERNEL);

	if (!table || xa_insert(&tables->all, key, table, GFP_KERNEL)) {
		kfree(table);
		return NULL;
	}
	if (!qplib_buffer_alloc(tables->hw->dev, &table->entries, QPLIB_TABLE_SIZE))
		return table;
	free_table(tables, key);
	return NULL;
}

int qplib_tables_init(struct qplib *hw, struct qplib_tables *tables, u64 leaves)
{
	unsigned int top = max(DIV_ROUND_UP(order_base_2(leaves), QPRNIC_LEAF_SHIFT), 1);
	struct table *root;

	tables->hw = hw;
	xa_init(&tables->all);
	root = new_table(tables, table_key(top, 0));
	if (!root)
		return -ENOMEM;
	/* This extra use keeps the root from being freed with its last entry. */
	root->used = 1;
	tables->desc = (struct qprnic_page_list){
		.addr = cpu_to_le64(root->entries.bus),
		.levels = top + 1,
		.page_shift = PAGE_SHIFT,
	};
	return 0;
}

void qplib_tables_free(struct qplib_tables *tables)
{
	struct table *table;
	unsigned long key;

	xa_for_each(&tables->all, key, table)
		free_table(tables, key);
}

static void set_entry(struct table *table, unsigned long index, u64 entry)
{
	__le64 *entries = table->entries.cpu;

	WRITE_ONCE(entries[index % QPLIB_TABLE_ENTRIES], cpu_to_le64(entry));
}

static int link_at(struct qplib_tables *tables, unsigned int level, unsigned long index,
		   dma_addr_t bus)
{
	unsigned long above = index / QPLIB_TABLE_ENTRIES;
	unsigned long key = table_key(level + 1, above);
	struct table *parent = xa_load(&tables->all, key) ?: new_table(tables, key);

	if (!parent)
		return -ENOMEM;
	if (!parent->used && link_at(tables, level + 1, above, parent->entries.bus)) {
		free_table(tables, key);
		return -ENOMEM;
	}
	/* The adapter must find the new table zeroed. */
	dma_wmb();
	set_entry(parent, index, bus | QPRNIC_PAGE_PRESENT);
	parent->used++;
	return 0;
}

int qplib_tables_link(struct qplib_tables *tables, unsigned long leaf, dma_addr_t bus)
{
	return link_at(tables, 0, leaf, bus);
}

static void unlink_at(struct qplib_tables *tables, unsigned int level, unsigned long index)
{
	unsigned long above = index / QPLIB_TABLE_ENTRIES;
	unsigned long key = table_key(level + 1, above);
	struct table *parent = xa_load(&tables->all, key);

	set_entry(parent, index, 0);
	if (--parent->used) {
		qplib_invalidate(tables->hw);
		return;
	}
	unlink_at(tables, level + 1, above);
	free_table(tables, key);
}

void qplib_tables_unlink(struct qplib_tables *tables, unsigned long leaf)
{
	unlink_at(tables, 0, leaf);
}
