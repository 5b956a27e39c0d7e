// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/startup.h"

#include <errno.h>

#include "iwarp/stream.h"
#include "tcp/socket.h"

/*
 * Linux's siw sends its reply before it is ready for FPDUs, and overlooks one that comes in
 * between. On a virtual machine that gap is long next to our round trip.
 */
#define SETTLE_DELAY (50 * MILLISECONDS)
/*
 * Outside peer-to-peer mode the responder must not send first. Programs do all the same, and
 * would hang, so the rule lapses once the initiator has surely read our reply.
 */
#define FIRST_FPDU_GRACE (500 * MILLISECONDS)

enum {
	OFFERED_RTRS = 1 << RDMAP_WRITE | 1 << RDMAP_READ_REQUEST
};

static bool replaces_handover(const struct connection *connection)
{
	return connection->state == CONNECTION_ESTABLISHED;
}

/* The lowest opcode is the best: a write needs no answer, and a read no place in a queue. */
static enum rdmap_opcode best_rtr(unsigned int opcodes)
{
	return opcodes ? __builtin_ctz(opcodes) : RDMAP_WRITE;
}

static void after(struct stream *stream, uint64_t delay, void (*expired)(struct timer *timer))
{
	stream->timer.expired = expired;
	timer_start(&stream->timer, delay);
}

static void give_up(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct stream, timer)->connection;

	connection_close_for(connection, QPRNIC_CLOSE_TIMEOUT, WHY_PEER_SILENT);
}

static void send_startup(struct stream *stream, enum mpa_kind kind)
{
	const struct connection *connection = stream->connection;
	struct mpa_startup startup = stream->terms;
	uint8_t bytes[MPA_MAX_STARTUP];

	if (connection->qp && startup.ird != MPA_UNSTATED)
		startup.ird = connection->qp->ird;
	if (connection->qp && startup.ord != MPA_UNSTATED)
		startup.ord = connection->qp->ord;
	startup.private_data = connection->conn_param.private_data;
	startup.length = connection->conn_param.length;
	tcp_write(stream->flow, bytes, mpa_build_startup(bytes, kind, &startup));
}

static enum mpa_objection objection_to(const struct mpa_startup *startup)
{
	if (startup->revision != 1 && startup->revision != 2)
		return MPA_UNKNOWN_REVISION;
	if (startup->length > QPRNIC_MAX_PRIVATE_DATA)
		return MPA_LONG_PRIVATE_DATA;
	return startup->markers && !startup->rejected ? MPA_NEEDS_MARKERS : MPA_ACCEPTABLE;
}

static void refuse(struct stream *stream, enum mpa_objection objection)
{
	stream_count_error(stream);
	connection_close(stream->connection, QPRNIC_CLOSE_REFUSED,
			 connection_observe(stream->connection, WHY_MPA_REFUSED, { objection }));
}

static void reset(struct stream *stream, enum fact mistake)
{
	stream_count_error(stream);
	connection_close_for(stream->connection, QPRNIC_CLOSE_RESET, mistake);
}

static void record_conn_param(struct connection *connection, const struct mpa_startup *startup)
{
	struct qprnic_conn_param *record = &connection->details.conn_param;

	record->ird = MIN(startup->ird, QPRNIC_MAX_READS);
	record->ord = MIN(startup->ord, QPRNIC_MAX_READS);
	record->length = startup->length;
	memcpy(record->private_data, startup->private_data, startup->length);
}

/* Returns the frame's length, or zero if it is incomplete or has closed the connection. */
static size_t read_startup(struct stream *stream, const uint8_t *bytes, size_t length,
			   struct mpa_startup *startup)
{
	enum mpa_kind kind = stream->connection->initiator ? MPA_REPLY : MPA_REQUEST;
	size_t used = 0;

	if (mpa_parse_startup(bytes, length, kind, startup, &used) != MPA_MALFORMED)
		return used;
	reset(stream, WHY_NOT_MPA);
	return 0;
}

static void open_stream(struct stream *stream)
{
	struct connection *connection = stream->connection;

	if (!replaces_handover(connection))
		connection_establish(connection, &mpa_stream, mpa_max_segment(stream->flow->mss));
	stream_open(stream);
}

