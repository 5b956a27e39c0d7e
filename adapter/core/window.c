// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/window.h"

static bool may_bind_to(struct key_user user, const struct qprnic_wqe_bind *bind)
{
	/* A peer may change only memory that its owner could. */
	bool changes = bind->access & (QPRNIC_ACCESS_REMOTE_WRITE | QPRNIC_ACCESS_REMOTE_ATOMIC);

	user.access = QPRNIC_ACCESS_BIND | (changes ? QPRNIC_ACCESS_LOCAL_WRITE : 0);
	return bind->length && !(bind->access & ~QPRNIC_WINDOW_ACCESS) &&
	       key_map(user, bind->mr_key, bind->addr, bind->length, NULL) == KEY_OK;
}

bool window_bind(struct key_user user, uint32_t key, const struct qprnic_wqe_bind *bind)
{
	struct mr *window = table_get(&user.nic->mrs, key_index(key));
	const struct mr *parent = table_get(&user.nic->mrs, key_index(bind->mr_key));
	bool zero_based = bind->access & QPRNIC_ACCESS_ZERO_BASED;

	if (!window || !mr_is_window(window) || window->pd != user.pd)
		return false;
	if (window->type == QPRNIC_MR_WINDOW_1 && !bind->length) {
		window->key = key;
		window->valid = false;
		return true;
	}
	/* Type 2 must be invalidated between binds, and type 1 cannot be zero-based. */
	if (window->type == QPRNIC_MR_WINDOW_2 ? window->valid : zero_based)
		return false;
	if (!may_bind_to(user, bind))
		return false;

	window->key = key;
	window->iova = zero_based ? 0 : bind->addr;
	window->length = bind->length;
	window->access = bind->access;
	window->parent_key = bind->mr_key;
	window->parent_addr = bind->addr;
	window->registration = parent->registration;
	window->qpn = user.qpn;
	window->valid = true;
	return true;
}
