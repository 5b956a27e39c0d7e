// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <stdlib.h>

#include "provider.h"

static void free_srq(struct qprnic_srq *srq)
{
	qprnic_work_queue_free(&srq->wq);
	free(srq);
}

static bool is_xrc(const struct ibv_srq_init_attr_ex *init)
{
	return (init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && init->srq_type == IBV_SRQT_XRC;
}

static int check_init_attr(struct ibv_context *context, const struct ibv_srq_init_attr_ex *init)
{
	uint32_t needed = IBV_SRQ_INIT_ATTR_PD |
			  (is_xrc(init) ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0);
	bool basic =
		!(init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) || init->srq_type == IBV_SRQT_BASIC;

	if (!check_comp_mask(init->comp_mask, IBV_SRQ_INIT_ATTR_TYPE | needed) ||
	    !(basic || (is_xrc(init) && has_feature(context, QPRNIC_CONTEXT_XRC))))
		return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_srq",
				     "the card has basic SRQs, and on RoCE those of XRC");
	if (needed & ~init->comp_mask)
		return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "create_srq",
				     "an SRQ needs a PD, and one of XRC also an xrcd and a CQ");
	if (qprnic_check_context("create_srq", "pd", init->pd->context, context))
		return EINVAL;
	if (is_xrc(init) &&
	    (qprnic_check_context("create_srq", "xrcd", init->xrcd->context, context) ||
	     qprnic_check_context("create_srq", "cq", init->cq->context, context)))
		return EINVAL;
	return qprnic_check_srq_size(init->attr.max_wr, init->attr.max_sge);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	struct {
		struct ibv_create_xsrq verbs;
		struct qprnic_ring_req driver;
	} cmd = {};
	const struct ibv_srq_attr *attr = &init->attr;
	int error = check_init_attr(context, init);
	struct ib_uverbs_create_srq_resp resp = {};
	struct qprnic_srq *srq;

	if (error)
		return fail_with(error);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	srq->wq.memory.domain = to_pd(init->pd);
	error = qprnic_work_queue_init(&srq->wq, qprnic_rq_shape(attr->max_wr, attr->max_sge), true,
				       &cmd.driver.ring);
	if (!error)
		error = qprnic_explain_create(ibv_cmd_create_srq_ex(context, &srq->verbs, init,
								    &cmd.verbs, sizeof(cmd), &resp,
								    sizeof(resp)),
					      "create_srq");
	if (error) {
		free_srq(srq);
		return fail_with(error);
	}
	srq->verbs.srq.pd = init->pd;
	srq->verbs.srq.srq_context = init->srq_context;
	srq->wq.queue.size = attr->max_wr;
	srq->wq.queue.max_sges = attr->max_sge;
	if (is_xrc(init)) {
		lock_take(&to_cq(init->cq)->lock);
		/* At the head, since an SRQ that is being destroyed may have the same number. */
		list_add(&to_cq(init->cq)->xrc_srqs, &srq->wq.cq_link);
		lock_release(&to_cq(init->cq)->lock);
	}
	return &srq->verbs.srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = init->srq_context,
		.attr = init->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = create_srq_ex(pd->context, &extended);

	init->attr = extended.attr;
	return srq;
}

static int get_srq_num(struct ibv_srq *verbs, uint32_t *number)
{
	const struct qprnic_srq *srq = to_srq(verbs);

	if (srq->verbs.srq_type != IBV_SRQT_XRC)
		return set_errno(qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED,
					       "get_srq_num", "only an SRQ of XRC has a number"));
	*number = srq->verbs.srq_num;
	return 0;
}

static int destroy_srq(struct ibv_srq *verbs)
{
	struct qprnic_srq *srq = to_srq(verbs);
	int error = qprnic_explain_destroy(ibv_cmd_destroy_srq(verbs), "destroy_srq",
					   "a QP still takes its receives");

	if (error)
		return error;
	if (srq->verbs.srq_type == IBV_SRQT_XRC) {
		struct qprnic_cq *cq = to_cq(srq->verbs.cq);

		lock_take(&cq->lock);
		qprnic_cq_purge(&cq->ring, qprnic_xrc_owner(srq->verbs.srq_num), NULL);
		list_del(&srq->wq.cq_link);
		lock_release(&cq->lock);
	}
	free_srq(srq);
	return 0;
}

