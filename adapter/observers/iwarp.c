// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Why an iWARP connection did not come about or has ended, and what its QP waits for. */
#include <inttypes.h>

#include "base/log.h"
#include "iwarp/startup.h"
#include "iwarp/stream.h"
#include "observers/drops.h"
#include "observers/wording.h"

struct short_text endpoint_text(const struct qprnic_endpoint *endpoint)
{
	return text_of("%s port %u", address_text(endpoint->addr).text, ntohs(endpoint->port));
}

/* The other end, if that is in this process, or NULL. */
static struct connection *far_end(const struct connection *connection)
{
	const struct stream *far = connection->stream ? stream_far_end(connection->stream) : NULL;

	return connection->peer ?: (far ? far->connection : NULL);
}

static struct short_text far_end_text(const struct connection *connection)
{
	const struct connection *far = far_end(connection);

	return far && far->rdmap.qp ? qp_text(far->rdmap.qp) :
				      endpoint_text(&connection->route.remote);
}

/* For a connection that closes before it is established. */
static void connection_journal(const struct connection *connection, struct reason reason,
			       const char *outcome)
{
	const struct tcp_route *route = &connection->route;

	reason = reason_about_bytes(reason, route->remote.addr, sizeof(route->remote.addr));
	if (connection->initiator)
		qp_journal(connection->qp, reason_about(reason, route->remote.port),
			   "connecting to %s %s", endpoint_text(&route->remote).text, outcome);
	else
		journal_add(&nic_records(connection->nic)->journal,
			    (struct journal_subject){ .topic = route->local.port }, reason,
			    "a connection from %s to port %u %s",
			    address_text(route->remote.addr).text, ntohs(route->local.port),
			    outcome);
}

/* The next hop may listen on that port, but not have the address. */
static struct reason tcp_refused(const struct facts *facts)
{
	const struct connection *connection = facts->connection;
	const struct qprnic_endpoint *remote = &connection->route.remote;
	const struct nic *nic = connection_next_hop(connection);

	if (!nic || !listener_find(&nic_iwarp(nic)->listeners, remote) ||
	    connection_local_listener(connection))
		return reason_new(QPRNIC_REASON_NO_LISTENER,
				  "the peer at %s refused the TCP connection",
				  endpoint_text(remote).text);
	return reason_new(QPRNIC_REASON_ADDRESS_MISMATCH,
			  "%s is not an address of %s, so the listener there left the request to "
			  "the network stack, and the TCP connection was refused",
			  address_text(remote->addr).text, nic_label(nic));
}

static const struct drop *recent_drop(const struct qprnic_endpoint *from,
				      const struct qprnic_endpoint *to)
{
	struct drop_key key = { .kind = DROP_TCP, .channel = drop_ports(from->port, to->port) };

	memcpy(&key.source, from->addr, sizeof(key.source));
	memcpy(&key.destination, to->addr, sizeof(key.destination));
	return drop_find(key, MAX(clock_now(), CONNECT_TIMEOUT) - CONNECT_TIMEOUT);
}

static struct reason silence_reason(const struct facts *facts)
{
	const struct connection *connection = facts_connection(facts);
	const struct tcp_route *route = &connection->route;
	struct reason path = switch_path_reason(&connection->nic->port, route->next_hop);
	const struct drop *drop = recent_drop(&route->local, &route->remote) ?:
					  recent_drop(&route->remote, &route->local);
	const struct connection *far = far_end(connection);

	if (path.number && path.number != QPRNIC_REASON_UNKNOWN_PEER)
		return path;
	if (far && far->rdmap.failure.number)
		return far->rdmap.failure;
	if (far && far->state == CONNECTION_REQUESTED)
		return reason_new(
			QPRNIC_REASON_NOT_ACCEPTED,
			"the listener at %s has neither accepted nor rejected the request",
			endpoint_text(&route->remote).text);
	if (drop)
		return reason_within(drop->reason, "at a TCP segment %s ago",
				     age_text(drop->time).text);
	if (path.number)
		return path;
	return reason_new(QPRNIC_REASON_TIMEOUT, "%s does not answer, and no loss is on record",
			  endpoint_text(&route->remote).text);
}

struct qp_peer iwarp_qp_peer(const struct qp *qp)
{
	const struct connection *connection = qp->transport;
	const struct connection *far = connection ? far_end(connection) : NULL;

	if (!connection)
		return (struct qp_peer){};
	return (struct qp_peer){ far_end_text(connection), far ? far->rdmap.qp : NULL };
}

