/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The RoCEv2 protocol. */
#ifndef QPRNIC_ROCE_ROCE_H
#define QPRNIC_ROCE_ROCE_H

#include "core/nic.h"

extern const struct protocol roce_protocol;

#endif
