// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/receipts.h"

static bool gets_receipt(const struct segment *segment)
{
	return segment_opcode(segment) == RDMAP_WRITE || opcode_is_send(segment_opcode(segment));
}

/* That need not be a first segment: a connection can move onto TCP in mid-message. */
static bool begins_message(const struct receipts *receipts, const struct segment *segment)
{
	const struct awaited_receipt *newest =
		&receipts->awaited[(receipts->begun - 1) % MAX_AWAITED_RECEIPTS];

	return receipts->rdmap && gets_receipt(segment) &&
	       (!receipts_oldest(receipts) || newest->sq_index != receipts->rdmap->sq_next);
}

bool receipts_have_room(const struct receipts *receipts, const struct segment *segment)
{
	return receipts->begun - receipts->placed < MAX_AWAITED_RECEIPTS ||
	       !begins_message(receipts, segment);
}

void receipts_await(struct receipts *receipts, const struct segment *segment)
{
	if (begins_message(receipts, segment))
		receipts->awaited[receipts->begun++ % MAX_AWAITED_RECEIPTS] =
			(struct awaited_receipt){ receipts->rdmap->sq_next,
						  receipts->rdmap->request.length };
}

void receipts_describe(const struct receipts *receipts, struct segment *segment)
{
	const struct awaited_receipt *message =
		receipts->far ? receipts_oldest(receipts->far) : NULL;

	if (message && gets_receipt(segment) && message->length > segment->payload.length)
		segment->remaining = message->length - segment->payload.length;
}

void receipts_confirm(const struct receipts *receipts, const struct segment *segment, bool accepted)
{
	struct receipts *far = receipts->far;

	/* A guest can forge frames, so the far end may know nothing of this segment. */
	if (!far || !far->rdmap->qp)
		return;
	if (!accepted) {
		far->rdmap->refused = true;
	} else if (gets_receipt(segment) && segment_is_last(segment) && receipts_oldest(far)) {
		far->placed++;
		rdmap_retire(far->rdmap);
		rdmap_resume(far->rdmap);
		task_wake(&far->rdmap->qp->task);
	}
}
