/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Small helpers that every layer uses. */
#ifndef QPRNIC_BASE_UTIL_H
#define QPRNIC_BASE_UTIL_H

#include <stddef.h>
#include <sys/param.h>

/* Descriptors in guest memory are little-endian, and are used as they are. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "qprnicd needs a little-endian host");

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
/* For the path of every request, where the compiler's own choice was measured to be slower. */
#define always_inline inline __attribute__((__always_inline__))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#endif
