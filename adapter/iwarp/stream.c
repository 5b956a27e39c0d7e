// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tcp/socket.h"

#define MIN_RECEIVE_DELAY (50 * MICROSECONDS)

enum {
	FPDUS_PER_TURN = 16
};

static union qprnic_counter_set *counters_of(const struct stream *stream)
{
	const struct connection *connection = stream->connection;

	return connection->qp ? connection->qp->counters : port_counters(connection->nic);
}

void stream_count_error(const struct stream *stream)
{
	count(&counters_of(stream)->mpa_stream_errors, 1);
}

static enum stream_readiness ready(struct rdmap *rdmap, const struct segment *segment)
{
	const struct stream *stream = connection_of(rdmap)->stream;
	const struct stream *far = stream_far_end(stream);

	if (far && !connection_links_up(stream->connection, far->connection))
		return STREAM_DOWN;
	if (stream->held || !tcp_has_room(stream->flow) ||
	    !receipts_have_room(&stream->receipts, segment))
		return STREAM_FULL;
	return STREAM_READY;
}

static bool is_open(struct rdmap *rdmap)
{
	return !connection_of(rdmap)->stream->held;
}

/* The CRC must be of a copy, since the guest can change its memory at any time. */
static bool send_fpdus(struct rdmap *rdmap, const struct segment *train)
{
	struct stream *stream = connection_of(rdmap)->stream;
	uint8_t fpdus[MPA_MAX_TRAIN];

	receipts_await(&stream->receipts, train);
	return tcp_write(stream->flow, fpdus, mpa_build_train(fpdus, train, rdmap->max_segment));
}

const struct stream_ops mpa_stream = {
	.ready = ready,
	.send = send_fpdus,
	.is_open = is_open,
	.close = connection_close_stream,
	.longest_train = SHORT_TRAIN,
};

void stream_release_hold(struct stream *stream)
{
	stream->held = false;
	timer_cancel(&stream->timer);
	rdmap_resume(&stream->connection->rdmap);
}

void stream_ended(struct stream *stream, int error)
{
	struct connection *connection = stream->connection;
	bool established = connection->state == CONNECTION_ESTABLISHED;
	bool cut_short = stream->start != stream->end;
	struct rdmap *rdmap = &connection->rdmap;
	enum fact early = cut_short ? WHY_FRAME_CUT_SHORT : WHY_TCP_CLOSED_EARLY;

	if (cut_short && !error)
		stream_count_error(stream);
	if (error == ETIMEDOUT && established)
		rdmap_abort(rdmap, failed(QPRNIC_WC_RETRY_EXCEEDED,
					  connection_observe(connection, WHY_PEER_SILENT)));
	else if (error == ETIMEDOUT)
		connection_close_for(connection, QPRNIC_CLOSE_TIMEOUT, WHY_PEER_SILENT);
	else if (stream->far_closed)
		connection_close(connection, stream->far_how, rdmap->far_failure);
	else if (error == ECONNREFUSED)
		connection_close_for(connection, QPRNIC_CLOSE_REFUSED, WHY_TCP_REFUSED);
	else if (error || cut_short || !established || rdmap->tagged.open || rdmap->untagged.open)
		connection_close_for(connection, QPRNIC_CLOSE_RESET,
				     error ? WHY_TCP_BROKEN : early);
	else
		connection_close_for(connection, QPRNIC_CLOSE_ORDERLY, WHY_TCP_CLOSED);
}

static size_t take_all(struct stream *stream, const uint8_t *bytes, size_t length)
{
	return length;
}

/* A peer that has only stopped sending still gets its Terminate, which closes the connection. */
static void ended_open(struct stream *stream, int error)
{
	if (error || !stream->connection->rdmap.terminating)
		stream_ended(stream, error);
}

/* Past a bad FPDU, nothing says where the next one starts. */
static size_t lose_framing(struct stream *stream, enum mpa_verdict verdict, size_t length)
{
	static const struct stream_reader discarding = { take_all, ended_open };
	struct rdmap *rdmap = &stream->connection->rdmap;
	bool bad_crc = verdict == MPA_BAD_CRC;

	if (bad_crc)
		count(&counters_of(stream)->mpa_crc_errors, 1);
	else
		stream_count_error(stream);
	if (!rdmap->terminating)
		rdmap_refuse(rdmap, bad_crc ? TERMINATE_MPA_CRC : TERMINATE_STREAM_CATASTROPHE,
			     qp_observe(rdmap->qp, bad_crc ? WHY_FPDU_CRC : WHY_FPDU_TOO_SHORT));
	stream->reader = &discarding;
	stream_release_hold(stream);
	return length;
}

static void read_on(struct timer *timer)
{
	stream_open(container_of(timer, struct stream, receive_retry));
}

/* Nothing tells us of a new receive, so we look again, less and less often. */
static void wait_for_receive(struct stream *stream)
{
	uint64_t waited = clock_now() - stream->connection->rdmap.starved_since;

	stream->reader = NULL;
	stream->receive_retry.expired = read_on;
	timer_start(&stream->receive_retry, MAX(waited / 4, MIN_RECEIVE_DELAY));
}

/* Says whether the segment was that message, or stood in its place. */
static bool take_rtr(struct stream *stream, const struct segment *segment)
{
	struct connection *connection = stream->connection;
	enum rdmap_opcode opcode = segment_opcode(segment);

	/* A responder may send what it likes before it answers our read. */
	if (opcode == RDMAP_TERMINATE || (connection->initiator && opcode != RDMAP_READ_RESPONSE))
		return false;
	stream->awaits_rtr = false;
	if (!rtr_receive(&connection->rdmap, connection->initiator ? opcode : stream->rtr, segment))
		stream_count_error(stream);
	return true;
}