void iwarp_view_qp(const struct qp *qp, struct qp_view *view)
{
	const struct connection *connection = qp->transport;
	const struct connection *far = connection ? far_end(connection) : NULL;
	const struct qp *peer = far ? far->rdmap.qp : NULL;

	if (!connection)
		return;
	if (peer && far->rdmap.starved_since) {
		view->waits_for = text_of("a receive at the peer, for %s",
					  age_text(far->rdmap.starved_since).text);
		if (!ring_outstanding(peer->srq ? &peer->srq->ring : &peer->rq))
			view->reason = qp_observe(peer, WHY_NO_RECEIVE, .srq = peer->srq);
		return;
	}
	if (connection->state != CONNECTION_ESTABLISHED)
		view->waits_for = text_of("its connection");
	else if (connection->rdmap.reads_done != connection->rdmap.reads_issued)
		view->waits_for = text_of("the answer to a read");
	else if (ring_posted(&qp->sq))
		view->waits_for = text_of("the peer to take its data");
	else
		return;
	view->reason = qp_observe(qp, WHY_PEER_SILENT);
	if (view->reason.number == QPRNIC_REASON_TIMEOUT)
		view->reason = (struct reason){};
}

/* For its peer, whose connection ends because the QP has failed. */
static struct reason peer_failed(const struct qp *qp, struct reason failure)
{
	return reason_after(failure, QPRNIC_REASON_PEER_FAILED, "%s ended the connection after",
			    qp_text(qp).text);
}

/* What the far end has told this one of why it ends the connection, or else @otherwise. */
static struct reason far_failure(const struct connection *connection, struct reason otherwise)
{
	return connection->rdmap.far_failure.number ? connection->rdmap.far_failure : otherwise;
}

static void record_failure(struct connection *connection, struct reason own, struct reason for_peer)
{
	struct connection *far = far_end(connection);

	connection->rdmap.failure = own;
	if (far)
		far->rdmap.far_failure = for_peer;
}

static void terminate(const struct facts *facts)
{
	record_failure(facts_connection(facts), facts->reason,
		       peer_failed(facts->qp, facts->reason));
}

static void refuse_segment(const struct facts *facts)
{
	struct connection *connection = facts_connection(facts);
	struct journal_entry *entry =
		qp_journal(facts->qp, facts->reason, "refused a request from %s",
			   far_end_text(connection).text);

	if (facts->reason.number == QPRNIC_REASON_NO_RECEIVE)
		mark_finding(facts->qp->nic, entry);
	record_failure(connection, facts->reason, facts->reason);
}

/* It has no request to flush, whose entry would say why the connection has ended. */
static bool ends_unused(const struct connection *connection)
{
	const struct qp *qp = connection->qp;

	return qp->state == QPRNIC_QP_RTS && !connection->rdmap.used && !ring_posted(&qp->sq) &&
	       (qp->srq || !ring_outstanding(&qp->rq));
}

/* Returns the reason for which the QP of this end fails. */
static struct reason close_end(const struct facts *facts)
{
	const struct connection *connection = facts->connection;
	struct reason own =
		connection->rdmap.failure.number ? connection->rdmap.failure : facts->reason;

	if (connection->state != CONNECTION_ESTABLISHED && !reason_is_orderly(own))
		connection_journal(connection, own, "failed");
	else if (own.number == QPRNIC_REASON_PEER_ABORTED && ends_unused(connection))
		qp_journal(connection->qp, own, "lost its connection before the first message");
	return own;
}

static struct reason hear_of_close(const struct facts *facts)
{
	facts->connection->rdmap.far_failure = far_failure(facts->connection, facts->reason);
	return facts->connection->rdmap.far_failure;
}

/* This end has asked for the close, so only the peer is to see a failure. */
static void close_on_purpose(const struct facts *facts)
{
	struct rdmap *rdmap = &facts->connection->rdmap;

	if (!rdmap->failure.number)
		rdmap->failure =
			reason_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s", reason_facts(facts->reason));
}

static struct reason abandoned(const struct facts *facts)
{
	const struct connection *connection = facts->connection;
	const struct qp *qp = connection->qp;
	bool draining = connection->state == CONNECTION_ESTABLISHED && connection->deadline.pending;

	/* The whole card is stopping. */
	if (qp->failure.number == QPRNIC_REASON_PEER_ABORTED)
		return qp->failure;
	if (!reason_is_orderly(qp->failure))
		return peer_failed(qp, qp->failure);
	if (draining)
		return qp_observe(qp, WHY_DISCONNECTED);
	return reason_new(QPRNIC_REASON_PEER_ABORTED, "%s, with no disconnect",
			  reason_facts(qp->failure));
}

