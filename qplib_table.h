/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The tables that lead to the leaves of an on-demand MR. Each exists only while it has an entry. */
#ifndef QPRNIC_QPLIB_TABLE_H
#define QPRNIC_QPLIB_TABLE_H

#include "qplib_cmd.h"

#define QPLIB_TABLE_ENTRIES	BIT(QPRNIC_LEAF_SHIFT)
#define QPLIB_TABLE_SIZE	(QPLIB_TABLE_ENTRIES * sizeof(__le64))

/* The caller serialises changes. */
struct qplib_tables {
	struct qplib *hw;
	struct qprnic_page_list desc;
	struct xarray all;
};

int qplib_tables_init(struct qplib *hw, struct qplib_tables *tables, u64 leaves);
/* The adapter must have finished with the MR. */
void qplib_tables_free(struct qplib_tables *tables);

int qplib_tables_link(struct qplib_tables *tables, unsigned long leaf, dma_addr_t bus);
/* Afterwards the adapter has finished with the leaf. */
void qplib_tables_unlink(struct qplib_tables *tables, unsigned long leaf);

#endif
