/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * How long the data thread spins for more work before it sleeps. Spinning saves the guest a
 * doorbell, but only if the guest has a core to run on meanwhile. So work lengthens the time,
 * and waiting in vain halves it.
 */
#ifndef QPRNIC_BASE_BUSY_POLL_H
#define QPRNIC_BASE_BUSY_POLL_H

#include <stdbool.h>

void busy_poll_init(void);
/* A slot card's doorbell was rung on this CPU, where a spin would keep its client waiting. */
void busy_poll_note_client(int cpu);
/* Call after each turn that has done some work. */
void busy_poll_grow(void);
bool busy_poll_continues(void);
/*
 * Lets a slot card's client run on the core's other thread, or on the next CPU of an emulated
 * machine. That CPU may keep its turn for milliseconds, so call this only if no task has work.
 */
void busy_poll_relax(void);
void busy_poll_shrink(void);
/* Call on waking. After many spins in vain, it tries the longest again, on another core. */
void busy_poll_probe(void);

#endif
