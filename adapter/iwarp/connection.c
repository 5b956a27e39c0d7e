// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/connection.h"

#include <stdlib.h>

#include "iwarp/stream.h"

#define ORPHAN_TIMEOUT (2 * SECONDS)
#define DRAIN_TIMEOUT (5 * SECONDS)

static void leave_listener(struct connection *connection)
{
	if (!connection->listener)
		return;
	LIST_REMOVE(connection, unanswered);
	connection->listener = NULL;
}

static void close_end(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason)
{
	struct reason own = connection_observe(connection, NOTE_CLOSING, .reason = reason);
	enum connection_state state = connection->state;
	struct qp *qp = connection->qp;

	if (connection->llp)
		connection->llp->close(connection, how, reason);
	connection->state = CONNECTION_CLOSED;
	connection->peer = NULL;
	connection->qp = NULL;
	connection->details.reason = how;
	connection->unclaimed = state == CONNECTION_ARRIVING;
	timer_start(&connection->deadline, 0);
	leave_listener(connection);
	rdmap_stop(&connection->rdmap);
	if (qp) {
		qp->transport = NULL;
		/* One that never connected may try again, and one that is being reset stays so. */
		if (state == CONNECTION_ESTABLISHED && qp->state != QPRNIC_QP_RESET)
			qp_fail(qp, own);
	}
	if (!connection->unclaimed)
		event_raise(&connection->events, QPRNIC_EVENT_CLOSED);
}

void connection_close(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason)
{
	struct connection *peer = connection->peer;

	if (connection->state == CONNECTION_CLOSED)
		return;
	close_end(connection, how, reason);
	if (peer)
		close_end(peer, how, reason);
}

void connection_close_for(struct connection *connection, enum qprnic_close_reason how,
			  enum fact why)
{
	connection_close(connection, how, connection_observe(connection, why));
}

void connection_close_stream(struct rdmap *rdmap, enum qprnic_close_reason how,
			     struct reason reason)
{
	connection_close(connection_of(rdmap), how, reason);
}

void connection_abandon(struct connection *connection)
{
	struct reason reason = connection_observe(connection, WHY_ABANDONED);
	const struct qp *qp = connection->qp;

	if (qp->broken && qp->state == QPRNIC_QP_ERROR && connection->rdmap.qp)
		rdmap_send_terminate(&connection->rdmap, TERMINATE_LOCAL_CATASTROPHE,
				     qp->broken_reason);
	connection_close(connection, QPRNIC_CLOSE_RESET, reason);
}

struct nic *connection_next_hop(const struct connection *connection)
{
	struct switch_port *port =
		switch_find_port(&connection->nic->port, connection->route.next_hop);
	struct nic *nic = port ? container_of(port, struct nic, port) : NULL;

	return nic && nic->protocol == connection->nic->protocol ? nic : NULL;
}

struct listener *connection_local_listener(const struct connection *connection)
{
	struct nic *nic = connection_next_hop(connection);

	if (!nic)
		return NULL;
	return listener_for_request(&nic_iwarp(nic)->listeners, nic, &connection->route.remote,
				    connection->nic->port.address);
}

static void announce(struct connection *connection, struct listener *listener)
{
	struct nic *nic = connection->nic;
	struct reason injection;

	if (!listener ||
	    injected(nic, refuse_connection, nic, connection->route.next_hop, &injection)) {
		connection_close(connection, QPRNIC_CLOSE_REFUSED,
				 listener ? injection :
					    connection_observe(connection, WHY_NO_LISTENER));
		return;
	}
	connection->state = CONNECTION_REQUESTED;
	connection->listener = listener;
	connection->details.listener = listener->number;
	LIST_INSERT_HEAD(&listener->unanswered, connection, unanswered);
	event_raise(&connection->events, QPRNIC_EVENT_CONNECT_REQUEST);
}

static void end_stall(struct connection *connection)
{
	struct listeners *listeners = &nic_iwarp(connection->nic)->listeners;

	connection->stalled = false;
	connection->rdmap.failure = (struct reason){};
	timer_start(&connection->deadline, CONNECT_TIMEOUT);
	announce(connection, listener_find(listeners, &connection->route.local));
}

