/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Parts of a sentence. They are values, so that a call can stand among printf()'s arguments. */
#ifndef QPRNIC_BASE_PHRASE_H
#define QPRNIC_BASE_PHRASE_H

#include <stdarg.h>
#include <stdint.h>

/* Not yet safe to show: it may hold a name that a guest chose. */
struct phrase {
	char text[160];
};

/* Each cuts what does not fit. */
struct phrase phrase_of(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
struct phrase phrase_from(const char *format, va_list arguments)
	__attribute__((cold, format(printf, 1, 0)));

struct phrase phrase_duration(uint64_t nanoseconds);
/* The time that has passed since that reading of clock_now(). */
struct phrase phrase_since(uint64_t time);
/* Of 16 bytes, in which an IPv4 address is mapped. */
struct phrase phrase_address(const void *address);
struct phrase phrase_mac(const uint8_t *mac);

#endif
