/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The words for opcodes and statuses in a fault's settings. */
#ifndef QPRNIC_FAULTS_NAMES_H
#define QPRNIC_FAULTS_NAMES_H

#include "faults/spec.h"

bool read_opcode(struct errmsg *errmsg, enum trigger trigger, const char *text, uint32_t *opcode);
bool read_status(struct errmsg *errmsg, enum trigger trigger, const char *text, uint32_t *status);

#endif
