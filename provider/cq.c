// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Creating, changing and destroying CQs. */
#include <inttypes.h>
#include <stdlib.h>

#include "provider.h"

static void free_cq(struct qprnic_cq *cq)
{
	qprnic_ring_unmap(&cq->memory);
	free(cq);
}

static int check_init_attr(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	if (!check_comp_mask(attr->wc_flags,
			     IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP))
		return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_cq",
				     "wc_flags %#" PRIx64
				     " asks for more than the standard fields and a timestamp",
				     attr->wc_flags);
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) &&
	    !check_comp_mask(attr->flags, IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_cq",
				     "flags is %#x, and the card has only SINGLE_THREADED",
				     attr->flags);
	if (!check_comp_mask(attr->comp_mask,
			     IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD))
		return qprnic_refuse(
			EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_cq",
			"comp_mask is %#x, and the card takes flags and a parent_domain",
			attr->comp_mask);
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) && !attr->parent_domain)
		return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "create_cq",
				     "comp_mask names a parent_domain, and there is none");
	if (attr->channel &&
	    qprnic_check_context("create_cq", "channel", attr->channel->context, context))
		return EINVAL;
	return qprnic_check_cq_size("create_cq", attr->cqe) ?:
		       qprnic_check_limit("create_cq", "comp_vector", attr->comp_vector, 0,
					  context->num_comp_vectors - 1);
}

static bool is_single_threaded(const struct ibv_cq_init_attr_ex *attr)
{
	return (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) &&
	       (attr->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct {
		struct ibv_create_cq_ex verbs;
		struct qprnic_ring_req driver;
	} cmd = {};
	struct ib_uverbs_ex_create_cq_resp resp = {};
	int error = check_init_attr(context, attr);
	struct qprnic_cq *cq;

	if (error)
		return fail_with(error);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	list_head_init(&cq->queues);
	list_head_init(&cq->xrc_srqs);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->memory.domain = to_pd(attr->parent_domain);
	lock_init(&cq->lock, !is_single_threaded(attr) && needs_locks(cq->memory.domain));
	lock_init(&cq->batch_lock, cq->lock.needed);
	error = qprnic_ring_map(&cq->ring, &cq->memory, qprnic_shape(attr->cqe, QPRNIC_CQE_SHIFT),
				&cmd.driver.ring);
	if (!error)
		error = qprnic_explain_create(cmd_create_cq_ex(context, attr, &cq->verbs,
							       &cmd.verbs, sizeof(cmd), &resp,
							       sizeof(resp), 0),
					      "create_cq");
	if (error) {
		free_cq(cq);
		return fail_with(error);
	}
	qprnic_set_poll_ops(&cq->verbs.cq_ex);
	return &cq->verbs.cq_ex;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.channel = channel,
		.comp_vector = vector,
	};

	return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

/* The adapter's index runs on, so each CQE is copied to the same index in the new ring. */
static int switch_ring(struct qprnic_cq *cq, struct qprnic_ring *ring, int entries,
		       struct qprnic_user_ring description)
{
	struct {
		struct ibv_resize_cq verbs;
		struct qprnic_ring_req driver;
	} cmd = { .driver.ring = description };
	struct ib_uverbs_resize_cq_resp resp = {};
	int error;

	ring->index = cq->ring.index;
	memcpy(ring->control, cq->ring.control,
	       offsetof(struct qprnic_ring_control, adapter_index));
	error = ibv_cmd_resize_cq(&cq->verbs.cq, entries, &cmd.verbs, sizeof(cmd), &resp,
				  sizeof(resp));
	if (error)
		return error;
	for (uint32_t left = qprnic_ring_ready(&cq->ring), index = ring->index; left--; index++)
		memcpy(qprnic_ring_entry(ring, index), qprnic_ring_entry(&cq->ring, index),
		       sizeof(struct qprnic_cqe));
	return 0;
}

static int resize_cq(struct ibv_cq *verbs, int entries)
{
	struct qprnic_cq *cq = to_cq(verbs);
	struct qprnic_ring_memory spare = { .domain = cq->memory.domain };
	struct qprnic_user_ring description;
	struct qprnic_ring ring;
	int error;

	if (qprnic_check_cq_size("resize_cq", entries))
		return set_errno(EINVAL);
	error = qprnic_ring_map(&ring, &spare, qprnic_shape(entries, QPRNIC_CQE_SHIFT),
				&description);
	if (error)
		return set_errno(error);

	lock_take(&cq->lock);
	error = switch_ring(cq, &ring, entries, description);
	if (!error) {
		struct qprnic_ring_memory old = cq->memory;

		cq->memory = spare;
		cq->ring = ring;
		cq->ring.chunks = &cq->memory.start;
		spare = old;
	}
	lock_release(&cq->lock);
	qprnic_ring_unmap(&spare);
	return set_errno(qprnic_explain_error(error, "resize_cq"));
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	struct ibv_modify_cq cmd = {};

	if (attr->attr_mask != IBV_CQ_ATTR_MODERATE)
		return set_errno(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "modify_cq",
					       "attr_mask is %#x, and must be IBV_CQ_ATTR_MODERATE",
					       attr->attr_mask));
	return set_errno(
		qprnic_explain_error(ibv_cmd_modify_cq(cq, attr, &cmd, sizeof(cmd)), "modify_cq"));
}

static int destroy_cq(struct ibv_cq *cq)
{
	int error = qprnic_explain_destroy(ibv_cmd_destroy_cq(cq), "destroy_cq",
					   "a QP or an SRQ still completes into it");

	if (!error)
		free_cq(to_cq(cq));
	return error;
}

const struct verbs_context_ops qprnic_cq_ops = {
	.create_cq = create_cq,
	.create_cq_ex = create_cq_ex,
	.resize_cq = resize_cq,
	.modify_cq = modify_cq,
	.destroy_cq = destroy_cq,
};
