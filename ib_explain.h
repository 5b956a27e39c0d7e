/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Says in the kernel's log why a verb was refused, if the module parameter "explain" asks for
 * that. These never reach the adapter, so its journal cannot have them.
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

/* Returns @err. @what is the verb, and the format gives the facts. It works in any context. */
__printf(4, 5) __cold
int qprnic_refuse(int err, enum qprnic_reason reason, const char *what, const char *fmt, ...);
/* For a call that fails after it has returned. */
__printf(5, 6) __cold
void qprnic_refuse_for(const struct qprnic_caller *caller, int err, enum qprnic_reason reason,
		       const char *what, const char *fmt, ...);

/* -EOPNOTSUPP unless the adapter has this feature, which the message calls @things. */
int qprnic_require(struct ib_device *ibdev, u32 feature, const char *what, const char *things);

/* For a move that ib_modify_qp_is_ok() has refused. Returns -EINVAL. */
int qprnic_refuse_move(const struct ib_qp *ibqp, enum ib_qp_state from, enum ib_qp_state to,
		       int mask);

/* Returns -EIO. */
int qprnic_refuse_dead(const char *what);

/* Turns an allocator's -ENOSPC into -ENOMEM, and returns any other value as it is. */
int qprnic_explain_exhaustion(int err, const char *what, u32 count, const char *things);

/* ib_pin_explain.c. Each is for an @err of the RDMA core, and returns that. */
int qprnic_refuse_pin(int err, u64 start, u64 length, int access);
int qprnic_refuse_dmabuf(int err, int fd, u64 offset, u64 length);

/* ib_explain_cm.c */
#ifdef QPRNIC_CM_PROBES
void qprnic_cm_probes_start(void);
void qprnic_cm_probes_stop(void);
/* After qprnic_explains() has changed. */
void qprnic_cm_probes_update(void);
#else
static inline void qprnic_cm_probes_start(void) {}
static inline void qprnic_cm_probes_stop(void) {}
static inline void qprnic_cm_probes_update(void) {}
#endif

/* Whom the adapter is to name for a new object of this PD: the calling process, or a module. */
struct qprnic_owner qprnic_owner_in(const struct ib_pd *ibpd);

#endif
