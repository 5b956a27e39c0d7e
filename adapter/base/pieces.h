/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A packet's payload: pieces of guest memory, valid only while the packet is delivered. */
#ifndef QPRNIC_BASE_PIECES_H
#define QPRNIC_BASE_PIECES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	/* The payload of the longest train of packets. */
	MAX_PAYLOAD = 256 << 10,
	/* Enough for MAX_PAYLOAD in 16 SGEs that each straddle pages. */
	MAX_PIECES = MAX_PAYLOAD / 4096 + 2 * 16
};

struct piece {
	uint8_t *data;
	size_t length;
};

struct pieces {
	size_t length;
	unsigned int count;
	struct piece piece[MAX_PIECES];
};

extern const struct pieces no_pieces;

static inline void pieces_clear(struct pieces *pieces)
{
	pieces->length = 0;
	pieces->count = 0;
}

/* Joins the piece to the last if they touch. Fails if there is no room. */
static inline bool pieces_add(struct pieces *pieces, void *data, size_t length)
{
	struct piece *next = &pieces->piece[pieces->count];

	if (!length)
		return true;
	if (pieces->count && next[-1].data + next[-1].length == data) {
		next[-1].length += length;
	} else if (pieces->count < MAX_PIECES) {
		*next = (struct piece){ data, length };
		pieces->count++;
	} else {
		return false;
	}
	pieces->length += length;
	return true;
}

/* NULL but for a moment after a signal handler has put zeros in place of a card's memory. */
extern bool (*volatile lost_pieces_hook)(const struct pieces *pieces);

/* Ask this after copying from @pieces. If they are lost, the copy must reach no program. */
static inline bool pieces_are_lost(const struct pieces *pieces)
{
	atomic_signal_fence(memory_order_seq_cst);
	return __builtin_expect(lost_pieces_hook != NULL, 0) && lost_pieces_hook(pieces);
}

/* What a message keeps from one packet to the next. */
struct carry {
	uint32_t placed;
	/* The first bytes of an aligned word, which wait for the packet that brings the rest. */
	uint8_t length;
	uint8_t bytes[sizeof(uint64_t) - 1];
};

/* The part of a message that one packet, segment or train brings. */
struct fragment {
	const struct pieces *data;
	struct carry *carry; /* the message's own, and empty at its start */
	uint32_t remaining; /* bytes after it that must have a place too, as far as that is known */
	bool last;
};

/* A fragment is placed with the bytes carried over: they are its lead, and part of its span. */
static inline size_t fragment_lead(const struct fragment *fragment)
{
	return fragment->carry->length;
}

static inline size_t fragment_span(const struct fragment *fragment)
{
	return fragment->carry->length + fragment->data->length;
}

/*
 * @to has the fragment's span. Programs poll on the last aligned word of a message, so that is
 * written with one store and after all before it, however packets and SGEs cut it.
 * It is not written if the fragment's pieces are lost.
 */
void pieces_place(const struct pieces *to, const struct fragment *fragment);

/* @whole must have that many bytes after the first @skip. */
void pieces_cut(struct pieces *part, const struct pieces *whole, size_t skip, size_t length);
/* @to and @from must have the same length. */
void pieces_copy(const struct pieces *to, const struct pieces *from);
void pieces_gather(void *to, const struct pieces *from);

#endif
