// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/reason.h"

#include <isa-l/crc.h>
#include <stdio.h>

#include "base/text.h"

enum {
	KEPT_REASONS = 4096
};

/* A completion has one byte for the number. */
static_assert(QPRNIC_REASON_LIMIT <= UINT8_MAX + 1);

static char sentences[KEPT_REASONS][MAX_FACTS];
static uint32_t last_serial;

bool reason_has_facts(struct reason reason)
{
	/* The oldest is left out, since a new reason that quotes it would take its place. */
	return last_serial - reason.serial < KEPT_REASONS - 1;
}

const char *reason_facts(struct reason reason)
{
	if (!reason_has_facts(reason))
		return "later failures have overwritten the details";
	return sentences[reason.serial % KEPT_REASONS];
}

struct reason reason_new(enum qprnic_reason number, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentences[++last_serial % KEPT_REASONS], MAX_FACTS, format, arguments);
	va_end(arguments);
	return (struct reason){ .serial = last_serial, .number = number, .vendor_err = number };
}

struct reason reason_about_bytes(struct reason reason, const void *bytes, size_t length)
{
	reason.topic = crc32_ieee(reason.topic, bytes, length);
	return reason;
}

struct reason reason_about(struct reason reason, uint32_t number)
{
	return reason_about_bytes(reason, &number, sizeof(number));
}

struct reason reason_within(struct reason reason, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	reason.serial = reason_new(reason.number, "%s, %s", text_from(format, arguments).text,
				   reason_facts(reason))
				.serial;
	va_end(arguments);
	return reason;
}

struct reason reason_after(struct reason earlier, enum qprnic_reason number, const char *format,
			   ...)
{
	struct reason reason;
	va_list arguments;

	va_start(arguments, format);
	reason = reason_new(number, "%s %s: %s", text_from(format, arguments).text,
			    qprnic_reason_name(earlier.number), reason_facts(earlier));
	va_end(arguments);
	reason.topic = earlier.topic;
	return reason;
}
