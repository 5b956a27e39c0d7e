// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/heap.h"

#include <errno.h>
#include <stdlib.h>

static struct shortage {
	unsigned int granted;
	unsigned int refused;
	bool met;
} shortage;

void heap_run_short(unsigned int granted, unsigned int refused)
{
	shortage = (struct shortage){ .granted = granted, .refused = refused };
}

bool heap_recover(void)
{
	bool met = shortage.met;

	shortage = (struct shortage){};
	return met;
}

static bool refuses(void)
{
	if (shortage.granted) {
		shortage.granted--;
		return false;
	}
	if (!shortage.refused)
		return false;
	shortage.refused--;
	shortage.met = true;
	errno = ENOMEM;
	return true;
}

/* The Makefile turns the adapter's malloc(), calloc() and realloc() into these functions. */
void *heap_malloc(size_t size)
{
	return refuses() ? NULL : malloc(size);
}

void *heap_calloc(size_t count, size_t size)
{
	return refuses() ? NULL : calloc(count, size);
}

void *heap_realloc(void *block, size_t size)
{
	return refuses() ? NULL : realloc(block, size);
}
