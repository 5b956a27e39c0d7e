/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Checks that the provider makes before it allocates a ring, and the driver for every caller. */
#ifndef QPRNIC_LIMITS_H
#define QPRNIC_LIMITS_H

#include "qprnic_hw.h"

#define QPRNIC_LIMIT_FACTS "%s is %llu, and must be from %llu to %llu"

/* The driver and the provider each define this. It explains, and returns -EINVAL or EINVAL. */
int qprnic_refuse_limit(const char *verb, const char *name, unsigned long long value,
			unsigned long long min, unsigned long long max);

static inline int qprnic_check_limit(const char *verb, const char *name, __u64 value, __u64 min,
				     __u64 max)
{
	return value >= min && value <= max ? 0 : qprnic_refuse_limit(verb, name, value, min, max);
}

static inline int qprnic_check_cq_size(const char *verb, __u32 entries)
{
	return qprnic_check_limit(verb, "cqe", entries, 1, QPRNIC_MAX_CQES);
}

static inline int qprnic_check_sq_size(__u32 wrs, __u32 sges, __u32 inlined)
{
	return qprnic_check_limit("create_qp", "max_send_wr", wrs, 0, QPRNIC_MAX_WRS) ?:
	       qprnic_check_limit("create_qp", "max_send_sge", sges, 0, QPRNIC_MAX_SGES) ?:
	       qprnic_check_limit("create_qp", "max_inline_data", inlined, 0, QPRNIC_MAX_INLINE);
}

static inline int qprnic_check_rq_size(__u32 wrs, __u32 sges)
{
	return qprnic_check_limit("create_qp", "max_recv_wr", wrs, 0, QPRNIC_MAX_WRS) ?:
	       qprnic_check_limit("create_qp", "max_recv_sge", sges, 0, QPRNIC_MAX_SGES);
}

static inline int qprnic_check_srq_size(__u32 wrs, __u32 sges)
{
	return qprnic_check_limit("create_srq", "max_wr", wrs, 1, QPRNIC_MAX_WRS) ?:
	       qprnic_check_limit("create_srq", "max_sge", sges, 0, QPRNIC_MAX_SGES);
}

#endif
