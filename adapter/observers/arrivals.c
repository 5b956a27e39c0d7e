// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The ranges that peers have written, for a process whose memory checker cannot see that. */
#include <stdlib.h>

#include "observers/wording.h"

enum {
	MAX_ARRIVALS = 4096
};

/* With no room left, a range grows to cover its neighbour and what lies between them. */
static struct arrival_range *range_to_extend(const struct notes *notes,
					     const struct arrival_range *range)
{
	bool is_full = notes->arrival_count == MAX_ARRIVALS;

	for (uint32_t i = notes->arrival_count; i--;) {
		struct arrival_range *earlier = &notes->arrivals[i];
		bool touches = earlier->start <= range->end && range->start <= earlier->end;

		if (earlier->key == range->key)
			return touches || is_full ? earlier : NULL;
	}
	return NULL;
}

/* The values are the address and the length. */
void arrivals_add(const struct facts *facts)
{
	struct notes *notes = &facts->port->records->notes;
	struct arrival_range range = { facts->values[0], facts->values[0] + facts->values[1],
				       facts->mr->key, facts->mr->arrivals_page };
	struct arrival_range *earlier = range_to_extend(notes, &range);

	if (earlier) {
		earlier->start = MIN(earlier->start, range.start);
		earlier->end = MAX(earlier->end, range.end);
		return;
	}
	if (!notes->arrivals)
		notes->arrivals = calloc(MAX_ARRIVALS, sizeof(range));
	if (notes->arrivals && notes->arrival_count < MAX_ARRIVALS)
		notes->arrivals[notes->arrival_count++] = range;
}

static void hand_over(struct arrival_range *range, struct qprnic_note *note)
{
	while (range->start != range->end && note->number < QPRNIC_NOTE_RANGES) {
		uint32_t length = MIN(range->end - range->start, (uint64_t)QPRNIC_MAX_MESSAGE);

		note->ranges[note->number++] =
			(struct qprnic_sge){ range->start, length, range->key };
		range->start += length;
	}
}

void arrivals_take(struct notes *notes, uint16_t doorbell_page, struct qprnic_note *note)
{
	uint32_t kept = 0;

	if (note)
		note->number = 0;
	for (uint32_t i = 0; i < notes->arrival_count; i++) {
		struct arrival_range *range = &notes->arrivals[i];
		bool is_its = range->doorbell_page == doorbell_page;

		if (is_its && note)
			hand_over(range, note);
		if (!is_its || (note && range->start != range->end))
			notes->arrivals[kept++] = *range;
	}
	notes->arrival_count = kept;
}
