// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/cause.h"

#include <isa-l/crc.h>
#include <stdio.h>

#include "base/phrase.h"

enum {
	KEPT_CAUSES = 4096
};

static_assert(QPRNIC_REASON_LIMIT <= UINT8_MAX + 1);

static char facts[KEPT_CAUSES][MAX_FACTS];
static uint32_t last_serial;

bool cause_has_facts(struct cause cause)
{
	/* The oldest is left out, since a new cause that quotes it would take its place. */
	return last_serial - cause.serial < KEPT_CAUSES - 1;
}

const char *cause_facts(struct cause cause)
{
	if (!cause_has_facts(cause))
		return "later failures have overwritten the details";
	return facts[cause.serial % KEPT_CAUSES];
}

struct cause cause_new(enum qprnic_reason reason, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(facts[++last_serial % KEPT_CAUSES], MAX_FACTS, format, arguments);
	va_end(arguments);
	return (struct cause){ .serial = last_serial, .reason = reason, .vendor_err = reason };
}

struct cause cause_about_bytes(struct cause cause, const void *bytes, size_t length)
{
	cause.topic = crc32_ieee(cause.topic, bytes, length);
	return cause;
}

struct cause cause_about(struct cause cause, uint32_t number)
{
	return cause_about_bytes(cause, &number, sizeof(number));
}

struct cause cause_within(struct cause cause, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	cause.serial = cause_new(cause.reason, "%s, %s", phrase_from(format, arguments).text,
				 cause_facts(cause))
			       .serial;
	va_end(arguments);
	return cause;
}

struct cause cause_after(struct cause earlier, enum qprnic_reason reason, const char *format, ...)
{
	struct cause cause;
	va_list arguments;

	va_start(arguments, format);
	cause = cause_new(reason, "%s %s: %s", phrase_from(format, arguments).text,
			  qprnic_reason_name(earlier.reason), cause_facts(earlier));
	va_end(arguments);
	cause.topic = earlier.topic;
	return cause;
}
