/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Probabilities and times, as people type them. What could mean two things is refused. */
#ifndef QPRNIC_FAULTS_VALUES_H
#define QPRNIC_FAULTS_VALUES_H

#include "base/words.h"

enum unit_kind {
	UNIT_NONE,
	UNIT_TIME,
	UNIT_PERCENT,
	UNIT_UNKNOWN,
};

/* Of what follows the number. */
enum unit_kind unit_kind_of(const char *value);

/* Makes "5 ms" and "1 %" one word each. */
void join_units(char *line);

bool read_probability(struct errmsg *errmsg, const char *text, double *probability);
bool read_time(struct errmsg *errmsg, const char *text, uint64_t *nanoseconds);

#endif
