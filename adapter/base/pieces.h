/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A packet's payload: pieces of guest memory, valid only while the packet is delivered. */
#ifndef QPRNIC_BASE_PIECES_H
#define QPRNIC_BASE_PIECES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	/* That of the longest DDP segment, and of a train of packets. */
	MAX_PAYLOAD = 64 << 10,
	/* Enough for that in 16 SGEs that each straddle pages. */
	MAX_PIECES = 48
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

/* Both have the same length. The last byte is written last, since programs poll on it. */
void pieces_copy(const struct pieces *to, const struct pieces *from);

void pieces_gather(void *to, const struct pieces *from);

#endif
