// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The driver's details in "rdma -dd resource show". */
#include <net/netlink.h>
#include <rdma/restrack.h>

#include "ib_verbs.h"

struct res_attr {
	const char *name;
	u32 value;
};

static int put_attrs(struct sk_buff *msg, const struct res_attr *attrs, size_t count)
{
	struct nlattr *table = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);
	size_t i;

	if (!table)
		return -EMSGSIZE;
	for (i = 0; i < count; i++) {
		if (rdma_nl_put_driver_u32(msg, attrs[i].name, attrs[i].value)) {
			nla_nest_cancel(msg, table);
			return -EMSGSIZE;
		}
	}
	nla_nest_end(msg, table);
	return 0;
}

int qprnic_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq)
{
	const struct qplib_cq *cq = &to_qprnic_cq(ibcq)->hw;
	const struct res_attr attrs[] = { { "number", cq->number }, { "nq", cq->nq->number } };

	return put_attrs(msg, attrs, ARRAY_SIZE(attrs));
}

static int fill_qp_entry(struct sk_buff *msg, const struct qplib_qp *qp,
			 const struct qprnic_qp_attr *attr)
{
	const struct res_attr attrs[] = {
		{ "context", qp->context->number },
		{ "counter_set", le16_to_cpu(attr->counter_set) },
		{ "sq_posted", le32_to_cpu(attr->sq_posted) },
		{ "sq_completed", le32_to_cpu(attr->sq_completed) },
		{ "rq_posted", le32_to_cpu(attr->rq_posted) },
		{ "rq_completed", le32_to_cpu(attr->rq_completed) },
	};

	return put_attrs(msg, attrs, ARRAY_SIZE(attrs));
}

int qprnic_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct qplib_qp *qp = &to_qprnic_qp(ibqp)->hw;
	struct qprnic_qp_attr attr;

	return qplib_qp_query(qp, &attr) ?: fill_qp_entry(msg, qp, &attr);
}
