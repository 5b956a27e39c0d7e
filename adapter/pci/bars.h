/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What an access to one of the function's BARs does, whichever front end has brought it. */
#ifndef QPRNIC_PCI_BARS_H
#define QPRNIC_PCI_BARS_H

#include "pci/function.h"

enum {
	MSIX_VECTORS = QPRNIC_MAX_NQS + 1,
	DEVICE_MEMORY_SIZE = 128 << 10,
};

struct bar_access {
	unsigned int bar;
	uint64_t offset;
	void *data;
	size_t count;
	bool is_write;
};

/* Zero if the function has no such BAR. */
size_t bar_size(unsigned int bar);
/* Returns false, and does nothing, unless all of the access is within a BAR. */
bool bar_access(struct function *function, const struct bar_access *access);

#endif
