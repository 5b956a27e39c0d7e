// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Turns WQEs and the peer's read requests into DDP segments. */
#include "core/admission.h"
#include "core/translate.h"
#include "iwarp/rdmap.h"

#define MIN_RETRY_DELAY (50 * MICROSECONDS)
#define LINK_TIMEOUT (5 * SECONDS)

static void begin_segment(struct rdmap *rdmap, struct segment *segment, enum rdmap_opcode opcode)
{
	segment_init(segment, opcode, rdmap->send_msn[opcode_queue(opcode)], rdmap->sent);
}

static uint32_t longest_train(const struct rdmap *rdmap)
{
	return link_in_use(&rdmap->qp->nic->port) ? SHORT_TRAIN : rdmap->stream->longest_train;
}

/* Decides how much of a message of @size this segment or train carries. */
static uint32_t cut_segment(const struct rdmap *rdmap, struct segment *segment, uint32_t size)
{
	uint32_t room = rdmap->max_segment - opcode_header_length(segment_opcode(segment));
	uint32_t left = size - rdmap->sent;
	uint32_t length;

	if (left > room)
		segment->extra_segments = MIN((left - 1) / room, longest_train(rdmap) / room - 1);
	length = MIN(left, (segment->extra_segments + 1) * room);
	segment->remaining = left - length;
	if (segment->remaining)
		segment->header.ddp_control &= ~DDP_LAST;
	return length;
}

/* Each retry waits a quarter of the time that has passed, so there are few of them. */
static void stall(struct rdmap *rdmap, enum stream_readiness readiness)
{
	uint64_t waited;

	if (readiness == STREAM_FULL) {
		rdmap->stream_full = true;
		return;
	}
	if (!rdmap->stalled_since)
		rdmap->stalled_since = clock_now();
	waited = clock_now() - rdmap->stalled_since;
	if (readiness == STREAM_DOWN && waited >= LINK_TIMEOUT)
		rdmap_abort(rdmap, failed(QPRNIC_WC_RETRY_EXCEEDED,
					  qp_observe(rdmap->qp, WHY_PEER_SILENT)));
	else
		timer_start(&rdmap->retry, MAX(waited / 4, MIN_RETRY_DELAY));
}

/* Says whether the segment was the last of its message, and was accepted. */
static bool emit(struct rdmap *rdmap, const struct segment *segment)
{
	enum stream_readiness readiness = rdmap->stream->ready(rdmap, segment);
	enum rdmap_opcode opcode = segment_opcode(segment);

	if (readiness != STREAM_READY) {
		stall(rdmap, readiness);
		return false;
	}
	rdmap->stalled_since = 0;

	/* Count first, since the peer may complete a receive before the send returns. */
	count_segment(rdmap->qp, QPRNIC_TX, segment);
	if (opcode != RDMAP_TERMINATE)
		qp_count_useful(rdmap->qp, QPRNIC_TX, segment->payload.length);
	rdmap->bytes_this_turn += segment->payload.length;
	if (!rdmap->sent)
		count_message(rdmap, QPRNIC_TX, opcode);
	rdmap->refused = !rdmap->stream->send(rdmap, segment);
	if (rdmap->refused || !rdmap->qp)
		return false;

	rdmap->sent += segment->payload.length;
	if (!segment_is_last(segment))
		return false;
	if (!opcode_is_tagged(opcode))
		rdmap->send_msn[opcode_queue(opcode)]++;
	rdmap->sent = 0;
	rdmap->activity = SENDING_NOTHING;
	return true;
}

static void finish_request(struct rdmap *rdmap)
{
	rdmap->sq_next++;
	rdmap_retire(rdmap);
}

static void send_read_request(struct rdmap *rdmap)
{
	const struct send_request *request = &rdmap->request;
	struct qprnic_sge sink = read_sink(&request->sgl);
	struct segment segment;

	begin_segment(rdmap, &segment, RDMAP_READ_REQUEST);
	segment.header.untagged.read = (struct rdmap_read_request){
		.sink_stag = htobe32(sink.key),
		.sink_offset = htobe64(sink.addr),
		.size = htobe32(request->length),
		.source_stag = htobe32(request->wqe.rdma.key),
		.source_offset = htobe64(request->wqe.rdma.addr),
	};
	if (!emit(rdmap, &segment))
		return;
	rdmap->reads[rdmap->reads_issued++ % QPRNIC_MAX_READS] = rdmap->sq_next;
	finish_request(rdmap);
}

