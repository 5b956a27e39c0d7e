// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * iWARP listeners and connections. iw_cm expects exactly one CONNECT_REPLY for a connect that
 * returned success, one ESTABLISHED for such an accept, and one CLOSE after either has succeeded. A
 * connection's state says which of these events comes next.
 */
#include <linux/inet.h>
#include <linux/nsproxy.h>

#include "cm.h"
#include "ib_explain.h"
#include "ib_verbs.h"
#include "trace.h"

#define DEFAULT_BACKLOG		256

enum connection_state {
	CONNECTION_REQUESTED,
	CONNECTION_ABANDONED,	/* requested, and closed before any answer */
	CONNECTION_ACCEPTING,
	CONNECTION_CONNECTING,
	CONNECTION_ESTABLISHED,
};

struct connection {
	struct qprnic_cm *cm;	/* cm_id->device may be gone by the time of the close */
	u32 number;
	enum connection_state state;
	u8 ord;
	u8 ird;
	struct iw_cm_id *cm_id;			/* referenced; NULL until a request is accepted */
	struct socket *port;			/* reserves the TCP port of the active side */
	struct qprnic_listener *listener;	/* until the request is accepted or rejected */
	struct list_head pending_link;
};

static struct qprnic_cm *cm_of(const struct iw_cm_id *cm_id)
{
	return &to_qprnic(cm_id->device)->cm;
}

void qprnic_cm_init(struct qprnic_cm *cm, struct qplib *hw, struct qprnic_counters *counters)
{
	cm->hw = hw;
	cm->counters = counters;
	mutex_init(&cm->lock);
	qplib_numbers_init(hw, &cm->listeners, 0, QPRNIC_MAX_LISTENERS);
	xa_init(&cm->connections);
}

/* Starts to track a connection that the adapter has made. On failure, releases it there. */
static struct connection *connection_track(struct qprnic_cm *cm, u32 number,
					   enum connection_state state)
{
	struct connection *connection = kzalloc_obj(*connection);

	lockdep_assert_held(&cm->lock);

	if (!connection || xa_insert(&cm->connections, number, connection, GFP_KERNEL)) {
		kfree(connection);
		qplib_cmd_destroy(cm->hw, QPRNIC_CMD_RELEASE_CONNECTION, number);
		return NULL;
	}
	connection->cm = cm;
	connection->number = number;
	connection->state = state;
	return connection;
}

static void leave_listener(struct connection *connection)
{
	if (!connection->listener)
		return;
	list_del(&connection->pending_link);
	connection->listener->pending_count--;
	connection->listener = NULL;
}

/* If the connection is still an unanswered request, the adapter rejects it. */
static void connection_release(struct qprnic_cm *cm, struct connection *connection)
{
	lockdep_assert_held(&cm->lock);

	qplib_cmd_destroy(cm->hw, QPRNIC_CMD_RELEASE_CONNECTION, connection->number);
	leave_listener(connection);
	qprnic_release_port(&connection->port);
	if (connection->cm_id)
		connection->cm_id->rem_ref(connection->cm_id);
	xa_erase(&cm->connections, connection->number);
	kfree(connection);
}

static void connection_bind(struct connection *connection, struct iw_cm_id *cm_id,
			    const struct qprnic_conn_param *conn_param)
{
	cm_id->add_ref(cm_id);
	connection->cm_id = cm_id;
	connection->ord = conn_param->ord;
	connection->ird = conn_param->ird;
}

static void add_private_data(struct iw_cm_event *event, const struct qprnic_conn_param *conn_param)
{
	u16 length = le16_to_cpu(conn_param->length);

	event->private_data_len = min_t(u16, length, QPRNIC_MAX_PRIVATE_DATA);
	if (event->private_data_len)
		event->private_data = (void *)conn_param->private_data;
}

static int call_iw_cm(const struct connection *connection, struct iw_cm_id *cm_id,
		      struct iw_cm_event *event)
{
	static const char *const names[] = {
		[IW_CM_EVENT_CONNECT_REQUEST] = "connect_request",
		[IW_CM_EVENT_CONNECT_REPLY] = "connect_reply",
		[IW_CM_EVENT_ESTABLISHED] = "established",
		[IW_CM_EVENT_CLOSE] = "close",
	};

