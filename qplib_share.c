// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/user_namespace.h>

#include "qplib_share.h"

void qplib_shares_init(struct qplib_shares *shares, u32 total)
{
	shares->total = total;
	mutex_init(&shares->lock);
	xa_init(&shares->users);
	xa_init(&shares->counts);
}

/* The user who has made a user namespace answers for all of the IDs in it. */
static uid_t responsible_user(void)
{
	struct user_namespace *ns = current_user_ns();
	kuid_t user = current_uid();

	for (; ns->parent && !uid_eq(ns->owner, GLOBAL_ROOT_UID); ns = ns->parent)
		user = ns->owner;
	return __kuid_val(user);
}

static u32 count_of(struct qplib_shares *shares, uid_t user)
{
	return xa_to_value(xa_load(&shares->counts, user));
}

static int set_count(struct qplib_shares *shares, uid_t user, u32 count)
{
	return xa_err(xa_store(&shares->counts, user, count ? xa_mk_value(count) : NULL,
			       GFP_KERNEL));
}

int qplib_share_take(struct qplib_shares *shares, unsigned long number)
{
	uid_t user;
	u32 count;
	int err;

	if (!shares->total || ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE))
		return 0;

	guard(mutex)(&shares->lock);

	user = responsible_user();
	count = count_of(shares, user);
	if (count >= shares->total - shares->taken)
		return -EDQUOT;
	err = xa_insert(&shares->users, number, xa_mk_value(user), GFP_KERNEL);
	if (err)
		return err;
	err = set_count(shares, user, count + 1);
	if (err)
		xa_erase(&shares->users, number);
	else
		shares->taken++;
	return err;
}

void qplib_share_return(struct qplib_shares *shares, unsigned long number)
{
	void *entry;
	uid_t user;

	if (!shares->total)
		return;

	guard(mutex)(&shares->lock);

	entry = xa_erase(&shares->users, number);
	if (!entry)
		return;
	user = xa_to_value(entry);
	/* Replacing an entry allocates nothing, and so cannot fail. */
	set_count(shares, user, count_of(shares, user) - 1);
	shares->taken--;
}
