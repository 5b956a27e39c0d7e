// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/pieces.h"

#include <string.h>

#include "base/util.h"

void pieces_copy(const struct pieces *to, const struct pieces *from)
{
	const struct piece *source = from->piece;
	const struct piece *target = to->piece;
	size_t source_done = 0;
	size_t target_done = 0;
	size_t left = from->length;

	while (left) {
		size_t run = MIN(source->length - source_done, target->length - target_done);
		const uint8_t *read = source->data + source_done;
		uint8_t *write = target->data + target_done;

		/* Within one guest the two may overlap. */
		if (run == left) {
			uint8_t last = read[run - 1];

			memmove(write, read, run - 1);
			__atomic_store_n(&write[run - 1], last, __ATOMIC_RELEASE);
			return;
		}
		memmove(write, read, run);
		left -= run;
		source_done += run;
		target_done += run;
		if (source_done == source->length) {
			source++;
			source_done = 0;
		}
		if (target_done == target->length) {
			target++;
			target_done = 0;
		}
	}
}

void pieces_gather(void *to, const struct pieces *from)
{
	uint8_t *write = to;

	for (unsigned int i = 0; i < from->count; i++)
		write = mempcpy(write, from->piece[i].data, from->piece[i].length);
}