/* @ring is NULL unless the SRQ moves to a larger ring. */
static int cmd_modify(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask,
		      const struct qprnic_user_ring *ring)
{
	struct {
		struct ibv_modify_srq verbs;
		struct qprnic_ring_req driver;
	} cmd = {};

	if (ring)
		cmd.driver.ring = *ring;
	return qprnic_explain_error(ibv_cmd_modify_srq(verbs, attr, mask, &cmd.verbs,
						       ring ? sizeof(cmd) : sizeof(cmd.verbs)),
				    "modify_srq");
}

/* Every receive keeps its index and its tag. The list of free tags ends at the first new one. */
static void copy_queue(struct qprnic_wq *to, const struct qprnic_wq *from)
{
	uint32_t depth = qprnic_ring_depth(from->ring.shape);

	to->ring.index = from->ring.index;
	for (uint32_t index = from->ring.index - depth; index != from->ring.index; index++)
		memcpy(qprnic_ring_entry(&to->ring, index), qprnic_ring_entry(&from->ring, index),
		       qprnic_ring_stride(from->ring.shape));
	qprnic_ring_publish(&to->ring);
	memcpy(to->requests, from->requests, depth * sizeof(*from->requests));
}

static int grow_ring(struct qprnic_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct qprnic_work_queue spare = { .memory.domain = srq->wq.memory.domain };
	struct qprnic_wq *queue = &srq->wq.queue;
	struct qprnic_user_ring description;
	int error = qprnic_work_queue_init(
		&spare, qprnic_shape(attr->max_wr, queue->ring.shape.stride_shift), true,
		&description);

	if (!error) {
		copy_queue(&spare.queue, queue);
		error = cmd_modify(&srq->verbs.srq, attr, mask, &description);
	}
	if (!error) {
		struct qprnic_ring_memory old_memory = srq->wq.memory;
		struct qprnic_request *old_requests = queue->requests;

		srq->wq.memory = spare.memory;
		queue->requests = spare.queue.requests;
		queue->ring = spare.queue.ring;
		queue->ring.chunks = &srq->wq.memory.start;
		spare.memory = old_memory;
		spare.queue.requests = old_requests;
	}
	qprnic_work_queue_free(&spare);
	return error;
}

/* The caller holds the SRQ's lock. */
static int resize(struct qprnic_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct ibv_context *context = srq->verbs.srq.context;
	struct qprnic_wq *queue = &srq->wq.queue;
	int error;

	if (qprnic_check_limit("modify_srq", "max_wr", attr->max_wr,
			       qprnic_wq_outstanding(queue) ?: 1, QPRNIC_MAX_WRS))
		return EINVAL;
	error = attr->max_wr > qprnic_ring_depth(queue->ring.shape) ?
			grow_ring(srq, attr, mask) :
			cmd_modify(&srq->verbs.srq, attr, mask, NULL);
	if (error)
		return error;
	queue->size = is_strict(context) ? attr->max_wr : qprnic_ring_depth(queue->ring.shape);
	attr->max_wr = queue->size;
	return 0;
}

static int modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attr, int mask)
{
	struct qprnic_srq *srq = to_srq(verbs);
	int error;

	if (!(mask & IBV_SRQ_MAX_WR))
		return cmd_modify(verbs, attr, mask, NULL);
	lock_take(&srq->wq.lock);
	error = resize(srq, attr, mask);
	lock_release(&srq->wq.lock);
	return set_errno(error);
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return qprnic_explain_error(ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd)), "query_srq");
}

const struct verbs_context_ops qprnic_srq_ops = {
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.get_srq_num = get_srq_num,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
};
