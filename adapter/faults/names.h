/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The words for opcodes and statuses in a fault's settings. */
#ifndef QPRNIC_FAULTS_NAMES_H
#define QPRNIC_FAULTS_NAMES_H

#include "faults/spec.h"

bool read_opcode(struct complaint *complaint, enum occasion occasion, const char *text,
		 uint32_t *opcode);
bool read_status(struct complaint *complaint, enum occasion occasion, const char *text,
		 uint32_t *status);

#endif
