/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Messages on standard error. */
#ifndef QPRNIC_BASE_LOG_H
#define QPRNIC_BASE_LOG_H

#include <stdbool.h>

void log_set_verbose(bool verbose);

/* Something that the operator must know. Limited in rate, since a guest can cause it. */
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A guest's mistake, which the guest is told of as well. Shown with --verbose. */
void log_guest(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
