// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/module.h>
#include <linux/ratelimit.h>
#include <linux/seq_buf.h>

#include "ib_explain.h"
#include "ib_verbs.h"

static bool explain;

static int set_explain(const char *text, const struct kernel_param *param)
{
	int err = param_set_bool(text, param);

	qprnic_cm_probes_update();
	return err;
}

static const struct kernel_param_ops explain_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_explain,
	.get = param_get_bool,
};

module_param_cb(explain, &explain_ops, &explain, 0644);
MODULE_PARM_DESC(explain, "Log why a verb is refused (default: N)");

bool qprnic_explains(void)
{
	return READ_ONCE(explain);
}

struct qprnic_caller qprnic_current_caller(void)
{
	struct qprnic_caller caller = { .name = "interrupt" };

	if (in_task()) {
		strscpy(caller.name, current->comm);
		caller.pid = task_tgid_nr(current);
	}
	return caller;
}

void qprnic_refuse_for(const struct qprnic_caller *caller, int err, enum qprnic_reason reason,
		       const char *verb, const char *fmt, ...)
{
	static DEFINE_RATELIMIT_STATE(limit, 5 * HZ, 50);
	struct va_format facts = { .fmt = fmt };
	va_list args;

	if (!qprnic_explains() || !__ratelimit(&limit))
		return;
	va_start(args, fmt);
	facts.va = &args;
	pr_info(KBUILD_MODNAME ": (%*pEhp, pid %d): %s failed: %pe; %s: %pV; cure: %s\n",
		(int)strlen(caller->name), caller->name, caller->pid, verb, ERR_PTR(err),
		qprnic_reason_name(reason), &facts, qprnic_reason_cure(reason));
	va_end(args);
}

int qprnic_refuse(int err, enum qprnic_reason reason, const char *verb, const char *fmt, ...)
{
	struct qprnic_caller caller = qprnic_current_caller();
	struct va_format facts = { .fmt = fmt };
	va_list args;

	va_start(args, fmt);
	facts.va = &args;
	qprnic_refuse_for(&caller, err, reason, verb, "%pV", &facts);
	va_end(args);
	return err;
}

int qprnic_refuse_limit(const char *verb, const char *name, u64 value, u64 min, u64 max)
{
	return qprnic_refuse(-EINVAL, QPRNIC_REASON_OVER_LIMIT, verb, QPRNIC_LIMIT_FACTS, name,
			     value, min, max);
}

int qprnic_require(struct ib_device *ibdev, u32 feature, const char *verb, const char *objects)
{
	if (to_qprnic(ibdev)->hw.features & feature)
		return 0;
	return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, verb, "the card has no %s",
			     objects);
}

int qprnic_refuse_dead(const char *verb)
{
	return qprnic_refuse(-EIO, QPRNIC_REASON_CARD_FAILED, verb, "the card has stopped");
}

int qprnic_explain_exhaustion(int err, const char *verb, u32 count, const char *objects)
{
	if (err == -EDQUOT)
		return qprnic_refuse(-ENOMEM, QPRNIC_REASON_OVER_LIMIT, verb,
				     "this user has its share of the card's %u %s", count, objects);
	if (err != -ENOSPC)
		return err;
	return qprnic_refuse(-ENOMEM, QPRNIC_REASON_OVER_LIMIT, verb,
			     "all of the card's %u %s are in use", count, objects);
}

/* In the order of enum ib_qp_attr_mask. */
static const char *const attr_names[] = {
	"STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX", "PORT", "QKEY",
	"AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN", "MAX_QP_RD_ATOMIC",
	"ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC", "PATH_MIG_STATE", "CAP",
	"DEST_QPN",
};

static_assert(BIT(ARRAY_SIZE(attr_names) - 1) == IB_QP_DEST_QPN);

/*
 * The attributes that a transition requires, or -1 if there is no such transition. The core only
 * says whether a whole mask is valid, so this tries the 2^15 candidates in ascending order.
 */
static int required_attrs(enum ib_qp_type type, enum ib_qp_state from, enum ib_qp_state to)
{
	int candidates = IB_QP_ATTR_STANDARD_BITS &
			 ~(IB_QP_STATE | IB_QP_CUR_STATE | IB_QP_EN_SQD_ASYNC_NOTIFY |
			   IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE | IB_QP_CAP);
	int mask = 0;

	while (!ib_modify_qp_is_ok(from, to, type, mask)) {
		if (mask == candidates)
			return -1;
		mask = (mask - candidates) & candidates;
	}
	return mask;
}

int qprnic_refuse_transition(const struct ib_qp *ibqp, enum ib_qp_state from,
			     enum ib_qp_state to, int mask)
{
	DECLARE_SEQ_BUF(names, 256);
	int required, missing;
	size_t bit;

	if (!qprnic_explains())
		return -EINVAL;
	required = required_attrs(ibqp->qp_type, from, to);
	missing = required & ~mask;
	if (required < 0)
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_TRANSITION, "modify_qp",
				     "QP %u is in %s, and cannot go to %s", ibqp->qp_num,
				     qprnic_state_name(from), qprnic_state_name(to));

	for (bit = 0; bit < ARRAY_SIZE(attr_names); bit++)
		if (missing ? missing & BIT(bit) :
		    !ib_modify_qp_is_ok(from, to, ibqp->qp_type, required | (mask & BIT(bit))))
			seq_buf_printf(&names, " IBV_QP_%s", attr_names[bit]);
	return qprnic_refuse(-EINVAL, missing ? QPRNIC_REASON_MISSING_ATTRIBUTE :
			     QPRNIC_REASON_EXTRA_ATTRIBUTE, "modify_qp",
			     "the move of QP %u from %s to %s %s%s", ibqp->qp_num,
			     qprnic_state_name(from), qprnic_state_name(to),
			     missing ? "also needs" : "does not take", seq_buf_str(&names));
}

struct qprnic_owner qprnic_owner_of(const struct ib_pd *ibpd)
{
	struct qprnic_owner owner = {};

	/* What has no PD, such as an XRC target, is always a process's. */
	if (ibpd && rdma_is_kernel_res(&ibpd->res)) {
		strscpy((char *)owner.name, ibpd->res.kern_name ?: "ib_core", sizeof(owner.name));
		return owner;
	}
	owner.pid = cpu_to_le32(task_tgid_nr(current));
	/* An exec can replace the leader. */
	guard(rcu)();
	strscpy((char *)owner.name, current->group_leader->comm, TASK_COMM_LEN);
	return owner;
}
