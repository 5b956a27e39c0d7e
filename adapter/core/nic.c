// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/nic.h"

#include <stdlib.h>

void (*late_write_hook)(void);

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
	nic_observe(nic, NOTE_OPCODE_BLOCK_ADDED, .opcodes = opcodes);
	nic->contexts[cmd->id].opcodes = opcodes;
	return QPRNIC_CMD_OK;
}

/* A PD is only a number. The driver asks for it all the same, so that a fault can refuse it. */
enum qprnic_cmd_status nic_create_pd(struct nic *nic, struct qprnic_cmd *cmd)
{
	return cmd->id < QPRNIC_MAX_PDS ? QPRNIC_CMD_OK : QPRNIC_CMD_BAD_PARAMETER;
}

enum qprnic_cmd_status nic_copy_dm(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_copy_dm *copy = &cmd->copy_dm;
	void *host = dma_translate(&nic->dma, copy->addr, copy->length);

	if ((uint64_t)cmd->id + copy->length > nic->memory.size)
		return QPRNIC_CMD_BAD_PARAMETER;
	if (!host)
		return QPRNIC_CMD_BAD_MEMORY;
	if (copy->to_host)
		memcpy(host, nic->memory.data + cmd->id, copy->length);
	else
		memcpy(nic->memory.data + cmd->id, host, copy->length);
	return QPRNIC_CMD_OK;
}

struct context *nic_context(struct nic *nic, uint32_t nq)
{
	return nq <= QPRNIC_MAX_NQS && nic->contexts[nq].opcodes ? &nic->contexts[nq] : NULL;
}
