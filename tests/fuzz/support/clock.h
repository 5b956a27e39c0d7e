/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The data thread, run turn by turn on a clock of our own. */
#ifndef QPRNIC_FUZZ_CLOCK_H
#define QPRNIC_FUZZ_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* Each of these runs the timers that fall due. */
void sim_advance(uint64_t nanoseconds);
/* False if no task is awake. */
bool sim_turn(void);
/* Skips to the next timer. False if there is none. */
bool sim_sleep(void);

/* Stops early if no task is awake. */
void sim_run(unsigned int turns);

#endif
