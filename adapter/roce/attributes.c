// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A RoCE QP's attributes and states. */
#include "roce/transport.h"

enum {
	KNOWN_ATTRS = (QPRNIC_QP_ATTR_DRAIN_EVENT << 1) - 1,
	MAX_TIMER_CODE = 31,
	MAX_RETRIES = 7,
};

static bool may_move(enum qprnic_qp_state from, enum qprnic_qp_state to)
{
	switch (to) {
	case QPRNIC_QP_INIT:
		return from == QPRNIC_QP_RESET || from == QPRNIC_QP_INIT;
	case QPRNIC_QP_RTR:
		return from == QPRNIC_QP_INIT;
	case QPRNIC_QP_RTS:
		return from >= QPRNIC_QP_RTR && from <= QPRNIC_QP_SQE;
	case QPRNIC_QP_SQD:
		return from == QPRNIC_QP_RTS || from == QPRNIC_QP_SQD;
	default:
		return false;
	}
}

/* The first PSNs and the MTU cannot change once packets may be under way. */
static bool fits_state(const struct qp *qp, const struct qprnic_qp_attr *attr)
{
	if ((attr->mask & QPRNIC_QP_ATTR_STATE) && !may_move(qp->state, attr->state))
		return false;
	if ((attr->mask & (QPRNIC_QP_ATTR_RECV_PSN | QPRNIC_QP_ATTR_MTU)) &&
	    qp->state > QPRNIC_QP_INIT)
		return false;
	return !(attr->mask & QPRNIC_QP_ATTR_SEND_PSN) || qp->state <= QPRNIC_QP_RTR;
}

static struct qprnic_qp_attr merge(struct qprnic_qp_attr kept, const struct qprnic_qp_attr *attr)
{
	if (attr->mask & QPRNIC_QP_ATTR_ADDRESS)
		kept.address = attr->address;
	if (attr->mask & QPRNIC_QP_ATTR_PEER_QPN)
		kept.peer_qpn = attr->peer_qpn;
	if (attr->mask & QPRNIC_QP_ATTR_QKEY)
		kept.qkey = attr->qkey;
	if (attr->mask & QPRNIC_QP_ATTR_SEND_PSN)
		kept.send_psn = attr->send_psn;
	if (attr->mask & QPRNIC_QP_ATTR_RECV_PSN)
		kept.recv_psn = attr->recv_psn;
	if (attr->mask & QPRNIC_QP_ATTR_MTU)
		kept.mtu = attr->mtu;
	if (attr->mask & QPRNIC_QP_ATTR_TIMEOUT)
		kept.timeout = attr->timeout;
	if (attr->mask & QPRNIC_QP_ATTR_RETRIES)
		kept.retries = attr->retries;
	if (attr->mask & QPRNIC_QP_ATTR_RNR_RETRIES)
		kept.rnr_retries = attr->rnr_retries;
	if (attr->mask & QPRNIC_QP_ATTR_RNR_TIMER)
		kept.rnr_timer = attr->rnr_timer;
	kept.mask |= attr->mask;
	return kept;
}

static bool values_valid(const struct qprnic_qp_attr *attr)
{
	return !(attr->mask & ~KNOWN_ATTRS) && attr->peer_qpn <= QPN_MASK &&
	       attr->send_psn <= PSN_MASK && attr->recv_psn <= PSN_MASK &&
	       attr->mtu >= MIN_PATH_MTU && attr->mtu <= MAX_PATH_MTU && powerof2(attr->mtu) &&
	       attr->timeout <= MAX_TIMER_CODE && attr->rnr_timer <= MAX_TIMER_CODE &&
	       attr->retries <= MAX_RETRIES && attr->rnr_retries <= MAX_RETRIES;
}

static void move(struct roce_qp *roce, const struct qprnic_qp_attr *attr)
{
	struct qp *qp = roce->qp;

	if (attr->state == QPRNIC_QP_RTR)
		roce->responder.expected_psn = roce->attr.recv_psn;
	if (attr->state == QPRNIC_QP_RTS && qp->state == QPRNIC_QP_RTR)
		requester_init(roce);
	/* The requests that were flushed in SQE were never started. */
	if (qp->state == QPRNIC_QP_SQE)
		roce->requester.sq_fresh = qp->sq.index;
	roce->drain_event = attr->state == QPRNIC_QP_SQD &&
			    (roce->drain_event || (attr->mask & QPRNIC_QP_ATTR_DRAIN_EVENT));
	qp_set_state(qp, attr->state);
	task_wake(&qp->task);
}

enum qprnic_cmd_status roce_modify_qp(struct qp *qp, const struct qprnic_qp_attr *attr,
				      struct reason *reason)
{
	struct roce_qp *roce = qp->transport;
	struct qprnic_qp_attr merged = merge(roce->attr, attr);
	bool moves = attr->mask & QPRNIC_QP_ATTR_STATE;
	bool connects = qp->type != QPRNIC_QP_UD && moves && attr->state == QPRNIC_QP_RTR;
	struct path path = roce->path;

	if (!fits_state(qp, attr))
		return qp_refuse_move(qp, moves ? attr->state : qp->state, reason);
	if (!values_valid(&merged))
		return refuse_command(
			QPRNIC_CMD_BAD_PARAMETER, reason,
			qp_observe(qp, WHY_ATTRIBUTE_RANGE,
				   { merged.timeout, merged.rnr_timer, merged.retries,
				     merged.rnr_retries, merged.peer_qpn, merged.mtu }));
	if (connects && !(merged.mask & QPRNIC_QP_ATTR_ADDRESS))
		return QPRNIC_CMD_BAD_PARAMETER;
	if ((attr->mask & QPRNIC_QP_ATTR_ADDRESS) &&
	    !path_build(&path, &nic_roce(qp->nic)->gids, &merged.address, qp->number,
			merged.peer_qpn))
		return refuse_command(
			QPRNIC_CMD_BAD_PARAMETER, reason,
			qp_observe(qp, WHY_BAD_SOURCE_GID, .address = &merged.address));

	/* A connected QP answers marks and heeds CNPs, whatever the program put in the ECN bits. */
	if (attr->mask & QPRNIC_QP_ATTR_ADDRESS)
		path_set_traffic_class(&path,
				       IPTOS_DSCP(merged.address.traffic_class) | IPTOS_ECN_ECT0);
	roce->attr = merged;
	roce->path = path;
	if (moves)
		move(roce, attr);
	return QPRNIC_CMD_OK;
}

void roce_query_qp(const struct qp *qp, struct qprnic_qp_attr *attr)
{
	const struct roce_qp *roce = qp->transport;
	struct qprnic_qp_attr own = roce->attr;

	own.mask = KNOWN_ATTRS & ~QPRNIC_QP_ATTR_DRAIN_EVENT;
	if (qp->state >= QPRNIC_QP_RTR)
		own.recv_psn = roce->responder.expected_psn;
	if (qp->state >= QPRNIC_QP_RTS)
		own.send_psn =
			qp_is_reliable(qp) ? roce->requester.fresh_psn : roce->requester.next_psn;
	*attr = merge(*attr, &own);
	attr->draining = qp->state == QPRNIC_QP_SQD && roce_is_busy(roce);
}
