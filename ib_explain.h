/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Explains in the kernel's log why a verb was refused, if the module parameter "explain" is set. A
 * refused verb never reaches the adapter, so its reason cannot be in the adapter's journal.
 */
#ifndef QPRNIC_IB_EXPLAIN_H
#define QPRNIC_IB_EXPLAIN_H

#include <rdma/ib_verbs.h>

#include "include/qprnic_cmd.h"
#include "include/qprnic_limits.h"
#include "include/qprnic_reasons.h"

struct qprnic_caller {
	char name[TASK_COMM_LEN];
	pid_t pid;
};

bool qprnic_explains(void);
struct qprnic_caller qprnic_current_caller(void);

/* Logs the reason, with the facts that @fmt gives, and returns @err. It works in any context. */
__printf(4, 5) __cold
int qprnic_refuse(int err, enum qprnic_reason reason, const char *verb, const char *fmt, ...);
/* The same, for a call of @caller's that fails asynchronously. */
__printf(5, 6) __cold
void qprnic_refuse_for(const struct qprnic_caller *caller, int err, enum qprnic_reason reason,
		       const char *verb, const char *fmt, ...);

/* -EOPNOTSUPP unless the adapter has this feature, which the message calls @objects. */
int qprnic_require(struct ib_device *ibdev, u32 feature, const char *verb, const char *objects);

/* For a transition that ib_modify_qp_is_ok() has refused. Returns -EINVAL. */
int qprnic_refuse_transition(const struct ib_qp *ibqp, enum ib_qp_state from,
			     enum ib_qp_state to, int mask);

/* For a verb that a dead adapter cannot carry out. Returns -EIO. */
int qprnic_refuse_dead(const char *verb);

/* Turns an allocator's -ENOSPC into -ENOMEM, and returns any other value as it is. */
int qprnic_explain_exhaustion(int err, const char *verb, u32 count, const char *objects);

/* ib_pin_explain.c. Each explains an @err from the RDMA core, and returns it. */
int qprnic_refuse_pin(int err, u64 start, u64 length, int access);
int qprnic_refuse_dmabuf(int err, int fd, u64 offset, u64 length);

/* ib_explain_cm.c */
#ifdef QPRNIC_CM_PROBES
void qprnic_cm_probes_start(void);
void qprnic_cm_probes_stop(void);
/* Call this when the result of qprnic_explains() has changed. */
void qprnic_cm_probes_update(void);
#else
static inline void qprnic_cm_probes_start(void) {}
static inline void qprnic_cm_probes_stop(void) {}
static inline void qprnic_cm_probes_update(void) {}
#endif

/* The owner that the journal names for a new object in @ibpd: the current process, or a module. */
struct qprnic_owner qprnic_owner_of(const struct ib_pd *ibpd);

#endif
