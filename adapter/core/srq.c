// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/srq.h"

#include <stdlib.h>

#include "core/qp.h"

static enum qprnic_cmd_status join_domain(struct nic *nic, struct srq *srq,
					  const struct qprnic_cmd_create_srq *request)
{
	if (!request->flags)
		return QPRNIC_CMD_OK;
	if (request->flags != QPRNIC_SRQ_XRC || !nic_has(nic, QPRNIC_FEATURE_XRC))
		return QPRNIC_CMD_BAD_PARAMETER;
	srq->xrcd = request->xrcd;
	srq->cq = table_get(&nic->cqs, request->cq);
	return srq->cq ? QPRNIC_CMD_OK : QPRNIC_CMD_NOT_FOUND;
}

enum qprnic_cmd_status srq_create(struct nic *nic, struct qprnic_cmd *cmd)
{
	enum qprnic_cmd_status status = check_number_free(&nic->srqs, cmd->id, QPRNIC_MAX_SRQS);
	struct srq srq = { .number = cmd->id, .pd = cmd->create_srq.pd };

	if (!status)
		status = join_domain(nic, &srq, &cmd->create_srq);
	if (!status)
		status =
			ring_open(&srq.ring, &nic->dma, &cmd->create_srq.ring, receive_ring_limits);
	if (status)
		return status;
	event_source_init(&srq.events, &nic->eq, srq.number);
	if (!nic_store(&nic->srqs, srq.number, &srq, sizeof(srq)))
		return QPRNIC_CMD_NO_RESOURCES;
	if (srq.cq)
		srq.cq->users++;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status srq_resize(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct srq *srq = table_get(&nic->srqs, cmd->id);
	enum qprnic_cmd_status status;
	struct ring ring;

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	status = ring_open(&ring, &nic->dma, &cmd->create_srq.ring, receive_ring_limits);
	if (status)
		return status;
	if (ring.shape.depth_shift < srq->ring.shape.depth_shift)
		return QPRNIC_CMD_BAD_PARAMETER;
	ring.index = srq->ring.index;
	ring.host_index = srq->ring.host_index;
	srq->ring = ring;
	ring_publish(&srq->ring);
	return QPRNIC_CMD_OK;
}

void srq_free(struct nic *nic, struct srq *srq)
{
	if (srq->cq)
		srq->cq->users--;
	event_source_cancel(&srq->events);
	table_remove(&nic->srqs, srq->number);
	free(srq);
}

/* Any QP of an XRC SRQ's domain may hold one of its receives, in the middle of a message. */
static void fail_takers(struct nic *nic, const struct srq *srq)
{
	struct qp *qp;

	table_for_each(&nic->qps, qp) {
		if (!qp->receive.held || qp->receive.target.srq != srq)
			continue;
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
		qp_fail(qp, qp_observe(qp, WHY_SRQ_DESTROYED, { srq->number }));
	}
}

enum qprnic_cmd_status srq_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct srq *srq = table_get(&nic->srqs, cmd->id);

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	if (srq->users)
		return QPRNIC_CMD_IN_USE;
	if (srq->cq)
		fail_takers(nic, srq);
	srq_free(nic, srq);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status srq_arm(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason)
{
	struct srq *srq = table_get(&nic->srqs, cmd->id);

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	if (cmd->srq_attr.limit > qprnic_ring_depth(srq->ring.shape))
		return refuse_command(
			QPRNIC_CMD_BAD_PARAMETER, reason,
			nic_observe(nic, WHY_SRQ_LIMIT,
				    { cmd->srq_attr.limit, qprnic_ring_depth(srq->ring.shape) }));
	srq->limit = cmd->srq_attr.limit;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status srq_query(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct srq *srq = table_get(&nic->srqs, cmd->id);

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	cmd->srq_attr.limit = srq->limit;
	return QPRNIC_CMD_OK;
}
