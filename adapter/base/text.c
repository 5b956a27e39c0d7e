// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/text.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>
#include <wchar.h>
#include <wctype.h>

static struct text escape(const char *raw, bool keep_controls)
{
	struct text text;
	char *at = text.bytes;

	while (*raw && at + MB_LEN_MAX < text.bytes + sizeof(text.bytes)) {
		wchar_t letter;
		ssize_t length = (ssize_t)mbrtowc(&letter, raw, strlen(raw), &(mbstate_t){});

		if (length > 0 && (iswprint(letter) || (keep_controls && letter < ' '))) {
			at = mempcpy(at, raw, length);
			raw += length;
		} else {
			at += snprintf(at, sizeof("\\xff"), "\\x%02x", (unsigned char)*raw++);
		}
	}
	*at = '\0';
	return text;
}

struct text text_for_terminal(const char *raw)
{
	return escape(raw, false);
}

struct text text_for_json(const char *raw)
{
	return escape(raw, true);
}

struct text text_format(const char *format, va_list arguments)
{
	char raw[MAX_TEXT];

	vsnprintf(raw, sizeof(raw), format, arguments);
	return text_for_terminal(raw);
}
