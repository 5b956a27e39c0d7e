// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/random.h>
#include <linux/slab.h>

#include "qplib_res.h"

int qplib_wq_alloc(struct qplib *hw, struct qplib_wq *wq, struct qprnic_ring_shape shape,
		   bool shared)
{
	struct qprnic_request *requests;
	int err;

	requests = kvcalloc(qprnic_ring_depth(shape), sizeof(*requests), GFP_KERNEL);
	if (!requests)
		return -ENOMEM;
	err = qplib_ring_alloc(hw->dev, &wq->mem, &wq->queue.ring, shape);
	if (err) {
		kvfree(requests);
		return err;
	}
	spin_lock_init(&wq->lock);
	qprnic_wq_init(&wq->queue, requests, shared);
	return 0;
}

void qplib_wq_free(struct qplib *hw, struct qplib_wq *wq)
{
	qplib_ring_free(hw->dev, &wq->mem);
	kvfree(wq->queue.requests);
}

int qplib_cq_create(struct qplib *hw, struct qplib_cq *cq, u32 nq_number, u32 flags,
		    u32 entries)
{
	struct qprnic_cmd cmd;
	int err;

	cq->hw = hw;
	spin_lock_init(&cq->lock);
	INIT_LIST_HEAD(&cq->queues);
	err = qplib_number_alloc(&hw->cqs, &cq->number, cq);
	if (err)
		return err;
	err = qplib_cq_attach(cq, nq_number);
	if (err)
		goto retire_number;

	cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_CQ, cq->number);
	cmd.create_cq.ring = qplib_ring_desc(&cq->mem);
	cmd.create_cq.nq = cpu_to_le32(cq->nq->number);
	/* Kernel consumers share pooled CQs, so one's overrun must not end the others' QPs. */
	if (qplib_cq_in_kernel(cq))
		flags |= QPRNIC_CQ_OUTLIVES_OVERRUN;
	cmd.create_cq.flags = cpu_to_le32(flags);
	cmd.create_cq.entries = cpu_to_le32(entries);
	err = qplib_cmd(hw, &cmd);
	if (err)
		goto detach;
	return 0;

detach:
	qplib_cq_detach(cq);
retire_number:
	qplib_number_retire(hw, &hw->cqs, cq->number);
	return err;
}

int qplib_cq_resize(struct qplib_cq *cq, const struct qplib_ring_mem *mem, u32 entries)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_RESIZE_CQ, cq->number);

	cmd.create_cq.ring = qplib_ring_desc(mem);
	cmd.create_cq.entries = cpu_to_le32(entries);
	return qplib_cmd(cq->hw, &cmd);
}

int qplib_cq_moderate(struct qplib_cq *cq, u16 count, u16 period)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_MODERATE_CQ, cq->number);

	cmd.moderate_cq.count = cpu_to_le16(count);
	cmd.moderate_cq.period = cpu_to_le16(period);
	return qplib_cmd(cq->hw, &cmd);
}

void qplib_cq_destroy(struct qplib_cq *cq)
{
	qplib_cmd_destroy(cq->hw, QPRNIC_CMD_DESTROY_CQ, cq->number);
	qplib_cq_detach(cq);
	qplib_number_retire(cq->hw, &cq->hw->cqs, cq->number);
}

int qplib_pd_create(struct qplib *hw, u32 number)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_PD, number);

	return qplib_cmd(hw, &cmd);
}

int qplib_srq_create(struct qplib *hw, struct qplib_srq *srq, u32 pd, u32 xrcd)
{
	struct qprnic_cmd cmd;
	int err;

	err = qplib_number_alloc(&hw->srqs, &srq->number, srq);
	if (err)
		return err;
	cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_SRQ, srq->number);
	cmd.create_srq.ring = qplib_ring_desc(&srq->wq.mem);
	cmd.create_srq.pd = cpu_to_le32(pd);
	if (srq->wq.cq) {
		cmd.create_srq.flags = cpu_to_le32(QPRNIC_SRQ_XRC);
		cmd.create_srq.xrcd = cpu_to_le32(xrcd);
		cmd.create_srq.cq = cpu_to_le32(srq->wq.cq->number);
	}
	err = qplib_cmd(hw, &cmd);
	if (err)
		qplib_number_retire(hw, &hw->srqs, srq->number);
	return err;
}

int qplib_srq_resize(struct qplib *hw, struct qplib_srq *srq, const struct qplib_ring_mem *mem)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_RESIZE_SRQ, srq->number);

	cmd.create_srq.ring = qplib_ring_desc(mem);
	return qplib_cmd(hw, &cmd);
}

void qplib_srq_destroy(struct qplib *hw, struct qplib_srq *srq)
{
	qplib_cmd_destroy(hw, QPRNIC_CMD_DESTROY_SRQ, srq->number);
	qplib_number_retire(hw, &hw->srqs, srq->number);
}

