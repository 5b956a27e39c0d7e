/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The reasons of qprnic_reason_list.h, and the words that their sentences share. */
#ifndef QPRNIC_REASONS_H
#define QPRNIC_REASONS_H

#include "qprnic_hw.h"
#include "qprnic_reason_list.h"

/* NULL for a number that is no reason's. */
static inline const char *qprnic_reason_name(enum qprnic_reason reason)
{
	return qprnic_reason_row(reason)->name;
}

static inline const char *qprnic_reason_cure(enum qprnic_reason reason)
{
	return qprnic_reason_row(reason)->cure;
}

static inline const char *qprnic_state_name(__u32 state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state <= QPRNIC_QP_ERROR ? names[state] : "an unknown state";
}

static inline const char *qprnic_type_name(enum qprnic_qp_type type)
{
	static const char *const names[] = { "RC", "UC", "UD" };

	return names[type];
}

#endif
