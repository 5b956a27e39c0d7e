// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Checks DDP segments and places their data. It never sends: replies wait for the QP's turn. */
#include <stdlib.h>

#include "core/rq.h"
#include "core/translate.h"
#include "iwarp/rdmap.h"

/*
 * iWARP has no RNR: a send that finds no receive ends the connection. But we are
 * far quicker than an emulated guest, so the stream is first held back for a while.
 * A strict card does not do that.
 */
#define RECEIVE_GRACE (500 * MILLISECONDS)

bool rdmap_can_receive(struct rdmap *rdmap, const struct segment *segment)
{
	if (rdmap->terminating || rdmap->untagged.open || rdmap->qp->nic->strict ||
	    !opcode_is_send(segment_opcode(segment)) ||
	    rq_available(rdmap->qp, rq_own_target(rdmap->qp)))
		return true;
	if (!rdmap->starved_since) {
		rdmap->starved_since = clock_now();
		count(&rdmap->qp->counters->out_of_buffer, 1);
		tell_trace(qp_event, rdmap->qp, TRACE_NO_RECEIVE, 0);
	}
	return clock_now() - rdmap->starved_since >= RECEIVE_GRACE;
}

static struct inbound_message *message_of(struct rdmap *rdmap, const struct segment *segment)
{
	return opcode_is_tagged(segment_opcode(segment)) ? &rdmap->tagged : &rdmap->untagged;
}

/* The room for the rest of a message is checked with its first segment. */
static struct fragment fragment_of(struct inbound_message *message, const struct segment *segment)
{
	return (struct fragment){ &segment->payload, &message->carry,
				  message->open ? 0 : segment->remaining,
				  segment_is_last(segment) };
}

static inline bool place_write(struct rdmap *rdmap, uint32_t stag, uint64_t offset,
			       struct fragment fragment)
{
	struct result result = place_remote(qp_key_user(rdmap->qp, QPRNIC_ACCESS_REMOTE_WRITE),
					    stag, offset, 0, &fragment);

	return !result.outcome || rdmap_refuse_key(rdmap, result, true);
}

static bool receive_write(struct rdmap *rdmap, const struct segment *segment)
{
	uint32_t stag = be32toh(segment->header.tagged.stag);
	uint64_t offset = be64toh(segment->header.tagged.offset);
	struct inbound_message *write = &rdmap->tagged;

	/* Each segment says where it goes, which need not be where the one before ended. */
	if (write->carry.length && (stag != write->stag || offset != write->end) &&
	    !place_write(rdmap, write->stag, write->end,
			 (struct fragment){ &no_pieces, &write->carry, 0, true }))
		return false;
	write->stag = stag;
	write->end = offset + segment->payload.length;
	return place_write(rdmap, stag, offset, fragment_of(write, segment));
}

static bool receive_read_request(struct rdmap *rdmap, const struct segment *segment)
{
	const struct rdmap_read_request *request = &segment->header.untagged.read;
	struct inbound_read read = {
		.sink_stag = be32toh(request->sink_stag),
		.sink_offset = be64toh(request->sink_offset),
		.source_stag = be32toh(request->source_stag),
		.source_offset = be64toh(request->source_offset),
		.size = be32toh(request->size),
	};
	uint32_t owed = rdmap->responses_queued - rdmap->responses_done;
	struct qp *qp = rdmap->qp;
	struct result result;

	if (!segment_is_last(segment) || segment->payload.length || read.size > QPRNIC_MAX_MESSAGE)
		return rdmap_refuse(
			rdmap, TERMINATE_TOO_LONG,
			qp_observe(qp, WHY_BAD_READ_REQUEST, { read.size, QPRNIC_MAX_MESSAGE }));
	if (owed >= qp->ird)
		return rdmap_refuse(rdmap, TERMINATE_INVALID_MSN,
				    qp_observe(qp, WHY_TOO_MANY_READS, { owed + 1, qp->ird }));
	result = translate_remote(qp_key_user(qp, QPRNIC_ACCESS_REMOTE_READ), read.source_stag,
				  read.source_offset, read.size, 0, NULL);
	if (result.outcome)
		return rdmap_refuse_key(rdmap, result, false);
	if (!rdmap->responses)
		rdmap->responses = malloc(QPRNIC_MAX_READS * sizeof(read));
	if (!rdmap->responses)
		return rdmap_refuse(rdmap, TERMINATE_LOCAL_CATASTROPHE,
				    qp_observe(qp, WHY_NO_MEMORY_FOR_RESPONSE));
	rdmap->responses[rdmap->responses_queued++ % QPRNIC_MAX_READS] = read;
	task_wake(&qp->task);
	return true;
}