	trace_qprnic_cm_event(connection->cm->hw, connection->number, names[event->event],
			      event->status);
	return cm_id->event_handler(cm_id, event);
}

static void send_event(struct connection *connection, enum iw_cm_event_type type, int status,
		       const struct qprnic_conn_param *peer)
{
	struct iw_cm_id *cm_id = connection->cm_id;
	/* rdma_cm reads ird as what this end may initiate, and ord as what it must answer. */
	struct iw_cm_event event = {
		.event = type,
		.status = status,
		.local_addr = cm_id->m_local_addr,
		.remote_addr = cm_id->m_remote_addr,
		.ird = min(connection->ord, peer->ird),
		.ord = connection->ird,
	};

	if (type == IW_CM_EVENT_CONNECT_REPLY)
		add_private_data(&event, peer);
	if (!call_iw_cm(connection, cm_id, &event))
		return;
	/* iw_cm could not copy the private data. Without the event it would wait for ever. */
	event.private_data = NULL;
	event.private_data_len = 0;
	call_iw_cm(connection, cm_id, &event);
}

static void handle_established(struct connection *connection, const struct qprnic_conn_param *peer)
{
	if (connection->state == CONNECTION_CONNECTING)
		send_event(connection, IW_CM_EVENT_CONNECT_REPLY, 0, peer);
	else if (connection->state == CONNECTION_ACCEPTING)
		send_event(connection, IW_CM_EVENT_ESTABLISHED, 0, peer);
	else
		return;
	connection->state = CONNECTION_ESTABLISHED;
}

static int close_status(u32 reason)
{
	switch (reason) {
	case QPRNIC_CLOSE_ORDERLY:
		return 0;
	case QPRNIC_CLOSE_REFUSED:
		return -ECONNREFUSED;
	case QPRNIC_CLOSE_TIMEOUT:
		return -ETIMEDOUT;
	default:
		return -ECONNRESET;
	}
}

static void handle_closed(struct qprnic_cm *cm, struct connection *connection,
			  const struct qprnic_connection_event *event)
{
	int status = close_status(le32_to_cpu(event->reason));

	if (connection->listener) {
		/* It stays in the backlog until the consumer accepts or rejects it. */
		connection->state = CONNECTION_ABANDONED;
		return;
	}
	if (connection->state == CONNECTION_ACCEPTING)
		handle_established(connection, &event->conn_param);
	if (connection->state == CONNECTION_CONNECTING)
		send_event(connection, IW_CM_EVENT_CONNECT_REPLY, status ?: -ECONNRESET,
			   &event->conn_param);
	else if (connection->state == CONNECTION_ESTABLISHED)
		send_event(connection, IW_CM_EVENT_CLOSE, status, &event->conn_param);
	connection_release(cm, connection);
}

static bool offer_request(struct qprnic_listener *listener, const struct connection *connection,
			  const struct qprnic_connection_event *request)
{
	struct iw_cm_id *cm_id = listener->cm_id;
	const struct net_device *netdev = to_qprnic(cm_id->device)->netdev;
	/* provider_data is no pointer, as the connection may close before it is accepted. */
	struct iw_cm_event event = {
		.event = IW_CM_EVENT_CONNECT_REQUEST,
		.provider_data = (void *)(uintptr_t)connection->number,
		.ird = request->conn_param.ird,
		.ord = request->conn_param.ord,
	};

	if (listener->pending_count >= listener->backlog)
		return false;
	qprnic_from_endpoint(&request->local, netdev, &event.local_addr);
	qprnic_from_endpoint(&request->remote, netdev, &event.remote_addr);
	add_private_data(&event, &request->conn_param);
	return !call_iw_cm(connection, cm_id, &event);
}

static void handle_request(struct qprnic_cm *cm, u32 number,
			   const struct qprnic_connection_event *request)
{
	struct connection *connection = connection_track(cm, number, CONNECTION_REQUESTED);
	struct qprnic_listener *listener;

	if (!connection)
		return;
	listener = xa_load(&cm->listeners.objects, le32_to_cpu(request->listener));
	if (listener && offer_request(listener, connection, request)) {
		connection->listener = listener;
		list_add_tail(&connection->pending_link, &listener->pending);
		listener->pending_count++;
		return;
	}
	/* Count the drop before the peer can see the reject. */
	if (listener)
		atomic64_inc(&cm->counters->driver.cm_backlog_drops);
	connection_release(cm, connection);
}

