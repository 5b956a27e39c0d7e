// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/values.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/timer.h"

#define MINUTE (60 * SECONDS)
/* Past every limit, and still a whole number in a double. */
#define TOO_MUCH 0x1p52

/* In microseconds. The Greek letter and the micro sign look the same. */
static const struct named units[] = {
	{ "us", 1 },
	{ "\u00b5s", 1 },
	{ "\u03bcs", 1 },
	{ "usec", 1 },
	{ "usecs", 1 },
	{ "ms", 1000 },
	{ "msec", 1000 },
	{ "msecs", 1000 },
	{ "s", 1000000 },
	{ "sec", 1000000 },
	{ "secs", 1000000 },
	{ "second", 1000000 },
	{ "seconds", 1000000 },
	{ "min", 60000000 },
	{},
};

/* In bits, after a prefix. */
static const struct named rate_units[] = {
	{ "bit", 1 },	   { "bits", 1 },   { "bit/s", 1 },   { "bits/s", 1 },	  { "bit/sec", 1 },
	{ "bits/sec", 1 }, { "byte/s", 8 }, { "bytes/s", 8 }, { "bytes/sec", 8 }, {},
};

/* tc reads "bps" as bytes, and most people as bits. */
static const struct named unclear_rate_units[] = {
	{ "", 1 }, { "b", 1 }, { "bps", 1 }, { "b/s", 1 }, {},
};

static const struct named size_units[] = {
	{ "", 1 }, { "b", 1 }, { "byte", 1 }, { "bytes", 1 }, {},
};

static uint32_t look_up(const struct named *unit, const char *text)
{
	while (unit->name && !same_name(text, unit->name))
		unit++;
	return unit->value;
}

static uint32_t unit_of(const char *text)
{
	return look_up(units, text);
}

bool is_time_unit(const char *text)
{
	return unit_of(text);
}

/* Takes a prefix such as "M" or "Mi" off @unit, and returns its factor. */
static double take_prefix(const char **unit, bool always_binary)
{
	static const char prefixes[] = "kmgt";
	const char *prefix = **unit ? strchr(prefixes, tolower((unsigned char)**unit)) : NULL;
	double factor = 1;
	bool binary;

	if (!prefix)
		return factor;
	binary = tolower((unsigned char)(*unit)[1]) == 'i';
	*unit += 1 + binary;
	for (ptrdiff_t power = prefix - prefixes; power >= 0; power--)
		factor *= binary || always_binary ? 1024 : 1000;
	return factor;
}

static bool is_rate_or_size_unit(const char *unit)
{
	if (!*unit)
		return false;
	take_prefix(&unit, false);
	return look_up(rate_units, unit) || look_up(unclear_rate_units, unit) ||
	       look_up(size_units, unit);
}

enum unit_kind unit_kind_of(const char *value)
{
	const char *unit = value + strspn(value, "0123456789.,eE+-");

	if (!*unit)
		return UNIT_NONE;
	if (*unit == '%')
		return UNIT_PERCENT;
	return unit_of(unit) || same_name(unit, "m") ? UNIT_TIME : UNIT_UNKNOWN;
}

static bool starts_with_unit(char *text)
{
	size_t length = strcspn(text, BLANKS);
	char next = text[length];
	bool found;

	text[length] = '\0';
	found = unit_of(text) || same_name(text, "%") || is_rate_or_size_unit(text);
	text[length] = next;
	return found;
}

/* Typeset text has a no-break space before a unit. */
static size_t gap_at(const char *text)
{
	static const char *const spaces[] = { " ", "\t", "\u00a0", "\u202f", NULL };
	const char *const *space = spaces;
	size_t gap = 0;

	while (*space) {
		if (strncmp(text + gap, *space, strlen(*space)) == 0) {
			gap += strlen(*space);
			space = spaces;
		} else {
			space++;
		}
	}
	return gap;
}

void join_units(char *line)
{
	for (char *at = line; *at; at++) {
		size_t gap = isdigit((unsigned char)*at) ? gap_at(at + 1) : 0;

		if (gap && starts_with_unit(at + 1 + gap))
			memmove(at + 1, at + 1 + gap, strlen(at + 1 + gap) + 1);
	}
}

/* Returns what follows the number, or NULL. strtod() alone would take "nan" and "0x1p3". */
static const char *read_decimal(const char *text, double *value)
{
	char *end;

	*value = strtod(text, &end);
	if (end == text || !strchr("0123456789.", *text) ||
	    end > text + strspn(text, "0123456789.eE+-"))
		return NULL;
	return end;
}

static uint64_t to_whole(double value)
{
	return value < TOO_MUCH ? (uint64_t)(value * 2 + 1) / 2 : (uint64_t)TOO_MUCH;
}

static bool has_no_comma(struct errmsg *errmsg, const char *what, const char *text)
{
	return !strchr(text, ',') ||
	       errmsg_set(errmsg, "%s '%s' is ambiguous; write no comma, and a point for fractions",
			  what, text);
}