static void abandon(const struct facts *facts)
{
	if (facts->connection->state == CONNECTION_CONNECTING &&
	    reason_is_orderly(facts->qp->failure))
		connection_journal(facts->connection, silence_reason(facts), "was given up");
	close_on_purpose(facts);
}

static struct reason not_answered(const struct facts *facts)
{
	const struct connection *connection = facts->connection;

	return reason_new(QPRNIC_REASON_NOT_ACCEPTED, "the listener at %s %s",
			  endpoint_text(&connection->route.local).text,
			  connection->listener ? "has neither accepted nor rejected the request" :
						 "was destroyed before it answered");
}

/* The kernel rejects what a process leaves unanswered as it exits. */
static struct reason rejected(const struct facts *facts)
{
	struct short_text listener = endpoint_text(&facts->connection->route.local);
	uint32_t exiting_pid = facts->port->records->exiting_pid;

	if (exiting_pid)
		return reason_new(QPRNIC_REASON_NOT_ACCEPTED,
				  "the listener at %s had not answered when process %u exited",
				  listener.text, exiting_pid);
	return reason_new(QPRNIC_REASON_REJECTED, "the listener at %s rejected it", listener.text);
}

/* The end that is rejected gets the entry, unless that has no journal here. */
static void reject(const struct facts *facts)
{
	if (far_end(facts->connection))
		close_on_purpose(facts);
}

static struct reason mpa_rejected(const struct facts *facts)
{
	return far_failure(facts->connection,
			   reason_new(QPRNIC_REASON_REJECTED, "the MPA reply of %s rejects it",
				      endpoint_text(&facts->connection->route.remote).text));
}

static struct reason mpa_refused(const struct facts *facts)
{
	static const char *const objections[] = {
		[MPA_UNKNOWN_REVISION] = "speaks an MPA revision other than 1 or 2",
		[MPA_LONG_PRIVATE_DATA] = "sent more than 255 bytes of private data",
		[MPA_NEEDS_MARKERS] =
			"needs MPA markers, which this adapter does not send; turn them off there",
		[MPA_TOO_MANY_READS] = "wants more than 32 reads outstanding",
		[MPA_UNOFFERED_RTR] = "wants a ready-to-receive message that was not offered",
	};
	const char *objection = objections[facts->values[0]];

	log_error("%s: refusing an iWARP peer that %s", facts_nic(facts)->name, objection);
	return reason_new(QPRNIC_REASON_MPA_REFUSED, "the peer at %s %s",
			  endpoint_text(&facts->connection->route.remote).text, objection);
}

static const char *field_name(enum terminate_code code)
{
	switch (code) {
	case TERMINATE_RDMAP_VERSION:
		return "RDMAP version";
	case TERMINATE_UNEXPECTED_OPCODE:
		return "opcode";
	case TERMINATE_INVALID_QUEUE:
		return "queue number";
	case TERMINATE_INVALID_MSN:
		return "MSN";
	case TERMINATE_INVALID_OFFSET:
		return "offset";
	default:
		return "DDP version";
	}
}

static struct reason wrong_field(const struct facts *facts)
{
	return reason_new(QPRNIC_REASON_BAD_PACKET,
			  "a segment has the %s %" PRIu64 ", and %" PRIu64 " is due",
			  field_name(facts->values[0]), facts->values[1], facts->values[2]);
}

static struct reason wrong_opcode(const struct facts *facts)
{
	return reason_new(QPRNIC_REASON_BAD_PACKET, "no %s segment has the opcode %u",
			  facts->segment->header.ddp_control & DDP_TAGGED ? "tagged" : "untagged",
			  segment_opcode(facts->segment));
}

static struct reason misplaced_response(const struct facts *facts)
{
	const struct segment *segment = facts->segment;

	return reason_new(QPRNIC_REASON_BAD_PACKET,
			  "the response brings %zu%s bytes for key %#x at %#" PRIx64
			  ", and %" PRIu64 " are due for key %#" PRIx64 " at %#" PRIx64,
			  segment->payload.length, segment_is_last(segment) ? " last" : "",
			  be32toh(segment->header.tagged.stag),
			  be64toh(segment->header.tagged.offset), facts->values[0],
			  facts->values[1], facts->values[2]);
}

