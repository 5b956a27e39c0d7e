// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The RoCEv2 protocol. */
#include <stdlib.h>

#include "roce/transport.h"

static bool has_gid_mac(const struct switch_port *port, const uint8_t *address)
{
	return gid_table_has_mac(&nic_roce(container_of(port, struct nic, port))->gids, address);
}

static bool start(struct nic *nic)
{
	nic->protocol_state = calloc(1, sizeof(struct roce));
	if (!nic->protocol_state)
		return false;
	nic->port.longest_train = MAX_PAYLOAD;
	nic->port.has_secondary = has_gid_mac;
	return true;
}

static void stop(struct nic *nic)
{
	nic->port.has_secondary = NULL;
	free(nic->protocol_state);
	nic->protocol_state = NULL;
}

static enum qprnic_cmd_status command(struct nic *nic, struct qprnic_cmd *cmd,
				      struct reason *reason)
{
	switch (cmd->opcode) {
	case QPRNIC_CMD_ADD_GID:
		return gid_add(&nic_roce(nic)->gids, cmd);
	case QPRNIC_CMD_DELETE_GID:
		return gid_delete(&nic_roce(nic)->gids, cmd);
	case QPRNIC_CMD_JOIN_GROUP:
		return group_join(nic, cmd);
	case QPRNIC_CMD_LEAVE_GROUP:
		return group_leave(nic, cmd);
	default:
		return QPRNIC_CMD_UNSUPPORTED;
	}
}

static void forget_all(struct qp *qp)
{
	struct roce_qp *roce = qp->transport;

	free(roce->responder.replies);
	*roce = (struct roce_qp){ .qp = qp, .attr.mtu = MIN_PATH_MTU };
}

static bool create_qp(struct qp *qp)
{
	qp->transport = calloc(1, sizeof(struct roce_qp));
	if (qp->transport)
		forget_all(qp);
	return qp->transport != NULL;
}

static void abandon_qp(struct qp *qp)
{
	struct requester *requester = &((struct roce_qp *)qp->transport)->requester;

	timer_cancel(&requester->timer);
	congestion_abandon(qp->transport);
	requester->loaded = false;
	if (qp->state == QPRNIC_QP_RESET)
		forget_all(qp);
}

static void destroy_qp(struct qp *qp)
{
	group_leave_all(qp);
	free(qp->transport);
}

/* Requests and replies each get a whole turn. */
static bool repeat(bool (*step)(struct roce_qp *roce), struct roce_qp *roce)
{
	int steps = 0;

	roce->bytes_this_turn = 0;
	while (steps < STEPS_PER_TURN && roce->bytes_this_turn < BYTES_PER_TURN && step(roce))
		steps++;
	return steps != 0;
}

static bool transmit(struct qp *qp)
{
	struct roce_qp *roce = qp->transport;
	bool worked;

	if (roce->congestion.cnp_due)
		congestion_send_cnp(roce);
	if (qp_is_reliable(qp)) {
		worked = repeat(responder_step, roce);
		worked |= repeat(requester_step, roce);
		worked |= roce_is_sending(roce) && requester_check_timeout(roce);
	} else {
		worked = repeat(unreliable_step, roce);
	}
	if (roce->drain_event && qp->state == QPRNIC_QP_SQD && !roce_is_busy(roce)) {
		roce->drain_event = false;
		event_raise(&qp->events, QPRNIC_EVENT_QP_DRAINED);
	}
	return worked;
}

const struct protocol roce_protocol = {
	.name = "roce",
	.features = QPRNIC_FEATURE_ROCE | QPRNIC_FEATURE_XRC | QPRNIC_FEATURE_ON_DEMAND,
	.start = start,
	.stop = stop,
	.command = command,
	.receive = roce_receive,
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.query_qp = roce_query_qp,
	.modify_qp = roce_modify_qp,
	.abandon_qp = abandon_qp,
	.transmit = transmit,
};
