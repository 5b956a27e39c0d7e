/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What the two ends of a TCP connection tell each other directly if both are in this process.
 *
 * A hand-over knows at once what the peer made of a message. TCP would only say that it has taken
 * the bytes, so a capture would turn a refused write into a successful one. Here a send or a write
 * is therefore complete only once the far end has placed it.
 */
#ifndef QPRNIC_IWARP_RECEIPTS_H
#define QPRNIC_IWARP_RECEIPTS_H

#include "iwarp/rdmap.h"

enum {
	MAX_AWAITED_RECEIPTS = 64
};

struct receipts {
	struct rdmap *rdmap;  /* NULL unless the ends were paired */
	struct receipts *far; /* NULL again once either has closed */

	/* Our sends and writes that have begun to leave, and that the far end has not placed. */
	uint32_t begun;
	uint32_t placed;
	struct awaited_receipt {
		uint32_t sq_index;
		uint32_t length;
	} awaited[MAX_AWAITED_RECEIPTS];
};

static inline const struct awaited_receipt *receipts_oldest(const struct receipts *receipts)
{
	return receipts->begun == receipts->placed ?
		       NULL :
		       &receipts->awaited[receipts->placed % MAX_AWAITED_RECEIPTS];
}

/* For the sender of @segment. */
bool receipts_have_room(const struct receipts *receipts, const struct segment *segment);
void receipts_await(struct receipts *receipts, const struct segment *segment);

/*
 * For its receiver. The first gives it the length of the rest of its message, as a hand-over does.
 */
void receipts_describe(const struct receipts *receipts, struct segment *segment);
void receipts_confirm(const struct receipts *receipts, const struct segment *segment,
		      bool accepted);

#endif
