/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Users' bytes as text that is safe to show. A program sets LC_CTYPE to TEXT_LOCALE as it starts. */
#ifndef QPRNIC_BASE_TEXT_H
#define QPRNIC_BASE_TEXT_H

#include <stdarg.h>
#include <stdint.h>

#define TEXT_LOCALE "C.UTF-8"

struct qprnic_owner;

enum {
	MAX_TEXT = 1024
};

struct text {
	char bytes[MAX_TEXT];
};

/* Each writes a byte that is no part of a printable character as \xNN, and cuts what does not fit. */
struct text text_for_terminal(const char *raw);
struct text text_format(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0)));
/* This keeps ASCII's control characters, for which JSON has escapes of its own. */
struct text text_for_json(const char *raw);

/*
 * A part of a sentence. It is a value, so that a call can stand among printf()'s arguments.
 * It may hold a name that a guest chose, so escape it as above before showing it.
 */
struct short_text {
	char text[160];
};

/* Each cuts what does not fit. */
struct short_text text_of(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
struct short_text text_from(const char *format, va_list arguments)
	__attribute__((cold, format(printf, 1, 0)));

/* The time that has passed since that reading of clock_now(). */
struct short_text age_text(uint64_t time);
/* Of 16 bytes, in which an IPv4 address is mapped. */
struct short_text address_text(const void *address);
struct short_text mac_text(const uint8_t *mac);
/* As " (server, pid 412)", or empty if the driver has named nobody. */
struct short_text owner_text(const struct qprnic_owner *owner);

#endif
