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

/* The driver and the provider say the same. The last number is of unfinished requests. */
#define QPRNIC_SQ_FULL_FACTS \
	"QP %u holds %u sends: %u are unfinished, and the rest await the poll of a signalled one"
#define QPRNIC_RQ_FULL_FACTS \
	"the queue holds %u receives: %u await a message, and the rest a poll"

static inline const char *qprnic_state_name(__u32 state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state <= QPRNIC_QP_ERROR ? names[state] : "an unknown state";
}

static inline const char *qprnic_type_name(enum qprnic_qp_type type)
{
	static const char *const names[] = { "RC", "UC", "UD", "XRC_SEND", "XRC_RECV" };

	return names[type];
}

#endif
