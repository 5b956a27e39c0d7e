/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The driver's part of on-demand paging, for the data of a testbed. */
#ifndef QPRNIC_FUZZ_PAGER_H
#define QPRNIC_FUZZ_PAGER_H

#include "support/testbed.h"

/* Answers the faults so far. If it serves them, each gets its first page alone. Returns how many. */
unsigned int pager_answer(struct side *side, enum qprnic_page_fault_result result);
void pager_evict(struct side *side, uint32_t page);

#endif
