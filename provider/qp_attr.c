// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Explains why libibverbs or the RDMA core has refused a QP's attributes before the driver ran. */
#include "provider.h"

#define STANDARD_ATTRS (2 * IBV_QP_DEST_QPN - 1)

int qprnic_explain_qp_mask(int error, const char *verb, int mask)
{
	if (error == EOPNOTSUPP && (mask & ~STANDARD_ATTRS))
		return qprnic_refuse(error, QPRNIC_REASON_NOT_SUPPORTED, verb,
				     "attr_mask has %#x, and the card has no such attribute",
				     mask & ~STANDARD_ATTRS);
	return qprnic_explain_error(error, verb);
}

static int refuse_state(const char *name, unsigned int state)
{
	return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "modify_qp",
			     "%s is %u, which is no state", name, state);
}

/* The RDMA core requires the address for RTR to name the QP's port, and a new QP has no port. */
static int refuse_portless(const struct ibv_qp *qp)
{
	if (is_roce(qp->context))
		return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_TRANSITION, "modify_qp",
				     "QP %u is in %s, and cannot go to RTR", qp->qp_num,
				     qprnic_state_name(qp->state));
	return qprnic_refuse(EINVAL, QPRNIC_REASON_MISSING_ATTRIBUTE, "modify_qp",
			     "IBV_QP_AV needs an earlier move of QP %u with IBV_QP_PORT",
			     qp->qp_num);
}

/* Returns zero if it finds no reason. */
static int explain_invalid(const struct qprnic_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if ((mask & IBV_QP_PORT) && attr->port_num != 1)
		return qprnic_refuse_port(EINVAL, "modify_qp", "", attr->port_num);
	if ((mask & IBV_QP_STATE) && attr->qp_state > IBV_QPS_ERR)
		return refuse_state("qp_state", attr->qp_state);
	if ((mask & IBV_QP_CUR_STATE) && attr->cur_qp_state > IBV_QPS_ERR)
		return refuse_state("cur_qp_state", attr->cur_qp_state);
	if (mask & IBV_QP_ALT_PATH)
		return qprnic_refuse(EINVAL, QPRNIC_REASON_NOT_SUPPORTED, "modify_qp",
				     "attr_mask has IBV_QP_ALT_PATH, and the card has one path");
	if ((mask & IBV_QP_AV) && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RTR &&
	    !qp->has_port)
		return refuse_portless(&qp->verbs.qp);
	return 0;
}

int qprnic_explain_modify_qp(int error, struct qprnic_qp *qp, const struct ibv_qp_attr *attr,
			     int mask)
{
	struct address_use use = { qp->verbs.qp.context, &attr->ah_attr, "modify_qp", "ah_attr.",
				   qp->verbs.qp.qp_type != IBV_QPT_UD };

	if (!error || error == EIO || error == EOPNOTSUPP)
		return qprnic_explain_qp_mask(error, "modify_qp", mask);
	if (error == EPERM && (mask & IBV_QP_QKEY) && attr->qkey >> 31)
		return qprnic_refuse(error, QPRNIC_REASON_NOT_PERMITTED, "modify_qp",
				     "qkey is %#x, and one with its top bit set needs CAP_NET_RAW",
				     attr->qkey);
	if (error == EINVAL && explain_invalid(qp, attr, mask))
		return error;
	if ((mask & IBV_QP_AV) && qprnic_explain_address(error, &use))
		return error;
	return qprnic_explain_error(error, "modify_qp");
}
