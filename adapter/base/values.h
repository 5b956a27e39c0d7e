/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Values with units, as people type them. What could mean two things is refused. The lab's
 * units.py takes the same spellings of times and sizes, and one test checks both.
 */
#ifndef QPRNIC_BASE_VALUES_H
#define QPRNIC_BASE_VALUES_H

#include "base/text.h"
#include "base/words.h"

enum unit_kind {
	UNIT_NONE,
	UNIT_TIME,
	UNIT_PERCENT,
	UNIT_RATE,
	UNIT_SIZE,
	UNIT_UNKNOWN,
};

/* The kind of unit that follows the number in @value. */
enum unit_kind unit_kind_of(const char *value);

/* Makes "5 ms", "1 %" and "10 Gbit/s" one word each. */
void join_units(char *line);

bool read_probability(struct errmsg *errmsg, const char *text, double *probability);
/* Gives nanoseconds, bits a second or bytes. If it fails, its message names @what. */
bool read_quantity(struct errmsg *errmsg, const char *what, const char *text, enum unit_kind kind,
		   uint64_t *whole);
/* As read_quantity(), for a time from 1 us to @most. */
bool read_time(struct errmsg *errmsg, const char *what, const char *text, uint64_t most,
	       uint64_t *nanoseconds);

/* The exact value in the largest unit that fits it, which can be typed again. */
struct short_text time_text(uint64_t nanoseconds);
struct short_text rate_text(uint64_t bits_per_second);
struct short_text size_text(uint64_t bytes);

#endif
