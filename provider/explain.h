/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Says why a verb was refused, if QPRNIC_EXPLAIN asks for that. These never reach the card, so its
 * journal cannot have them. Each returns its @error, and leaves errno alone.
 */
#ifndef QPRNIC_PROVIDER_EXPLAIN_H
#define QPRNIC_PROVIDER_EXPLAIN_H

#include <infiniband/verbs.h>
#include <stdarg.h>

#include "qprnic_limits.h"
#include "qprnic_reasons.h"

/* @what is the verb, and the format gives the facts. */
int qprnic_refuse(int error, enum qprnic_reason reason, const char *what, const char *format, ...)
	__attribute__((cold, format(printf, 4, 5)));
int qprnic_refuse_from(int error, enum qprnic_reason reason, const char *what, const char *format,
		       va_list arguments) __attribute__((cold, format(printf, 4, 0)));

bool qprnic_explains(void);
int qprnic_blame_card(int error, const char *what);
/* For a comp_mask that must be zero. Returns EINVAL. */
int qprnic_refuse_comp_mask(const char *what, uint32_t comp_mask);
/* @prefix leads to the field port_num, as "ah_attr." does. */
int qprnic_refuse_port(int error, const char *what, const char *prefix, unsigned int port);

/* The next four take what the kernel has answered, which may be zero. */
int qprnic_kernel_said(int error, const char *what);
/* The RDMA core charges each new object to a cgroup. */
int qprnic_explain_create(int error, const char *what);
/* It also counts who uses an object. */
int qprnic_explain_destroy(int error, const char *what, const char *users);
int qprnic_explain_import(int error, const char *what, const char *name, uint32_t handle);

/* The kernel would take the handle of another context's object for one of this context's. */
int qprnic_check_context(const char *what, const char *name, const struct ibv_context *its,
			 const struct ibv_context *ours);

#endif
