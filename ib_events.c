// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Asynchronous events, from the adapter to the consumers. */
#include "ib_verbs.h"

static void cq_event(struct qplib *hw, u32 number, enum ib_event_type type)
{
	struct qplib_cq *cq = xa_load(&hw->cqs.objects, number);
	struct ib_event event = { .event = type };
	struct ib_cq *ibcq;

	if (!cq)
		return;
	ibcq = &container_of(cq, struct qprnic_cq, hw)->ibcq;
	event.device = ibcq->device;
	event.element.cq = ibcq;
	if (ibcq->event_handler)
		ibcq->event_handler(&event, ibcq->cq_context);
}

static void cq_overrun(struct qplib *hw, u32 number, enum ib_event_type type)
{
	struct qplib_cq *cq = xa_load(&hw->cqs.objects, number);

	cq_event(hw, number, type);
	if (!cq || !qplib_cq_in_kernel(cq))
		return;
	dev_err_ratelimited(hw->dev, "the kernel's CQ %u has overrun\n", number);
	if (!qplib_cq_recover(cq))
		qplib_fail(hw, "CQ %u cannot go on after its overrun", number);
}

static void srq_event(struct qplib *hw, u32 number, enum ib_event_type type)
{
	struct qplib_srq *srq = xa_load(&hw->srqs.objects, number);
	struct ib_event event = { .event = type };
	struct ib_srq *ibsrq;

	if (!srq)
		return;
	ibsrq = &container_of(srq, struct qprnic_srq, hw)->ibsrq;
	event.device = ibsrq->device;
	event.element.srq = ibsrq;
	if (ibsrq->event_handler)
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

void qprnic_qp_event(struct ib_qp *ibqp, enum ib_event_type type)
{
	struct ib_event event = { .device = ibqp->device, .element.qp = ibqp, .event = type };

	if (ibqp->event_handler)
		ibqp->event_handler(&event, ibqp->qp_context);
}

static void qp_event(struct qplib *hw, u32 number, enum ib_event_type type)
{
	struct qplib_qp *qp = xa_load(&hw->qps.objects, number);

	if (qp)
		qprnic_qp_event(&container_of(qp, struct qprnic_qp, hw)->ibqp, type);
}

static const struct {
	void (*deliver)(struct qplib *hw, u32 number, enum ib_event_type type);
	enum ib_event_type type;
} events[] = {
	[QPRNIC_EVENT_CQ_OVERRUN] = { cq_overrun, IB_EVENT_CQ_ERR },
	[QPRNIC_EVENT_SRQ_LIMIT] = { srq_event, IB_EVENT_SRQ_LIMIT_REACHED },
	[QPRNIC_EVENT_QP_FIRST_PACKET] = { qp_event, IB_EVENT_COMM_EST },
	[QPRNIC_EVENT_QP_DRAINED] = { qp_event, IB_EVENT_SQ_DRAINED },
	[QPRNIC_EVENT_QP_FATAL] = { qp_event, IB_EVENT_QP_FATAL },
	[QPRNIC_EVENT_QP_BAD_REQUEST] = { qp_event, IB_EVENT_QP_REQ_ERR },
	[QPRNIC_EVENT_QP_ACCESS] = { qp_event, IB_EVENT_QP_ACCESS_ERR },
	[QPRNIC_EVENT_QP_LAST_WQE] = { qp_event, IB_EVENT_QP_LAST_WQE_REACHED },
};

void qprnic_ib_event(struct qprnic_dev *dev, const struct qprnic_event *event)
{
	u16 type = le16_to_cpu(event->type);

	lockdep_assert_held(&dev->hw.event_lock);

	if (type < ARRAY_SIZE(events) && events[type].deliver)
		events[type].deliver(&dev->hw, le32_to_cpu(event->id), events[type].type);
}
