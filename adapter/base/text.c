// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/text.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>
#include <wchar.h>
#include <wctype.h>

#include "base/timer.h"
#include "qprnic_cmd.h"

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

struct short_text text_from(const char *format, va_list arguments)
{
	struct short_text out;

	vsnprintf(out.text, sizeof(out.text), format, arguments);
	return out;
}

struct short_text text_of(const char *format, ...)
{
	struct short_text out;
	va_list arguments;

	va_start(arguments, format);
	out = text_from(format, arguments);
	va_end(arguments);
	return out;
}

struct short_text age_text(uint64_t time)
{
	uint64_t nanoseconds = clock_now() - time;

	if (nanoseconds < MILLISECONDS)
		return text_of("%" PRIu64 " us", nanoseconds / MICROSECONDS);
	if (nanoseconds < SECONDS)
		return text_of("%" PRIu64 " ms", nanoseconds / MILLISECONDS);
	return text_of("%.1f s", (double)nanoseconds / SECONDS);
}

struct short_text address_text(const void *address)
{
	struct in6_addr aligned;
	struct short_text out;

	memcpy(&aligned, address, sizeof(aligned));
	if (IN6_IS_ADDR_V4MAPPED(&aligned))
		inet_ntop(AF_INET, &aligned.s6_addr32[3], out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, &aligned, out.text, sizeof(out.text));
	return out;
}

struct short_text owner_text(const struct qprnic_owner *owner)
{
	const char *name = (const char *)owner->name;
	int most = sizeof(owner->name);

	if (owner->pid)
		return text_of(" (%.*s, pid %u)", most, name, owner->pid);
	return *name ? text_of(" (%.*s, kernel)", most, name) : (struct short_text){};
}

struct short_text mac_text(const uint8_t *mac)
{
	return text_of("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
		       mac[5]);
}
