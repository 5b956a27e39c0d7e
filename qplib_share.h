/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Each user's share of one kind of the card's objects. A user without CAP_SYS_RESOURCE may have
 * half of what the other such users leave, and so cannot keep others from making objects.
 */
#ifndef QPLIB_SHARE_H
#define QPLIB_SHARE_H

#include <linux/mutex.h>
#include <linux/xarray.h>

struct qplib_shares {
	u32 total;		/* zero: users have no limit but the card's */
	struct mutex lock;	/* protects the rest */
	u32 taken;
	struct xarray users;	/* an object's user, by the object's number */
	struct xarray counts;	/* how many objects a user has, by user */
};

void qplib_shares_init(struct qplib_shares *shares, u32 total);
/* Charges an object to the caller's user. The error is -EDQUOT if the user has its share. */
int qplib_share_take(struct qplib_shares *shares, unsigned long number);
/* Call it before the number is free again. It does nothing for an object that was not charged. */
void qplib_share_return(struct qplib_shares *shares, unsigned long number);

#endif
