// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/mr.h"

#include <stdlib.h>

#include "core/qp.h"

static bool range_valid(uint64_t iova, uint64_t length)
{
	return length <= QPRNIC_MAX_MR_SIZE && (!length || iova + length - 1 >= iova);
}

static bool access_valid(uint32_t access)
{
	return !(access & ~(QPRNIC_MR_ACCESS | QPRNIC_ACCESS_ZERO_BASED));
}

/* Call with the page size and the access flags set. */
static void set_start(struct mr *mr, uint64_t iova)
{
	mr->page_offset = iova & ((UINT64_C(1) << mr->pages.page_shift) - 1);
	mr->iova = mr->access & QPRNIC_ACCESS_ZERO_BASED ? 0 : iova;
}

/* Whether an MR of this type gets its range as it is created, and not from a work request. */
static bool has_range(enum qprnic_mr_type type)
{
	return type == QPRNIC_MR_PAGED || type == QPRNIC_MR_ON_DEMAND || type == QPRNIC_MR_DEVICE;
}

static bool strictness_valid(const struct nic *nic, const struct qprnic_cmd_create_mr *request)
{
	if (!nic->strict || !has_range(request->type))
		return !request->flags && !request->unmapped;
	return !(request->flags & ~(QPRNIC_MR_OWN_RKEY | QPRNIC_MR_RELAXED)) &&
	       (!request->unmapped || request->type == QPRNIC_MR_PAGED);
}

static bool is_implicit(const struct qprnic_cmd_create_mr *request)
{
	return !request->iova && request->length == UINT64_MAX;
}

static bool is_on_the_card(const struct nic *nic, const struct qprnic_cmd_create_mr *request)
{
	return !request->iova && !request->pages.levels && !request->pages.page_shift &&
	       request->pages.addr <= nic->memory.size &&
	       request->length <= nic->memory.size - request->pages.addr;
}

static bool mr_request_valid(const struct nic *nic, const struct qprnic_cmd_create_mr *request)
{
	if (!access_valid(request->access) || !strictness_valid(nic, request))
		return false;
	switch (request->type) {
	case QPRNIC_MR_PAGED:
		return page_list_valid(&request->pages) &&
		       range_valid(request->iova, request->length);
	case QPRNIC_MR_FAST_REG:
		return request->max_pages && request->max_pages <= QPRNIC_MAX_FAST_REG_PAGES;
	case QPRNIC_MR_ON_DEMAND:
		return nic_has(nic, QPRNIC_FEATURE_ON_DEMAND) &&
		       page_table_valid(&request->pages) &&
		       (is_implicit(request) || range_valid(request->iova, request->length));
	case QPRNIC_MR_DEVICE:
		return is_on_the_card(nic, request);
	default:
		return request->type <= QPRNIC_MR_WINDOW_2;
	}
}

static struct mr describe_mr(struct nic *nic, const struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_create_mr *request = &cmd->create_mr;
	struct mr mr = {
		.pages = request->pages,
		.length = request->length,
		.key = cmd->id,
		.pd = request->pd,
		.access = request->access,
		.max_pages = request->max_pages,
		.type = request->type,
		.valid = has_range(request->type) || request->type == QPRNIC_MR_DMA,
		.ordinary = request->type == QPRNIC_MR_PAGED && !nic->strict,
		.registration = ++nic->registrations,
		.rkey_bit = request->flags & QPRNIC_MR_OWN_RKEY ? QPRNIC_RKEY_BIT : 0,
		.relaxed = request->flags & QPRNIC_MR_RELAXED,
		.unmapped = request->unmapped,
		.owner = request->owner,
	};

	if (has_range(mr.type))
		set_start(&mr, request->iova);
	if (mr.type == QPRNIC_MR_DMA) {
		mr.pages = (struct qprnic_page_list){ .page_shift = QPRNIC_MIN_PAGE_SHIFT };
		mr.length = UINT64_MAX;
	}
	return mr;
}

enum qprnic_cmd_status mr_create(struct nic *nic, struct qprnic_cmd *cmd)
{
	enum qprnic_cmd_status status =
		check_number_free(&nic->mrs, key_index(cmd->id), QPRNIC_MAX_KEYS);
	struct mr mr;

