/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One end's memory of each kind, beside a copy of what it must hold. */
#ifndef MEMORY_H
#define MEMORY_H

#include <infiniband/verbs.h>

#include "plan.h"

/* How the card reaches the byte at offset 0. */
struct reach {
	uint64_t address;
	uint32_t key;
};

/* Takes pages of each kind, and returns the kinds that this guest has. */
uint32_t memory_map(uint32_t kinds);
void memory_register(struct ibv_pd *pd, uint32_t features, struct rng *own_rng);
struct reach memory_reach(enum feature kind);
struct ibv_mr *memory_pinned_mr(void);
struct ibv_sge memory_sge(struct piece piece);
/* Between rounds: may give one kind of memory a new MR. */
void memory_renew(struct rng *own_rng);
/* At any time: takes some on-demand pages from the card, and keeps their contents. */
void memory_evict(struct rng *own_rng);

/* Writes these bytes now, with the CPU. */
void memory_store(const struct list *list, const uint8_t *bytes, uint32_t length);
/* Notes that the card must write these bytes in this round. */
void memory_expect(const struct list *list, const uint8_t *bytes, uint32_t length);
/* Ends a round, and checks each kind that it has used, or @all of them, from end to end. */
void memory_check(bool all);
/* After a round that broke off, each byte of a target must be the old or the new one. */
void memory_check_unfinished(void);

#endif
