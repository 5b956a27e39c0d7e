// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <inttypes.h>
#include <stdlib.h>

#include "provider.h"

static void free_qp(struct qprnic_qp *qp)
{
	qprnic_work_queue_free(&qp->rq);
	qprnic_work_queue_free(&qp->sq);
	free(qp);
}

static bool has_own_rq(const struct qprnic_qp *qp, enum ibv_qp_type type)
{
	return !qp->srq && type != IBV_QPT_XRC_SEND;
}

static int init_queues(struct qprnic_qp *qp, const struct ibv_qp_init_attr_ex *init,
		       struct qprnic_create_qp_req *request)
{
	const struct ibv_qp_cap *cap = &init->cap;
	int error;

	if (qprnic_check_sq_size(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data))
		return EINVAL;
	error = qprnic_work_queue_init(
		&qp->sq, qprnic_sq_shape(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data),
		false, &request->sq);
	if (error || !has_own_rq(qp, init->qp_type))
		return error;
	if (qprnic_check_rq_size(cap->max_recv_wr, cap->max_recv_sge))
		return EINVAL;
	return qprnic_work_queue_init(&qp->rq, qprnic_rq_shape(cap->max_recv_wr, cap->max_recv_sge),
				      false, &request->rq);
}

static uint32_t supported_opcodes(struct ibv_context *context, enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return qprnic_qp_opcodes(is_roce(context), QPRNIC_QP_RC);
	case IBV_QPT_UC:
		return qprnic_qp_opcodes(is_roce(context), QPRNIC_QP_UC);
	case IBV_QPT_UD:
		return qprnic_qp_opcodes(is_roce(context), QPRNIC_QP_UD);
	case IBV_QPT_XRC_SEND:
		return has_feature(context, QPRNIC_CONTEXT_XRC) ? QPRNIC_WQES_XRC : 0;
	default:
		return 0;
	}
}

static int check_create_flags(const struct ibv_qp_init_attr_ex *init)
{
	if ((init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && init->create_flags)
		return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_qp",
				     "create_flags is %#x, and the card has none",
				     init->create_flags);
	return 0;
}

static int check_objects(struct ibv_context *context, const struct ibv_qp_init_attr_ex *init)
{
	if (qprnic_check_context("create_qp", "pd", init->pd->context, context) ||
	    qprnic_check_context("create_qp", "send_cq", init->send_cq->context, context))
		return EINVAL;
	if (init->qp_type == IBV_QPT_XRC_SEND)
		return 0;
	if (init->srq && to_srq(init->srq)->verbs.srq_type == IBV_SRQT_XRC)
		return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "create_qp",
				     "srq is of XRC, which senders name by its number instead");
	if (init->srq && qprnic_check_context("create_qp", "srq", init->srq->context, context))
		return EINVAL;
	return qprnic_check_context("create_qp", "recv_cq", init->recv_cq->context, context);
}

