/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Explains why a verb was refused, if QPRNIC_EXPLAIN is set. A refused verb never reaches the card,
 * so its reason cannot be in the journal. These return their @error, and leave errno alone.
 */
#ifndef QPRNIC_PROVIDER_EXPLAIN_H
#define QPRNIC_PROVIDER_EXPLAIN_H

#include <infiniband/verbs.h>
#include <stdarg.h>

#include "qprnic_limits.h"
#include "qprnic_reasons.h"

/* Logs the reason, with the facts that @format gives. */
int qprnic_refuse(int error, enum qprnic_reason reason, const char *verb, const char *format, ...)
	__attribute__((cold, format(printf, 4, 5)));
int qprnic_refuse_from(int error, enum qprnic_reason reason, const char *verb, const char *format,
		       va_list arguments) __attribute__((cold, format(printf, 4, 0)));

bool qprnic_explains(void);
int qprnic_refuse_dead(int error, const char *verb);
/* For a comp_mask that must be zero. Returns EINVAL. */
int qprnic_refuse_comp_mask(const char *verb, uint32_t comp_mask);
/* @prefix is the path to the field port_num, such as "ah_attr.". */
int qprnic_refuse_port(int error, const char *verb, const char *prefix, unsigned int port);

/* The next four explain an @error of the kernel's, and accept zero. */
int qprnic_explain_error(int error, const char *verb);
/* The RDMA core charges each new object to a cgroup. */
int qprnic_explain_create(int error, const char *verb);
/* @users is the explanation for EBUSY. */
int qprnic_explain_destroy(int error, const char *verb, const char *users);
int qprnic_explain_import(int error, const char *verb, const char *name, uint32_t handle);

/* Handles are per context, so the kernel would mistake a foreign object for another one. */
int qprnic_check_context(const char *verb, const char *name, const struct ibv_context *its,
			 const struct ibv_context *ours);

#endif