static void grace_over(struct timer *timer)
{
	stream_release_hold(container_of(timer, struct stream, timer));
}

static void accept_request(struct connection *connection)
{
	struct stream *stream = connection->stream;

	open_stream(stream);
	stream->awaits_rtr = stream->terms.peer_to_peer;
	if (stream->awaits_rtr && stream->rtr == RDMAP_READ_REQUEST)
		connection->qp->ird = MAX(connection->qp->ird, 1);
	stream->terms.rejected = false;
	send_startup(stream, MPA_REPLY);
	if (stream->awaits_rtr)
		after(stream, CONNECT_TIMEOUT, give_up);
	else if (stream_is_paired(stream))
		stream_release_hold(stream);
	else
		after(stream, FIRST_FPDU_GRACE, grace_over);
}

static size_t take_too_early(struct stream *stream, const uint8_t *bytes, size_t length)
{
	reset(stream, WHY_DATA_BEFORE_REPLY);
	return 0;
}

/* A request is rejected unless it is accepted in time, so that is what the terms say at first. */
static void draft_reply(struct stream *stream, const struct mpa_startup *request)
{
	stream->rtr = best_rtr(request->rtr_opcodes);
	stream->terms = (struct mpa_startup){
		.revision = request->revision > 1 ? 2 : 1,
		.rejected = true,
		.enhanced = request->enhanced,
		.peer_to_peer = request->peer_to_peer,
		.rtr_opcodes = request->peer_to_peer ? 1 << stream->rtr : 0,
		/*
		 * RFC 6581, 9.1: a depth that the initiator leaves to the programs, we leave too.
		 */
		.ird = request->ord == MPA_UNSTATED ? MPA_UNSTATED : 0,
		.ord = request->ird == MPA_UNSTATED ? MPA_UNSTATED : 0,
	};
}

static size_t take_request(struct stream *stream, const uint8_t *bytes, size_t length)
{
	static const struct stream_reader until_answered = { take_too_early, stream_ended };
	struct connection *connection = stream->connection;
	struct listener *listener =
		listener_find(&nic_iwarp(connection->nic)->listeners, &connection->route.local);
	struct mpa_startup request;
	size_t used = read_startup(stream, bytes, length, &request);

	if (!used)
		return 0;
	draft_reply(stream, &request);
	if (!request.peer_to_peer)
		stream_pair(stream);
	if (objection_to(&request)) {
		refuse(stream, objection_to(&request));
	} else if (replaces_handover(connection)) {
		/* From here on, only TCP may tell one end that the other has closed. */
		connection->peer->peer = NULL;
		connection->peer = NULL;
		accept_request(connection);
	} else if (listener) {
		stream_set_reader(stream, &until_answered);
		record_conn_param(connection, &request);
		connection_offer(connection, listener);
	} else {
		connection_close_for(connection, QPRNIC_CLOSE_REFUSED, WHY_NO_LISTENER);
	}
	return used;
}

static void finish_connecting(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, timer);

	open_stream(stream);
	if (stream->terms.peer_to_peer)
		rtr_send(&stream->connection->rdmap, stream->rtr);
	stream->awaits_rtr = stream->terms.peer_to_peer && stream->rtr == RDMAP_READ_REQUEST;
	if (stream->awaits_rtr)
		after(stream, CONNECT_TIMEOUT, give_up);
	else
		stream_release_hold(stream);
}

static void terminate_early(struct stream *stream, enum terminate_code code,
			    enum mpa_objection objection)
{
	struct segment segment;

	segment_init(&segment, RDMAP_TERMINATE, 1, 0);
	segment.header.untagged.terminate.code = htobe16(code);
	count_segment(stream->connection->qp, QPRNIC_TX, &segment);
	mpa_stream.send(&stream->connection->rdmap, &segment);
	refuse(stream, objection);
}

