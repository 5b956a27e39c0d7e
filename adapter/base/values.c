// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/values.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "base/util.h"

#define MINUTES (60 * SECONDS)
/* Above every limit, and still a whole number in a double. */
#define TOO_MUCH 0x1p52
#define PREFIX "?([kmg]?(i))"

/* The first pattern of fnmatch() that matches decides. A factor of 0 means that it is ambiguous. */
static const struct unit {
	enum unit_kind kind;
	const char *pattern;
	uint64_t factor;
	bool exact_case;
} units[] = {
	{ UNIT_PERCENT, "?(%)", 1, false },
	/* The micro sign and the Greek letter look the same. */
	{ UNIT_TIME, "@(us|\u00b5s|\u03bcs|usec?(s))", MICROSECONDS, false },
	{ UNIT_TIME, "ms?(ec?(s))", MILLISECONDS, false },
	{ UNIT_TIME, "s?(ec?(ond)?(s))", SECONDS, false },
	{ UNIT_TIME, "min", MINUTES, false },
	{ UNIT_TIME, "h", 60 * MINUTES, false },
	{ UNIT_TIME, "?(m)", 0, false },
	{ UNIT_RATE, PREFIX "bit?(s)?(/s?(ec))", 1, false },
	{ UNIT_RATE, PREFIX "byte?(s)/s?(ec)", 8, false },
	/* Whoever writes "Gb/s" or "GB/s" has minded the case. tc reads "mbps" as bytes. */
	{ UNIT_RATE, "[KMG]?([iI])b/s", 1, true },
	{ UNIT_RATE, "[kKMG]?([iI])B/s", 8, true },
	{ UNIT_RATE, PREFIX "?(b|bps|b/s)", 0, false },
	{ UNIT_SIZE, PREFIX "?(b|byte?(s))", 1, false },
};

static const char *const examples[] = {
	[UNIT_PERCENT] = "1% or 0.01",
	[UNIT_TIME] = "200us, 5ms, 1.5s or 2min",
	[UNIT_RATE] = "400mbit, 2.5gbit or 100mbyte/s",
	[UNIT_SIZE] = "65536, 256kib or 1mib",
};

/* With UNIT_UNKNOWN, a unit of any kind. NULL if there is none. */
static const struct unit *find_unit(enum unit_kind kind, const char *text)
{
	for (const struct unit *unit = units; unit < units + ARRAY_SIZE(units); unit++)
		if ((kind == UNIT_UNKNOWN || kind == unit->kind) &&
		    !fnmatch(unit->pattern, text,
			     FNM_EXTMATCH | (unit->exact_case ? 0 : FNM_CASEFOLD)))
			return unit;
	return NULL;
}

enum unit_kind unit_kind_of(const char *value)
{
	const char *text = value + strspn(value, "0123456789.,eE+-");
	const struct unit *unit = find_unit(UNIT_UNKNOWN, text);

	if (!*text)
		return UNIT_NONE;
	return unit ? unit->kind : UNIT_UNKNOWN;
}

/* Typeset text has a no-break space before a unit. */
static const char *skip_spaces(const char *text)
{
	if (strncmp(text, "\u00a0", 2) == 0)
		return skip_spaces(text + 2);
	if (strncmp(text, "\u202f", 3) == 0)
		return skip_spaces(text + 3);
	return *text == ' ' || *text == '\t' ? skip_spaces(text + 1) : text;
}

void join_units(char *line)
{
	for (char *at = line; (at = strpbrk(at, "0123456789"));) {
		const char *next = skip_spaces(++at);
		char word[16];

		snprintf(word, sizeof(word), "%.*s", (int)strcspn(next, BLANKS), next);
		if (next > at && *word && find_unit(UNIT_UNKNOWN, word))
			memmove(at, next, strlen(next) + 1);
	}
}

/* In a size every prefix is a power of 1024, as it is for tc and for the buffers of switches. */
static double prefix_factor(enum unit_kind kind, const char *unit)
{
	double factor = 1;

	for (const char *prefix = "kmg"; *prefix && *unit && kind != UNIT_TIME; prefix++) {
		factor *= kind == UNIT_SIZE || tolower((unsigned char)unit[1]) == 'i' ? 1024 : 1000;
		if (*prefix == tolower((unsigned char)*unit))
			return factor;
	}
	return 1;
}

static bool read_value(struct errmsg *errmsg, const char *what, const char *text,
		       enum unit_kind kind, double *value)
{
	const struct unit *unit;
	char *end;

	*value = strtod(text, &end);
	unit = find_unit(kind, end);
	if (strchr(text, ','))
		return errmsg_set(errmsg,
				  "%s '%s' is ambiguous; write no comma, and a point for fractions",
				  what, text);
	/* strtod() also takes "-1", "nan" and "0x1p3". */
	if (!unit || end == text || *text == '-' || end > text + strspn(text, "0123456789.eE+-"))
		return errmsg_set(errmsg, "%s '%s' is not like %s", what, text, examples[kind]);
	*value *= (double)unit->factor * prefix_factor(kind, end);
	return unit->factor ||
	       errmsg_set(errmsg, "%s '%s' is ambiguous%s", what, text,
			  kind == UNIT_TIME ? "; end it in us, ms, s or min" :
					      ", since it could count bits or bytes; "
					      "end it in kbit, mbit, gbit or mbyte/s");
}

bool read_probability(struct errmsg *errmsg, const char *text, double *probability)
{
	if (!read_value(errmsg, "probability", text, UNIT_PERCENT, probability))
		return false;
	if (strchr(text, '%'))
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

bool read_quantity(struct errmsg *errmsg, const char *what, const char *text, enum unit_kind kind,
		   uint64_t *whole)
{
	double value;

	if (!read_value(errmsg, what, text, kind, &value))
		return false;
	*whole = (uint64_t)(MIN(value, TOO_MUCH) * 2 + 1) / 2;
	return true;
}

bool read_time(struct errmsg *errmsg, const char *what, const char *text, uint64_t most,
	       uint64_t *nanoseconds)
{
	return read_quantity(errmsg, what, text, UNIT_TIME, nanoseconds) &&
	       ((*nanoseconds >= MICROSECONDS && *nanoseconds <= most) ||
		errmsg_set(errmsg, "%s '%s' must be from 1us to %s", what, text,
			   time_text(most).text));
}

/* @names has a unit for each power of @base, with spaces between them. */
static struct short_text text_in_units(double value, double base, const char *names)
{
	for (; strchr(names, ' ') && value >= base && (base == 1000 || !((uint64_t)value % 1024));
	     names = strchr(names, ' ') + 1)
		value /= base;
	return text_of("%.13g%.*s", value, (int)strcspn(names, " "), names);
}

struct short_text time_text(uint64_t nanoseconds)
{
	if (nanoseconds && nanoseconds % MINUTES == 0)
		return text_in_units((double)nanoseconds / MINUTES, 1000, "min");
	return text_in_units((double)nanoseconds / MICROSECONDS, 1000, "us ms s");
}

struct short_text rate_text(uint64_t bits_per_second)
{
	return text_in_units((double)bits_per_second, 1000, "bit kbit mbit gbit");
}

struct short_text size_text(uint64_t bytes)
{
	return text_in_units((double)bytes, 1024, "b kib mib");
}
