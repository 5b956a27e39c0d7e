/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Messages on standard error. */
#ifndef QPRNIC_BASE_LOG_H
#define QPRNIC_BASE_LOG_H

#include <stdbool.h>
#include <stdint.h>

extern bool log_verbose;

/* From now on a thread writes them, and no caller waits for a reader. False, with errno, if not. */
bool log_start(void);
/* Gives that thread a second to write what is queued. */
void log_stop(void);
/* Messages that were over the rate limit, found the queue full, or could not be written. */
uint64_t log_lost(void);

/* Something that the operator must know. Limited in rate, since a guest can cause it. */
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A guest's mistake, which the guest is told of as well. Shown with --verbose. */
void log_guest(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
