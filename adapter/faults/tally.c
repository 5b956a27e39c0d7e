// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/tally.h"

void tally_add(struct tally *tally, struct event_kind kind)
{
	struct event_kind *known = tally->kinds, *end = known + tally->used;

	if (!kind.opcode)
		return;
	while (known < end && (known->opcode != kind.opcode || known->type != kind.type ||
			       known->state != kind.state))
		known++;
	if (known == end) {
		if (tally->used == MAX_EVENT_KINDS)
			return;
		tally->kinds[tally->used++] = kind;
	}
	known->count++;
}
