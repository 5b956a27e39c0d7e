/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A check that the data thread makes at intervals while it works, and never while it sleeps.
 * It comes as a signal, which the kernel delivers before a thread that was stopped, for whatever
 * reason, goes on. So no instruction runs later than one interval after a check.
 */
#ifndef QPRNIC_BASE_TICK_H
#define QPRNIC_BASE_TICK_H

#include <stdbool.h>
#include <stdint.h>

/* In the data thread. @check must be safe in a signal handler. False, with errno, on failure. */
bool tick_start(void (*check)(void), uint64_t nanoseconds);

/* The loop calls these around each wait. */
void tick_sleep(void);
void tick_wake(void);

#endif
