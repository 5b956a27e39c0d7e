/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * An adapter's counts since qprnicd began. The counters themselves are in the driver's memory,
 * where a released set is cleared and a new driver begins from zero. So what they have gained is
 * collected whenever that could happen next, and counting costs no more than it did.
 */
#ifndef QPRNIC_OBSERVERS_TOTALS_H
#define QPRNIC_OBSERVERS_TOTALS_H

#include "qprnic_counters.h"

struct facts;
struct nic;

struct totals {
	union qprnic_counter_set counters;
	struct qprnic_opcode_block opcodes;
	/* The driver's memory when it was last looked at; for opcodes, the sum of the contexts. */
	union qprnic_counter_set seen_sets[QPRNIC_COUNTER_SETS];
	struct qprnic_opcode_block seen_opcodes;
};

/* All of these need a running adapter. */
void totals_collect(struct nic *nic);
/* Call as a QP joins or leaves the set. */
void totals_collect_set(struct nic *nic, const union qprnic_counter_set *set);
/* In each case the driver has given us memory, and what that holds already is not ours to add. */
void totals_start(struct nic *nic);
void totals_skip_block(const struct facts *facts);

void sum_contexts(const struct nic *nic, struct qprnic_opcode_block *sum);

#endif
