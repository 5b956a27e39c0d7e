/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Copying with streaming stores, which bypass the cache and need not read what they replace. */
#ifndef QPRNIC_BASE_STREAMING_H
#define QPRNIC_BASE_STREAMING_H

#include <stddef.h>
#include <stdint.h>

/* As memmove(). @next is where the next copy reads; it is fetched ahead, and need not be valid. */
void streaming_copy(uint8_t *to, const uint8_t *from, size_t length, const uint8_t *next);
/* Orders those copies before later stores, which a release alone does not. */
void streaming_fence(void);

#endif