static enum rdmap_opcode data_opcode(const struct qprnic_send_wqe *wqe)
{
	bool solicited = wqe->flags & QPRNIC_WQE_SOLICITED;

	if (wqe->opcode == QPRNIC_WQE_WRITE)
		return RDMAP_WRITE;
	if (wqe->opcode == QPRNIC_WQE_SEND_INV)
		return solicited ? RDMAP_SEND_SE_INV : RDMAP_SEND_INV;
	return solicited ? RDMAP_SEND_SE : RDMAP_SEND;
}

/* Says false if it must wait for earlier requests. */
static bool send_data(struct rdmap *rdmap)
{
	struct send_request *request = &rdmap->request;
	const struct qprnic_send_wqe *wqe = &request->wqe;
	struct segment segment;
	struct result result;
	uint32_t length;

	begin_segment(rdmap, &segment, data_opcode(wqe));
	if (wqe->opcode == QPRNIC_WQE_WRITE)
		segment.header.tagged = (struct ddp_tagged){
			.stag = htobe32(wqe->rdma.key),
			.offset = htobe64(wqe->rdma.addr + rdmap->sent),
		};
	else if (wqe->opcode == QPRNIC_WQE_SEND_INV)
		segment.header.untagged.invalidate_stag = htobe32(wqe->key);

	length = cut_segment(rdmap, &segment, request->length);
	result = sq_map(rdmap->qp, request, rdmap->sent, length, &segment.payload);
	if (!result.outcome) {
		if (emit(rdmap, &segment))
			finish_request(rdmap);
		return true;
	}
	/* The key has gone since the request began. */
	if (rdmap->sq_next != rdmap->qp->sq.index)
		return false;
	rdmap_fail(rdmap, result);
	return true;
}

static void send_response(struct rdmap *rdmap)
{
	const struct inbound_read *read =
		&rdmap->responses[rdmap->responses_done % QPRNIC_MAX_READS];
	struct result result;
	struct segment segment;

	begin_segment(rdmap, &segment, RDMAP_READ_RESPONSE);
	segment.header.tagged = (struct ddp_tagged){
		.stag = htobe32(read->sink_stag),
		.offset = htobe64(read->sink_offset + rdmap->sent),
	};
	result = translate(qp_key_user(rdmap->qp, QPRNIC_ACCESS_REMOTE_READ), read->source_stag,
			   read->source_offset + rdmap->sent,
			   cut_segment(rdmap, &segment, read->size), &segment.payload);
	if (result.outcome) {
		rdmap->responses_done = rdmap->responses_queued;
		rdmap_refuse_key(rdmap, result, false);
	} else if (emit(rdmap, &segment)) {
		rdmap->responses_done++;
	}
}

static bool start_request(struct rdmap *rdmap)
{
	struct sq_position at = { rdmap->sq_next, rdmap->reads_issued - rdmap->reads_done };
	struct result result;

	if (at.index == rdmap->qp->sq.host_index)
		return false;
	result = sq_admit(rdmap->qp, at, &rdmap->request);
	if (result.outcome == NOT_YET)
		return false;
	if (result.outcome)
		rdmap_fail(rdmap, result);
	else if (request_is_local(&rdmap->request))
		finish_request(rdmap);
	else
		rdmap->activity = SENDING_REQUEST;
	rdmap->response_is_next = true;
	return true;
}

static bool start_response(struct rdmap *rdmap)
{
	if (rdmap->responses_done == rdmap->responses_queued)
		return false;
	rdmap->activity = SENDING_RESPONSE;
	rdmap->response_is_next = false;
	return true;
}

static enum qprnic_event_type event_for(enum terminate_code code)
{
	switch (code & TERMINATE_TYPE_MASK) {
	case TERMINATE_PROTECTION:
	case TERMINATE_TAGGED:
		return QPRNIC_EVENT_QP_ACCESS;
	case TERMINATE_LOCAL_CATASTROPHE:
	case TERMINATE_MPA:
		return QPRNIC_EVENT_QP_FATAL;
	default:
		return QPRNIC_EVENT_QP_BAD_REQUEST;
	}
}