void qprnic_cm_event(struct qprnic_cm *cm, const struct qprnic_event *event)
{
	u32 number = le32_to_cpu(event->id);
	u16 type = le16_to_cpu(event->type);
	struct connection *connection;

	guard(mutex)(&cm->lock);

	connection = xa_load(&cm->connections, number);
	if (!connection && type == QPRNIC_EVENT_CONNECT_REQUEST)
		handle_request(cm, number, &event->connection);
	else if (connection && type == QPRNIC_EVENT_ESTABLISHED)
		handle_established(connection, &event->connection.conn_param);
	else if (connection && type == QPRNIC_EVENT_CLOSED)
		handle_closed(cm, connection, &event->connection);
}

void qprnic_cm_close_all(struct qprnic_cm *cm)
{
	struct qprnic_connection_event reset = { .reason = cpu_to_le32(QPRNIC_CLOSE_RESET) };
	struct connection *connection;
	unsigned long number;

	guard(mutex)(&cm->lock);

	xa_for_each(&cm->connections, number, connection)
		handle_closed(cm, connection, &reset);
}

/* Kernel sockets hold no reference to their namespace, so they must be closed before it goes. */
void qprnic_cm_leave_net(struct qprnic_cm *cm)
{
	struct qprnic_listener *listener;
	struct connection *connection;
	unsigned long number;

	guard(mutex)(&cm->lock);

	cm->net = NULL;
	xa_for_each(&cm->listeners.objects, number, listener)
		qprnic_release_port(&listener->port);
	xa_for_each(&cm->connections, number, connection)
		qprnic_release_port(&connection->port);
}

static void disable_listener(struct qprnic_cm *cm, struct qprnic_listener *listener)
{
	if (!listener->disabled)
		qplib_cmd_destroy(cm->hw, QPRNIC_CMD_DESTROY_LISTENER, listener->number);
	listener->disabled = true;
	qprnic_release_port(&listener->port);
}

static void lose_port(struct qprnic_cm *cm, struct qprnic_listener *listener, int err)
{
	netdev_warn(cm->netdev, "the iWARP listener at %pISpc has lost its port: %pe\n",
		    &listener->cm_id->m_local_addr, ERR_PTR(err));
	disable_listener(cm, listener);
}

void qprnic_cm_enter_net(struct qprnic_cm *cm, struct net *net)
{
	struct qprnic_listener *listener;
	unsigned long number;
	int err;

	guard(mutex)(&cm->lock);

	cm->net = net;
	xa_for_each(&cm->listeners.objects, number, listener) {
		if (listener->disabled)
			continue;
		err = qprnic_hold_port(cm, listener->cm_id, NULL, &listener->port);
		if (err)
			lose_port(cm, listener, err);
	}
}

static int fill_conn_param(struct qprnic_conn_param *conn_param,
			   const struct iw_cm_conn_param *param)
{
	const char *verb = "connect or accept";

	if (qprnic_check_limit(verb, "initiator_depth", param->ord, 0, QPRNIC_MAX_READS) ||
	    qprnic_check_limit(verb, "responder_resources", param->ird, 0, QPRNIC_MAX_READS) ||
	    qprnic_check_limit(verb, "private_data_len", param->private_data_len, 0,
			       QPRNIC_MAX_PRIVATE_DATA))
		return -EINVAL;
	conn_param->ord = param->ord;
	conn_param->ird = param->ird;
	if (param->private_data) {
		conn_param->length = cpu_to_le16(param->private_data_len);
		memcpy(conn_param->private_data, param->private_data, param->private_data_len);
	}
	return 0;
}

static int hold_local_port(struct qprnic_cm *cm, const struct iw_cm_id *cm_id,
			   const struct qprnic_endpoint *remote, struct socket **held)
{
	int err = qprnic_hold_port(cm, cm_id, remote, held);

	if (err != -EADDRINUSE)
		return err;
	return qprnic_refuse(err, QPRNIC_REASON_ADDRESS_IN_USE, "connect",
			     "a TCP socket has the port of %pISpc", &cm_id->m_local_addr);
}

