/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What each opcode of the opcode counters means. */
#ifndef QPRNIC_CONTROL_OPCODES_H
#define QPRNIC_CONTROL_OPCODES_H

#include <stdbool.h>

#include "observers/short_text.h"

/* Takes any opcode, since the counters are in a guest's memory. */
struct short_text opcode_name(bool roce, uint8_t opcode);

#endif
