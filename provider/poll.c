// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Taking completions, through both the plain and the extended interface. */
#include <string.h>

#include "sanitizer.h"

/* On RoCE, programs such as UCX read a datagram's service level as its network type. */
enum {
	NETWORK_IPV6 = 1,
	NETWORK_IPV4 = 2
};

static struct qprnic_work_queue *xrc_queue_of(struct qprnic_cq *cq, uint32_t number)
{
	struct qprnic_srq *srq;

	list_for_each(&cq->xrc_srqs, srq, wq.cq_link)
		if (srq->verbs.srq_num == number)
			return &srq->wq;
	return NULL;
}

/* Returns NULL if the CQE's QP or SRQ has been destroyed. */
static struct qprnic_work_queue *queue_of(struct qprnic_cq *cq, const struct qprnic_cqe *cqe)
{
	const struct qprnic_context *context = to_context(cq->verbs.cq.context);
	uint32_t qpn = le32toh(cqe->qpn);
	struct qprnic_qp *qp;

	if (cqe->flags & QPRNIC_CQE_XRC)
		return xrc_queue_of(cq, le32toh(cqe->srq));
	qp = qpn < QPRNIC_MAX_QPS ? context->qps[qpn] : NULL;
	if (!qp)
		return NULL;
	if (cqe->kind == QPRNIC_CQE_SEND)
		return &qp->sq;
	return qp->srq ? &qp->srq->wq : &qp->rq;
}

static struct qprnic_request retire(struct qprnic_work_queue *wq, uint16_t tag)
{
	struct qprnic_request request;

	if (!wq->queue.shared)
		return qprnic_wq_retire(&wq->queue, tag);
	lock_take(&wq->lock);
	request = qprnic_wq_retire(&wq->queue, tag);
	lock_release(&wq->lock);
	return request;
}

static void fill_recv_wc(struct ibv_wc *wc, const struct qprnic_cqe *cqe)
{
	wc->opcode = cqe->flags & QPRNIC_CQE_WRITTEN ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->byte_len = le32toh(cqe->length);
	if (cqe->flags & QPRNIC_CQE_INVALIDATED) {
		wc->wc_flags |= IBV_WC_WITH_INV;
		wc->invalidated_rkey = le32toh(cqe->key);
	}
	if (cqe->flags & QPRNIC_CQE_IMMEDIATE) {
		wc->wc_flags |= IBV_WC_WITH_IMM;
		wc->imm_data = cqe->immediate;
	}
	if (cqe->flags & QPRNIC_CQE_DATAGRAM) {
		wc->wc_flags |= IBV_WC_GRH;
		wc->src_qp = le32toh(cqe->source_qpn);
		wc->sl = cqe->flags & QPRNIC_CQE_IPV4 ? NETWORK_IPV4 : NETWORK_IPV6;
	}
}

static void poison(struct ibv_wc *wc)
{
	struct ibv_wc defined = *wc;

	memset(wc, QPRNIC_POISON, sizeof(*wc));
	wc->wr_id = defined.wr_id;
	wc->status = defined.status;
	wc->vendor_err = defined.vendor_err;
	wc->qp_num = defined.qp_num;
}

static void release_held_posts(struct qprnic_cq *cq)
{
	struct qprnic_context *context = to_context(cq->verbs.cq.context);

	if (context->has_held_posts && atomic_exchange(&context->has_held_posts, false))
		ring_doorbell(context, QPRNIC_DOORBELL_POLL, 0);
}

static void cqe_to_wc(struct qprnic_cq *cq, struct qprnic_work_queue *wq,
		      const struct qprnic_cqe *cqe, struct ibv_wc *wc)
{
	struct qprnic_request request = retire(wq, le16toh(cqe->tag));

	*wc = (struct ibv_wc){
		.wr_id = request.wr_id,
		.status = cqe->status,
		.opcode = request.wc_opcode,
		.vendor_err = cqe->reason,
		.byte_len = request.length,
		.qp_num = le32toh(cqe->qpn),
	};
	if (cqe->kind == QPRNIC_CQE_RECV)
		fill_recv_wc(wc, cqe);
	if (cqe->status && is_strict(cq->verbs.cq.context))
		poison(wc);
}

/* For a CQ that the driver has closed: flushes a request that the adapter never completed. */
static bool flush_one(struct qprnic_cq *cq, struct ibv_wc *wc)
{
	struct qprnic_work_queue *wq;

	list_for_each(&cq->queues, wq, cq_link) {
		struct qprnic_cqe cqe = {
			.qpn = htole32(wq->qp->verbs.qp.qp_num),
			.kind = wq == &wq->qp->sq ? QPRNIC_CQE_SEND : QPRNIC_CQE_RECV,
			.status = QPRNIC_WC_FLUSHED,
			.reason = QPRNIC_REASON_CARD_FAILED,
		};
		uint32_t oldest;

		if (!qprnic_wq_first_unfinished(&wq->queue, &oldest))
			continue;
		cqe.tag = htole16(oldest);
		cqe_to_wc(cq, wq, &cqe, wc);
		return true;
	}
	return false;
}

