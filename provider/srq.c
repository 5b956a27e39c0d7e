// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <stdlib.h>

#include "provider.h"

static void free_srq(struct qprnic_srq *srq)
{
	qprnic_work_queue_free(&srq->wq);
	free(srq);
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct {
		struct ibv_create_srq verbs;
		struct qprnic_create_srq_req driver;
	} cmd = {};
	const struct qprnic_context_resp *limits = caps_of(pd->context);
	const struct ibv_srq_attr *attr = &init->attr;
	struct ib_uverbs_create_srq_resp resp;
	struct qprnic_srq *srq;
	int error;

	if (qprnic_check_limit("create_srq", "max_wr", attr->max_wr, 1, limits->max_wrs) ||
	    qprnic_check_limit("create_srq", "max_sge", attr->max_sge, 0, limits->max_sges))
		return fail_with(EINVAL);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	srq->wq.memory.domain = to_pd(pd);
	error = qprnic_work_queue_init(&srq->wq, qprnic_rq_shape(attr->max_wr, attr->max_sge), true,
				       &cmd.driver.ring);
	if (!error)
		error = qprnic_kernel_said(ibv_cmd_create_srq(pd, &srq->verbs, init, &cmd.verbs,
							      sizeof(cmd), &resp, sizeof(resp)),
					   "create_srq");
	if (error) {
		free_srq(srq);
		return fail_with(error);
	}
	srq->wq.queue.size = attr->max_wr;
	srq->wq.queue.max_sges = attr->max_sge;
	return &srq->verbs;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	struct ibv_srq_init_attr basic = { init->srq_context, init->attr };
	struct ibv_srq *srq;

	if (!check_comp_mask(init->comp_mask, IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD) ||
	    ((init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && init->srq_type != IBV_SRQT_BASIC))
		return fail_with(qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED,
					       "create_srq", "the card has only basic SRQs"));
	if (!(init->comp_mask & IBV_SRQ_INIT_ATTR_PD))
		return fail_with(EINVAL);
	srq = ibv_create_srq(init->pd, &basic);
	init->attr = basic.attr;
	return srq;
}

static int destroy_srq(struct ibv_srq *srq)
{
	int error = qprnic_explain_destroy(ibv_cmd_destroy_srq(srq), "destroy_srq",
					   "a QP still takes its receives");

	if (!error)
		free_srq(to_srq(srq));
	return error;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct ibv_modify_srq cmd;

	return qprnic_kernel_said(ibv_cmd_modify_srq(srq, attr, mask, &cmd, sizeof(cmd)),
				  "modify_srq");
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

const struct verbs_context_ops qprnic_srq_ops = {
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
};
