// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/commands.h"

#include "core/ethernet.h"
#include "core/qp.h"

enum {
	MOST_YIELDS = 256
};

typedef enum qprnic_cmd_status command_handler(struct nic *nic, struct qprnic_cmd *cmd);

static command_handler *const handlers[] = {
	[QPRNIC_CMD_CREATE_EQ] = nic_create_eq,	 [QPRNIC_CMD_CREATE_NQ] = nic_create_nq,
	[QPRNIC_CMD_START_ETH] = ethernet_start, [QPRNIC_CMD_STOP_ETH] = ethernet_stop,
	[QPRNIC_CMD_CREATE_CQ] = cq_create,	 [QPRNIC_CMD_DESTROY_CQ] = cq_destroy,
	[QPRNIC_CMD_CREATE_SRQ] = srq_create,	 [QPRNIC_CMD_DESTROY_SRQ] = srq_destroy,
	[QPRNIC_CMD_QUERY_SRQ] = srq_query,	 [QPRNIC_CMD_CREATE_QP] = qp_create,
	[QPRNIC_CMD_DESTROY_QP] = qp_destroy,	 [QPRNIC_CMD_QUERY_QP] = qp_query,
	[QPRNIC_CMD_CREATE_MR] = mr_create,	 [QPRNIC_CMD_DESTROY_MR] = mr_destroy,
	[QPRNIC_CMD_MODIFY_MR] = mr_modify,	 [QPRNIC_CMD_MODERATE_CQ] = cq_moderate,
	[QPRNIC_CMD_RESIZE_SRQ] = srq_resize,	 [QPRNIC_CMD_RESUME_QP] = paging_resume,
	[QPRNIC_CMD_QUERY_MR] = mr_query,	 [QPRNIC_CMD_CREATE_PD] = nic_create_pd,
	[QPRNIC_CMD_COPY_DM] = nic_copy_dm,
};

const struct named command_names[] = {
	{ "create-eq", QPRNIC_CMD_CREATE_EQ },
	{ "create-nq", QPRNIC_CMD_CREATE_NQ },
	{ "start-eth", QPRNIC_CMD_START_ETH },
	{ "stop-eth", QPRNIC_CMD_STOP_ETH },
	{ "create-pd", QPRNIC_CMD_CREATE_PD },
	{ "create-cq", QPRNIC_CMD_CREATE_CQ },
	{ "destroy-cq", QPRNIC_CMD_DESTROY_CQ },
	{ "resize-cq", QPRNIC_CMD_RESIZE_CQ },
	{ "moderate-cq", QPRNIC_CMD_MODERATE_CQ },
	{ "create-srq", QPRNIC_CMD_CREATE_SRQ },
	{ "destroy-srq", QPRNIC_CMD_DESTROY_SRQ },
	{ "arm-srq", QPRNIC_CMD_ARM_SRQ },
	{ "query-srq", QPRNIC_CMD_QUERY_SRQ },
	{ "resize-srq", QPRNIC_CMD_RESIZE_SRQ },
	{ "create-qp", QPRNIC_CMD_CREATE_QP },
	{ "destroy-qp", QPRNIC_CMD_DESTROY_QP },
	{ "modify-qp", QPRNIC_CMD_MODIFY_QP },
	{ "query-qp", QPRNIC_CMD_QUERY_QP },
	{ "resume-qp", QPRNIC_CMD_RESUME_QP },
	{ "create-mr", QPRNIC_CMD_CREATE_MR },
	{ "destroy-mr", QPRNIC_CMD_DESTROY_MR },
	{ "modify-mr", QPRNIC_CMD_MODIFY_MR },
	{ "query-mr", QPRNIC_CMD_QUERY_MR },
	{ "copy-dm", QPRNIC_CMD_COPY_DM },
	{ "create-listener", QPRNIC_CMD_CREATE_LISTENER },
	{ "destroy-listener", QPRNIC_CMD_DESTROY_LISTENER },
	{ "connect", QPRNIC_CMD_CONNECT },
	{ "accept", QPRNIC_CMD_ACCEPT },
	{ "reject", QPRNIC_CMD_REJECT },
	{ "release-connection", QPRNIC_CMD_RELEASE_CONNECTION },
	{ "set-addresses", QPRNIC_CMD_SET_ADDRESSES },
	{ "add-gid", QPRNIC_CMD_ADD_GID },
	{ "delete-gid", QPRNIC_CMD_DELETE_GID },
	{ "join-group", QPRNIC_CMD_JOIN_GROUP },
	{ "leave-group", QPRNIC_CMD_LEAVE_GROUP },
	{},
};

uint32_t command_qpn(const struct qprnic_cmd *cmd)
{
	if ((cmd->opcode >= QPRNIC_CMD_CREATE_QP && cmd->opcode <= QPRNIC_CMD_RESUME_QP) ||
	    cmd->opcode == QPRNIC_CMD_JOIN_GROUP || cmd->opcode == QPRNIC_CMD_LEAVE_GROUP)
		return cmd->id;
	if (cmd->opcode == QPRNIC_CMD_CONNECT || cmd->opcode == QPRNIC_CMD_ACCEPT)
		return cmd->connect.qpn;
	return 0;
}

