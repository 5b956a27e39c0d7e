/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The upper levels of an on-demand MR's page table. A table exists only while it has an entry. */
#ifndef QPRNIC_QPLIB_TABLE_H
#define QPRNIC_QPLIB_TABLE_H

#include "qplib_cmd.h"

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
/* When this returns, the adapter no longer reads the leaf. */
void qplib_tables_unlink(struct qplib_tables *tables, unsigned long leaf);

#endif
