// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/key_causes.h"

#include <inttypes.h>

#include "base/words.h"

struct phrase phrase_access(uint32_t access)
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
	struct phrase phrase = {};

	for (const struct named *flag = flags; flag->name; flag++)
		if (access & flag->value)
			phrase = phrase_of("%s%s%s", phrase.text, *phrase.text ? "|" : "",
					   flag->name);
	return *phrase.text ? phrase : phrase_of("none");
}

static bool is_remote(struct key_user user)
{
	return user.access & QPRNIC_ACCESS_REMOTE;
}

static enum qprnic_reason bad_key(struct key_user user)
{
	return is_remote(user) ? QPRNIC_REASON_BAD_RKEY : QPRNIC_REASON_BAD_LKEY;
}

static const char *occasion(struct key_user user)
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

static struct phrase phrase_key(struct key_user user, const struct mr *mr)
{
	return phrase_of("%s %#x%s of %s", mr_is_window(mr) ? "window" : "key",
			 mr_key_for(mr, user), phrase_owner(&mr->owner).text, nic_label(user.nic));
}

/* Or a program could find the keys of others by trying numbers, and reading vendor_err. */
static struct cause hide_other_pd(struct cause cause, struct key_user user, uint32_t pd)
{
	if (pd != user.pd)
		cause.vendor_err = bad_key(user);
	return cause;
}

static struct cause key_is_gone(struct key_user user, const struct tombstone *gone, uint32_t key)
{
	struct phrase object = phrase_of("%s %#x", gone->is_window ? "window" : "key", key);
	const char *verb = gone->is_window ? "deallocated" : "deregistered";
	enum qprnic_reason reason = QPRNIC_REASON_DEREGISTERED;

	if (gone->with_the_card)
		reason = bad_key(user);
	else if (owner_has_exited(&gone->owner, gone->exiting_pid))
		reason = QPRNIC_REASON_PROCESS_EXITED;
	return hide_other_pd(
		cause_new(reason, "%s before %s",
			  phrase_end(gone, nic_label(user.nic), verb, object.text).text,
			  occasion(user)),
		user, gone->pd);
}

static struct cause no_such_key(struct key_user user, uint32_t key, const struct mr *mr)
{
	const struct tombstone *gone = tombstone_find(&user.nic->dead_keys, key & ~QPRNIC_RKEY_BIT);
	const char *label = nic_label(user.nic);

	if (gone)
		return key_is_gone(user, gone, key);
	if (mr)
		return cause_new(bad_key(user), "%s has no key %#x, but one with its index, %#x%s",
				 label, key, mr->key, phrase_owner(&mr->owner).text);
	return cause_new(bad_key(user), "%s has no key %#x", label, key);
}

static struct cause swapped(struct key_user user, const struct mr *mr)
{
	return cause_new(is_remote(user) ? QPRNIC_REASON_LKEY_AS_RKEY : QPRNIC_REASON_RKEY_AS_LKEY,
			 "an MR%s of %s has the lkey %#x and the rkey %#x, and %s",
			 phrase_owner(&mr->owner).text, nic_label(user.nic), mr->key,
			 mr->key | mr->rkey_bit,
			 is_remote(user) ? "the peer named its lkey" : "an SGE names its rkey");
}

static struct cause not_valid(struct key_user user, const struct mr *mr)
{
	if (mr->invalidated_at)
		return cause_new(QPRNIC_REASON_INVALIDATED, "%s was invalidated %s before %s",
				 phrase_key(user, mr).text, phrase_since(mr->invalidated_at).text,
				 occasion(user));
	return cause_new(QPRNIC_REASON_INVALIDATED, "%s is not %s", phrase_key(user, mr).text,
			 mr_is_window(mr) ? "bound" : "registered yet");
}

static struct cause other_pd(struct key_user user, const struct mr *mr)
{
	if (mr->pd == user.pd)
		return cause_new(QPRNIC_REASON_WRONG_PD, "%s is bound to QP %u, and came to QP %u",
				 phrase_key(user, mr).text, mr->qpn, user.qpn);
	return hide_other_pd(cause_new(QPRNIC_REASON_WRONG_PD,
				       "%s belongs to PD %u, and was used in PD %u",
				       phrase_key(user, mr).text, mr->pd, user.pd),
			     user, mr->pd);
}

