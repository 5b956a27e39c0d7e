// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Binding memory windows. */
#include "core/translate.h"

static struct result check_parent(struct key_user user, const struct qprnic_wqe_bind *bind)
{
	/* A peer may change only memory that its owner could. */
	bool changes = bind->access & (QPRNIC_ACCESS_REMOTE_WRITE | QPRNIC_ACCESS_REMOTE_ATOMIC);

	user.access = QPRNIC_ACCESS_BIND | (changes ? QPRNIC_ACCESS_LOCAL_WRITE : 0);
	return translate(user, bind->mr_key, bind->addr, bind->length, NULL);
}

/* Says what is wrong with the bind, or NO_FACT if the window's type allows it. */
static enum fact misuse(const struct mr *window, const struct qprnic_wqe_bind *bind)
{
	if (window->type == QPRNIC_MR_WINDOW_2 && window->valid)
		return WHY_WINDOW_BOUND;
	if (window->type == QPRNIC_MR_WINDOW_1 && (bind->access & QPRNIC_ACCESS_ZERO_BASED))
		return WHY_WINDOW_ZERO_BASED;
	if (!bind->length)
		return WHY_WINDOW_EMPTY;
	return bind->access & ~QPRNIC_WINDOW_ACCESS ? WHY_WINDOW_ACCESS : NO_FACT;
}

struct result window_bind(struct key_user user, uint32_t key, const struct qprnic_wqe_bind *bind)
{
	struct mr *window = table_get(&user.qp->nic->mrs, key_index(key));
	struct mr *parent = table_get(&user.qp->nic->mrs, key_index(bind->mr_key));
	bool zero_based = bind->access & QPRNIC_ACCESS_ZERO_BASED;
	struct result result;

	if (!window || !mr_is_window(window) || window->pd != user.pd)
		return bad_key_request(qp_observe(user.qp, WHY_NO_WINDOW, { key, user.pd }));
	if (window->type == QPRNIC_MR_WINDOW_1 && !bind->length) {
		window->key = key;
		key_invalidate(user.qp->nic, key);
		return done();
	}
	if (misuse(window, bind))
		return bad_key_request(qp_observe(user.qp, misuse(window, bind), { window->key }));
	result = check_parent(user, bind);
	if (result.outcome)
		return bad_key_request(result.reason);

	window_leave_parent(user.qp->nic, window);
	parent->windows++;
	window->key = key;
	window->iova = zero_based ? 0 : bind->addr;
	window->length = bind->length;
	window->access = bind->access;
	window->parent_key = bind->mr_key;
	window->parent_addr = bind->addr;
	window->registration = parent->registration;
	window->qpn = user.qp->number;
	window->valid = true;
	return done();
}
