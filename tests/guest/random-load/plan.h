/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What happens in a round. Both ends draw the same plan from the seed of their connection. */
#ifndef PLAN_H
#define PLAN_H

#include "../support/check.h"

/* What a card or a guest may have or lack. The kinds of memory come first, and then the verbs. */
enum feature {
	PINNED,
	HUGE_PAGES,
	ON_DEMAND,
	IMPLICIT,
	DMABUF,
	DEVICE_MEMORY,
	WRITE,
	WRITE_IMM,
	SEND,
	SEND_IMM,
	READ,
	FETCH_ADD,
	COMPARE_SWAP,
	ATOMIC_WRITE,
	FLUSH,
	WINDOW_1,
	WINDOW_2,
	SEND_INV,
	INLINE,
	SCATTER,
	SRQ,
	FEATURES,
	KINDS = WRITE,
};

extern const char *const feature_names[FEATURES];

#define BIT(feature) (1U << (feature))

enum {
	SIDES = 2,
	WINDOW_TYPES = 2,
	PAGE = 4096,
	MAX_REQUESTS = 16,
	MAX_PIECES = 16,
	MAX_INLINE = 448,
	MAX_LENGTH = 128 << 10,
	/* Of each kind of memory, so many bytes at both ends lie outside the MR. */
	GUARD = 104,
};

/* With its guards. Device memory is small, since the CPU reaches it a word at a time. */
static inline uint32_t region_size(enum feature kind)
{
	return kind == DEVICE_MEMORY ? PAGE / 4 : 2 * MAX_LENGTH;
}

struct piece {
	enum feature kind;
	uint32_t offset;
	uint32_t length;
};

struct list {
	int count;
	struct piece pieces[MAX_PIECES];
};

struct request {
	int side; /* that posts it */
	enum feature verb;
	uint32_t length;
	uint64_t seed;	  /* of its data */
	uint64_t operand; /* of an atomic, or its immediate */
	bool matches;	  /* whether a compare-and-swap finds what it looks for */
	bool signaled;
	bool inlined;	  /* then only the lengths of @near count */
	int window;	  /* the type of the one that opens @far, or 0 */
	struct list near; /* in the memory of @side */
	struct list far;  /* in the other's. A receive may be longer than its message */
};

/* No two pieces of a round overlap, so every byte has one right value at its end. */
struct plan {
	int count;
	struct request requests[MAX_REQUESTS];
	/* Whether each side's type 2 window is closed by the peer's send, or by its own request. */
	bool closed_by_peer[SIDES];
};

struct rng {
	uint64_t state;
};

uint64_t rng_next(struct rng *rng);
uint32_t rng_below(struct rng *rng, uint32_t limit);
void fill_pattern(uint8_t *bytes, uint32_t length, uint64_t seed);
void plan_round(struct plan *plan, struct rng *rng, uint32_t features);

#endif
