// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/srq.h"

#include <stdlib.h>

const struct ring_limits receive_ring_limits = { QPRNIC_MAX_WRS, QPRNIC_MIN_RQ_STRIDE_SHIFT,
						 QPRNIC_MAX_WQE_STRIDE_SHIFT };

enum qprnic_cmd_status srq_create(struct nic *nic, struct qprnic_cmd *cmd)
{
	enum qprnic_cmd_status status = check_number_free(&nic->srqs, cmd->id, QPRNIC_MAX_SRQS);
	struct srq srq = { .number = cmd->id, .pd = cmd->create_srq.pd };

	if (!status)
		status =
			ring_open(&srq.ring, &nic->dma, &cmd->create_srq.ring, receive_ring_limits);
	if (status)
		return status;
	event_source_init(&srq.events, &nic->eq, srq.number);
	if (!nic_store(&nic->srqs, srq.number, &srq, sizeof(srq)))
		return QPRNIC_CMD_NO_RESOURCES;
	return QPRNIC_CMD_OK;
}

void srq_free(struct nic *nic, struct srq *srq)
{
	event_source_cancel(&srq->events);
	table_remove(&nic->srqs, srq->number);
	free(srq);
}

enum qprnic_cmd_status srq_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct srq *srq = table_get(&nic->srqs, cmd->id);

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	if (srq->users)
		return QPRNIC_CMD_IN_USE;
	srq_free(nic, srq);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status srq_arm(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct srq *srq = table_get(&nic->srqs, cmd->id);

	if (!srq)
		return QPRNIC_CMD_NOT_FOUND;
	if (cmd->srq_attr.limit > qprnic_ring_depth(srq->ring.shape))
		return nic_refuse(nic, QPRNIC_CMD_BAD_PARAMETER,
				  cause_new(QPRNIC_REASON_COMMAND_REFUSED,
					    "srq_limit is %u, and the SRQ holds %u receives",
					    cmd->srq_attr.limit,
					    qprnic_ring_depth(srq->ring.shape)));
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

void srq_check_limit(struct srq *srq)
{
	if (ring_posted(&srq->ring) >= srq->limit)
		return;
	srq->limit = 0;
	event_raise(&srq->events, QPRNIC_EVENT_SRQ_LIMIT);
}
