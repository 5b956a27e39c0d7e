// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/causes.h"

#include "core/qp_journal.h"
#include "core/rq.h"
#include "iwarp/stream.h"
#include "switch/drops.h"
#include "switch/losses.h"

struct phrase phrase_endpoint(const struct qprnic_endpoint *endpoint)
{
	return phrase_of("%s port %u", phrase_address(endpoint->addr).text, ntohs(endpoint->port));
}

void connection_report(const struct connection *connection, struct cause cause, const char *outcome)
{
	const struct tcp_route *route = &connection->route;

	cause = cause_about_bytes(cause, route->remote.addr, sizeof(route->remote.addr));
	if (connection->initiator)
		qp_report(connection->qp, cause_about(cause, route->remote.port),
			  "connecting to %s %s", phrase_endpoint(&route->remote).text, outcome);
	else
		journal_add(&connection->nic->port.journal,
			    (struct journal_subject){ .topic = route->local.port }, cause,
			    "a connection from %s to port %u %s",
			    phrase_address(route->remote.addr).text, ntohs(route->local.port),
			    outcome);
}

struct cause connection_no_listener_cause(const struct nic *nic,
					  const struct qprnic_endpoint *endpoint)
{
	return cause_new(QPRNIC_REASON_NO_LISTENER, "%s has no listener for %s", nic_label(nic),
			 phrase_endpoint(endpoint).text);
}

struct cause connection_refusal_cause(const struct connection *connection, struct cause otherwise)
{
	const struct qprnic_endpoint *remote = &connection->route.remote;
	const struct nic *nic = connection_next_hop(connection);

	if (!nic || !listener_find(&nic_iwarp(nic)->listeners, remote) ||
	    connection_local_listener(connection))
		return otherwise;
	return cause_new(QPRNIC_REASON_ADDRESS_MISMATCH,
			 "%s is not an address of %s, so the listener there left the request to "
			 "the network stack, and the TCP connection was refused",
			 phrase_address(remote->addr).text, nic_label(nic));
}

static const struct loss *recent_loss(const struct qprnic_endpoint *from,
				      const struct qprnic_endpoint *to)
{
	struct loss_key key = { .kind = LOSS_TCP, .channel = loss_ports(from->port, to->port) };

	memcpy(&key.source, from->addr, sizeof(key.source));
	memcpy(&key.destination, to->addr, sizeof(key.destination));
	return loss_find(key, MAX(clock_now(), CONNECT_TIMEOUT) - CONNECT_TIMEOUT);
}

struct cause connection_silence_cause(struct connection *connection)
{
	const struct tcp_route *route = &connection->route;
	struct cause path = switch_path_cause(&connection->nic->port, route->next_hop);
	const struct loss *loss = recent_loss(&route->local, &route->remote) ?:
					  recent_loss(&route->remote, &route->local);
	const struct rdmap *far = stream_far_end(&connection->rdmap);

	if (path.reason && path.reason != QPRNIC_REASON_UNKNOWN_PEER)
		return path;
	if (far && far->failure.reason)
		return far->failure;
	if (far && container_of(far, struct connection, rdmap)->state == CONNECTION_REQUESTED)
		return cause_new(QPRNIC_REASON_NOT_ACCEPTED,
				 "the listener at %s has neither accepted nor rejected the request",
				 phrase_endpoint(&route->remote).text);
	if (loss)
		return cause_within(loss->cause, "at a TCP segment %s ago",
				    phrase_since(loss->time).text);
	if (path.reason)
		return path;
	return cause_new(QPRNIC_REASON_TIMEOUT, "%s does not answer, and no loss is on record",
			 phrase_endpoint(&route->remote).text);
}

void iwarp_view_qp(const struct qp *qp, struct qp_view *view)
{
	struct connection *connection = qp->transport;
	const struct rdmap *far = connection ? stream_far_end(&connection->rdmap) : NULL;

	if (!connection)
		return;
	view->peer = stream_describe_peer(&connection->rdmap);
	if (far && far->qp && far->starved_since) {
		view->waits_for = phrase_of("a receive at the peer, for %s",
					    phrase_since(far->starved_since).text);
		if (!rq_available(far->qp, rq_own_target(far->qp)))
			view->obstacle = rq_missing_cause(far->qp, rq_own_target(far->qp));
		return;
	}
	if (connection->state != CONNECTION_ESTABLISHED)
		view->waits_for = phrase_of("its connection");
	else if (connection->rdmap.reads_done != connection->rdmap.reads_issued)
		view->waits_for = phrase_of("the answer to a read");
	else if (ring_posted(&qp->sq))
		view->waits_for = phrase_of("the peer to take its data");
	else
		return;
	view->obstacle = connection_silence_cause(connection);
	if (view->obstacle.reason == QPRNIC_REASON_TIMEOUT)
		view->obstacle = (struct cause){};
}
