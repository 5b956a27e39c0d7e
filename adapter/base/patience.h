/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * How long the data thread spins for more work before it sleeps. Spinning saves the guest a
 * doorbell, but only if the guest has a core to run on meanwhile. So work earns patience, and
 * waiting in vain loses it.
 */
#ifndef QPRNIC_BASE_PATIENCE_H
#define QPRNIC_BASE_PATIENCE_H

#include <stdbool.h>

void patience_init(void);
/* A turn has done some work. */
void patience_earn(void);
bool patience_lasts(void);
void patience_lose(void);
/* Call on waking. Now and then it tries a full wait again, on another core. */
void patience_probe(void);

#endif
