// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/phrase.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/timer.h"

struct phrase phrase_from(const char *format, va_list arguments)
{
	struct phrase phrase;

	vsnprintf(phrase.text, sizeof(phrase.text), format, arguments);
	return phrase;
}

struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list arguments;

	va_start(arguments, format);
	phrase = phrase_from(format, arguments);
	va_end(arguments);
	return phrase;
}

struct phrase phrase_duration(uint64_t nanoseconds)
{
	if (nanoseconds < MILLISECONDS)
		return phrase_of("%" PRIu64 " us", nanoseconds / MICROSECONDS);
	if (nanoseconds < SECONDS)
		return phrase_of("%" PRIu64 " ms", nanoseconds / MILLISECONDS);
	return phrase_of("%.1f s", (double)nanoseconds / SECONDS);
}

struct phrase phrase_since(uint64_t time)
{
	return phrase_duration(clock_now() - time);
}

struct phrase phrase_address(const void *address)
{
	struct in6_addr aligned;
	struct phrase phrase;

	memcpy(&aligned, address, sizeof(aligned));
	if (IN6_IS_ADDR_V4MAPPED(&aligned))
		inet_ntop(AF_INET, &aligned.s6_addr32[3], phrase.text, sizeof(phrase.text));
	else
		inet_ntop(AF_INET6, &aligned, phrase.text, sizeof(phrase.text));
	return phrase;
}

struct phrase phrase_mac(const uint8_t *mac)
{
	return phrase_of("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
			 mac[5]);
}
