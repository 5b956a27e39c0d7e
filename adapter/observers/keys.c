// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Why a key was refused. The checks in core/mr.c only give a verdict, so that they stay quick. */
#include <inttypes.h>

#include "observers/wording.h"

struct short_text access_text(uint32_t access)
{
	static const struct named flags[] = {
		{ "LOCAL_WRITE", QPRNIC_ACCESS_LOCAL_WRITE },
		{ "REMOTE_WRITE", QPRNIC_ACCESS_REMOTE_WRITE },
		{ "REMOTE_READ", QPRNIC_ACCESS_REMOTE_READ },
		{ "REMOTE_ATOMIC", QPRNIC_ACCESS_REMOTE_ATOMIC },
		{ "MW_BIND", QPRNIC_ACCESS_BIND },
		{ "FLUSH_GLOBAL", QPRNIC_ACCESS_FLUSH },
		{},
	};
	struct short_text out = {};

	for (const struct named *flag = flags; flag->name; flag++)
		if (access & flag->value)
			out = text_of("%s%s%s", out.text, *out.text ? "|" : "", flag->name);
	return *out.text ? out : text_of("none");
}

static bool is_remote(struct key_user user)
{
	return user.access & QPRNIC_ACCESS_REMOTE;
}

static enum qprnic_reason bad_key(struct key_user user)
{
	return is_remote(user) ? QPRNIC_REASON_BAD_RKEY : QPRNIC_REASON_BAD_LKEY;
}

static const char *moment_of_use(struct key_user user)
{
	switch (user.access) {
	case QPRNIC_ACCESS_REMOTE_WRITE:
		return "the write arrived";
	case QPRNIC_ACCESS_REMOTE_READ:
		return "the read was served";
	default:
		return is_remote(user) ? "the request arrived" : "the card needed it";
	}
}

static struct short_text key_text(struct key_user user, const struct mr *mr)
{
	return text_of("%s %#x%s of %s", mr_is_window(mr) ? "window" : "key", mr_key_for(mr, user),
		       owner_text(&mr->owner).text, nic_label(user.qp->nic));
}

/* Otherwise a program could find others' keys by trying numbers and reading vendor_err. */
static struct reason hide_other_pd(struct reason reason, struct key_user user, uint32_t pd)
{
	if (pd != user.pd)
		reason.vendor_err = bad_key(user);
	return reason;
}

static struct reason key_is_gone(struct key_user user, const struct tombstone *gone, uint32_t key)
{
	struct short_text object = text_of("%s %#x", gone->is_window ? "window" : "key", key);
	const char *verb = gone->is_window ? "deallocated" : "deregistered";
	enum qprnic_reason reason = QPRNIC_REASON_DEREGISTERED;

	if (gone->with_the_card)
		reason = bad_key(user);
	else if (owner_has_exited(&gone->owner, gone->exiting_pid))
		reason = QPRNIC_REASON_PROCESS_EXITED;
	return hide_other_pd(
		reason_new(reason, "%s before %s",
			   tombstone_text(gone, nic_label(user.qp->nic), verb, object.text).text,
			   moment_of_use(user)),
		user, gone->pd);
}

static struct reason no_such_key(struct key_user user, uint32_t key, const struct mr *mr)
{
	const struct tombstone *gone =
		tombstone_find(&nic_records(user.qp->nic)->dead_keys, key & ~QPRNIC_RKEY_BIT);
	const char *label = nic_label(user.qp->nic);

	if (gone)
		return key_is_gone(user, gone, key);
	if (mr)
		return reason_new(bad_key(user), "%s has no key %#x, but one with its index, %#x%s",
				  label, key, mr->key, owner_text(&mr->owner).text);
	return reason_new(bad_key(user), "%s has no key %#x", label, key);
}

static struct reason swapped(struct key_user user, const struct mr *mr)
{
	return reason_new(is_remote(user) ? QPRNIC_REASON_LKEY_AS_RKEY : QPRNIC_REASON_RKEY_AS_LKEY,
			  "an MR%s of %s has the lkey %#x and the rkey %#x, and %s",
			  owner_text(&mr->owner).text, nic_label(user.qp->nic), mr->key,
			  mr->key | mr->rkey_bit,
			  is_remote(user) ? "the peer named its lkey" : "an SGE names its rkey");
}

static struct reason not_valid(struct key_user user, const struct mr *mr)
{
	if (mr->invalidated_at)
		return reason_new(QPRNIC_REASON_INVALIDATED, "%s was invalidated %s before %s",
				  key_text(user, mr).text, age_text(mr->invalidated_at).text,
				  moment_of_use(user));
	return reason_new(QPRNIC_REASON_INVALIDATED, "%s is not %s", key_text(user, mr).text,
			  mr_is_window(mr) ? "bound" : "registered yet");
}