/* In a turn of its own, since a connection mostly closes while its stream is being read. */
static void free_closed(struct connection *connection)
{
	stream_free(connection->stream);
	connection->stream = NULL;
	if (connection->unclaimed)
		connection_release(connection);
}

static void deadline_passed(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, deadline);

	if (connection->state == CONNECTION_CLOSED)
		free_closed(connection);
	else if (connection->stalled)
		end_stall(connection);
	else if (connection->state == CONNECTION_REQUESTED)
		connection_close_for(connection, QPRNIC_CLOSE_REFUSED, WHY_NOT_ANSWERED);
	else
		connection_close_for(connection, QPRNIC_CLOSE_TIMEOUT, WHY_PEER_SILENT);
}

void connection_orphan(struct connection *connection)
{
	leave_listener(connection);
	timer_start(&connection->deadline, ORPHAN_TIMEOUT);
}

void connection_drain(struct connection *connection)
{
	qp_set_state(connection->qp, QPRNIC_QP_SQD);
	timer_start(&connection->deadline, DRAIN_TIMEOUT);
	task_wake(&connection->qp->task);
}

static void describe(struct event_source *source, struct qprnic_event *event)
{
	event->connection = container_of(source, struct connection, events)->details;
}

/* The upper bits of a number count the laps, so that a late event names nothing new. */
static uint32_t slot_of(uint32_t number)
{
	return number % QPRNIC_MAX_CONNECTIONS;
}

struct connection *connection_find(struct nic *nic, uint32_t number)
{
	struct connection *connection = table_get(&nic_iwarp(nic)->connections, slot_of(number));

	return connection && connection->number == number ? connection : NULL;
}

struct connection *connection_new(struct nic *nic, const struct tcp_route *route)
{
	struct iwarp *iwarp = nic_iwarp(nic);
	struct connection draft = {
		.nic = nic,
		.route = *route,
		.deadline.expired = deadline_passed,
		.details = { .local = route->local, .remote = route->remote },
	};
	struct connection *connection;

	if (iwarp->connections.used == QPRNIC_MAX_CONNECTIONS)
		return NULL;
	do
		draft.number = ++iwarp->last_number;
	while (table_get(&iwarp->connections, slot_of(draft.number)));
	event_source_init(&draft.events, &nic->eq, draft.number);
	draft.events.describe = describe;
	connection = nic_store(&iwarp->connections, slot_of(draft.number), &draft, sizeof(draft));
	if (connection)
		timer_start(&connection->deadline, CONNECT_TIMEOUT);
	return connection;
}

void connection_release(struct connection *connection)
{
	if (connection->state == CONNECTION_REQUESTED)
		connection_close_for(connection, QPRNIC_CLOSE_REFUSED, WHY_REQUEST_RELEASED);
	else if (connection->state != CONNECTION_CLOSED)
		connection_close_for(connection, QPRNIC_CLOSE_RESET, WHY_CONNECTION_RELEASED);
	timer_cancel(&connection->deadline);
	event_source_cancel(&connection->events);
	table_remove(&nic_iwarp(connection->nic)->connections, slot_of(connection->number));
	stream_free(connection->stream);
	free(connection);
}

static bool conn_param_valid(const struct qprnic_conn_param *conn_param)
{
	return conn_param->length <= QPRNIC_MAX_PRIVATE_DATA &&
	       conn_param->ord <= QPRNIC_MAX_READS && conn_param->ird <= QPRNIC_MAX_READS;
}

/* Only the stated length goes to the peer. */
static void keep_conn_param(struct connection *connection,
			    const struct qprnic_conn_param *conn_param)
{
	memcpy(&connection->conn_param, conn_param,
	       offsetof(struct qprnic_conn_param, private_data) + conn_param->length);
}