/* The caller holds the CQ's lock. */
static always_inline bool poll_one(struct qprnic_cq *cq, struct ibv_wc *wc, uint64_t *timestamp,
				   bool checked)
{
	/* Read this first, so that the adapter's last CQEs come before the flush. */
	bool closed = qprnic_load_acquire(&cq->ring.control->closed);

	if (checked)
		qprnic_check_queue_owner(cq->verbs.cq.context, &cq->owner, "poll_cq", 0);
	while (qprnic_ring_ready(&cq->ring)) {
		struct qprnic_cqe cqe =
			*(struct qprnic_cqe *)qprnic_ring_entry(&cq->ring, cq->ring.index++);
		struct qprnic_work_queue *wq = queue_of(cq, &cqe);

		/* Publish first: a retired request can be posted again, and its CQE needs room. */
		qprnic_ring_publish(&cq->ring);
		if (wq) {
			if (checked)
				qprnic_check_completion(cq->verbs.cq.context, wq, &cqe);
			*timestamp = le64toh(cqe.timestamp);
			cqe_to_wc(cq, wq, &cqe, wc);
			return true;
		}
	}
	return closed && flush_one(cq, wc);
}

static always_inline int poll_many(struct ibv_cq *verbs, int entries, struct ibv_wc *wc,
				   bool checked)
{
	struct qprnic_cq *cq = to_cq(verbs);
	uint64_t timestamp;
	int polled = 0;

	release_held_posts(cq);
	lock_take(&cq->lock);
	while (polled < entries && poll_one(cq, &wc[polled], &timestamp, checked))
		polled++;
	lock_release(&cq->lock);
	if (!polled)
		cpu_relax();
	return polled;
}

static int poll_cq(struct ibv_cq *verbs, int entries, struct ibv_wc *wc)
{
	return poll_many(verbs, entries, wc, false);
}

static int checked_poll_cq(struct ibv_cq *verbs, int entries, struct ibv_wc *wc)
{
	return poll_many(verbs, entries, wc, true);
}

static int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct qprnic_cq *cq = to_cq(verbs);

	release_held_posts(cq);
	lock_take(&cq->lock);
	qprnic_ring_arm(&cq->ring, solicited_only);
	lock_release(&cq->lock);
	return 0;
}

static int checked_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct qprnic_cq *cq = to_cq(verbs);

	lock_take(&cq->lock);
	qprnic_check_queue_owner(verbs->context, &cq->owner, "req_notify_cq", 0);
	lock_release(&cq->lock);
	return req_notify_cq(verbs, solicited_only);
}

const struct verbs_context_ops qprnic_poll_ops = {
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
};

void qprnic_set_poll_checks(struct verbs_context *context, bool checked)
{
	static const struct verbs_context_ops checked_ops = {
		.poll_cq = checked_poll_cq,
		.req_notify_cq = checked_req_notify_cq,
	};

	verbs_set_ops(context, checked ? &checked_ops : &qprnic_poll_ops);
}

static struct qprnic_cq *from_ex(struct ibv_cq_ex *verbs)
{
	return container_of(verbs, struct qprnic_cq, verbs.cq_ex);
}

static always_inline int poll_next(struct ibv_cq_ex *verbs, bool checked)
{
	struct qprnic_cq *cq = from_ex(verbs);
	bool found;

	release_held_posts(cq);
	lock_take(&cq->lock);
	found = poll_one(cq, &cq->current, &cq->timestamp, checked);
	lock_release(&cq->lock);
	if (!found)
		return ENOENT;
	verbs->wr_id = cq->current.wr_id;
	verbs->status = cq->current.status;
	return 0;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	return poll_next(verbs, false);
}

static int checked_next_poll(struct ibv_cq_ex *verbs)
{
	return poll_next(verbs, true);
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	lock_release(&from_ex(verbs)->batch_lock);
}

static always_inline int poll_first(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr,
				    bool checked)
{
	int error;

	if (attr && attr->comp_mask)
		return set_errno(qprnic_refuse_comp_mask("start_poll", attr->comp_mask));
	lock_take(&from_ex(verbs)->batch_lock);
	error = checked ? checked_next_poll(verbs) : next_poll(verbs);
	if (error) {
		end_poll(verbs);
		cpu_relax();
	}
	return error;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	return poll_first(verbs, attr, false);
}

static int checked_start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	return poll_first(verbs, attr, true);
}

void qprnic_set_cq_checks(struct ibv_cq_ex *cq, bool checked)
{
	cq->start_poll = checked ? checked_start_poll : start_poll;
	cq->next_poll = checked ? checked_next_poll : next_poll;
}

#define DEFINE_READER(type, name, field)                 \
	static type read_##name(struct ibv_cq_ex *verbs) \
	{                                                \
		return from_ex(verbs)->field;            \
	}

DEFINE_READER(enum ibv_wc_opcode, opcode, current.opcode)
DEFINE_READER(uint32_t, vendor_err, current.vendor_err)
DEFINE_READER(uint32_t, byte_len, current.byte_len)
DEFINE_READER(__be32, imm_data, current.imm_data)
DEFINE_READER(uint32_t, qp_num, current.qp_num)
DEFINE_READER(uint32_t, src_qp, current.src_qp)
DEFINE_READER(unsigned int, wc_flags, current.wc_flags)
DEFINE_READER(uint32_t, slid, current.slid)
DEFINE_READER(uint8_t, sl, current.sl)
DEFINE_READER(uint8_t, dlid_path_bits, current.dlid_path_bits)
DEFINE_READER(uint64_t, completion_ts, timestamp)

void qprnic_set_poll_ops(struct ibv_cq_ex *cq)
{
	qprnic_set_cq_checks(cq, false);
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = read_completion_ts;
}
