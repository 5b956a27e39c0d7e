/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The reasons of qprnic_reason_list.h, and the words that their sentences share. */
#ifndef QPRNIC_REASONS_H
#define QPRNIC_REASONS_H

#include "qprnic_hw.h"

enum qprnic_reason {
	QPRNIC_NO_REASON		= 0,
#define REASON(number, id, ...) QPRNIC_REASON_##id = number,
#include "qprnic_reason_list.h"
	/* The numbers have gaps. */
	QPRNIC_REASON_LIMIT
};

/* NULL for a number that is no reason's. */
static inline const char *qprnic_reason_name(enum qprnic_reason reason)
{
	static const char *const names[QPRNIC_REASON_LIMIT] = {
#define REASON(number, id, name, cure) [number] = name,
#include "qprnic_reason_list.h"
	};

	return names[reason];
}

static inline const char *qprnic_reason_cure(enum qprnic_reason reason)
{
	static const char *const cures[QPRNIC_REASON_LIMIT] = {
#define REASON(number, id, name, cure) [number] = cure,
#include "qprnic_reason_list.h"
	};

	return cures[reason];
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