static enum qprnic_cmd_status
check_qp(const struct qp *qp, const struct qprnic_conn_param *conn_param, struct reason *reason)
{
	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	if (qp->transport || qp->state > QPRNIC_QP_RTR)
		return refuse_command(QPRNIC_CMD_BAD_STATE, reason,
				      qp_observe(qp, WHY_QP_NOT_IDLE));
	if (conn_param->ord > QPRNIC_MAX_READS || conn_param->ird > QPRNIC_MAX_READS)
		return qp_refuse_depths(qp->nic, conn_param->ord, conn_param->ird, reason);
	return conn_param_valid(conn_param) ? QPRNIC_CMD_OK : QPRNIC_CMD_BAD_PARAMETER;
}

static void attach_qp(struct connection *connection, struct qp *qp,
		      const struct qprnic_conn_param *conn_param)
{
	connection->qp = qp;
	qp->transport = connection;
	qp->ord = conn_param->ord;
	qp->ird = conn_param->ird;
	keep_conn_param(connection, conn_param);
}

enum qprnic_cmd_status connection_begin(struct nic *nic, const struct qprnic_cmd_connect *request,
					struct connection **made, struct reason *reason)
{
	struct tcp_route route = { request->local, request->remote, .vlan = request->vlan,
				   .tos = request->tos };
	struct qp *qp = table_get(&nic->qps, request->qpn);
	enum qprnic_cmd_status status = check_qp(qp, &request->conn_param, reason);

	if (status)
		return status;
	if (endpoint_is_v4(&route.local) != endpoint_is_v4(&route.remote) ||
	    route.vlan > VLAN_ID_MASK)
		return QPRNIC_CMD_BAD_PARAMETER;
	memcpy(route.next_hop, request->next_hop, ETH_ALEN);
	*made = connection_new(nic, &route);
	if (!*made)
		return QPRNIC_CMD_NO_RESOURCES;
	(*made)->state = CONNECTION_CONNECTING;
	(*made)->initiator = true;
	attach_qp(*made, qp, &request->conn_param);
	return QPRNIC_CMD_OK;
}

void connection_offer(struct connection *connection, struct listener *listener)
{
	struct nic *nic = connection->nic;
	uint64_t stall = injected(nic, stall_connection, nic, connection->route.next_hop,
				  &connection->rdmap.failure);

	connection->stalled = stall && stall != NEVER;
	if (connection->stalled)
		timer_start(&connection->deadline, stall);
	else if (!stall)
		announce(connection, listener);
}

void connection_establish(struct connection *connection, const struct stream_ops *stream,
			  uint32_t max_segment)
{
	struct qp *qp = connection->qp;

	qp->ord = MIN(qp->ord, connection->details.conn_param.ird);
	qp->access |= QPRNIC_ACCESS_REMOTE_READ | QPRNIC_ACCESS_REMOTE_WRITE;
	connection->state = CONNECTION_ESTABLISHED;
	timer_cancel(&connection->deadline);
	leave_listener(connection);
	rdmap_start(&connection->rdmap, stream, qp, max_segment);
	event_raise(&connection->events, QPRNIC_EVENT_ESTABLISHED);
}

static enum qprnic_cmd_status check_unanswered(const struct connection *connection)
{
	if (connection->state == CONNECTION_REQUESTED)
		return QPRNIC_CMD_OK;
	return connection->state == CONNECTION_CLOSED ? QPRNIC_CMD_PEER_GONE : QPRNIC_CMD_BAD_STATE;
}

enum qprnic_cmd_status connection_accept(struct connection *connection,
					 const struct qprnic_cmd_connect *request,
					 struct reason *reason)
{
	struct qp *qp = table_get(&connection->nic->qps, request->qpn);
	enum qprnic_cmd_status status = check_unanswered(connection);

	if (!status)
		status = check_qp(qp, &request->conn_param, reason);
	if (status)
		return status;
	attach_qp(connection, qp, &request->conn_param);
	connection->llp->accept(connection);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status connection_reject(struct connection *connection,
					 const struct qprnic_conn_param *conn_param)
{
	enum qprnic_cmd_status status = check_unanswered(connection);

	if (status)
		return status;
	if (!conn_param_valid(conn_param))
		return QPRNIC_CMD_BAD_PARAMETER;
	keep_conn_param(connection, conn_param);
	connection_close_for(connection, QPRNIC_CLOSE_REFUSED, WHY_REJECTED);
	return QPRNIC_CMD_OK;
}
