/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * From a key and a range to pieces of the guest's memory. A translation is done, or has failed, or
 * is not done yet: it has met an absent page of an on-demand MR, and the QP gets a turn once the
 * host has answered the page fault.
 *
 * @pieces must be empty. If they are NULL, the key is only checked, and no page is needed.
 */
#ifndef QPRNIC_CORE_TRANSLATE_H
#define QPRNIC_CORE_TRANSLATE_H

#include "core/qp.h"

struct result translate(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			struct pieces *pieces);
/*
 * For the peer's request, which the QP's access flags must allow as well. A page fault also asks
 * for the @ahead bytes that the request will need after this range.
 */
struct result translate_remote(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			       uint32_t ahead, struct pieces *pieces);
/* @offset and @length count the bytes of the whole list. */
struct result translate_sgl(struct key_user user, const struct sgl *sgl, uint64_t offset,
			    uint64_t length, struct pieces *pieces);

/* Each places a fragment, but only if the remaining bytes of its message have a place as well. */
struct result place_remote(struct key_user user, uint32_t key, uint64_t addr, uint32_t ahead,
			   const struct fragment *fragment);
struct result place_in_sgl(struct key_user user, const struct sgl *sgl, uint64_t offset,
			   const struct fragment *fragment);

struct result check_invalidation(struct key_user user, uint32_t key);

#endif