static int check_init_attr(const struct ibv_qp_init_attr_ex *init, uint32_t opcodes)
{
	uint32_t mask = init->comp_mask;

	if (!opcodes || !check_comp_mask(mask, IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
						       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return qprnic_refuse(
			EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_qp",
			"qp_type is %d and comp_mask %#x; the card has RC, on RoCE also UC, UD and XRC, and takes a PD and send_ops_flags",
			init->qp_type, mask);
	if ((mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    !qprnic_has_send_ops(opcodes, init->send_ops_flags))
		return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "create_qp",
				     "send_ops_flags %#" PRIx64
				     " has an operation that such a QP lacks",
				     init->send_ops_flags);
	if (!(mask & IBV_QP_INIT_ATTR_PD) || !init->send_cq ||
	    (!init->recv_cq && init->qp_type != IBV_QPT_XRC_SEND))
		return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "create_qp",
				     "a QP needs a PD, a send_cq and a recv_cq");
	return check_create_flags(init);
}

/* The driver has answered with what the rings hold, or on a strict card with what was asked for. */
static void set_sizes(struct qprnic_qp *qp, const struct ibv_qp_cap *cap)
{
	qp->sq.queue.size = cap->max_send_wr;
	qp->sq.queue.max_sges = cap->max_send_sge;
	qp->sq.queue.max_inline = cap->max_inline_data;
	qp->rq.queue.size = cap->max_recv_wr;
	qp->rq.queue.max_sges = cap->max_recv_sge;
	if (is_strict(qp->verbs.qp.context))
		qp->sq.queue.least_state = QPRNIC_QP_RTS;
}

static void link_queue(struct qprnic_qp *qp, struct qprnic_work_queue *wq, struct qprnic_cq *cq)
{
	wq->qp = qp;
	lock_take(&cq->lock);
	list_add_tail(&cq->queues, &wq->cq_link);
	lock_release(&cq->lock);
}

/* Drops a queue's requests and completions. */
static void purge_queue(struct qprnic_qp *qp, struct qprnic_work_queue *wq, struct qprnic_cq *cq,
			bool unlink)
{
	struct qprnic_work_queue *srq = qp->srq ? &qp->srq->wq : NULL;

	lock_take(&cq->lock);
	if (srq)
		lock_take(&srq->lock);
	qprnic_cq_purge(&cq->ring, qp->verbs.qp.qp_num, srq ? &srq->queue : NULL);
	if (srq)
		lock_release(&srq->lock);
	qprnic_wq_discard(&wq->queue);
	if (unlink && wq->qp)
		list_del(&wq->cq_link);
	lock_release(&cq->lock);
}

static void purge(struct qprnic_qp *qp, bool unlink)
{
	purge_queue(qp, &qp->sq, to_cq(qp->verbs.qp.send_cq), unlink);
	if (qp->verbs.qp.qp_type != IBV_QPT_XRC_SEND)
		purge_queue(qp, &qp->rq, to_cq(qp->verbs.qp.recv_cq), unlink);
}

/* For a QP that the kernel has destroyed. The caller holds qps_lock. */
static void remove_from_table(struct qprnic_qp **entry)
{
	purge(*entry, true);
	*entry = NULL;
}

static void add_to_table(struct qprnic_qp *qp)
{
	struct ibv_qp *verbs = &qp->verbs.qp;
	struct qprnic_context *context = to_context(verbs->context);
	struct qprnic_qp **entry = &context->qps[verbs->qp_num];

	pthread_mutex_lock(&context->qps_lock);
	/*
	 * The last QP with this number may still be in ibv_destroy_qp(), waiting until its events
	 * are acknowledged. Purge its CQEs now, before the new QP can have any.
	 */
	if (*entry)
		remove_from_table(entry);
	link_queue(qp, &qp->sq, to_cq(verbs->send_cq));
	if (has_own_rq(qp, verbs->qp_type))
		link_queue(qp, &qp->rq, to_cq(verbs->recv_cq));
	__atomic_store_n(entry, qp, __ATOMIC_RELEASE);
	pthread_mutex_unlock(&context->qps_lock);
}

/* An XRC target has no queues, and its CQEs belong to the SRQs, so it is not in the QP table. */
static struct ibv_qp *create_xrc_target(struct ibv_context *context,
					struct ibv_qp_init_attr_ex *init)
{
	struct ib_uverbs_ex_create_qp_resp resp = {};
	struct ibv_create_qp_ex cmd = {};
	struct qprnic_qp *qp;
	int error;

	if (!(init->comp_mask & IBV_QP_INIT_ATTR_XRCD))
		return fail_with(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "create_qp",
					       "a QP of the type XRC_RECV needs an xrcd"));
	error = check_create_flags(init) ?:
			qprnic_check_context("create_qp", "xrcd", init->xrcd->context, context);
	if (error)
		return fail_with(error);
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	error = cmd_create_qp_ex2(context, &qp->verbs, init, &cmd, sizeof(cmd), &resp,
				  sizeof(resp));
	if (!error)
		return &qp->verbs.qp;
	free(qp);
	return fail_with(qprnic_explain_create(error, "create_qp"));
}