static void quote_offender(struct rdmap *rdmap, struct segment *segment)
{
	enum rdmap_opcode opcode = rdmap->offender.header.rdmap_control & RDMAP_OPCODE_MASK;
	uint16_t type = rdmap->code & TERMINATE_TYPE_MASK;

	/* Decoders go by the type of the error to tell a tagged header from an untagged one. */
	if (!rdmap->offender.length || type == TERMINATE_LOCAL_CATASTROPHE ||
	    (opcode_is_tagged(opcode) && type != TERMINATE_PROTECTION && type != TERMINATE_TAGGED))
		return;
	segment->header.untagged.terminate.attached_headers =
		htobe16(QUOTES_LENGTH | QUOTES_DDP_HEADER |
			(opcode == RDMAP_READ_REQUEST ? QUOTES_READ_REQUEST : 0));
	pieces_add(&segment->payload, &rdmap->offender,
		   sizeof(rdmap->offender.length) + opcode_header_length(opcode));
}

/* The peer fails its oldest WQE for a Terminate, so its earlier reads are answered first. */
static void terminate(struct rdmap *rdmap)
{
	struct qp *qp = rdmap->qp;
	struct segment segment;

	if (rdmap->activity == SENDING_REQUEST) {
		/* A peer that cannot know why would take a response within a write for an error. */
		if (rdmap->sent && rdmap->request.wqe.opcode == QPRNIC_WQE_WRITE &&
		    !rdmap->stream->knows_refusals && !rdmap->receipts)
			rdmap->responses_done = rdmap->responses_queued;
		rdmap->sent = 0;
	}
	if (!rdmap->refused && start_response(rdmap)) {
		send_response(rdmap);
		return;
	}
	rdmap->sent = 0;
	begin_segment(rdmap, &segment, RDMAP_TERMINATE);
	segment.header.untagged.terminate.code = htobe16(rdmap->code);
	quote_offender(rdmap, &segment);
	if (emit(rdmap, &segment))
		rdmap->stream->close(rdmap, QPRNIC_CLOSE_RESET, rdmap->failure);
	if (!rdmap->qp)
		event_raise(&qp->events, event_for(rdmap->code));
}

static bool start_message(struct rdmap *rdmap)
{
	struct qp *qp = rdmap->qp;

	if ((rdmap->response_is_next && start_response(rdmap)) || start_request(rdmap) ||
	    start_response(rdmap))
		return true;
	if (qp->state != QPRNIC_QP_SQD || ring_posted(&qp->sq))
		return false;
	rdmap->stream->close(rdmap, QPRNIC_CLOSE_ORDERLY, qp_observe(qp, WHY_DISCONNECTED));
	return true;
}

/* Sends at most one segment or train. Says whether it got anywhere. */
static bool step(struct rdmap *rdmap)
{
	if (!rdmap->qp || rdmap->retry.pending || rdmap->stream_full)
		return false;
	if (rdmap->terminating) {
		terminate(rdmap);
		return true;
	}
	if (rdmap->refused || (rdmap->activity == SENDING_NOTHING && !start_message(rdmap)))
		return false;
	if (rdmap->activity != SENDING_NOTHING && link_in_use(&rdmap->qp->nic->port) &&
	    rdmap->stream->link_has_room && !rdmap->stream->link_has_room(rdmap))
		return false;

	if (rdmap->activity == SENDING_RESPONSE)
		send_response(rdmap);
	else if (rdmap->activity == SENDING_REQUEST && request_is_read(&rdmap->request))
		send_read_request(rdmap);
	else if (rdmap->activity == SENDING_REQUEST)
		return send_data(rdmap);
	return true;
}

bool rdmap_transmit(struct rdmap *rdmap)
{
	int steps = 0;

	rdmap->bytes_this_turn = 0;
	while (steps < STEPS_PER_TURN && rdmap->bytes_this_turn < BYTES_PER_TURN && step(rdmap))
		steps++;
	return steps != 0;
}
