// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/short_text.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/timer.h"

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

struct short_text duration_text(uint64_t nanoseconds)
{
	if (nanoseconds < MILLISECONDS)
		return text_of("%" PRIu64 " us", nanoseconds / MICROSECONDS);
	if (nanoseconds < SECONDS)
		return text_of("%" PRIu64 " ms", nanoseconds / MILLISECONDS);
	return text_of("%.1f s", (double)nanoseconds / SECONDS);
}

struct short_text age_text(uint64_t time)
{
	return duration_text(clock_now() - time);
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

struct short_text mac_text(const uint8_t *mac)
{
	return text_of("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
		       mac[5]);
}
