// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "plan.h"

enum {
	PLACING_ATTEMPTS = 16,
	MAX_SLACK = 64
};

const char *const feature_names[FEATURES] = {
	[PINNED] = "pinned",
	[HUGE_PAGES] = "huge-pages",
	[ON_DEMAND] = "on-demand",
	[IMPLICIT] = "implicit",
	[DMABUF] = "dma-buf",
	[DEVICE_MEMORY] = "device-memory",
	[WRITE] = "write",
	[WRITE_IMM] = "write-imm",
	[SEND] = "send",
	[SEND_IMM] = "send-imm",
	[READ] = "read",
	[FETCH_ADD] = "fetch-add",
	[COMPARE_SWAP] = "compare-swap",
	[ATOMIC_WRITE] = "atomic-write",
	[FLUSH] = "flush",
	[WINDOW_1] = "window-1",
	[WINDOW_2] = "window-2",
	[SEND_INV] = "send-inv",
	[INLINE] = "inline",
	[SCATTER] = "scatter",
	[SRQ] = "srq",
};

struct planner {
	struct rng *rng;
	uint32_t features;
	struct {
		int count;
		struct piece pieces[MAX_REQUESTS * MAX_PIECES];
		uint32_t windows;
	} taken[SIDES];
};

/* SplitMix64, in which neighbouring seeds give unrelated numbers. */
uint64_t rng_next(struct rng *rng)
{
	uint64_t mixed = rng->state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
	return mixed ^ (mixed >> 31);
}

uint32_t rng_below(struct rng *rng, uint32_t limit)
{
	return rng_next(rng) % limit;
}

void fill_pattern(uint8_t *bytes, uint32_t length, uint64_t seed)
{
	struct rng rng = { seed };
	uint64_t word = rng_next(&rng);

	for (; length >= sizeof(word); length -= sizeof(word), bytes += sizeof(word)) {
		memcpy(bytes, &word, sizeof(word));
		word = rng_next(&rng);
	}
	memcpy(bytes, &word, length);
}

static enum feature pick(struct planner *planner, enum feature first, enum feature last)
{
	enum feature picked;

	do
		picked = first + rng_below(planner->rng, last - first + 1);
	while (!(planner->features & BIT(picked)));
	return picked;
}

/* Every order of magnitude is as likely as the next, and half are at the edge of a power of 2. */
static uint32_t pick_length(struct rng *rng, uint32_t most)
{
	uint32_t power = 1U << rng_below(rng, 33 - __builtin_clz(most));
	uint32_t length =
		rng_below(rng, 2) ? power - 1 + rng_below(rng, 3) : rng_below(rng, power + 1);

	return length < most ? length : most;
}

/* Anywhere, or touching the edge of a page or of the MR. The result may lie outside the MR. */
static int64_t pick_offset(struct rng *rng, uint32_t size, int64_t length)
{
	int64_t anywhere = rng_below(rng, size), page = anywhere / PAGE * PAGE;
	int64_t edges[] = { page, page - length, page - 1, GUARD, size - GUARD - length };

	return rng_below(rng, 2) ? anywhere : edges[rng_below(rng, COUNT_OF(edges))];
}

static bool is_free(const struct planner *planner, int side, struct piece piece)
{
	for (int i = 0; i < planner->taken[side].count; i++) {
		const struct piece *other = &planner->taken[side].pieces[i];

		if (other->kind == piece.kind && other->offset < piece.offset + piece.length &&
		    piece.offset < other->offset + other->length)
			return false;
	}
	return true;
}

static bool add_piece(struct planner *planner, int side, struct list *list, uint32_t length,
		      enum feature last_kind, uint32_t alignment)
{
	for (int attempt = 0; attempt < PLACING_ATTEMPTS; attempt++) {
		enum feature kind = pick(planner, PINNED, last_kind);
		uint32_t size = region_size(kind);
		int64_t offset = pick_offset(planner->rng, size, length) / alignment * alignment;
		struct piece piece = { kind, offset, length };

		if (offset < GUARD || offset + length > size - GUARD ||
		    !is_free(planner, side, piece))
			continue;
		list->pieces[list->count++] = piece;
		planner->taken[side].pieces[planner->taken[side].count++] = piece;
		return true;
	}
	return false;
}

static bool scatter(struct planner *planner, int side, struct list *list, uint32_t length)
{
	uint32_t pieces = rng_below(planner->rng, 2) ? 1 + rng_below(planner->rng, MAX_PIECES) : 1;

	for (; length; pieces--) {
		uint32_t part = pieces > 1 ? pick_length(planner->rng, length) ?: 1 : length;

		if (!add_piece(planner, side, list, part, DEVICE_MEMORY, 1))
			return false;
		length -= part;
	}
	return true;
}

static bool plan_remote(struct planner *planner, struct request *request, uint32_t alignment)
{
	uint32_t *windows = &planner->taken[!request->side].windows;
	enum feature window = WINDOW_1 + rng_below(planner->rng, WINDOW_TYPES);
	/* Only that MR has the rights for these, and for windows. */
	bool pinned = request->verb == ATOMIC_WRITE || request->verb == FLUSH;

	if (!request->length)
		return true;
	if (!pinned && !rng_below(planner->rng, 4) && planner->features & ~*windows & BIT(window)) {
		*windows |= BIT(window);
		request->window = 1 + window - WINDOW_1;
		pinned = true;
	}
	return add_piece(planner, !request->side, &request->far, request->length,
			 pinned ? PINNED : DEVICE_MEMORY, alignment);
}

/* Fails if the memory has no room left for it. */
static bool plan_request(struct planner *planner, struct request *request)
{
	struct rng *rng = planner->rng;
	int side = rng_below(rng, SIDES);

	*request = (struct request){ .side = side, .length = sizeof(uint64_t) };
	request->verb = pick(planner, WRITE, FLUSH);
	request->seed = rng_next(rng);
	request->operand = rng_next(rng);
	request->matches = rng_below(rng, 2);
	request->signaled = rng_below(rng, 2);
	switch (request->verb) {
	case FETCH_ADD:
	case COMPARE_SWAP:
		return add_piece(planner, side, &request->near, request->length, DEVICE_MEMORY,
				 1) &&
		       plan_remote(planner, request, sizeof(uint64_t));
	case ATOMIC_WRITE:
	case FLUSH:
		return plan_remote(planner, request, sizeof(uint64_t));
	default:
		break;
	}
	request->inlined = request->verb != READ && !rng_below(rng, 4);
	request->length = pick_length(rng, request->inlined ? MAX_INLINE : MAX_LENGTH);
	if (!scatter(planner, side, &request->near, request->length))
		return false;
	if (request->verb != SEND && request->verb != SEND_IMM)
		return plan_remote(planner, request, 1);
	return scatter(planner, !side, &request->far,
		       request->length + pick_length(rng, MAX_SLACK));
}

void plan_round(struct plan *plan, struct rng *rng, uint32_t features)
{
	struct planner planner = { .rng = rng, .features = features };

	plan->count = 0;
	for (uint32_t left = 1 + rng_below(rng, MAX_REQUESTS); left; left--)
		plan->count += plan_request(&planner, &plan->requests[plan->count]);
	for (int side = 0; side < SIDES; side++)
		plan->closed_by_peer[side] = rng_below(rng, 2);
}
