/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Users' bytes as text that is safe to show. A program sets LC_CTYPE to TEXT_LOCALE as it starts. */
#ifndef QPRNIC_BASE_TEXT_H
#define QPRNIC_BASE_TEXT_H

#include <stdarg.h>

#define TEXT_LOCALE "C.UTF-8"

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

#endif
