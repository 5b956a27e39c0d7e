/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What a qprnicd with slot cards does because it is root on the machine whose card it is.
 * Each of these functions logs the cause if it fails.
 */
#ifndef QPRNIC_CONFINEMENT_H
#define QPRNIC_CONFINEMENT_H

#include <stdbool.h>

/*
 * Swap or a file system may be on the card, so the daemon must never wait for either.
 * Call it before the daemon makes a thread or its large allocations.
 */
bool become_independent_of_io(bool has_guests);

/* Call it while the daemon has one thread, because capabilities belong to a thread. */
bool give_up_capabilities(void);
/* Keeps only the calls for TCP and for descriptors that are open already, in every thread. */
bool give_up_system_calls(void);

#endif
