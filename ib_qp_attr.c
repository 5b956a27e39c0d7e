// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP's attributes and states. */
#include <kunit/visibility.h>

#include "ib_explain.h"
#include "ib_verbs.h"

#define MASK_24_BITS	GENMASK(23, 0)

/* The adapter's states have the values of the verbs API. */
QPRNIC_ASSERT_SAME(QPRNIC_QP_RESET, IB_QPS_RESET);
QPRNIC_ASSERT_SAME(QPRNIC_QP_INIT, IB_QPS_INIT);
QPRNIC_ASSERT_SAME(QPRNIC_QP_RTR, IB_QPS_RTR);
QPRNIC_ASSERT_SAME(QPRNIC_QP_RTS, IB_QPS_RTS);
QPRNIC_ASSERT_SAME(QPRNIC_QP_SQD, IB_QPS_SQD);
QPRNIC_ASSERT_SAME(QPRNIC_QP_SQE, IB_QPS_SQE);
QPRNIC_ASSERT_SAME(QPRNIC_QP_ERROR, IB_QPS_ERR);

/* iWARP has no use for paths, PSNs and timers. Portable programs set them, so they are ignored. */
static const struct {
	int verbs;
	u32 adapter;
	bool roce_only;
} attr_bits[] = {
	{ IB_QP_STATE, QPRNIC_QP_ATTR_STATE },
	{ IB_QP_ACCESS_FLAGS, QPRNIC_QP_ATTR_ACCESS },
	{ IB_QP_MAX_QP_RD_ATOMIC, QPRNIC_QP_ATTR_ORD },
	{ IB_QP_MAX_DEST_RD_ATOMIC, QPRNIC_QP_ATTR_IRD },
	{ IB_QP_AV, QPRNIC_QP_ATTR_ADDRESS, true },
	{ IB_QP_DEST_QPN, QPRNIC_QP_ATTR_PEER_QPN, true },
	{ IB_QP_QKEY, QPRNIC_QP_ATTR_QKEY, true },
	{ IB_QP_SQ_PSN, QPRNIC_QP_ATTR_SEND_PSN, true },
	{ IB_QP_RQ_PSN, QPRNIC_QP_ATTR_RECV_PSN, true },
	{ IB_QP_PATH_MTU, QPRNIC_QP_ATTR_MTU, true },
	{ IB_QP_TIMEOUT, QPRNIC_QP_ATTR_TIMEOUT, true },
	{ IB_QP_RETRY_CNT, QPRNIC_QP_ATTR_RETRIES, true },
	{ IB_QP_RNR_RETRY, QPRNIC_QP_ATTR_RNR_RETRIES, true },
	{ IB_QP_MIN_RNR_TIMER, QPRNIC_QP_ATTR_RNR_TIMER, true },
	{ IB_QP_EN_SQD_ASYNC_NOTIFY, QPRNIC_QP_ATTR_DRAIN_EVENT, true },
};