static enum qprnic_cmd_status dispatch(struct nic *nic, struct qprnic_cmd *cmd,
				       struct reason *reason)
{
	if (cmd->opcode < ARRAY_SIZE(handlers) && handlers[cmd->opcode])
		return handlers[cmd->opcode](nic, cmd);
	/* These handlers can give the reason for a refusal. */
	if (cmd->opcode == QPRNIC_CMD_RESIZE_CQ)
		return cq_resize(nic, cmd, reason);
	if (cmd->opcode == QPRNIC_CMD_ARM_SRQ)
		return srq_arm(nic, cmd, reason);
	if (cmd->opcode == QPRNIC_CMD_MODIFY_QP)
		return qp_modify(nic, cmd, reason);
	return nic->protocol->command(nic, cmd, reason);
}

static void execute(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct reason reason = {};

	/* A note is for the observers alone. No fault sees it, so it changes no fault's count. */
	if (cmd->opcode == QPRNIC_CMD_NOTE) {
		cmd->status = QPRNIC_CMD_OK;
		nic_observe(nic, NOTE_FROM_PROCESS, .note = &cmd->note);
		return;
	}
	nic_observe(nic, NOTE_COMMAND_STARTING, { cmd->exiting_pid });
	cmd->status = injected(nic, fail_command, nic, cmd, &reason) ?: dispatch(nic, cmd, &reason);
	nic_observe(nic, NOTE_COMMAND_ENDED, .cmd = cmd, .reason = reason);
}

static bool is_stalled(struct commands *commands, const struct qprnic_cmd *cmd)
{
	if (commands->stall == COMMAND_FLOWING && cmd->opcode != QPRNIC_CMD_NOTE &&
	    injected(commands->nic, stall_command, commands->nic, cmd))
		commands->stall = COMMAND_STALLED;
	return commands->stall == COMMAND_STALLED;
}

/*
 * Hardware finishes a few short requests sooner than a command, and programs count on that when
 * they shrink a CQ. If qprnicd has had to wait for a CPU, it gets both at once.
 */
static bool yields_to_qps(struct commands *commands, const struct qprnic_cmd *cmd)
{
	return cmd->opcode == QPRNIC_CMD_RESIZE_CQ &&
	       !TAILQ_EMPTY(&commands->nic->qp_tasks.awake) && commands->yielded++ < MOST_YIELDS;
}

static bool run(struct task *task)
{
	struct commands *commands = container_of(task, struct commands, task);
	struct ring *ring = &commands->ring;
	void *entry = ring_entry(ring, ring->index);
	struct qprnic_cmd cmd;

	if (!entry || !ring_refresh(ring)) {
		commands->nic->fault(commands->nic, QPRNIC_FAULT_RING);
		return false;
	}
	if (!ring_posted(ring))
		return false;
	memcpy(&cmd, entry, sizeof(cmd));
	if (yields_to_qps(commands, &cmd))
		return true;
	if (is_stalled(commands, &cmd))
		return false;
	commands->stall = COMMAND_FLOWING;
	commands->yielded = 0;
	execute(commands->nic, &cmd);
	memcpy(entry, &cmd, sizeof(cmd));
	ring->index++;
	nic_publish(commands->nic, ring, QPRNIC_CONTROL_VECTOR);
	return true;
}

static bool rest(struct task *task)
{
	struct commands *commands = container_of(task, struct commands, task);

	return commands->stall == COMMAND_STALLED || ring_rest(&commands->ring);
}

bool commands_open(struct commands *commands, struct nic *nic, uint64_t addr)
{
	struct ring_limits limits = { 1 << QPRNIC_CMD_DEPTH_SHIFT, QPRNIC_CMD_SHIFT,
				      QPRNIC_CMD_SHIFT };
	struct qprnic_ring_desc desc = {
		.pages = { .addr = addr, .page_shift = QPRNIC_MIN_PAGE_SHIFT },
		.depth_shift = QPRNIC_CMD_DEPTH_SHIFT,
		.stride_shift = QPRNIC_CMD_SHIFT,
	};

	*commands = (struct commands){ .nic = nic, .task = { .run = run, .rest = rest } };
	return ring_open(&commands->ring, &nic->dma, &desc, limits) == QPRNIC_CMD_OK;
}

void commands_close(struct commands *commands)
{
	task_cancel(&commands->task);
	commands->stall = COMMAND_FLOWING;
}

void commands_resume(struct commands *commands)
{
	if (commands->stall != COMMAND_STALLED)
		return;
	commands->stall = COMMAND_RESUMED;
	task_wake(&commands->task);
}

void commands_doorbell(struct commands *commands)
{
	ring_watch(&commands->ring);
	task_watch(&commands->task);
}