	if (status)
		return status;
	if (!mr_request_valid(nic, &cmd->create_mr))
		return QPRNIC_CMD_BAD_PARAMETER;
	mr = describe_mr(nic, cmd);
	if (!nic_store(&nic->mrs, key_index(mr.key), &mr, sizeof(mr)))
		return QPRNIC_CMD_NO_RESOURCES;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status mr_modify(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct mr *mr = table_get(&nic->mrs, key_index(cmd->id));

	if (!mr)
		return QPRNIC_CMD_NOT_FOUND;
	if (mr->type != cmd->create_mr.type || !mr_request_valid(nic, &cmd->create_mr))
		return QPRNIC_CMD_BAD_PARAMETER;
	nic_let_go_of_memory(nic);
	window_leave_parent(nic, mr);
	*mr = describe_mr(nic, cmd);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status mr_query(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct mr *mr = table_get(&nic->mrs, key_index(cmd->id));

	if (!mr)
		return QPRNIC_CMD_NOT_FOUND;
	cmd->mr_attr.windows = mr->windows;
	return QPRNIC_CMD_OK;
}

void mr_free(struct nic *nic, struct mr *mr)
{
	nic_observe(nic, NOTE_KEY_FREED, .mr = mr);
	nic_let_go_of_memory(nic);
	window_leave_parent(nic, mr);
	table_remove(&nic->mrs, key_index(mr->key));
	free(mr);
}

enum qprnic_cmd_status mr_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct mr *mr = table_get(&nic->mrs, key_index(cmd->id));

	if (!mr)
		return QPRNIC_CMD_NOT_FOUND;
	mr_free(nic, mr);
	return QPRNIC_CMD_OK;
}

enum key_verdict mr_check_use(const struct mr *mr, struct key_user user, uint64_t addr,
			      uint64_t length)
{
	if (mr->pd != user.pd || (mr->type == QPRNIC_MR_WINDOW_2 && mr->qpn != user.qp->number))
		return KEY_OTHER_PD;
	if ((user.access & ~mr->access) ||
	    (mr_is_window(mr) && !(user.access & QPRNIC_ACCESS_REMOTE)))
		return KEY_NO_RIGHT;
	if (!mr_covers(mr, addr, length))
		return KEY_OUT_OF_BOUNDS;
	return KEY_OK;
}

struct mr *window_parent(const struct nic *nic, const struct mr *window)
{
	struct mr *mr = table_get(&nic->mrs, key_index(window->parent_key));

	return mr && mr->valid && mr->registration == window->registration ? mr : NULL;
}

void window_leave_parent(const struct nic *nic, const struct mr *window)
{
	struct mr *parent =
		mr_is_window(window) && window->valid ? window_parent(nic, window) : NULL;

	if (parent)
		parent->windows--;
}

static bool writes(struct key_user user)
{
	return user.access & (QPRNIC_ACCESS_LOCAL_WRITE | QPRNIC_ACCESS_REMOTE_WRITE |
			      QPRNIC_ACCESS_REMOTE_ATOMIC);
}

static enum key_verdict map_on_demand(struct key_user user, const struct mr *mr, uint64_t addr,
				      uint64_t length, struct pieces *pieces)
{
	enum table_walk walk = page_table_map(
		&user.qp->nic->dma, &mr->pages, addr - mr->iova + mr->page_offset, length,
		QPRNIC_PAGE_PRESENT | (writes(user) ? QPRNIC_PAGE_WRITABLE : 0), pieces);

	if (walk == WALK_ABSENT)
		return KEY_ABSENT;
	return walk ? KEY_OUT_OF_BOUNDS : KEY_OK;
}

struct qprnic_page_fault key_page_fault(struct key_user user, uint32_t key, uint64_t addr,
					uint64_t length)
{
	const struct mr *mr = key_lookup(user.qp->nic, key);

	if (mr_is_window(mr)) {
		addr += mr->parent_addr - mr->iova;
		mr = window_parent(user.qp->nic, mr);
	}
	return (struct qprnic_page_fault){
		.offset = addr - mr->iova + mr->page_offset,
		.length = length,
		.key = mr->key,
		.flags = writes(user) ? QPRNIC_PAGE_FAULT_WRITE : 0,
	};
}

static enum key_verdict map_on_the_card(const struct nic *nic, const struct mr *mr, uint64_t addr,
					uint64_t length, struct pieces *pieces)
{
	return pieces_add(pieces, nic->memory.data + mr->pages.addr + addr, length) ?
		       KEY_OK :
		       KEY_OUT_OF_BOUNDS;
}

enum key_verdict key_map(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			 struct pieces *pieces)
{
	const struct mr *mr = key_lookup(user.qp->nic, key);
	enum key_verdict verdict;

	if (!length)
		return KEY_OK;
	if (!mr || mr_key_for(mr, user) != key || !mr->valid)
		return KEY_INVALID;
	verdict = mr_check_use(mr, user, addr, length);
	if (verdict)
		return verdict;
	if (mr_is_window(mr)) {
		addr += mr->parent_addr - mr->iova;
		mr = window_parent(user.qp->nic, mr);
		if (!mr)
			return KEY_INVALID;
	}

