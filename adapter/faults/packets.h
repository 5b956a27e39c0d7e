/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Faults that act on an adapter's frames. */
#ifndef QPRNIC_FAULTS_PACKETS_H
#define QPRNIC_FAULTS_PACKETS_H

#include "faults/set.h"

/* The filter of a struct faults. */
void packets_intercept(struct port_filter *filter, enum port_direction dir,
		       const struct frame *frame);

#endif
