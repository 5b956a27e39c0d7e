/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Parts of a sentence. They are values, so that a call can stand among printf()'s arguments. */
#ifndef QPRNIC_OBSERVERS_SHORT_TEXT_H
#define QPRNIC_OBSERVERS_SHORT_TEXT_H

#include <stdarg.h>
#include <stdint.h>

/* It may hold a name that a guest chose, so pass it through base/text.h before showing it. */
struct short_text {
	char text[160];
};

/* Each cuts what does not fit. */
struct short_text text_of(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
struct short_text text_from(const char *format, va_list arguments)
	__attribute__((cold, format(printf, 1, 0)));

struct short_text duration_text(uint64_t nanoseconds);
/* The time that has passed since that reading of clock_now(). */
struct short_text age_text(uint64_t time);
/* Of 16 bytes, in which an IPv4 address is mapped. */
struct short_text address_text(const void *address);
struct short_text mac_text(const uint8_t *mac);

#endif
