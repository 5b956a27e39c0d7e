/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Says why a verb was refused, if QPRNIC_EXPLAIN asks for that. These never reach the card, so its
 * journal cannot have them. Each returns its @error, and leaves errno alone.
 */
#ifndef QPRNIC_PROVIDER_EXPLAIN_H
#define QPRNIC_PROVIDER_EXPLAIN_H

#include <infiniband/verbs.h>
#include <stdarg.h>

#include "qprnic_reasons.h"

/* @what is the verb, and the format gives the facts. */
int qprnic_refuse(int error, enum qprnic_reason reason, const char *what, const char *format, ...)
	__attribute__((cold, format(printf, 4, 5)));
int qprnic_refuse_from(int error, enum qprnic_reason reason, const char *what, const char *format,
		       va_list arguments) __attribute__((cold, format(printf, 4, 0)));

/* The next three take what the kernel has answered, which may be zero. */
int qprnic_kernel_said(int error, const char *what);
/* The RDMA core checks an address before the driver sees it. */
int qprnic_explain_address(int error, const char *what, struct ibv_context *context,
			   const struct ibv_ah_attr *attr);
/* It also counts who uses an object. */
int qprnic_explain_destroy(int error, const char *what, const char *users);

int qprnic_check_limit(const char *what, const char *name, uint64_t value, uint64_t least,
		       uint64_t most);

#endif