int qprnic_iw_connect(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_CONNECT, 0);
	struct qprnic_cm *cm = cm_of(cm_id);
	struct connection *connection;
	struct socket *port = NULL;
	int err;

	atomic64_inc(&cm->counters->driver.cm_connects);
	cmd.connect.qpn = cpu_to_le32(param->qpn);
	cmd.connect.tos = cm_id->tos;
	err = fill_conn_param(&cmd.connect.conn_param, param) ?:
	      qprnic_to_endpoint(&cm_id->m_local_addr, &cmd.connect.local) ?:
	      qprnic_to_endpoint(&cm_id->m_remote_addr, &cmd.connect.remote) ?:
	      qprnic_find_next_hop(to_qprnic(cm_id->device)->netdev, &cmd.connect);
	if (err)
		return err;

	guard(mutex)(&cm->lock);

	err = hold_local_port(cm, cm_id, &cmd.connect.remote, &port) ?: qplib_cmd(cm->hw, &cmd);
	connection = err ? NULL : connection_track(cm, le32_to_cpu(cmd.id), CONNECTION_CONNECTING);
	if (!connection) {
		qprnic_release_port(&port);
		return err ?: -ENOMEM;
	}
	connection->port = port;
	connection_bind(connection, cm_id, &cmd.connect.conn_param);
	return 0;
}

static struct connection *find_request(struct qprnic_cm *cm, const struct iw_cm_id *cm_id)
{
	struct connection *connection = xa_load(&cm->connections, (uintptr_t)cm_id->provider_data);

	return connection && !connection->cm_id ? connection : NULL;
}

int qprnic_iw_accept(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param)
{
	struct qprnic_cm *cm = cm_of(cm_id);
	struct connection *connection;
	struct qprnic_cmd cmd;
	int err;

	guard(mutex)(&cm->lock);

	connection = find_request(cm, cm_id);
	if (!connection)
		return -ECONNRESET;
	cmd = qplib_cmd_init(QPRNIC_CMD_ACCEPT, connection->number);
	cmd.connect.qpn = cpu_to_le32(param->qpn);
	err = fill_conn_param(&cmd.connect.conn_param, param) ?: qplib_cmd(cm->hw, &cmd);
	if (err) {
		/* iw_cm sends no reject after an accept that failed. */
		connection_release(cm, connection);
		return err;
	}
	leave_listener(connection);
	connection_bind(connection, cm_id, &cmd.connect.conn_param);
	connection->state = CONNECTION_ACCEPTING;
	atomic64_inc(&cm->counters->driver.cm_accepts);
	return 0;
}

int qprnic_iw_reject(struct iw_cm_id *cm_id, const void *data, u8 length)
{
	struct iw_cm_conn_param param = { .private_data = data, .private_data_len = length };
	struct qprnic_cm *cm = cm_of(cm_id);
	struct connection *connection;
	struct qprnic_cmd cmd;

	guard(mutex)(&cm->lock);

	connection = find_request(cm, cm_id);
	if (!connection)
		return 0;
	atomic64_inc(&cm->counters->driver.cm_rejects);
	cmd = qplib_cmd_init(QPRNIC_CMD_REJECT, connection->number);
	fill_conn_param(&cmd.connect.conn_param, &param);
	/* This fails only if the peer or the adapter has gone, and then no reject is needed. */
	qplib_cmd(cm->hw, &cmd);
	connection_release(cm, connection);
	return 0;
}

static int start_listening(struct qprnic_cm *cm, struct qprnic_listener *listener)
{
	struct iw_cm_id *cm_id = listener->cm_id;
	struct qprnic_cmd cmd;
	int err;

	guard(mutex)(&cm->lock);

	err = qplib_number_alloc(&cm->listeners, &listener->number, listener);
	if (err)
		return qprnic_explain_exhaustion(err, "listen", qplib_numbers_count(&cm->listeners),
						 "listeners");
	cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_LISTENER, listener->number);
	cmd.create_listener.flags = cpu_to_le32(cm_id->afonly ? QPRNIC_LISTENER_V6_ONLY : 0);
	cmd.create_listener.tos = cm_id->tos;
	err = qprnic_to_endpoint(&cm_id->m_local_addr, &cmd.create_listener.local) ?:
	      qprnic_send_addresses(cm) ?:
	      qprnic_hold_port(cm, cm_id, NULL, &listener->port) ?:
	      qplib_cmd(cm->hw, &cmd);
	/* If a wildcard listener fails on a new device, rdma_cm would never use the device. */
	if (err == -EADDRINUSE && READ_ONCE(cm->registrar) == current) {
		listener->disabled = true;
		lose_port(cm, listener, err);
		return 0;
	}
	if (err) {
		qprnic_release_port(&listener->port);
		qplib_number_free(&cm->listeners, listener->number);
	}
	return err;
}

