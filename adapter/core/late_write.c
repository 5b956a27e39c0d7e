// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/late_write.h"

/* With what the packet before has left of a word. */
static uint8_t bytes[MAX_PAYLOAD + sizeof(uint64_t)];
static struct pieces target;

static void place_the_rest(struct timer *timer)
{
	struct pieces source;

	timer_cancel(timer);
	pieces_clear(&source);
	pieces_add(&source, bytes, target.length);
	pieces_copy(&target, &source);
}

struct timer late_write_timer = { .expired = place_the_rest };

void late_write_begin(const struct pieces *to, const struct fragment *fragment, uint64_t delay)
{
	const struct piece *last = &to->piece[to->count - 1];
	struct pieces source;

	late_write_finish();
	pieces_clear(&source);
	pieces_add(&source, bytes, to->length);
	pieces_place(&source, fragment);
	/* A program that sees the last byte may clear it, so that one is not written twice. */
	pieces_cut(&target, to, 0, to->length - 1);
	__atomic_store_n(&last->data[last->length - 1], bytes[to->length - 1], __ATOMIC_RELEASE);
	timer_start(&late_write_timer, delay);
}