static bool response_fits(const struct rdmap *rdmap, const struct segment *segment,
			  const struct sgl *sgl)
{
	const struct ddp_tagged *header = &segment->header.tagged;
	uint64_t end = rdmap->tagged.received + segment->payload.length;
	struct qprnic_sge sink = read_sink(sgl);

	if (segment_is_last(segment) ? end != sgl->length : end > sgl->length)
		return false;
	return !segment->payload.length ||
	       (be32toh(header->stag) == sink.key &&
		be64toh(header->offset) == sink.addr + rdmap->tagged.received);
}

/* The oldest WQE is the read that is being answered. */
static struct result place_response(struct rdmap *rdmap, const struct segment *segment)
{
	struct fragment fragment = fragment_of(&rdmap->tagged, segment);
	uint32_t received = rdmap->tagged.received;
	struct qp *qp = rdmap->qp;
	struct send_request read;
	struct qprnic_sge sink;
	struct result result;

	if (sq_fetch(qp, qp->sq.index, &read).outcome || !request_is_read(&read))
		return sq_wqe_changed(qp);
	sink = read_sink(&read.sgl);
	if (!response_fits(rdmap, segment, &read.sgl))
		return failed(QPRNIC_WC_BAD_RESPONSE, qp_observe(qp, WHY_RESPONSE_MISPLACED,
								 { read.sgl.length - received,
								   sink.key, sink.addr + received },
								 .segment = segment));
	result = place_in_sgl(qp_key_user(qp, QPRNIC_ACCESS_LOCAL_WRITE), &read.sgl, received,
			      &fragment);
	if (!result.outcome && segment_is_last(segment) && read.wqe.opcode == QPRNIC_WQE_READ_INV)
		return sq_invalidate(qp, sink.key);
	return result;
}

static bool receive_read_response(struct rdmap *rdmap, const struct segment *segment)
{
	struct result result;

	if (rdmap->reads_done == rdmap->reads_issued)
		return rdmap_refuse(rdmap, TERMINATE_UNEXPECTED_OPCODE,
				    qp_observe(rdmap->qp, WHY_UNASKED_RESPONSE));
	result = place_response(rdmap, segment);
	if (result.outcome) {
		rdmap_fail(rdmap, result);
		return false;
	}
	if (segment_is_last(segment)) {
		rdmap->reads_done++;
		rdmap_retire(rdmap);
		task_wake(&rdmap->qp->task);
	}
	return true;
}

static bool receive_send(struct rdmap *rdmap, const struct segment *segment)
{
	enum rdmap_opcode opcode = segment_opcode(segment);
	struct fragment fragment = fragment_of(&rdmap->untagged, segment);
	bool counted_as_starved = rdmap->starved_since;
	struct qprnic_cqe cqe = {};
	struct qp *qp = rdmap->qp;
	struct result result;

	rdmap->starved_since = 0;
	if (opcode == RDMAP_SEND_INV || opcode == RDMAP_SEND_SE_INV) {
		cqe.flags = QPRNIC_CQE_INVALIDATED;
		cqe.key = be32toh(segment->header.untagged.invalidate_stag);
	}
	if (opcode == RDMAP_SEND_SE || opcode == RDMAP_SEND_SE_INV)
		cqe.flags |= QPRNIC_CQE_SOLICITED;
	result = rq_receive(qp_key_user(qp, QPRNIC_ACCESS_REMOTE), &fragment, &cqe);
	if (!result.outcome)
		return true;

	/* iWARP has no on-demand paging, so only a receive can be missing. */
	if (result.outcome == NOT_YET) {
		count(&qp->counters->out_of_buffer, !counted_as_starved);
		if (!counted_as_starved)
			tell_trace(qp_event, qp, TRACE_NO_RECEIVE, 0);
		return rdmap_refuse(rdmap, TERMINATE_NO_BUFFER, result.reason);
	}
	if (result.status == QPRNIC_WC_MEMORY_MANAGEMENT) {
		count(&qp->counters->resp_remote_access_errors, 1);
		return rdmap_refuse(rdmap, TERMINATE_CANNOT_INVALIDATE, result.reason);
	}
	rq_complete_error(qp, result.status, result.reason);
	return rdmap_refuse(rdmap,
			    result.status == QPRNIC_WC_LOCAL_LENGTH ? TERMINATE_TOO_LONG :
								      TERMINATE_LOCAL_CATASTROPHE,
			    result.reason);
}

static enum qprnic_wc_status status_for(enum terminate_code code)
{
	if (code == TERMINATE_NO_BUFFER)
		return QPRNIC_WC_RNR_EXCEEDED;
	if (code == TERMINATE_UNEXPECTED_OPCODE)
		return QPRNIC_WC_REMOTE_INVALID;
	switch (code & TERMINATE_TYPE_MASK) {
	case TERMINATE_PROTECTION:
	case TERMINATE_TAGGED:
		return QPRNIC_WC_REMOTE_ACCESS;
	case TERMINATE_UNTAGGED:
		return QPRNIC_WC_REMOTE_INVALID;
	default:
		return QPRNIC_WC_REMOTE_OPERATION;
	}
}