bool read_probability(struct errmsg *errmsg, const char *text, double *probability)
{
	const char *unit = read_decimal(text, probability);

	if (!has_no_comma(errmsg, "probability", text))
		return false;
	if (!unit || (*unit && strcmp(unit, "%") != 0))
		return errmsg_set(errmsg, "probability '%s' is not like 1%% or 0.01", text);
	if (*unit)
		*probability /= 100;
	else if (*probability >= 1)
		return errmsg_set(
			errmsg,
			"probability '%s' is ambiguous; write %s%% or a fraction below 1, "
			"and for a number of times count=%s",
			text, text, text);
	return (*probability > 0 && *probability <= 1) ||
	       errmsg_set(errmsg, "probability '%s' must be above 0 and at most 100%%", text);
}

bool read_time(struct errmsg *errmsg, const char *what, const char *text, uint64_t most,
	       uint64_t *nanoseconds)
{
	double value;
	const char *unit = read_decimal(text, &value);

	if (!has_no_comma(errmsg, what, text))
		return false;
	if (unit && (!*unit || same_name(unit, "m")))
		return errmsg_set(errmsg, "%s '%s' is ambiguous; end it in us, ms, s or min", what,
				  text);
	if (!unit || !unit_of(unit))
		return errmsg_set(errmsg, "%s '%s' is not like 200us, 5ms, 1.5s or 2min", what,
				  text);
	value *= (double)(unit_of(unit) * MICROSECONDS);
	if (value < MICROSECONDS || value > (double)most)
		return errmsg_set(errmsg, "%s '%s' must be from 1us to %s", what, text,
				  time_text(most).text);
	*nanoseconds = to_whole(value);
	return true;
}

/* In "Gb/s" and "GB/s" the case tells bits from bytes, if the writer has minded it. */
static uint32_t bits_by_case(const char *unit, const char *after_prefix)
{
	if (unit == after_prefix || (*unit != 'k' && !isupper((unsigned char)*unit)))
		return 0;
	if (strcmp(after_prefix, "B/s") == 0)
		return 8;
	return *unit != 'k' && strcmp(after_prefix, "b/s") == 0;
}

bool read_rate(struct errmsg *errmsg, const char *what, const char *text, uint64_t *bits_per_second)
{
	double value;
	const char *unit = read_decimal(text, &value), *rest = unit;
	uint32_t bits = 0;

	if (!has_no_comma(errmsg, what, text))
		return false;
	if (unit) {
		value *= take_prefix(&rest, false);
		bits = look_up(rate_units, rest) ?: bits_by_case(unit, rest);
	}
	*bits_per_second = to_whole(value * bits);
	if (bits)
		return true;
	if (unit && look_up(unclear_rate_units, rest))
		return errmsg_set(errmsg,
				  "%s '%s' is ambiguous, since it could count bits or bytes; "
				  "end it in kbit, mbit, gbit or mbyte/s",
				  what, text);
	return errmsg_set(errmsg, "%s '%s' is not like 400mbit, 2.5gbit or 100mbyte/s", what, text);
}

/* As for tc, and as for the buffers of switches, every prefix is a power of 1024. */
bool read_size(struct errmsg *errmsg, const char *what, const char *text, uint64_t *bytes)
{
	double value;
	const char *unit = read_decimal(text, &value);

	if (!has_no_comma(errmsg, what, text))
		return false;
	if (unit)
		value *= take_prefix(&unit, true);
	if (!unit || !look_up(size_units, unit))
		return errmsg_set(errmsg, "%s '%s' is not like 65536, 256kib or 1mib", what, text);
	*bytes = to_whole(value);
	return true;
}

/* @names are those of the powers of @base, and end with NULL. */
static struct value_text text_in_units(double value, double base, const char *const *names)
{
	struct value_text text;

	for (; names[1] && value >= base && (base == 1000 || !((uint64_t)value % 1024)); names++)
		value /= base;
	snprintf(text.text, sizeof(text.text), "%.13g%s", value, *names);
	return text;
}

struct value_text time_text(uint64_t nanoseconds)
{
	static const char *const names[] = { "us", "ms", "s", NULL }, *const minutes[] = { "min",
											   NULL };

	if (nanoseconds && nanoseconds % MINUTE == 0)
		return text_in_units((double)nanoseconds / MINUTE, 1000, minutes);
	return text_in_units((double)nanoseconds / MICROSECONDS, 1000, names);
}

struct value_text rate_text(uint64_t bits_per_second)
{
	static const char *const names[] = { "bit", "kbit", "mbit", "gbit", NULL };

	return text_in_units((double)bits_per_second, 1000, names);
}

struct value_text size_text(uint64_t bytes)
{
	static const char *const names[] = { "b", "kib", "mib", NULL };

	return text_in_units((double)bytes, 1024, names);
}