static struct reason other_pd(struct key_user user, const struct mr *mr)
{
	if (mr->pd == user.pd)
		return reason_new(QPRNIC_REASON_WRONG_PD, "%s is bound to QP %u, and came to QP %u",
				  key_text(user, mr).text, mr->qpn, user.qp->number);
	return hide_other_pd(reason_new(QPRNIC_REASON_WRONG_PD,
					"%s belongs to PD %u, and was used in PD %u",
					key_text(user, mr).text, mr->pd, user.pd),
			     user, mr->pd);
}

static struct reason no_right(struct key_user user, const struct mr *mr)
{
	if (mr_is_window(mr) && !is_remote(user))
		return reason_new(QPRNIC_REASON_BAD_LKEY, "%s is for the peer, and is no lkey",
				  key_text(user, mr).text);
	return reason_new(QPRNIC_REASON_MR_ACCESS, "%s has the access flags %s, and lacks %s",
			  key_text(user, mr).text, access_text(mr->access).text,
			  access_text(user.access & ~mr->access).text);
}

static struct reason out_of_bounds(struct key_user user, const struct mr *mr, uint64_t addr,
				   uint64_t length)
{
	bool early = addr < mr->iova;

	return reason_new(QPRNIC_REASON_OUT_OF_BOUNDS,
			  "%s covers %" PRIu64 " bytes at %#" PRIx64 ", and the %" PRIu64
			  " bytes at %#" PRIx64 " %s %" PRIu64 " bytes %s",
			  key_text(user, mr).text, mr->length, mr->iova, length, addr,
			  early ? "start" : "end",
			  early ? mr->iova - addr : addr - mr->iova + length - mr->length,
			  early ? "before that" : "past that");
}

static struct reason lost_parent(struct key_user user, const struct mr *window)
{
	const struct tombstone *gone =
		tombstone_find(&nic_records(user.qp->nic)->dead_keys, window->parent_key);

	if (gone)
		return reason_within(key_is_gone(user, gone, window->parent_key),
				     "behind window %#x", window->key);
	return reason_new(QPRNIC_REASON_DEREGISTERED,
			  "%s is bound to key %#x, which has since gone or changed",
			  key_text(user, window).text, window->parent_key);
}

static struct reason refusal_of(enum key_verdict verdict, struct key_user user, uint32_t key,
				uint64_t addr, uint64_t length)
{
	const struct mr *mr = key_lookup(user.qp->nic, key);

	if (verdict == KEY_ON_DEMAND)
		return reason_new(
			QPRNIC_REASON_NOT_SUPPORTED,
			"the memory of %s is on-demand, which UC and UD allow only for the "
			"data of a send",
			key_text(user, mr).text);
	if (!mr || mr->key != (key & ~QPRNIC_RKEY_BIT))
		return no_such_key(user, key, mr);
	if (mr_key_for(mr, user) != key)
		return hide_other_pd(swapped(user, mr), user, mr->pd);
	if (!mr->valid)
		return hide_other_pd(not_valid(user, mr), user, mr->pd);
	verdict = mr_check_use(mr, user, addr, length);
	if (verdict == KEY_OTHER_PD)
		return other_pd(user, mr);
	if (verdict == KEY_NO_RIGHT)
		return no_right(user, mr);
	if (verdict)
		return out_of_bounds(user, mr, addr, length);
	if (mr_is_window(mr) && !window_parent(user.qp->nic, mr))
		return lost_parent(user, mr);
	return reason_new(QPRNIC_REASON_BAD_DMA,
			  "%s leads the %" PRIu64 " bytes at %#" PRIx64
			  " out of the guest's memory",
			  key_text(user, mr).text, length, addr);
}

/* The values are the verdict, the key, the address and the length. */
static struct reason refused_key(const struct facts *facts)
{
	const uint64_t *values = facts->values;

	return reason_about(refusal_of(values[0], *facts->user, values[1], values[2], values[3]),
			    values[1]);
}

static struct reason refused_invalidation(const struct facts *facts)
{
	enum key_verdict verdict = facts->values[0];
	uint32_t key = facts->values[1];
	struct key_user user = *facts->user;
	const struct mr *mr = key_lookup(user.qp->nic, key);
	struct reason reason;

