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

static const char *mr_kind(const struct qprnic_mr *mr)
{
	switch (mr->type) {
	case QPRNIC_MR_PAGED:
		/* ibv_rereg_mr() may be changing the pointer, but never to or from NULL. */
		return data_race(mr->mm) ? "pinned" : "dma-buf";
	case QPRNIC_MR_ON_DEMAND:
		return "on-demand";
	case QPRNIC_MR_DEVICE:
		return "device";
	case QPRNIC_MR_FAST_REG:
		return "fast-reg";
	default:
		return "dma";
	}
}

/* Any user can read these, so they hold no key and no address. */
static int put_mr_attrs(struct sk_buff *msg, const struct qprnic_mr *mr)
{
	int access = data_race(mr->access);	/* ibv_rereg_mr() may be changing it */
	struct qplib_pages pages = data_race(mr->pages);	/* so no pointer is followed */
	int err = rdma_nl_put_driver_string(msg, "type", mr_kind(mr));

	if (err)
		return err;
	/* Only the adapter knows the rights of its last registration. */
	if (mr->type == QPRNIC_MR_FAST_REG)
		return rdma_nl_put_driver_u32(msg, "max_pages", mr->max_pages);
	err = rdma_nl_put_driver_u32_hex(msg, "access", qprnic_access(access));
	if (err || mr->type != QPRNIC_MR_PAGED)
		return err;
	return rdma_nl_put_driver_u64(msg, "page_size", BIT_ULL(pages.desc.page_shift)) ?:
	       rdma_nl_put_driver_u64(msg, "pages", pages.count);
}

int qprnic_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr)
{
	struct nlattr *table = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);

	if (!table)
		return -EMSGSIZE;
	if (put_mr_attrs(msg, to_qprnic_mr(ibmr))) {
		nla_nest_cancel(msg, table);
		return -EMSGSIZE;
	}
	nla_nest_end(msg, table);
	return 0;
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
