// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Turns CQEs into the kernel's work completions, and arms its CQs. */
#include "ib_verbs.h"
#include "trace.h"

/* The adapter's statuses have the values of the verbs API. */
QPRNIC_ASSERT_SAME(QPRNIC_WC_SUCCESS, IB_WC_SUCCESS);
QPRNIC_ASSERT_SAME(QPRNIC_WC_LOCAL_LENGTH, IB_WC_LOC_LEN_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_LOCAL_OPERATION, IB_WC_LOC_QP_OP_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_LOCAL_PROTECTION, IB_WC_LOC_PROT_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_FLUSHED, IB_WC_WR_FLUSH_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_MEMORY_MANAGEMENT, IB_WC_MW_BIND_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_BAD_RESPONSE, IB_WC_BAD_RESP_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_LOCAL_ACCESS, IB_WC_LOC_ACCESS_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_REMOTE_INVALID, IB_WC_REM_INV_REQ_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_REMOTE_ACCESS, IB_WC_REM_ACCESS_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_REMOTE_OPERATION, IB_WC_REM_OP_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_RETRY_EXCEEDED, IB_WC_RETRY_EXC_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_RNR_EXCEEDED, IB_WC_RNR_RETRY_EXC_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_FATAL, IB_WC_FATAL_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_RESPONSE_TIMEOUT, IB_WC_RESP_TIMEOUT_ERR);
QPRNIC_ASSERT_SAME(QPRNIC_WC_GENERAL, IB_WC_GENERAL_ERR);

static void describe_datagram(struct ib_wc *wc, const struct qprnic_cqe *cqe)
{
	u16 vlan_tag = le16_to_cpu(cqe->vlan_tag);

	wc->src_qp = le32_to_cpu(cqe->source_qpn);
	wc->wc_flags |= IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = cqe->flags & QPRNIC_CQE_IPV4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	if (cqe->flags & QPRNIC_CQE_VLAN) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = vlan_tag & VLAN_VID_MASK;
		wc->sl = vlan_tag >> VLAN_PRIO_SHIFT;
	}
}

static void describe_receive(struct ib_wc *wc, const struct qprnic_cqe *cqe)
{
	wc->opcode = cqe->flags & QPRNIC_CQE_WRITTEN ? IB_WC_RECV_RDMA_WITH_IMM : IB_WC_RECV;
	wc->byte_len = le32_to_cpu(cqe->length);
	if (cqe->flags & QPRNIC_CQE_INVALIDATED) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = le32_to_cpu(cqe->key);
	}
	if (cqe->flags & QPRNIC_CQE_IMMEDIATE) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = cqe->immediate;
	}
	if (cqe->flags & QPRNIC_CQE_DATAGRAM)
		describe_datagram(wc, cqe);
}

static void poison(struct ib_wc *wc)
{
	struct ib_wc defined = *wc;

	memset(wc, QPRNIC_POISON, sizeof(*wc));
	wc->wr_id = defined.wr_id;
	wc->status = defined.status;
	wc->vendor_err = defined.vendor_err;
	wc->qp = defined.qp;
}

static void fill_wc(struct ib_wc *wc, const struct qplib_completion *completion)
{
	*wc = (struct ib_wc){
		.wr_id = completion->request.wr_id,
		.status = (enum ib_wc_status)completion->cqe.status,
		.opcode = completion->request.wc_opcode,
		.vendor_err = completion->cqe.reason,
		.byte_len = completion->request.length,
		.qp = &container_of(completion->qp, struct qprnic_qp, hw)->ibqp,
		.port_num = QPRNIC_PORT,
	};
	if (completion->cqe.kind == QPRNIC_CQE_RECV)
		describe_receive(wc, &completion->cqe);
	if (unlikely(wc->status) && qplib_is_strict(completion->qp->hw))
		poison(wc);
}

int qprnic_poll_cq(struct ib_cq *ibcq, int entries, struct ib_wc *wc)
{
	struct qplib_cq *cq = &to_qprnic_cq(ibcq)->hw;
	struct qplib_completion completion;
	unsigned long flags;
	int polled = 0;

	spin_lock_irqsave(&cq->lock, flags);
	while (polled < entries && qplib_cq_poll(cq, &completion)) {
		if (unlikely(completion.by_driver || qplib_dead(cq->hw)))
			qprnic_dead_set_status(cq, &completion);
		trace_qprnic_completion(cq, &completion);
		fill_wc(&wc[polled++], &completion);
	}
	spin_unlock_irqrestore(&cq->lock, flags);
	return polled;
}

int qprnic_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool missed = qplib_cq_arm(&to_qprnic_cq(ibcq)->hw,
				   (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED);

	return missed && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}