static void translate_field(const struct ib_qp_attr *attr, int bit, struct qprnic_qp_attr *hw_attr)
{
	switch (bit) {
	case IB_QP_STATE:
		hw_attr->state = attr->qp_state;
		break;
	case IB_QP_ACCESS_FLAGS:
		hw_attr->access = cpu_to_le32(qprnic_access(attr->qp_access_flags) &
					      QPRNIC_MR_ACCESS);
		break;
	case IB_QP_MAX_QP_RD_ATOMIC:
		hw_attr->ord = attr->max_rd_atomic;
		break;
	case IB_QP_MAX_DEST_RD_ATOMIC:
		hw_attr->ird = attr->max_dest_rd_atomic;
		break;
	case IB_QP_AV:
		qprnic_to_address(&attr->ah_attr, &hw_attr->address);
		break;
	case IB_QP_DEST_QPN:
		hw_attr->peer_qpn = cpu_to_le32(attr->dest_qp_num);
		break;
	case IB_QP_QKEY:
		hw_attr->qkey = cpu_to_le32(attr->qkey);
		break;
	case IB_QP_SQ_PSN:
		hw_attr->send_psn = cpu_to_le32(attr->sq_psn & MASK_24_BITS);
		break;
	case IB_QP_RQ_PSN:
		hw_attr->recv_psn = cpu_to_le32(attr->rq_psn & MASK_24_BITS);
		break;
	case IB_QP_PATH_MTU:
		hw_attr->mtu = cpu_to_le16(ib_mtu_enum_to_int(attr->path_mtu));
		break;
	case IB_QP_TIMEOUT:
		hw_attr->timeout = attr->timeout;
		break;
	case IB_QP_RETRY_CNT:
		hw_attr->retries = attr->retry_cnt;
		break;
	case IB_QP_RNR_RETRY:
		hw_attr->rnr_retries = attr->rnr_retry;
		break;
	case IB_QP_MIN_RNR_TIMER:
		hw_attr->rnr_timer = attr->min_rnr_timer;
		break;
	}
}

/* Reads only the fields in @mask, since kernel consumers leave the others uninitialised. */
void qprnic_translate_qp_attr(const struct ib_qp_attr *attr, int mask, bool roce,
			      struct qprnic_qp_attr *hw_attr)
{
	size_t i;

	if ((mask & IB_QP_EN_SQD_ASYNC_NOTIFY) && !attr->en_sqd_async_notify)
		mask &= ~IB_QP_EN_SQD_ASYNC_NOTIFY;
	*hw_attr = (struct qprnic_qp_attr){};
	for (i = 0; i < ARRAY_SIZE(attr_bits); i++) {
		if (!(mask & attr_bits[i].verbs) || (attr_bits[i].roce_only && !roce))
			continue;
		hw_attr->mask |= cpu_to_le32(attr_bits[i].adapter);
		translate_field(attr, attr_bits[i].verbs, hw_attr);
	}
}
EXPORT_SYMBOL_IF_KUNIT(qprnic_translate_qp_attr);

static int check_values(struct ib_qp *ibqp, const struct ib_qp_attr *attr, int mask, bool roce)
{
	int unknown = mask & (~IB_QP_ATTR_STANDARD_BITS | IB_QP_CAP | IB_QP_ALT_PATH);
	enum ib_mtu active_mtu = qprnic_active_mtu(to_qprnic(ibqp->device));

	if (unknown)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "modify_qp",
				     "the card cannot change the attributes %#x", unknown);
	/* With no alternate path, a QP is always in this state. */
	if ((mask & IB_QP_PATH_MIG_STATE) && attr->path_mig_state != IB_MIG_MIGRATED)
		return qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "modify_qp",
				     "the card has no path migration");
	if ((mask & IB_QP_STATE) &&
	    qprnic_check_limit("modify_qp", "qp_state", attr->qp_state, 0, IB_QPS_ERR))
		return -EINVAL;
	if ((mask & IB_QP_PKEY_INDEX) && attr->pkey_index)
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "modify_qp",
				     "pkey_index is %u, and the card has only 0", attr->pkey_index);
	if (roce && (mask & IB_QP_PATH_MTU) && attr->path_mtu > active_mtu)
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_LINK_MTU, "modify_qp",
				     "path_mtu is %d bytes, and the port's active MTU %d",
				     ib_mtu_enum_to_int(attr->path_mtu),
				     ib_mtu_enum_to_int(active_mtu));
	return 0;
}