	/* A DMA MR has no bounds of its own: the guest's memory is its limit. */
	if (mr->type == QPRNIC_MR_DMA && !dma_translate(&user.qp->nic->dma, addr, length))
		return KEY_OUT_OF_BOUNDS;
	if (mr->type == QPRNIC_MR_ON_DEMAND && user.pinned_only)
		return KEY_ON_DEMAND;
	if (!pieces)
		return KEY_OK;
	finish_late_write();
	if (mr->arrivals_page && writes(user) && (user.access & QPRNIC_ACCESS_REMOTE))
		qp_observe(user.qp, NOTE_PEER_WRITES, { addr, length }, .mr = mr);
	if (mr->type == QPRNIC_MR_ON_DEMAND)
		return map_on_demand(user, mr, addr, length, pieces);
	if (mr->type == QPRNIC_MR_DEVICE)
		return map_on_the_card(user.qp->nic, mr, addr, length, pieces);
	if (mr->unmapped)
		user.qp->nic->strict->use_memory(user.qp, mr, addr - mr->iova, length);
	return mr_map(user.qp->nic, mr, addr, length, pieces);
}

/* iWARP lets an ordinary MR be invalidated too. InfiniBand does not. */
bool mr_can_be_invalidated(const struct nic *nic, const struct mr *mr)
{
	return mr->type == QPRNIC_MR_FAST_REG || mr->type == QPRNIC_MR_WINDOW_2 ||
	       (has_range(mr->type) && !nic_is_roce(nic));
}

enum key_verdict key_may_invalidate(struct key_user user, uint32_t key)
{
	const struct mr *mr = key_lookup(user.qp->nic, key);

	/* Kernel programs invalidate before each use, whether or not the MR is valid. */
	if (!mr || (mr->valid && mr->key != (key & ~QPRNIC_RKEY_BIT)))
		return KEY_INVALID;
	if (mr->pd != user.pd ||
	    (mr->type == QPRNIC_MR_WINDOW_2 && mr->valid && mr->qpn != user.qp->number))
		return KEY_OTHER_PD;
	if (!mr_can_be_invalidated(user.qp->nic, mr) || mr->windows ||
	    (user.access && !(user.access & mr->access)))
		return KEY_NO_RIGHT;
	return KEY_OK;
}

void key_invalidate(struct nic *nic, uint32_t key)
{
	struct mr *mr = key_lookup(nic, key);

	nic_let_go_of_memory(nic);
	window_leave_parent(nic, mr);
	mr->valid = false;
	mr->ordinary = false;
	mr->invalidated_at = clock_now();
}

static bool registration_fits(const struct mr *mr, const struct qprnic_wqe_fast_reg *reg)
{
	struct qprnic_page_list pages = { .page_shift = reg->page_shift };

	if (!page_list_valid(&pages) || !range_valid(reg->iova, reg->length) ||
	    reg->page_count > mr->max_pages)
		return false;
	return (reg->iova & ((UINT64_C(1) << reg->page_shift) - 1)) + reg->length <=
	       (uint64_t)reg->page_count << reg->page_shift;
}

struct result key_fast_register(struct key_user user, uint32_t key,
				const struct qprnic_wqe_fast_reg *reg)
{
	struct nic *nic = user.qp->nic;
	struct mr *mr = table_get(&nic->mrs, key_index(key));
	uint64_t list_size = (uint64_t)reg->page_count * sizeof(uint64_t);
	const void *staged;
	void *live;

	if (!mr || mr->type != QPRNIC_MR_FAST_REG || mr->pd != user.pd)
		return bad_key_request(nic_observe(nic, WHY_NO_FAST_REG_MR, { key, user.pd }));
	if (mr->valid)
		return bad_key_request(nic_observe(nic, WHY_STILL_REGISTERED, { mr->key }));
	if (!access_valid(reg->access))
		return bad_key_request(nic_observe(nic, WHY_UNKNOWN_ACCESS, { reg->access }));
	if (!registration_fits(mr, reg))
		return bad_key_request(nic_observe(nic, WHY_PAGES_DO_NOT_FIT,
						   { reg->length, reg->iova, reg->page_count,
						     reg->page_shift, mr->max_pages }));
	staged = dma_translate(&nic->dma, reg->pages, list_size);
	live = dma_translate(&nic->dma, mr->pages.addr, list_size);
	if (!staged || !live)
		return bad_key_request(nic_observe(nic, WHY_PAGE_LIST_OUTSIDE_MEMORY, { key }));

	/* The driver may stage its next list while this one is in use. */
	memmove(live, staged, list_size);
	mr->pages.levels = 1;
	mr->pages.page_shift = reg->page_shift;
	mr->length = reg->length;
	mr->access = reg->access;
	set_start(mr, reg->iova);
	mr->key = key;
	mr->registration = ++nic->registrations;
	mr->valid = true;
	return done();
}