static size_t take_fpdu(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct rdmap *rdmap = &stream->connection->rdmap;
	struct segment segment;
	size_t used = 0;
	enum mpa_verdict verdict = mpa_parse_fpdu(bytes, length, &segment, &used);
	bool was_rtr;

	if (verdict == MPA_INCOMPLETE)
		return 0;
	if (verdict != MPA_WHOLE)
		return lose_framing(stream, verdict, length);
	was_rtr = stream->awaits_rtr && take_rtr(stream, &segment);
	if (stream->held && !stream->awaits_rtr)
		stream_release_hold(stream);
	if (was_rtr)
		return used;
	if (!rdmap_can_receive(rdmap, &segment)) {
		wait_for_receive(stream);
		return 0;
	}
	receipts_describe(&stream->receipts, &segment);
	receipts_confirm(&stream->receipts, &segment, rdmap_receive(rdmap, &segment));
	return used;
}

void stream_open(struct stream *stream)
{
	static const struct stream_reader fpdus = { take_fpdu, ended_open };

	if (stream_is_paired(stream))
		stream->connection->rdmap.receipts = &stream->receipts;
	stream_set_reader(stream, &fpdus);
}

void stream_set_reader(struct stream *stream, const struct stream_reader *reader)
{
	stream->reader = reader;
	task_wake(&stream->task);
}

/* What is left is less than one frame, so there is always room. Says whether more came. */
static bool fill(struct stream *stream)
{
	ssize_t got;

	stream->end -= stream->start;
	if (stream->start)
		memmove(stream->input, stream->input + stream->start, stream->end);
	stream->start = 0;
	got = tcp_read(stream->flow, stream->input + stream->end,
		       sizeof(stream->input) - stream->end);
	if (got > 0)
		stream->end += got;
	else if (got != -EAGAIN)
		stream->reader->ended(stream, -got);
	return got > 0;
}

static bool run(struct task *task)
{
	struct stream *stream = container_of(task, struct stream, task);

	for (int i = 0; i < FPDUS_PER_TURN; i++) {
		size_t left = stream->end - stream->start;
		size_t used = 0;

		if (!stream->reader)
			return false;
		if (left)
			used = stream->reader->take(stream, stream->input + stream->start, left);
		stream->start += used;
		if (!used && stream->reader)
			return fill(stream);
	}
	return true;
}

static void flow_ready(struct tcp_user *user)
{
	struct stream *stream = container_of(user, struct stream, user);

	task_wake(&stream->task);
	rdmap_resume(&stream->connection->rdmap);
}

static void retransmitted(struct tcp_user *user, uint32_t segments, uint32_t bytes)
{
	struct stream *stream = container_of(user, struct stream, user);
	struct qp *qp = stream->connection->qp;

	count(&counters_of(stream)->recoverable_errors, segments);
	if (!qp)
		return;
	qp_count_resent(qp, segments, bytes);
	tell_trace(qp_event, qp, TRACE_RESENT, segments);
}

bool stream_create(struct connection *connection, const struct stream_reader *reader)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return false;
	/* Pages of the buffer that are never touched cost nothing. */
	memset(stream, 0, offsetof(struct stream, input));
	stream->connection = connection;
	stream->reader = reader;
	stream->user = (struct tcp_user){ flow_ready, retransmitted };
	stream->task = (struct task){ .run = run, .group = &connection->nic->qp_tasks };
	stream->held = true;
	connection->stream = stream;
	return true;
}

/* free() keeps pages that lie below others in use, so a burst would cost its memory for good. */
void stream_free(struct stream *stream)
{
	size_t page = getpagesize(), skip;

	if (!stream)
		return;
	skip = -(uintptr_t)stream->input % page;
	madvise(stream->input + skip, (sizeof(stream->input) - skip) / page * page, MADV_DONTNEED);
	free(stream);
}

void stream_pair(struct stream *stream)
{
	struct connection *connection = stream->connection;
	const struct tcp_route *route = &connection->route;
	struct tcp_route back = { route->remote, route->local, .vlan = route->vlan };
	struct nic *nic = connection_next_hop(connection);
	struct flow *flow = nic ? flow_by_route(&nic_iwarp(nic)->tcp, &back) : NULL;
	struct stream *far =
		flow && flow->user ? container_of(flow->user, struct stream, user) : NULL;

	if (!far || !far->connection->initiator || stream_is_paired(far) ||
	    connection_next_hop(far->connection) != connection->nic)
		return;
	stream->receipts.rdmap = &connection->rdmap;
	stream->receipts.far = &far->receipts;
	far->receipts.rdmap = &far->connection->rdmap;
	far->receipts.far = &stream->receipts;
}

static void unpair(struct stream *stream, enum qprnic_close_reason how, struct reason reason)
{
	struct stream *far = stream_far_end(stream);

	if (!far)
		return;
	stream->receipts.far = NULL;
	far->receipts.far = NULL;
	far->far_closed = true;
	far->far_how = how;
	reason = connection_observe(far->connection, NOTE_PEER_CLOSING, .reason = reason);
	/* No frame would tell it, and a hand-over's peer need not wait for silence either. */
	if (!connection_links_up(stream->connection, far->connection))
		connection_close(far->connection, how, reason);
}

void stream_close(struct stream *stream, enum qprnic_close_reason how, struct reason reason,
		  bool at_once)
{
	unpair(stream, how, reason);
	if (stream->flow && at_once)
		flow_end(stream->flow);
	else if (stream->flow)
		tcp_close(stream->flow);
	stream->flow = NULL;
	stream->reader = NULL;
	task_cancel(&stream->task);
	timer_cancel(&stream->timer);
	timer_cancel(&stream->receive_retry);
}