/* The adapter checks the transition again, since the QP may fail at any time. */
static int check_transition(struct ib_qp *ibqp, const struct ib_qp_attr *attr, int mask, bool roce)
{
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;
	enum ib_qp_state from, to;
	struct qprnic_qp_attr now;
	int err;

	if (!roce && !(mask & IB_QP_CUR_STATE))
		return 0;
	err = qplib_qp_query(qp, &now);
	if (err)
		return err;
	/* The consumer cannot know yet that its QP is in ERR. qprnic_dead_modify_qp() answers. */
	if (qplib_dead(qp->hw))
		return 0;
	from = min_t(u8, now.state, IB_QPS_ERR);
	to = mask & IB_QP_STATE ? attr->qp_state : from;
	if ((mask & IB_QP_CUR_STATE) && attr->cur_qp_state != from)
		return qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_TRANSITION, "modify_qp",
				     "cur_qp_state is %s, and QP %u is in %s",
				     qprnic_state_name(attr->cur_qp_state), ibqp->qp_num,
				     qprnic_state_name(from));
	if (roce && !ib_modify_qp_is_ok(from, to, ibqp->qp_type, mask))
		return qprnic_refuse_transition(ibqp, from, to, mask);
	return 0;
}

int qprnic_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	bool roce = qplib_is_roce(&to_qprnic(ibqp->device)->hw);
	bool to_error = (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_ERR;
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;
	struct qprnic_qp_attr hw_attr;
	bool drains;
	int err;

	err = ib_no_udata_io(udata) ?: check_values(ibqp, attr, mask, roce);
	if (err)
		return err;
	/* A kernel consumer frees its buffers after this transition, even if it fails. */
	drains = to_error && mask == IB_QP_STATE && !udata;
	err = drains ? 0 : check_transition(ibqp, attr, mask, roce);
	if (err)
		return err;
	qprnic_translate_qp_attr(attr, mask, roce, &hw_attr);
	err = qplib_qp_modify(qp, &hw_attr);
	if (drains)
		qplib_reset_if_refused(qp->hw, QPRNIC_CMD_MODIFY_QP, qp->number, err);
	return err && qplib_dead(qp->hw) ? qprnic_dead_modify_qp(ibqp, to_error, udata) : err;
}

static void fill_roce_attr(const struct qprnic_qp_attr *hw_attr, struct ib_qp_attr *attr)
{
	attr->dest_qp_num = le32_to_cpu(hw_attr->peer_qpn);
	attr->qkey = le32_to_cpu(hw_attr->qkey);
	attr->sq_psn = le32_to_cpu(hw_attr->send_psn);
	attr->rq_psn = le32_to_cpu(hw_attr->recv_psn);
	attr->timeout = hw_attr->timeout;
	attr->retry_cnt = hw_attr->retries;
	attr->rnr_retry = hw_attr->rnr_retries;
	attr->min_rnr_timer = hw_attr->rnr_timer;
	attr->sq_draining = hw_attr->draining;
	qprnic_from_address(&hw_attr->address, &attr->ah_attr);
}

int qprnic_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	const struct qprnic_dev *dev = to_qprnic(ibqp->device);
	struct qprnic_qp *qp = to_qprnic_qp(ibqp);
	bool roce = qplib_is_roce(&dev->hw);
	struct qprnic_qp_attr hw_attr;
	int err;

	err = qplib_qp_query(&qp->hw, &hw_attr);
	if (err)
		return err;
	*attr = (struct ib_qp_attr){
		.qp_state = hw_attr.state,
		.cur_qp_state = hw_attr.state,
		.qp_access_flags = le32_to_cpu(hw_attr.access),
		.max_rd_atomic = hw_attr.ord,
		.max_dest_rd_atomic = hw_attr.ird,
		.path_mtu = qprnic_active_mtu(dev),
		.port_num = QPRNIC_PORT,
	};
	if (roce)
		fill_roce_attr(&hw_attr, attr);
	if (roce && !qprnic_is_datagram(ibqp))
		attr->path_mtu = ib_mtu_int_to_enum(le16_to_cpu(hw_attr.mtu));
	qprnic_get_qp_cap(&qp->hw, &attr->cap);
	*init = (struct ib_qp_init_attr){
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = QPRNIC_PORT,
	};
	return 0;
}