/*
 * Where namespaces share the RDMA devices, rdma_cm repeats a wildcard listener on the cards of
 * other namespaces too. It could accept nothing there, and would only take the port from them.
 * A card in the first namespace serves every caller, as a kernel consumer listens there whichever
 * process configures it.
 */
static bool is_foreign_listener(struct qprnic_cm *cm, struct iw_cm_id *cm_id)
{
	if ((current->flags & PF_KTHREAD) || READ_ONCE(cm->registrar) == current ||
	    !inet_addr_is_any((void *)&cm_id->local_addr))
		return false;

	guard(mutex)(&cm->lock);

	return cm->net && !net_eq(cm->net, &init_net) && !net_eq(cm->net, current->nsproxy->net_ns);
}

int qprnic_iw_create_listen(struct iw_cm_id *cm_id, int backlog)
{
	struct qprnic_cm *cm = cm_of(cm_id);
	struct qprnic_listener *listener;
	int err;

	if (is_foreign_listener(cm, cm_id))
		return 0;
	listener = kzalloc_obj(*listener);
	if (!listener)
		return -ENOMEM;
	listener->cm_id = cm_id;
	listener->backlog = backlog > 0 ? backlog : DEFAULT_BACKLOG;
	INIT_LIST_HEAD(&listener->pending);
	err = start_listening(cm, listener);
	if (err) {
		kfree(listener);
		return err;
	}
	cm_id->add_ref(cm_id);
	cm_id->provider_data = listener;
	qprnic_count_listener_created(cm->counters);
	return 0;
}

/*
 * Pending requests outlive their listener, because iw_cm may have passed them on for an accept. If
 * it has dropped them instead, the adapter times them out.
 */
static void stop_listening(struct qprnic_cm *cm, struct qprnic_listener *listener)
{
	struct connection *connection, *next;

	guard(mutex)(&cm->lock);

	disable_listener(cm, listener);
	qplib_number_free(&cm->listeners, listener->number);
	list_for_each_entry_safe(connection, next, &listener->pending, pending_link) {
		leave_listener(connection);
		if (connection->state == CONNECTION_ABANDONED)
			connection_release(cm, connection);
	}
}

int qprnic_iw_destroy_listen(struct iw_cm_id *cm_id)
{
	struct qprnic_listener *listener = cm_id->provider_data;
	struct qprnic_cm *cm = cm_of(cm_id);

	if (!listener)
		return 0;
	stop_listening(cm, listener);
	kfree(listener);
	qprnic_count_listener_destroyed(cm->counters);
	cm_id->rem_ref(cm_id);
	return 0;
}

/* iw_cm lets a process connect any QP number, and does not check who owns that QP. */
static bool caller_owns(const struct qprnic_qp *qp)
{
	if (qp->sq_umem)
		return qp->sq_umem->owning_mm == current->mm;
	/* A kernel consumer may create and connect a QP within a user's system call. */
	return (current->flags & PF_KTHREAD) || qp->hw.creator == task_pid(current) ||
	       capable(CAP_SYS_ADMIN);
}

/* Takes the reference here: by the time iw_cm calls iw_add_ref, the QP could be destroyed. */
struct ib_qp *qprnic_iw_get_qp(struct ib_device *ibdev, int qpn)
{
	struct qplib_qp *found = qplib_qp_get(&to_qprnic(ibdev)->hw, qpn);
	struct qprnic_qp *qp;

	if (!found)
		return NULL;
	qp = container_of(found, struct qprnic_qp, hw);
	if (caller_owns(qp))
		return &qp->ibqp;
	qplib_qp_put(found);
	return NULL;
}

void qprnic_iw_add_ref(struct ib_qp *ibqp)
{
	/* qprnic_iw_get_qp() has already taken the reference. */
}

void qprnic_iw_rem_ref(struct ib_qp *ibqp)
{
	qplib_qp_put(&to_qprnic_qp(ibqp)->hw);
}
