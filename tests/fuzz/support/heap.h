/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The adapter's allocations, which fail on demand. The test's own never do. */
#ifndef QPRNIC_FUZZ_HEAP_H
#define QPRNIC_FUZZ_HEAP_H

#include <stdbool.h>

/* After @granted more allocations have succeeded, the next @refused fail. */
void heap_run_short(unsigned int granted, unsigned int refused);
/* Ends the shortage. Says whether any allocation met it. */
bool heap_recover(void);

#endif
