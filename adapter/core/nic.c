// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/nic.h"

#include <stdlib.h>

void *nic_store(struct table *table, uint32_t number, const void *object, size_t size)
{
	void *copy = malloc(size);

	if (!copy)
		return NULL;
	if (!table_add(table, number, copy)) {
		free(copy);
		return NULL;
	}
	return memcpy(copy, object, size);
}

struct qprnic_owner nic_owner(const struct nic *nic, const struct qprnic_owner *named)
{
	return nic->caps & QPRNIC_CAP_REASONS ? *named : (struct qprnic_owner){};
}

static uint64_t offered_caps(const struct nic *nic)
{
	return QPRNIC_CAP_ZERO_BASED_MR | QPRNIC_CAP_CQ_OUTLIVES_OVERRUN | QPRNIC_CAP_REASONS |
	       (nic->strict ? QPRNIC_CAP_STRICT : 0) | QPRNIC_CAP_LINK_MODE |
	       QPRNIC_CAP_RESIZE_SRQ | QPRNIC_CAP_MODERATE_CQ | QPRNIC_CAP_ETH_OFFLOAD |
	       (nic->memory.size ? QPRNIC_CAP_DEVICE_MEMORY : 0) | nic->personality->caps;
}

enum qprnic_cmd_status nic_query_caps(struct nic *nic, struct qprnic_cmd *cmd)
{
	memset(cmd->operands, 0, sizeof(cmd->operands));
	cmd->caps = (struct qprnic_caps){
		.flags = offered_caps(nic),
		.max_mr_size = QPRNIC_MAX_MR_SIZE,
		.max_qps = QPRNIC_MAX_QPS,
		.max_cqs = QPRNIC_MAX_CQS,
		.max_srqs = QPRNIC_MAX_SRQS,
		.max_keys = QPRNIC_MAX_KEYS,
		.max_pds = QPRNIC_MAX_PDS,
		.max_cqes = QPRNIC_MAX_CQES,
		.max_wrs = QPRNIC_MAX_WRS,
	};
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status nic_enable_caps(struct nic *nic, struct qprnic_cmd *cmd)
{
	if (cmd->caps.flags & ~offered_caps(nic))
		return QPRNIC_CMD_UNSUPPORTED;
	nic->caps |= cmd->caps.flags;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status nic_create_eq(struct nic *nic, struct qprnic_cmd *cmd)
{
	return notify_ring_open(&nic->eq, nic, QPRNIC_CONTROL_VECTOR, &cmd->create_eq.ring,
				QPRNIC_EVENT_SHIFT);
}

enum qprnic_cmd_status nic_create_nq(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct qprnic_opcode_block *opcodes;
	enum qprnic_cmd_status status;

	if (cmd->id < 1 || cmd->id > QPRNIC_MAX_NQS)
		return QPRNIC_CMD_BAD_PARAMETER;
	opcodes = dma_pin(&nic->dma, cmd->create_nq.opcode_block, sizeof(*opcodes));
	if (!opcodes)
		return QPRNIC_CMD_BAD_MEMORY;
	status = notify_ring_open(&nic->contexts[cmd->id].nq, nic, cmd->id, &cmd->create_nq.ring,
				  QPRNIC_NQE_SHIFT);
	if (status)
		return status;
	totals_collect(nic);
	nic->contexts[cmd->id].opcodes = opcodes;
	totals_skip(nic);
	return QPRNIC_CMD_OK;
}

struct context *nic_context(struct nic *nic, uint32_t nq)
{
	return nq <= QPRNIC_MAX_NQS && nic->contexts[nq].opcodes ? &nic->contexts[nq] : NULL;
}
