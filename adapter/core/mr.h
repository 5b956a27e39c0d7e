/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Memory regions: what a key allows, and where that memory is. */
#ifndef QPRNIC_CORE_MR_H
#define QPRNIC_CORE_MR_H

#include "core/nic.h"
#include "core/result.h"

struct mr {
	struct qprnic_page_list pages;
	uint64_t iova;
	uint64_t length;
	uint32_t key;
	uint32_t pd;
	uint32_t access;
	uint32_t max_pages;
	uint32_t page_offset; /* of its first byte */
	enum qprnic_mr_type type;
	bool valid;
	bool ordinary;	       /* valid and paged, and watched by no observer */
	uint64_t registration; /* its own; for a window, that of the MR that it is bound to */
	uint32_t windows;      /* that are bound to this registration */

	/* A window: that MR, where in it the window starts, and for type 2 the QP. */
	uint32_t parent_key;
	uint32_t qpn;
	uint64_t parent_addr;

	/* These three are used only on a strict card. */
	uint32_t rkey_bit;
	bool relaxed;
	uint64_t unmapped; /* the bitmap's bus address, or zero */

	struct qprnic_owner owner;
	uint16_t made_at;	 /* the site of its registration, or zero */
	uint16_t arrivals_page;	 /* of a context that wants to know what peers write, or zero */
	uint64_t invalidated_at; /* zero if it never was */
};

enum key_verdict {
	KEY_OK,
	KEY_INVALID,
	KEY_OTHER_PD,
	KEY_NO_RIGHT,
	KEY_OUT_OF_BOUNDS,
	KEY_ON_DEMAND,	 /* and its user takes only pinned memory */
	KEY_QP_NO_RIGHT, /* whatever the key allows, the QP takes no such request */
	KEY_ABSENT,	 /* an on-demand MR lacks a page, before which the pieces end */
};

/* Who uses a key, and for what. Reading locally needs no access flag. */
struct key_user {
	struct qp *qp;
	uint32_t pd;
	uint16_t access;
	bool pinned_only;
};

static inline uint32_t key_index(uint32_t key)
{
	return key >> QPRNIC_KEY_INDEX_SHIFT;
}

/* The MR at the key's index, whatever its variant, or NULL. */
static inline struct mr *key_lookup(const struct nic *nic, uint32_t key)
{
	struct mr *mr = table_get(&nic->mrs, key_index(key & ~QPRNIC_RKEY_BIT));

	return mr && (key & QPRNIC_RKEY_BIT & ~mr->rkey_bit) ? NULL : mr;
}

/* The MR's rkey if the user is a peer, and its lkey otherwise. */
static inline uint32_t mr_key_for(const struct mr *mr, struct key_user user)
{
	return user.access & QPRNIC_ACCESS_REMOTE ? mr->key | mr->rkey_bit : mr->key;
}

static inline bool mr_is_window(const struct mr *mr)
{
	return mr->type == QPRNIC_MR_WINDOW_1 || mr->type == QPRNIC_MR_WINDOW_2;
}

static inline bool mr_covers(const struct mr *mr, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - mr->iova;

	return addr >= mr->iova && offset <= mr->length && length <= mr->length - offset;
}

/* For a range that a pinned MR covers. */
static inline enum key_verdict mr_map(const struct nic *nic, const struct mr *mr, uint64_t addr,
				      uint64_t length, struct pieces *pieces)
{
	uint64_t offset = addr - mr->iova + mr->page_offset;

	return page_list_map(&nic->dma, &mr->pages, offset, length, pieces) ? KEY_OK :
									      KEY_OUT_OF_BOUNDS;
}

static inline struct result key_refused(enum key_verdict verdict, struct reason reason)
{
	return (struct result){ .outcome = FAILED,
				.status = QPRNIC_WC_LOCAL_PROTECTION,
				.verdict = verdict,
				.reason = reason };
}

/* The result of a registration, a bind or an invalidation that is refused. */
static inline struct result bad_key_request(struct reason reason)
{
	return failed(QPRNIC_WC_MEMORY_MANAGEMENT, reason);
}

enum qprnic_cmd_status mr_create(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status mr_destroy(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status mr_modify(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status mr_query(struct nic *nic, struct qprnic_cmd *cmd);
void mr_free(struct nic *nic, struct mr *mr);

/* An empty range needs no key. With @pieces, which may be NULL, the range is added to them. */
enum key_verdict key_map(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			 struct pieces *pieces);

/* What to ask the host for, if key_map() has found the first page of this range absent. */
struct qprnic_page_fault key_page_fault(struct key_user user, uint32_t key, uint64_t addr,
					uint64_t length);

/* With an access flag in @user, the MR must have at least one of the flags. */
enum key_verdict key_may_invalidate(struct key_user user, uint32_t key);
void key_invalidate(struct nic *nic, uint32_t key);

struct result key_fast_register(struct key_user user, uint32_t key,
				const struct qprnic_wqe_fast_reg *reg);

/* Parts of the checks in key_map() and key_may_invalidate(). */
enum key_verdict mr_check_use(const struct mr *mr, struct key_user user, uint64_t addr,
			      uint64_t length);
bool mr_can_be_invalidated(const struct nic *nic, const struct mr *mr);
/* NULL once that MR is changed or gone, which the driver allows only as it cleans up. */
struct mr *window_parent(const struct nic *nic, const struct mr *window);
/* Any key may be given. If it is a window that is bound, its MR no longer counts it. */
void window_leave_parent(const struct nic *nic, const struct mr *window);

/* window.c: @key names the window, and becomes its key. */
struct result window_bind(struct key_user user, uint32_t key, const struct qprnic_wqe_bind *bind);

#endif