static void agree(struct stream *stream, const struct mpa_startup *reply)
{
	struct qp *qp = stream->connection->qp;
	unsigned int rtrs = reply->rtr_opcodes & stream->terms.rtr_opcodes;

	if (reply->ord > QPRNIC_MAX_READS && reply->ord != MPA_UNSTATED) {
		terminate_early(stream, TERMINATE_INSUFFICIENT_IRD, MPA_TOO_MANY_READS);
		return;
	}
	if (reply->peer_to_peer && !rtrs) {
		terminate_early(stream, TERMINATE_NO_MATCHING_RTR, MPA_UNOFFERED_RTR);
		return;
	}
	if (reply->ord != MPA_UNSTATED)
		qp->ird = MAX(qp->ird, reply->ord);
	stream->terms.peer_to_peer = reply->peer_to_peer;
	stream->rtr = best_rtr(rtrs);
	stream->reader = NULL;
	after(stream, stream_is_paired(stream) ? 0 : SETTLE_DELAY, finish_connecting);
}

static size_t take_reply(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct mpa_startup reply;
	size_t used = read_startup(stream, bytes, length, &reply);

	if (!used)
		return 0;
	if (objection_to(&reply)) {
		refuse(stream, objection_to(&reply));
		return used;
	}
	record_conn_param(stream->connection, &reply);
	if (reply.rejected)
		connection_close_for(stream->connection, QPRNIC_CLOSE_REFUSED, WHY_MPA_REJECTED);
	else
		agree(stream, &reply);
	return used;
}

/* Between our own adapters either end may send first, so the packets are those of a hand-over. */
static bool peer_is_ours(const struct connection *connection)
{
	return replaces_handover(connection) || connection_local_listener(connection);
}

static bool send_request(struct stream *stream, uint8_t revision)
{
	struct connection *connection = stream->connection;
	bool peer_to_peer = revision == 2 && !peer_is_ours(connection);

	stream->flow =
		tcp_connect(&nic_iwarp(connection->nic)->tcp, &connection->route, &stream->user);
	if (!stream->flow)
		return false;
	stream->terms = (struct mpa_startup){
		.revision = revision,
		.enhanced = revision == 2,
		.peer_to_peer = peer_to_peer,
		.rtr_opcodes = peer_to_peer ? OFFERED_RTRS : 0,
	};
	send_startup(stream, MPA_REQUEST);
	return true;
}

/* A responder that knows only revision 1 hangs up on revision 2 without a word. */
static void ended_before_reply(struct stream *stream, int error)
{
	bool hung_up = !stream->end && (!error || error == ECONNRESET || error == EPIPE);

	if (hung_up && stream->terms.peer_to_peer) {
		flow_end(stream->flow);
		if (send_request(stream, 1))
			return;
	}
	stream_ended(stream, error);
}

static void close_end(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason)
{
	struct stream *stream = connection->stream;

	if (stream->terms.rejected)
		send_startup(stream, MPA_REPLY);
	stream_close(stream, how, reason, how == QPRNIC_CLOSE_TIMEOUT && !stream->terms.rejected);
}

static bool take_over(struct connection *connection)
{
	static const struct stream_reader initiator = { take_reply, ended_before_reply };
	static const struct stream_reader responder = { take_request, stream_ended };
	static const struct llp_ops llp = { accept_request, close_end };

	if (!stream_create(connection, connection->initiator ? &initiator : &responder))
		return false;
	connection->llp = &llp;
	connection->rdmap.stream = &mpa_stream;
	return true;
}

bool startup_connect(struct connection *connection)
{
	return take_over(connection) && send_request(connection->stream, 2);
}

void startup_arrive(struct tcp_host *host, struct flow *flow)
{
	struct connection *connection = connection_new(host->nic, &flow->route);

	if (connection && take_over(connection)) {
		connection->stream->flow = flow;
		flow->user = &connection->stream->user;
		return;
	}
	flow_end(flow);
	if (connection)
		connection_release(connection);
}

void startup_replace_handover(struct connection *initiator)
{
	struct connection *responder = initiator->peer;

	initiator->conn_param.length = 0;
	responder->conn_param.length = 0;
	if (take_over(responder))
		responder->stream->flow = tcp_expect(&nic_iwarp(responder->nic)->tcp,
						     &responder->route, &responder->stream->user);
	if (responder->stream && responder->stream->flow && startup_connect(initiator))
		after(initiator->stream, CONNECT_TIMEOUT, give_up);
	else
		connection_close_for(initiator, QPRNIC_CLOSE_RESET, WHY_NO_TCP_FLOW);
}