int qplib_srq_arm(struct qplib *hw, struct qplib_srq *srq, u32 limit)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_ARM_SRQ, srq->number);

	cmd.srq_attr.limit = cpu_to_le32(limit);
	return qplib_cmd(hw, &cmd);
}

int qplib_srq_query(struct qplib *hw, struct qplib_srq *srq, u32 *limit)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_QUERY_SRQ, srq->number);
	int err = qplib_cmd(hw, &cmd);

	*limit = le32_to_cpu(cmd.srq_attr.limit);
	return err;
}

struct qplib_qp *qplib_qp_get(struct qplib *hw, u32 number)
{
	struct qplib_qp *qp;
	unsigned long flags;

	xa_lock_irqsave(&hw->qps.objects, flags);
	qp = xa_load(&hw->qps.objects, number);
	if (qp)
		refcount_inc(&qp->users);
	xa_unlock_irqrestore(&hw->qps.objects, flags);
	return qp;
}

void qplib_qp_put(struct qplib_qp *qp)
{
	if (refcount_dec_and_test(&qp->users))
		complete(&qp->unused);
}

/* The other references are those of iWARP connections, which the adapter has closed by now. */
static void qp_unregister(struct qplib_qp *qp)
{
	qplib_number_retire(qp->hw, &qp->hw->qps, qp->number);
	qplib_qp_put(qp);
	wait_for_completion(&qp->unused);
	put_pid(qp->creator);
}

static void wq_link(struct qplib_qp *qp, struct qplib_wq *wq)
{
	wq->qp = qp;
	INIT_LIST_HEAD(&wq->cq_link);
	if (!qplib_wq_in_kernel(wq))
		return;
	scoped_guard(spinlock_irqsave, &wq->cq->lock)
		list_add_tail(&wq->cq_link, &wq->cq->queues);
}

static int send_create_qp(struct qplib_qp *qp, const struct qplib_qp_params *params)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_QP, qp->number);

	cmd.create_qp = (struct qprnic_cmd_create_qp){
		.sq = qplib_ring_desc(&qp->sq.mem),
		.rq = qplib_ring_desc(&qp->rq.mem),
		.pd = cpu_to_le32(params->pd),
		.srq = cpu_to_le32(qp->srq ? qp->srq->number : 0),
		.doorbell_page = cpu_to_le16(params->doorbell_page),
		.type = qp->type,
		.flags = (qplib_wq_in_kernel(&qp->sq) ? QPRNIC_QP_PRIVILEGED : 0) |
			 (params->signal_all ? QPRNIC_QP_SIGNAL_ALL : 0) |
			 (qp->srq ? QPRNIC_QP_HAS_SRQ : 0),
		.owner = params->owner,
	};
	if (qp->type == QPRNIC_QP_XRC_RECV) {
		cmd.create_qp.xrcd = cpu_to_le32(params->xrcd);
		cmd.create_qp.nq = cpu_to_le32(qp->context->number);
	} else {
		cmd.create_qp.send_cq = cpu_to_le32(qp->sq.cq->number);
		cmd.create_qp.recv_cq = cpu_to_le32(qp->rq.cq->number);
	}
	return qplib_cmd(qp->hw, &cmd);
}

int qplib_qp_create(struct qplib *hw, struct qplib_qp *qp, const struct qplib_qp_params *params)
{
	int err;

	qp->hw = hw;
	refcount_set(&qp->users, 1);
	init_completion(&qp->unused);
	if (params->gsi) {
		qp->number = QPRNIC_GSI_QPN;
		err = xa_insert_irq(&hw->qps.objects, qp->number, qp, GFP_KERNEL);
	} else {
		err = qplib_number_alloc(&hw->qps, &qp->number, qp);
	}
	if (err)
		return err;
	qp->creator = get_pid(task_pid(current));
	/* An XRC target has no CQ, and must not disturb the round-robin of the CQs. */
	qp->context = qp->rq.cq ? qp->rq.cq->nq : &hw->nqs[qp->number % hw->nq_count];
	err = send_create_qp(qp, params);
	if (err) {
		qp_unregister(qp);
		return err;
	}
	wq_link(qp, &qp->sq);
	wq_link(qp, &qp->rq);
	return 0;
}

/* Drops a kernel queue's requests and completions. The provider does so for a user queue. */
static void wq_purge(struct qplib_wq *wq, bool unlink)
{
	struct qplib_srq *srq = wq->qp->srq;
	struct qplib_cq *cq = wq->cq;
	unsigned long flags;

	if (!qplib_wq_in_kernel(&wq->qp->sq))
		return;

	spin_lock_irqsave(&cq->lock, flags);
	if (srq) {
		spin_lock(&srq->wq.lock);
		qprnic_cq_purge(&cq->ring, wq->qp->number, &srq->wq.queue);
		spin_unlock(&srq->wq.lock);
	} else {
		qprnic_cq_purge(&cq->ring, wq->qp->number, NULL);
	}
	qprnic_wq_discard(&wq->queue);
	if (unlink)
		list_del(&wq->cq_link);
	spin_unlock_irqrestore(&cq->lock, flags);
}

