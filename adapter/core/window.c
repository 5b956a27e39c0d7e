// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/window.h"

#include "core/key_causes.h"

static struct cause check_parent(struct key_user user, const struct qprnic_wqe_bind *bind)
{
	/* A peer may change only memory that its owner could. */
	bool changes = bind->access & (QPRNIC_ACCESS_REMOTE_WRITE | QPRNIC_ACCESS_REMOTE_ATOMIC);
	enum key_verdict verdict;

	user.access = QPRNIC_ACCESS_BIND | (changes ? QPRNIC_ACCESS_LOCAL_WRITE : 0);
	verdict = key_map(user, bind->mr_key, bind->addr, bind->length, NULL);
	if (verdict)
		return key_map_cause(verdict, user, bind->mr_key, bind->addr, bind->length);
	return (struct cause){};
}

/* What is wrong with binding it so, or NULL. */
static const char *misuse(const struct mr *window, const struct qprnic_wqe_bind *bind)
{
	if (window->type == QPRNIC_MR_WINDOW_2 && window->valid)
		return "is of type 2, and is still bound";
	if (window->type == QPRNIC_MR_WINDOW_1 && (bind->access & QPRNIC_ACCESS_ZERO_BASED))
		return "is of type 1, and cannot be zero-based";
	if (!bind->length)
		return "is of type 2, and cannot be bound to no bytes";
	return bind->access & ~QPRNIC_WINDOW_ACCESS ? "can have only remote access flags" : NULL;
}

struct cause window_bind(struct key_user user, uint32_t key, const struct qprnic_wqe_bind *bind)
{
	struct mr *window = table_get(&user.nic->mrs, key_index(key));
	struct mr *parent = table_get(&user.nic->mrs, key_index(bind->mr_key));
	bool zero_based = bind->access & QPRNIC_ACCESS_ZERO_BASED;
	struct cause cause = {};

	if (!window || !mr_is_window(window) || window->pd != user.pd)
		return cause_new(QPRNIC_REASON_BAD_BIND, "key %#x is no window of PD %u", key,
				 user.pd);
	if (window->type == QPRNIC_MR_WINDOW_1 && !bind->length) {
		window->key = key;
		key_invalidate(user.nic, key);
		return cause;
	}
	if (misuse(window, bind))
		return cause_new(QPRNIC_REASON_BAD_BIND, "window %#x %s", window->key,
				 misuse(window, bind));
	cause = check_parent(user, bind);
	if (cause.reason)
		return cause;

	window_leave_parent(user.nic, window);
	parent->windows++;
	window->key = key;
	window->iova = zero_based ? 0 : bind->addr;
	window->length = bind->length;
	window->access = bind->access;
	window->parent_key = bind->mr_key;
	window->parent_addr = bind->addr;
	window->registration = parent->registration;
	window->qpn = user.qpn;
	window->valid = true;
	return cause;
}