/* @code also tells the observers which field it is. */
static inline bool check_field(struct rdmap *rdmap, enum terminate_code code, uint32_t value,
			       uint32_t due)
{
	return value == due ||
	       rdmap_refuse(rdmap, code,
			    qp_observe(rdmap->qp, WHY_SEGMENT_FIELD, { code, value, due }));
}

static bool check_header(struct rdmap *rdmap, const struct segment *segment)
{
	const struct inbound_message *message = message_of(rdmap, segment);
	const struct segment_header *header = &segment->header;
	enum rdmap_opcode opcode = segment_opcode(segment);
	bool tagged = header->ddp_control & DDP_TAGGED;

	if (!check_field(rdmap, tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION,
			 header->ddp_control & DDP_VERSION_MASK, DDP_VERSION) ||
	    !check_field(rdmap, TERMINATE_RDMAP_VERSION, header->rdmap_control / RDMAP_VERSION, 1))
		return false;
	if (opcode > RDMAP_TERMINATE || tagged != opcode_is_tagged(opcode))
		return rdmap_refuse(rdmap, TERMINATE_UNEXPECTED_OPCODE,
				    qp_observe(rdmap->qp, WHY_SEGMENT_OPCODE, .segment = segment));
	if (message->open &&
	    !check_field(rdmap, TERMINATE_UNEXPECTED_OPCODE, opcode, message->opcode))
		return false;
	return tagged || (check_field(rdmap, TERMINATE_INVALID_QUEUE,
				      be32toh(header->untagged.queue), opcode_queue(opcode)) &&
			  check_field(rdmap, TERMINATE_INVALID_MSN, be32toh(header->untagged.msn),
				      rdmap->receive_msn[opcode_queue(opcode)]) &&
			  check_field(rdmap, TERMINATE_INVALID_OFFSET,
				      be32toh(header->untagged.offset), message->received));
}

bool rdmap_check_header(struct rdmap *rdmap, const struct segment *segment)
{
	if (check_header(rdmap, segment))
		return true;
	count(&rdmap->qp->counters->mpa_stream_errors, 1);
	return false;
}

static bool dispatch(struct rdmap *rdmap, const struct segment *segment)
{
	switch (segment_opcode(segment)) {
	case RDMAP_WRITE:
		return receive_write(rdmap, segment);
	case RDMAP_READ_REQUEST:
		return receive_read_request(rdmap, segment);
	case RDMAP_READ_RESPONSE:
		return receive_read_response(rdmap, segment);
	default:
		return receive_send(rdmap, segment);
	}
}

/* A peer that is about to terminate drops its own write half-way to answer our reads. */
static void drop_interrupted_write(struct rdmap *rdmap, enum rdmap_opcode opcode)
{
	if (rdmap->refused && opcode == RDMAP_READ_RESPONSE && rdmap->tagged.opcode == RDMAP_WRITE)
		rdmap->tagged = (struct inbound_message){};
}

bool rdmap_receive(struct rdmap *rdmap, const struct segment *segment)
{
	struct inbound_message *message = message_of(rdmap, segment);
	enum rdmap_opcode opcode = segment_opcode(segment);

	count_segment(rdmap->qp, QPRNIC_RX, segment);
	if (opcode == RDMAP_TERMINATE) {
		enum terminate_code code = be16toh(segment->header.untagged.terminate.code);

		rdmap_abort(rdmap, failed(status_for(code),
					  qp_observe(rdmap->qp, WHY_TERMINATED, { code })));
		return true;
	}
	drop_interrupted_write(rdmap, opcode);
	if (!message->open)
		count_message(rdmap, QPRNIC_RX, opcode);
	if (rdmap->terminating)
		return false;
	if (!rdmap_check_header(rdmap, segment) || !dispatch(rdmap, segment)) {
		rdmap->offender.length = htobe16(segment->extra_segments ? rdmap->max_segment :
									   segment_length(segment));
		rdmap->offender.header = segment->header;
		return false;
	}

	qp_count_useful(rdmap->qp, QPRNIC_RX, segment->payload.length);
	if (segment_is_last(segment) && opcode != RDMAP_READ_RESPONSE)
		tell_trace(arrival, rdmap->qp, rdmap->requests[QPRNIC_RX] - 1, NULL);
	message->open = !segment_is_last(segment);
	message->opcode = opcode;
	message->received = message->open ? message->received + segment->payload.length : 0;
	if (!message->open && !opcode_is_tagged(opcode))
		rdmap->receive_msn[opcode_queue(opcode)]++;
	return true;
}
