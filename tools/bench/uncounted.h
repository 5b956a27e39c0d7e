/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Included ahead of every file of the adapter, this takes out its counting. */
#include "core/nic.h"

#define count(counter, amount) ((void)(counter), (void)(amount))
