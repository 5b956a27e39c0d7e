// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/values.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/timer.h"

#define LONGEST_TIME (3600 * SECONDS)

/* In microseconds. The Greek letter and the micro sign look the same. */
static const struct named units[] = {
	{ "us", 1 },	       { "\u00b5s", 1 },       { "\u03bcs", 1 },    { "usec", 1 },
	{ "ms", 1000 },	       { "msec", 1000 },       { "s", 1000000 },    { "sec", 1000000 },
	{ "second", 1000000 }, { "seconds", 1000000 }, { "min", 60000000 }, {},
};

static uint32_t unit_of(const char *text)
{
	const struct named *unit = units;

	while (unit->name && !same_name(text, unit->name))
		unit++;
	return unit->value;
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
	found = unit_of(text) || same_name(text, "%") || same_name(text, "m");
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

bool read_time(struct errmsg *errmsg, const char *text, uint64_t *nanoseconds)
{
	double value;
	const char *unit = read_decimal(text, &value);

	if (!has_no_comma(errmsg, "time", text))
		return false;
	if (unit && (!*unit || same_name(unit, "m")))
		return errmsg_set(errmsg, "time '%s' is ambiguous; end it in us, ms, s or min",
				  text);
	if (!unit || !unit_of(unit))
		return errmsg_set(errmsg, "time '%s' is not like 200us, 5ms, 1.5s or 2min", text);
	value *= (double)(unit_of(unit) * MICROSECONDS);
	if (value < MICROSECONDS || value > LONGEST_TIME)
		return errmsg_set(errmsg, "time '%s' must be from 1us to 60min", text);
	*nanoseconds = (uint64_t)value;
	return true;
}