void qplib_qp_destroy(struct qplib_qp *qp)
{
	qplib_cmd_destroy(qp->hw, QPRNIC_CMD_DESTROY_QP, qp->number);
	wq_purge(&qp->sq, true);
	wq_purge(&qp->rq, true);
	qp_unregister(qp);
}

int qplib_qp_modify(struct qplib_qp *qp, const struct qprnic_qp_attr *attr)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_MODIFY_QP, qp->number);
	int err;

	cmd.qp_attr = *attr;
	err = qplib_cmd(qp->hw, &cmd);
	if (!(le32_to_cpu(attr->mask) & QPRNIC_QP_ATTR_STATE))
		return err;
	if (err == -EIO && attr->state == QPRNIC_QP_ERROR)
		WRITE_ONCE(qp->error_requested, true);
	if (!err && attr->state == QPRNIC_QP_RESET) {
		wq_purge(&qp->sq, false);
		wq_purge(&qp->rq, false);
	}
	return err;
}

int qplib_qp_query(struct qplib_qp *qp, struct qprnic_qp_attr *attr)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_QUERY_QP, qp->number);
	int err = qplib_cmd(qp->hw, &cmd);

	*attr = cmd.qp_attr;
	if (err != -EIO)
		return err;
	attr->state = QPRNIC_QP_ERROR;
	return 0;
}

void qplib_qp_resume(struct qplib *hw, u32 number, __le32 token,
		     enum qprnic_page_fault_result result)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_RESUME_QP, number);

	cmd.resume_qp.token = token;
	cmd.resume_qp.result = cpu_to_le32(result);
	/* Without this answer the QP would wait for ever. */
	qplib_reset_if_refused(hw, QPRNIC_CMD_RESUME_QP, number, qplib_cmd(hw, &cmd));
}

int qplib_mcast_cmd(struct qplib_qp *qp, enum qprnic_cmd_opcode opcode, const u8 *gid)
{
	struct qprnic_cmd cmd = qplib_cmd_init(opcode, qp->number);

	memcpy(cmd.gid.gid, gid, sizeof(cmd.gid.gid));
	return qplib_cmd(qp->hw, &cmd);
}

static int mr_cmd(struct qplib *hw, enum qprnic_cmd_opcode opcode,
		  const struct qprnic_cmd_create_mr *mr, u32 key)
{
	struct qprnic_cmd cmd = qplib_cmd_init(opcode, key);

	cmd.create_mr = *mr;
	return qplib_cmd(hw, &cmd);
}

int qplib_mr_create(struct qplib *hw, const struct qprnic_cmd_create_mr *mr, u32 *key)
{
	u32 index;
	int err;

	err = qplib_number_alloc(&hw->keys, &index, NULL);
	if (err)
		return err;
	*key = index << QPRNIC_KEY_INDEX_SHIFT | get_random_u8();
	err = mr_cmd(hw, QPRNIC_CMD_CREATE_MR, mr, *key);
	if (err)
		qplib_number_free(&hw->keys, index);
	return err;
}

int qplib_mr_modify(struct qplib *hw, const struct qprnic_cmd_create_mr *mr, u32 key)
{
	return mr_cmd(hw, QPRNIC_CMD_MODIFY_MR, mr, key);
}

void qplib_mr_destroy(struct qplib *hw, u32 key)
{
	qplib_cmd_destroy(hw, QPRNIC_CMD_DESTROY_MR, key);
	qplib_number_free(&hw->keys, key >> QPRNIC_KEY_INDEX_SHIFT);
}

int qplib_dm_copy(struct qplib *hw, u32 offset, dma_addr_t bus, u32 length, bool to_host)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_COPY_DM, offset);

	cmd.copy_dm = (struct qprnic_cmd_copy_dm){
		.addr = cpu_to_le64(bus),
		.length = cpu_to_le32(length),
		.to_host = cpu_to_le32(to_host),
	};
	return qplib_cmd(hw, &cmd);
}

int qplib_gid_add(struct qplib *hw, u32 index, const struct qprnic_cmd_gid *entry)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_ADD_GID, index);

	cmd.gid = *entry;
	return qplib_cmd(hw, &cmd);
}

void qplib_gid_delete(struct qplib *hw, u32 index)
{
	qplib_cmd_destroy(hw, QPRNIC_CMD_DELETE_GID, index);
}
