/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The port's hw_counters in sysfs. */
#ifndef COUNTERS_H
#define COUNTERS_H

#include <stdint.h>

uint64_t counter(const char *name);
void await_counter(const char *name, uint64_t value);

void mark_error_counters(void);
/* Since the mark, each that @names mentions has moved by one, and no other error counter at all. */
void expect_errors(const char *names);

#endif
