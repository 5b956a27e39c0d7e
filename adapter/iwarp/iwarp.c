// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The iWARP protocol. */
#include <stdlib.h>

#include "core/ethernet.h"
#include "iwarp/startup.h"
#include "tcp/gateway.h"

static bool listens(struct tcp_host *host, struct tcp_route *route)
{
	struct listener *listener = listener_for_request(&nic_iwarp(host->nic)->listeners,
							 host->nic, &route->local, route->next_hop);

	if (listener)
		route->tos = listener->tos;
	return listener != NULL;
}

static bool start(struct nic *nic)
{
	struct iwarp *iwarp = calloc(1, sizeof(*iwarp));

	if (!iwarp)
		return false;
	iwarp->tcp =
		(struct tcp_host){ .nic = nic, .listens = listens, .accepted = startup_arrive };
	nic->protocol_state = iwarp;
	return true;
}

static void stop(struct nic *nic)
{
	struct iwarp *iwarp = nic_iwarp(nic);
	struct connection *connection;
	struct listener *listener;

	table_for_each(&iwarp->connections, connection)
		connection_release(connection);
	table_for_each(&iwarp->listeners.by_number, listener)
		listener_free(&iwarp->listeners, listener);
	flows_free(&iwarp->tcp);
	free(iwarp);
	nic->protocol_state = NULL;
}

static enum qprnic_cmd_status destroy_listener(struct listeners *listeners, uint32_t number)
{
	struct listener *listener = table_get(&listeners->by_number, number);

	if (!listener)
		return QPRNIC_CMD_NOT_FOUND;
	while (!LIST_EMPTY(&listener->unanswered))
		connection_orphan(LIST_FIRST(&listener->unanswered));
	listener_free(listeners, listener);
	return QPRNIC_CMD_OK;
}

static enum qprnic_cmd_status connect_qp(struct nic *nic, struct qprnic_cmd *cmd,
					 struct reason *reason)
{
	struct connection *connection;
	enum qprnic_cmd_status status = connection_begin(nic, &cmd->connect, &connection, reason);

	if (status)
		return status;
	if (!handover_connect(connection) && !startup_connect(connection)) {
		connection_release(connection);
		return QPRNIC_CMD_NO_RESOURCES;
	}
	cmd->id = connection->number;
	return QPRNIC_CMD_OK;
}

static enum qprnic_cmd_status command_connection(struct nic *nic, const struct qprnic_cmd *cmd,
						 struct reason *reason)
{
	struct connection *connection = connection_find(nic, cmd->id);

	if (!connection)
		return QPRNIC_CMD_NOT_FOUND;
	if (cmd->opcode == QPRNIC_CMD_ACCEPT)
		return connection_accept(connection, &cmd->connect, reason);
	if (cmd->opcode == QPRNIC_CMD_REJECT)
		return connection_reject(connection, &cmd->connect.conn_param);
	connection_release(connection);
	return QPRNIC_CMD_OK;
}

static enum qprnic_cmd_status command(struct nic *nic, struct qprnic_cmd *cmd,
				      struct reason *reason)
{
	switch (cmd->opcode) {
	case QPRNIC_CMD_CREATE_LISTENER:
		return listener_create(&nic_iwarp(nic)->listeners, cmd);
	case QPRNIC_CMD_DESTROY_LISTENER:
		return destroy_listener(&nic_iwarp(nic)->listeners, cmd->id);
	case QPRNIC_CMD_SET_ADDRESSES:
		return listeners_set_addresses(&nic_iwarp(nic)->listeners, &nic->dma, cmd);
	case QPRNIC_CMD_CONNECT:
		return connect_qp(nic, cmd, reason);
	case QPRNIC_CMD_ACCEPT:
	case QPRNIC_CMD_REJECT:
	case QPRNIC_CMD_RELEASE_CONNECTION:
		return command_connection(nic, cmd, reason);
	default:
		return QPRNIC_CMD_UNSUPPORTED;
	}
}

static void receive(struct switch_port *port, const struct frame *frame)
{
	if (!gateway_receive(&nic_iwarp(container_of(port, struct nic, port))->tcp, frame))
		ethernet_receive(port, frame);
}

static void abandon_qp(struct qp *qp)
{
	if (qp->transport)
		connection_abandon(qp->transport);
}

/* Only a connection makes a QP ready to send, and SQD is how one is closed in good order. */
static enum qprnic_cmd_status move_qp(struct qp *qp, enum qprnic_qp_state state,
				      struct reason *reason)
{
	switch (state) {
	case QPRNIC_QP_INIT:
	case QPRNIC_QP_RTR:
		if (qp->state > QPRNIC_QP_RTR)
			return qp_refuse_move(qp, state, reason);
		qp_set_state(qp, state);
		return QPRNIC_CMD_OK;
	case QPRNIC_QP_RTS:
		return qp->state == QPRNIC_QP_RTS ? QPRNIC_CMD_OK :
						    qp_refuse_move(qp, state, reason);
	case QPRNIC_QP_SQD:
		if (qp->state == QPRNIC_QP_RTS)
			connection_drain(qp->transport);
		else if (qp->state != QPRNIC_QP_SQD)
			qp_fail(qp, qp_observe(qp, WHY_DISCONNECTED));
		return QPRNIC_CMD_OK;
	default:
		return QPRNIC_CMD_BAD_PARAMETER;
	}
}

static enum qprnic_cmd_status modify_qp(struct qp *qp, const struct qprnic_qp_attr *attr,
					struct reason *reason)
{
	if (attr->mask & ~COMMON_QP_ATTRS)
		return QPRNIC_CMD_BAD_PARAMETER;
	return attr->mask & QPRNIC_QP_ATTR_STATE ? move_qp(qp, attr->state, reason) : QPRNIC_CMD_OK;
}

static bool transmit(struct qp *qp)
{
	struct connection *connection = qp->transport;

	return connection && rdmap_transmit(&connection->rdmap);
}

const struct protocol iwarp_protocol = {
	.name = "iwarp",
	.features = QPRNIC_FEATURE_IWARP,
	.start = start,
	.stop = stop,
	.command = command,
	.receive = receive,
	.modify_qp = modify_qp,
	.abandon_qp = abandon_qp,
	.transmit = transmit,
};
