// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RoCE's address handles, which the adapter does not store, and multicast groups. */
#include "ib_explain.h"
#include "ib_verbs.h"

void qprnic_to_address(const struct rdma_ah_attr *attr, struct qprnic_address *address)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	*address = (struct qprnic_address){
		.source_gid_index = grh->sgid_index,
		.hop_limit = grh->hop_limit,
		.flow_label = cpu_to_le32(grh->flow_label),
		.traffic_class = grh->traffic_class,
		.priority = rdma_ah_get_sl(attr) & (VLAN_PRIO_MASK >> VLAN_PRIO_SHIFT),
	};
	memcpy(address->gid, grh->dgid.raw, sizeof(address->gid));
	memcpy(address->mac, attr->roce.dmac, sizeof(address->mac));
}

void qprnic_from_address(const struct qprnic_address *address, struct rdma_ah_attr *attr)
{
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(attr, QPRNIC_PORT);
	rdma_ah_set_sl(attr, address->priority);
	rdma_ah_set_grh(attr, NULL, le32_to_cpu(address->flow_label), address->source_gid_index,
			address->hop_limit, address->traffic_class);
	memcpy(attr->grh.dgid.raw, address->gid, sizeof(address->gid));
	memcpy(attr->roce.dmac, address->mac, sizeof(address->mac));
}

int qprnic_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct qprnic_address *address = &to_qprnic_ah(ibah)->address;
	struct qprnic_create_ah_resp resp;

	static_assert(sizeof(resp.address) == sizeof(*address));

	qprnic_to_address(init->ah_attr, address);
	if (!udata)
		return 0;
	memcpy(resp.address, address, sizeof(resp.address));
	return ib_is_udata_in_empty(udata) ?: ib_respond_udata(udata, resp);
}

int qprnic_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	qprnic_from_address(&to_qprnic_ah(ibah)->address, attr);
	return 0;
}

int qprnic_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	return 0;
}

/* A membership has no number of its own, so a QP's memberships are charged as on a stack. */
static unsigned long next_membership(const struct qprnic_qp *qp)
{
	return qp->memberships * QPRNIC_MAX_QPS + qp->hw.number;
}

int qprnic_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct qplib_shares *shares = &to_qprnic(ibqp->device)->membership_shares;
	struct qprnic_qp *qp = to_qprnic_qp(ibqp);
	int err = qplib_share_take(shares, next_membership(qp));

	if (err)
		return qprnic_explain_exhaustion(err, "attach_mcast", QPRNIC_MAX_MEMBERSHIPS,
						 "multicast memberships");
	err = qplib_mcast_cmd(&qp->hw, QPRNIC_CMD_JOIN_GROUP, gid->raw);
	if (err)
		qplib_share_return(shares, next_membership(qp));
	else
		qp->memberships++;
	return err;
}

/*
 * The RDMA core attaches a QP once for each LID, which RoCE ignores, and cannot destroy it until
 * each detach succeeds. So this succeeds if the QP has already left, or the adapter is dead.
 */
int qprnic_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct qprnic_qp *qp = to_qprnic_qp(ibqp);
	int err = qplib_mcast_cmd(&qp->hw, QPRNIC_CMD_LEAVE_GROUP, gid->raw);

	if (err != -EINVAL)
		qplib_reset_if_refused(qp->hw.hw, QPRNIC_CMD_LEAVE_GROUP, qp->hw.number, err);
	qp->memberships--;
	qplib_share_return(&to_qprnic(ibqp->device)->membership_shares, next_membership(qp));
	return 0;
}
