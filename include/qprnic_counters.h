/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The counters that the adapter keeps in the driver's memory. It updates each with one
 * 64-bit store. Documentation/counters.md says what each means.
 */
#ifndef QPRNIC_COUNTERS_H
#define QPRNIC_COUNTERS_H

#include "qprnic_platform.h"

enum {
	QPRNIC_COUNTER_SETS		= 128,
	QPRNIC_DEFAULT_COUNTER_SET	= 0,
	QPRNIC_COUNTER_SLOTS		= 64,
	QPRNIC_OPCODES			= 256,
};

/* The bits of QPRNIC_REG_OPTIONAL_COUNTERS. A counter stands still while its bit is clear. */
enum {
	QPRNIC_COUNT_DOORBELLS		= 1 << 0,
};

/* The flags in qprnic_counter_list.h. */
enum {
	COUNTER_HW_STATS		= 1 << 0,	/* in "rdma statistic" and sysfs */
	COUNTER_ETHTOOL			= 1 << 1,
	COUNTER_ERROR			= 1 << 2,	/* qprnicctl shows it too */
	COUNTER_OPTIONAL		= 1 << 3,
	COUNTER_ROCE			= 1 << 4,	/* shown on that protocol only */
	COUNTER_IWARP			= 1 << 5,
	COUNTER_CONGESTION		= 1 << 6,	/* qprnicctl shows it too */
};

union qprnic_counter_set {
	struct {
#define ADAPTER_COUNTER(name, ...) __le64 name
#include "qprnic_counter_list.h"
	};
	__le64 slot[QPRNIC_COUNTER_SLOTS];
};

static_assert(sizeof(union qprnic_counter_set) == 512);

#define QPRNIC_SLOT(name) (offsetof(union qprnic_counter_set, name) / sizeof(__le64))

struct qprnic_opcode_count {
	__le64 packets;
	__le64 bytes;
};

enum qprnic_direction {
	QPRNIC_RX,
	QPRNIC_TX,
	QPRNIC_DIRECTIONS
};

/* Packets and bytes by opcode. Each receive context, and so each NQ, has one block. */
struct qprnic_opcode_block {
	struct qprnic_opcode_count count[QPRNIC_DIRECTIONS][QPRNIC_OPCODES];
};

static_assert(sizeof(struct qprnic_opcode_block) == 8192);

#endif