static int explain_open(int error, struct ibv_context *context, const struct ibv_qp_open_attr *attr)
{
	uint32_t needed = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;

	if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != needed)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, "open_qp",
				     "comp_mask is %#x, and must have NUM, XRCD and TYPE",
				     attr->comp_mask);
	if (error != EINVAL)
		return qprnic_explain_create(error, "open_qp");
	if (attr->qp_type != IBV_QPT_XRC_RECV)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, "open_qp",
				     "qp_type is %d, and must be XRC_RECV", attr->qp_type);
	return qprnic_check_context("open_qp", "xrcd", attr->xrcd->context, context) ?:
		       qprnic_refuse(error, QPRNIC_REASON_NO_SUCH_QP, "open_qp",
				     "the xrcd has no QP with the qp_num %u", attr->qp_num);
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct qprnic_qp *qp = calloc(1, sizeof(*qp));
	struct ib_uverbs_create_qp_resp resp = {};
	struct ibv_open_qp cmd = {};
	int error;

	if (!qp)
		return NULL;
	/* The process that created the QP may have given it a port. */
	qp->has_port = true;
	error = ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr, &cmd, sizeof(cmd),
				&resp, sizeof(resp));
	if (!error)
		return &qp->verbs.qp;
	free(qp);
	return fail_with(explain_open(error, context, attr));
}

static struct ibv_qp *create_with_queues(struct ibv_context *context,
					 struct ibv_qp_init_attr_ex *init)
{
	struct {
		struct ibv_create_qp_ex verbs;
		struct qprnic_create_qp_req driver;
	} cmd = {};
	uint32_t opcodes = supported_opcodes(context, init->qp_type);
	struct ib_uverbs_ex_create_qp_resp resp = {};
	int error = check_init_attr(init, opcodes) ?: check_objects(context, init);
	struct qprnic_qp *qp;

	if (error)
		return fail_with(error);
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	qp->opcodes = opcodes;
	qp->srq = init->srq && init->qp_type != IBV_QPT_XRC_SEND ? to_srq(init->srq) : NULL;
	qp->sq.memory.domain = to_pd(init->pd);
	qp->rq.memory.domain = to_pd(init->pd);
	error = init_queues(qp, init, &cmd.driver);
	if (!error)
		error = qprnic_explain_create(cmd_create_qp_ex2(context, &qp->verbs, init,
								&cmd.verbs, sizeof(cmd), &resp,
								sizeof(resp)),
					      "create_qp");
	if (error) {
		free_qp(qp);
		return fail_with(error);
	}
	if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		qp->verbs.comp_mask |= VERBS_QP_EX;
		qprnic_set_send_ops(&qp->verbs.qp_ex);
	}
	set_sizes(qp, &init->cap);
	add_to_table(qp);
	return &qp->verbs.qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	if (init->qp_type == IBV_QPT_XRC_RECV && has_feature(context, QPRNIC_CONTEXT_XRC))
		return create_xrc_target(context, init);
	return create_with_queues(context, init);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = init->qp_context,
		.send_cq = init->send_cq,
		.recv_cq = init->recv_cq,
		.srq = init->srq,
		.cap = init->cap,
		.qp_type = init->qp_type,
		.sq_sig_all = init->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = create_qp_ex(pd->context, &extended);

	init->cap = extended.cap;
	return qp;
}

static int destroy_qp(struct ibv_qp *verbs)
{
	struct qprnic_context *context = to_context(verbs->context);
	struct qprnic_qp **entry = &context->qps[verbs->qp_num];
	struct qprnic_qp *qp = to_qp(verbs);
	int error = qprnic_explain_destroy(ibv_cmd_destroy_qp(verbs), "destroy_qp",
					   "it is still in a multicast group");

	if (error)
		return error;
	pthread_mutex_lock(&context->qps_lock);
	if (*entry == qp)
		remove_from_table(entry);
	pthread_mutex_unlock(&context->qps_lock);
	free_qp(qp);
	return 0;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_modify_qp cmd = {};
	int error = ibv_cmd_modify_qp(qp, attr, mask, &cmd, sizeof(cmd));

	if (!error && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET &&
	    qp->qp_type != IBV_QPT_XRC_RECV)
		purge(to_qp(qp), false);
	if (!error && (mask & (IBV_QP_PORT | IBV_QP_AV)))
		to_qp(qp)->has_port = true;
	return set_errno(qprnic_explain_modify_qp(error, to_qp(qp), attr, mask));
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	struct ibv_query_qp cmd;
	int error = ibv_cmd_query_qp(qp, attr, mask, init, &cmd, sizeof(cmd));

	return set_errno(qprnic_explain_qp_mask(error, "query_qp", mask));
}

const struct verbs_context_ops qprnic_qp_ops = {
	.create_qp = create_qp,
	.create_qp_ex = create_qp_ex,
	.open_qp = open_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
};
