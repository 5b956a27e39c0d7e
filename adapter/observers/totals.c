// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/totals.h"

#include "observers/records.h"

/* A guest can write anything there, and a total must still not fall. */
static void collect(__le64 *total, __le64 *seen, uint64_t now)
{
	if (now > *seen && __builtin_add_overflow(*total, now - *seen, total))
		*total = UINT64_MAX;
	*seen = now;
}

void totals_collect_set(struct nic *nic, const union qprnic_counter_set *set)
{
	struct totals *totals = &nic_records(nic)->totals;
	union qprnic_counter_set *seen = &totals->seen_sets[set - nic->counter_sets];

	for (unsigned int slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		collect(&totals->counters.slot[slot], &seen->slot[slot], set->slot[slot]);
}

static void add_block(struct qprnic_opcode_block *sum, const struct qprnic_opcode_block *block)
{
	for (int way = 0; way < QPRNIC_DIRECTIONS; way++) {
		for (int opcode = 0; opcode < QPRNIC_OPCODES; opcode++) {
			sum->count[way][opcode].packets += block->count[way][opcode].packets;
			sum->count[way][opcode].bytes += block->count[way][opcode].bytes;
		}
	}
}

void sum_contexts(const struct nic *nic, struct qprnic_opcode_block *sum)
{
	memset(sum, 0, sizeof(*sum));
	for (unsigned int nq = 1; nq <= QPRNIC_MAX_NQS; nq++)
		if (nic->contexts[nq].opcodes)
			add_block(sum, nic->contexts[nq].opcodes);
}

void totals_collect(struct nic *nic)
{
	struct totals *totals = &nic_records(nic)->totals;
	struct qprnic_opcode_block now;

	for (unsigned int set = 0; set < QPRNIC_COUNTER_SETS; set++)
		totals_collect_set(nic, &nic->counter_sets[set]);
	sum_contexts(nic, &now);
	for (int way = 0; way < QPRNIC_DIRECTIONS; way++) {
		for (int opcode = 0; opcode < QPRNIC_OPCODES; opcode++) {
			struct qprnic_opcode_count *total = &totals->opcodes.count[way][opcode];
			struct qprnic_opcode_count *seen = &totals->seen_opcodes.count[way][opcode];

			collect(&total->packets, &seen->packets, now.count[way][opcode].packets);
			collect(&total->bytes, &seen->bytes, now.count[way][opcode].bytes);
		}
	}
}

void totals_start(struct nic *nic)
{
	memcpy(nic_records(nic)->totals.seen_sets, nic->counter_sets,
	       sizeof(nic_records(nic)->totals.seen_sets));
	sum_contexts(nic, &nic_records(nic)->totals.seen_opcodes);
}

void totals_skip_block(const struct facts *facts)
{
	add_block(&facts->port->records->totals.seen_opcodes, facts->opcodes);
}