static struct reason terminated(const struct facts *facts)
{
	const struct connection *connection = facts_connection(facts);
	unsigned int code = facts->values[0];
	struct reason reason = reason_new(
		code == TERMINATE_NO_BUFFER ? QPRNIC_REASON_NO_RECEIVE : QPRNIC_REASON_UNKNOWN_PEER,
		"%s sent a Terminate of layer %u, type %u and code %#x, and no more is known here",
		far_end_text(connection).text, code >> 12, code >> 8 & 0xf, code & 0xff);

	return far_failure(connection, reason);
}

/* clang-format off */
const struct wording iwarp_wordings[FACT_KINDS] = {
	[WHY_NO_LISTENER] = { REASON(NO_LISTENER), "{port} has no listener for {local}" },
	[WHY_NO_REMOTE_LISTENER] = { REASON(NO_LISTENER), "{port} has no listener for {remote}" },
	[WHY_NO_ROOM_FOR_CONNECTION] = { REASON(OUT_OF_MEMORY),
	  "{port} has no room for another connection" },
	[WHY_NOT_ANSWERED] = { .explain = not_answered },
	[WHY_REJECTED] = { .explain = rejected, .record = reject },
	[WHY_REQUEST_RELEASED] = { REASON(REJECTED),
	  "the kernel of {port} dropped the request before it was accepted or rejected" },
	[WHY_CONNECTION_RELEASED] = { REASON(PEER_ABORTED),
	  "{port} gave the connection up, with no disconnect", .record = close_on_purpose },
	[WHY_ABANDONED] = { .explain = abandoned, .record = abandon },
	[WHY_DISCONNECTED] = { REASON(DISCONNECTED), "{qp} has disconnected" },
	[WHY_PEER_SILENT] = { .explain = silence_reason },
	[WHY_NO_TCP_FLOW] = { REASON(OUT_OF_MEMORY),
	  "qprnicd could not put the connection on TCP, as a capture or a fault needs" },
	[WHY_TCP_REFUSED] = { .explain = tcp_refused },
	[WHY_TCP_BROKEN] = { REASON(PEER_ABORTED),
	  "the peer at {remote} broke the TCP connection off" },
	[WHY_TCP_CLOSED_EARLY] = { REASON(PEER_ABORTED),
	  "the peer at {remote} closed TCP too early" },
	[WHY_TCP_CLOSED] = { REASON(DISCONNECTED), "the peer at {remote} has disconnected" },
	[WHY_FRAME_CUT_SHORT] = { REASON(PEER_ABORTED),
	  "the peer at {remote} ended its stream in the middle of a frame" },
	[WHY_NOT_MPA] = { REASON(BAD_PACKET), "the peer at {remote} does not speak MPA" },
	[WHY_DATA_BEFORE_REPLY] = { REASON(BAD_PACKET),
	  "the peer at {remote} sent more before it had our reply" },
	[WHY_MPA_REFUSED] = { .explain = mpa_refused },
	[WHY_MPA_REJECTED] = { .explain = mpa_rejected },
	[WHY_FPDU_CRC] = { REASON(BAD_CRC), "the peer at {remote} sent an FPDU with a wrong CRC" },
	[WHY_FPDU_TOO_SHORT] = { REASON(BAD_PACKET),
	  "the peer at {remote} sent an FPDU that is too short for its headers" },
	[WHY_WRONG_RTR] = { REASON(BAD_PACKET),
	  "the agreed ready-to-receive message is an empty one with the opcode {0}, and one of "
	  "{1} bytes with the opcode {2} came" },
	[WHY_SEGMENT_FIELD] = { .explain = wrong_field },
	[WHY_SEGMENT_OPCODE] = { .explain = wrong_opcode },
	[WHY_BAD_READ_REQUEST] = { REASON(BAD_PACKET),
	  "a read request for {0} bytes has a payload, is cut in segments, or is past the limit "
	  "of {1}" },
	[WHY_UNASKED_RESPONSE] = { REASON(BAD_PACKET),
	  "a read response came, and no read is outstanding" },
	[WHY_RESPONSE_MISPLACED] = { .explain = misplaced_response },
	[WHY_NO_MEMORY_FOR_RESPONSE] = { REASON(OUT_OF_MEMORY),
	  "qprnicd has no room for the response" },
	[WHY_TERMINATED] = { .explain = terminated },
	[NOTE_SEGMENT_REFUSED] = { .record = refuse_segment },
	[NOTE_TERMINATING] = { .record = terminate },
	[NOTE_CLOSING] = { .explain = close_end },
	[NOTE_PEER_CLOSING] = { .explain = hear_of_close },
	[NOTE_CONNECTION_LOST] = { .what = "lost its connection, with a fatal event" },
};
/* clang-format on */