	if (verdict == KEY_INVALID)
		reason = no_such_key(user, key, mr);
	else if (verdict == KEY_OTHER_PD)
		reason = other_pd(user, mr);
	else if (mr->windows && mr_can_be_invalidated(user.qp->nic, mr))
		reason = reason_new(QPRNIC_REASON_BAD_INVALIDATE, "a window is still bound to %s",
				    key_text(user, mr).text);
	else if (mr_can_be_invalidated(user.qp->nic, mr))
		reason = reason_new(QPRNIC_REASON_MR_ACCESS,
				    "%s has the access flags %s, and a peer needs a remote one",
				    key_text(user, mr).text, access_text(mr->access).text);
	else
		reason = reason_new(QPRNIC_REASON_BAD_INVALIDATE, "%s is %s",
				    key_text(user, mr).text,
				    mr_is_window(mr) ? "of type 1" : "an ordinary MR");
	return reason_within(reason, "in an invalidation");
}

static struct short_text page_text(const struct nic *nic, const struct qprnic_page_fault *fault)
{
	const struct mr *mr = key_lookup(nic, fault->key);
	const char *verb = fault->flags & QPRNIC_PAGE_FAULT_WRITE ? "write" : "read";

	if (!mr)
		return text_of("%s the memory of key %#x", verb, fault->key);
	return text_of("%s at %#" PRIx64 " of the on-demand key %#x%s", verb,
		       (uint64_t)(mr->iova + fault->offset - mr->page_offset), fault->key,
		       owner_text(&mr->owner).text);
}

static struct reason page_fault(const struct facts *facts)
{
	const struct qp *qp = facts->qp;

	return reason_new(QPRNIC_REASON_PAGE_FAULT, "%s has waited %s for its guest, to %s",
			  qp_text(qp).text, age_text(qp->paging->since).text,
			  page_text(qp->nic, &qp->paging->fault).text);
}

static struct reason page_unavailable(const struct facts *facts)
{
	static const char *const results[] = {
		[QPRNIC_PAGE_FAULT_UNMAPPED] = "its process has no mapping there that allows it",
		[QPRNIC_PAGE_FAULT_NO_MEMORY] = "the guest has no memory for the page",
		[QPRNIC_PAGE_FAULT_NO_PROCESS] = "its process has exited",
	};
	const struct nic *nic = facts_nic(facts);

	return reason_new(QPRNIC_REASON_PAGE_UNAVAILABLE, "%s cannot %s: %s", nic_label(nic),
			  page_text(nic, &facts->qp->paging->fault).text,
			  results[facts->values[0]]);
}

/* clang-format off */
const struct wording key_wordings[FACT_KINDS] = {
	[WHY_KEY_REFUSED] = { .explain = refused_key },
	[WHY_QP_ACCESS] = { REASON(QP_ACCESS),
	  "{qp} has the access flags {0:access}, and lacks {1:access}" },
	[WHY_INVALIDATION_REFUSED] = { .explain = refused_invalidation },
	[WHY_NO_FAST_REG_MR] = { REASON(BAD_FAST_REG),
	  "key {0:x} is no MR for fast registration in PD {1}" },
	[WHY_STILL_REGISTERED] = { REASON(BAD_FAST_REG),
	  "the MR is still registered, as key {0:x}" },
	[WHY_UNKNOWN_ACCESS] = { REASON(BAD_FAST_REG),
	  "the access flags {0:x} include unknown ones" },
	[WHY_PAGES_DO_NOT_FIT] = { REASON(BAD_FAST_REG),
	  "{0} bytes at {1:x} in {2} pages of 2^{3} bytes do not fit an MR of {4} pages" },
	[WHY_PAGE_LIST_OUTSIDE_MEMORY] = { REASON(BAD_DMA),
	  "a page list of key {0:x} is not in the guest's memory" },
	[WHY_NO_WINDOW] = { REASON(BAD_BIND), "key {0:x} is no window of PD {1}" },
	[WHY_WINDOW_BOUND] = { REASON(BAD_BIND), "window {0:x} is of type 2, and is still bound" },
	[WHY_WINDOW_ZERO_BASED] = { REASON(BAD_BIND),
	  "window {0:x} is of type 1, and cannot be zero-based" },
	[WHY_WINDOW_EMPTY] = { REASON(BAD_BIND),
	  "window {0:x} is of type 2, and cannot be bound to no bytes" },
	[WHY_WINDOW_ACCESS] = { REASON(BAD_BIND),
	  "window {0:x} can have only remote access flags" },
	[WHY_PAGE_FAULT] = { .explain = page_fault },
	[WHY_PAGE_UNAVAILABLE] = { .explain = page_unavailable },
	[WHY_NO_MEMORY_FOR_FAULT] = { REASON(OUT_OF_MEMORY),
	  "qprnicd has no room for a page fault" },
};
/* clang-format on */