static struct cause no_right(struct key_user user, const struct mr *mr)
{
	if (mr_is_window(mr) && !is_remote(user))
		return cause_new(QPRNIC_REASON_BAD_LKEY, "%s is for the peer, and is no lkey",
				 phrase_key(user, mr).text);
	return cause_new(QPRNIC_REASON_MR_ACCESS, "%s has the access flags %s, and lacks %s",
			 phrase_key(user, mr).text, phrase_access(mr->access).text,
			 phrase_access(user.access & ~mr->access).text);
}

static struct cause out_of_bounds(struct key_user user, const struct mr *mr, uint64_t addr,
				  uint64_t length)
{
	bool early = addr < mr->iova;

	return cause_new(QPRNIC_REASON_OUT_OF_BOUNDS,
			 "%s covers %" PRIu64 " bytes at %#" PRIx64 ", and the %" PRIu64
			 " bytes at %#" PRIx64 " %s %" PRIu64 " bytes %s",
			 phrase_key(user, mr).text, mr->length, mr->iova, length, addr,
			 early ? "start" : "end",
			 early ? mr->iova - addr : addr - mr->iova + length - mr->length,
			 early ? "before that" : "past that");
}

static struct cause lost_parent(struct key_user user, const struct mr *window)
{
	const struct tombstone *gone = tombstone_find(&user.nic->dead_keys, window->parent_key);

	if (gone)
		return cause_within(key_is_gone(user, gone, window->parent_key),
				    "behind window %#x", window->key);
	return cause_new(QPRNIC_REASON_DEREGISTERED,
			 "%s is bound to key %#x, which has since gone or changed",
			 phrase_key(user, window).text, window->parent_key);
}

static struct cause refusal_of(enum key_verdict verdict, struct key_user user, uint32_t key,
			       uint64_t addr, uint64_t length)
{
	const struct mr *mr = key_lookup(user.nic, key);

	if (verdict == KEY_ON_DEMAND)
		return cause_new(
			QPRNIC_REASON_NOT_SUPPORTED,
			"the memory of %s is on-demand, which UC and UD allow only for the "
			"data of a send",
			phrase_key(user, mr).text);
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
	if (mr_is_window(mr) && !window_parent(user.nic, mr))
		return lost_parent(user, mr);
	return cause_new(QPRNIC_REASON_BAD_DMA,
			 "%s leads the %" PRIu64 " bytes at %#" PRIx64 " out of the guest's memory",
			 phrase_key(user, mr).text, length, addr);
}

struct cause key_map_cause(enum key_verdict verdict, struct key_user user, uint32_t key,
			   uint64_t addr, uint64_t length)
{
	/* That is no failure yet, and needs no facts. See paging_defers(). */
	if (verdict == KEY_ABSENT)
		return (struct cause){ .reason = QPRNIC_REASON_PAGE_FAULT };
	return cause_about(refusal_of(verdict, user, key, addr, length), key);
}

struct cause key_invalidate_cause(struct key_user user, uint32_t key)
{
	const struct mr *mr = key_lookup(user.nic, key);
	enum key_verdict verdict = key_may_invalidate(user, key);
	struct cause cause;

	if (verdict == KEY_INVALID)
		cause = no_such_key(user, key, mr);
	else if (verdict == KEY_OTHER_PD)
		cause = other_pd(user, mr);
	else if (mr->windows && mr_can_be_invalidated(user.nic, mr))
		cause = cause_new(QPRNIC_REASON_BAD_INVALIDATE, "a window is still bound to %s",
				  phrase_key(user, mr).text);
	else if (mr_can_be_invalidated(user.nic, mr))
		cause = cause_new(QPRNIC_REASON_MR_ACCESS,
				  "%s has the access flags %s, and a peer needs a remote one",
				  phrase_key(user, mr).text, phrase_access(mr->access).text);
	else
		cause = cause_new(QPRNIC_REASON_BAD_INVALIDATE, "%s is %s",
				  phrase_key(user, mr).text,
				  mr_is_window(mr) ? "of type 1" : "an ordinary MR");
	return cause_within(cause, "in an invalidation");
}
