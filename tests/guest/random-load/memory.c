// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "memory.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "connection.h"

enum {
	HUGE_PAGE = 2 << 20,
	DMABUF_IOVA = 0x70000000,
	/* The CPU copies device memory in these units. */
	WORD = 4,
	RENEWAL_ROUNDS = 8,
	MAX_EVICTED_PAGES = 16,
};

static struct region {
	uint8_t *bytes;	 /* for device memory, what was last read from it */
	uint8_t *before; /* what it held before this round's requests */
	uint8_t *after;
	struct ibv_mr *mr;
	bool used;
} regions[KINDS];

static struct piece targets[MAX_REQUESTS * MAX_PIECES];
static int target_count;
static struct ibv_pd *domain;
static struct ibv_dm *dm;
static int dmabuf;
static int access_flags, pinned_flags;

static uint8_t *map(size_t size, int flags, int fd)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	return bytes == MAP_FAILED ? NULL : bytes;
}

static uint8_t *map_dmabuf(uint32_t size)
{
	int maker = open("/dev/udmabuf", O_RDWR), file = memfd_create("dmabuf", MFD_ALLOW_SEALING);

	if (maker < 0)
		return NULL;
	CHECK(!ftruncate(file, size) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
	dmabuf = ioctl(maker, UDMABUF_CREATE,
		       &(struct udmabuf_create){ .memfd = file, .size = size });
	CHECK(dmabuf >= 0);
	return map(size, MAP_SHARED, file);
}

static uint8_t *map_kind(enum feature kind)
{
	uint32_t size = region_size(kind);
	uint8_t *pages;

	switch (kind) {
	case HUGE_PAGES:
		/* The region straddles two huge pages. */
		pages = map(2UL * HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
		return pages ? pages + HUGE_PAGE - size / 2 : NULL;
	case DMABUF:
		return map_dmabuf(size);
	case ON_DEMAND:
	case IMPLICIT:
		/* Shared pages keep their contents when they are unmapped. */
		return map(size, MAP_SHARED | MAP_ANONYMOUS, -1);
	default:
		return map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	}
}

uint32_t memory_map(uint32_t kinds)
{
	for (enum feature kind = PINNED; kind < KINDS; kind++)
		if (kinds & BIT(kind) && !(regions[kind].bytes = map_kind(kind)))
			kinds &= ~BIT(kind);
	return kinds;
}

static struct ibv_mr *register_kind(enum feature kind)
{
	uint8_t *start = regions[kind].bytes + GUARD;
	size_t length = region_size(kind) - 2 * GUARD;

	switch (kind) {
	case PINNED:
		return ibv_reg_mr(domain, start, length, access_flags | pinned_flags);
	case ON_DEMAND:
		return ibv_reg_mr(domain, start, length, access_flags | IBV_ACCESS_ON_DEMAND);
	case IMPLICIT:
		return ibv_reg_mr(domain, NULL, SIZE_MAX, access_flags | IBV_ACCESS_ON_DEMAND);
	case DMABUF:
		return ibv_reg_dmabuf_mr(domain, GUARD, length, DMABUF_IOVA + GUARD, dmabuf,
					 access_flags);
	case DEVICE_MEMORY:
		return ibv_reg_dm_mr(domain, dm, GUARD, length,
				     access_flags | IBV_ACCESS_ZERO_BASED);
	default:
		return ibv_reg_mr(domain, start, length, access_flags);
	}
}

static void write_out(struct piece piece)
{
	struct region *region = &regions[piece.kind];
	uint32_t start = piece.offset / WORD * WORD;
	uint32_t end = (piece.offset + piece.length + WORD - 1) / WORD * WORD;

	if (piece.kind == DEVICE_MEMORY)
		NEED(!ibv_memcpy_to_dm(dm, start, region->before + start, end - start));
	else
		memcpy(region->bytes + piece.offset, region->before + piece.offset, piece.length);
}

void memory_register(struct ibv_pd *pd, uint32_t features, struct rng *own_rng)
{
	struct ibv_alloc_dm_attr dm_attr = { .length = region_size(DEVICE_MEMORY) };

	domain = pd;
	access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       (features & BIT(FETCH_ADD) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	pinned_flags = IBV_ACCESS_MW_BIND | (features & BIT(FLUSH) ? IBV_ACCESS_FLUSH_GLOBAL : 0);
	if (features & BIT(DEVICE_MEMORY))
		NEED(dm = ibv_alloc_dm(pd->context, &dm_attr));
	for (enum feature kind = PINNED; kind < KINDS; kind++) {
		struct region *region = &regions[kind];
		uint32_t size = region_size(kind);

		if (!(features & BIT(kind)))
			continue;
		CHECK((region->before = malloc(size)) && (region->after = malloc(size)));
		fill_pattern(region->before, size, rng_next(own_rng));
		memcpy(region->after, region->before, size);
		write_out((struct piece){ kind, 0, size });
		NEED(region->mr = register_kind(kind));
	}
}

struct reach memory_reach(enum feature kind)
{
	struct reach reach = { (uintptr_t)regions[kind].bytes, 0 };

	if (kind == DMABUF)
		reach.address = DMABUF_IOVA;
	else if (kind == DEVICE_MEMORY)
		reach.address = -(uint64_t)GUARD;
	if (regions[kind].mr)
		reach.key = regions[kind].mr->rkey;
	return reach;
}

struct ibv_mr *memory_pinned_mr(void)
{
	return regions[PINNED].mr;
}

struct ibv_sge memory_sge(struct piece piece)
{
	return (struct ibv_sge){ memory_reach(piece.kind).address + piece.offset, piece.length,
				 regions[piece.kind].mr->lkey };
}

void memory_renew(struct rng *own_rng)
{
	enum feature kind = rng_below(own_rng, KINDS * RENEWAL_ROUNDS);

	/* A window may be bound to the pinned MR. */
	if (kind == PINNED || kind >= KINDS || !regions[kind].mr)
		return;
	NEED(!ibv_dereg_mr(regions[kind].mr));
	NEED(regions[kind].mr = register_kind(kind));
}

void memory_evict(struct rng *own_rng)
{
	enum feature kind = rng_below(own_rng, 2) ? ON_DEMAND : IMPLICIT;
	size_t count = rng_below(own_rng, MAX_EVICTED_PAGES);
	size_t first = rng_below(own_rng, region_size(kind) / PAGE - count + 1);

	if (regions[kind].mr)
		CHECK(!madvise(regions[kind].bytes + first * PAGE, count * PAGE, MADV_DONTNEED));
}

static void spread(const struct list *list, const uint8_t *bytes, uint32_t length, bool by_cpu)
{
	for (int i = 0; i < list->count; i++) {
		struct piece piece = list->pieces[i];
		struct region *region = &regions[piece.kind];

		piece.length = piece.length < length ? piece.length : length;
		region->used = true;
		memcpy(region->after + piece.offset, bytes, piece.length);
		if (by_cpu) {
			memcpy(region->before + piece.offset, bytes, piece.length);
			write_out(piece);
		} else {
			targets[target_count++] = piece;
		}
		bytes += piece.length;
		length -= piece.length;
	}
}

void memory_store(const struct list *list, const uint8_t *bytes, uint32_t length)
{
	spread(list, bytes, length, true);
}

void memory_expect(const struct list *list, const uint8_t *bytes, uint32_t length)
{
	spread(list, bytes, length, false);
}

static void report_wrong_byte(enum feature kind, uint32_t at)
{
	const char *role = "that no request names";

	/* A card that has stopped forgets its memory. That also ends its connections. */
	if (kind == DEVICE_MEMORY)
		connection_confirm();
	for (int i = 0; i < target_count; i++)
		if (targets[i].kind == kind && at - targets[i].offset < targets[i].length)
			role = "of a target";
	FAIL("wrong data in a byte %s: offset %u of %s holds %#x, not %#x", role, at,
	     feature_names[kind], regions[kind].bytes[at], regions[kind].after[at]);
}

static void check_region(enum feature kind, bool finished)
{
	const struct region *region = &regions[kind];
	uint32_t size = region_size(kind);

	if (memcmp(region->bytes, region->after, size) == 0)
		return;
	for (uint32_t at = 0; at < size; at++)
		if (region->bytes[at] != region->after[at] &&
		    (finished || region->bytes[at] != region->before[at]))
			report_wrong_byte(kind, at);
}

void memory_check(bool all)
{
	for (enum feature kind = PINNED; kind < KINDS; kind++) {
		if (!regions[kind].mr || !(all || regions[kind].used))
			continue;
		if (kind == DEVICE_MEMORY)
			NEED(!ibv_memcpy_from_dm(regions[kind].bytes, dm, 0, region_size(kind)));
		check_region(kind, true);
		regions[kind].used = false;
	}
	while (target_count) {
		struct piece piece = targets[--target_count];
		struct region *region = &regions[piece.kind];

		memcpy(region->before + piece.offset, region->after + piece.offset, piece.length);
	}
}

void memory_check_unfinished(void)
{
	for (enum feature kind = PINNED; kind < DEVICE_MEMORY; kind++)
		if (regions[kind].after)
			check_region(kind, false);
}
