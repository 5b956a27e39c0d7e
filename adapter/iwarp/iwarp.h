/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The iWARP protocol. */
#ifndef QPRNIC_IWARP_IWARP_H
#define QPRNIC_IWARP_IWARP_H

#include "core/nic.h"

extern const struct protocol iwarp_protocol;

#endif
