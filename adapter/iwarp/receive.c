// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Checks DDP segments and places their data. It never sends: replies wait for the QP's turn. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/qp_journal.h"
#include "core/rq.h"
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
	}
	return clock_now() - rdmap->starved_since >= RECEIVE_GRACE;
}

static struct inbound_message *message_of(struct rdmap *rdmap, const struct segment *segment)
{
	return opcode_is_tagged(segment_opcode(segment)) ? &rdmap->tagged : &rdmap->untagged;
}

/* The first segment vouches for the rest of its message. */
static struct fragment fragment_of(struct inbound_message *message, const struct segment *segment)
{
	return (struct fragment){ &segment->payload, &message->carry,
				  message->open ? 0 : segment->remaining,
				  segment_is_last(segment) };
}

static bool place_write(struct rdmap *rdmap, uint32_t stag, uint64_t offset,
			struct fragment fragment)
{
	enum key_verdict verdict = qp_place_remote(rdmap->qp, stag, offset, &fragment);

	return !verdict || rdmap_refuse_key(rdmap, verdict, true);
}

static bool receive_write(struct rdmap *rdmap, const struct segment *segment)
{
	static const struct pieces nothing;
	uint32_t stag = be32toh(segment->header.tagged.stag);
	uint64_t offset = be64toh(segment->header.tagged.offset);
	struct inbound_message *write = &rdmap->tagged;

	/* Each segment says where it goes, which need not be where the one before ended. */
	if (write->carry.length && (stag != write->stag || offset != write->end) &&
	    !place_write(rdmap, write->stag, write->end,
			 (struct fragment){ &nothing, &write->carry, 0, true }))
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
	struct qp *qp = rdmap->qp;
	enum key_verdict verdict;

	if (!segment_is_last(segment) || segment->payload.length || read.size > QPRNIC_MAX_MESSAGE)
		return rdmap_refuse_packet(rdmap, TERMINATE_TOO_LONG,
					   "a read request for %u bytes has a payload, is cut in "
					   "segments, or is past the limit of %d",
					   read.size, QPRNIC_MAX_MESSAGE);
	if (rdmap->responses_queued - rdmap->responses_done >= qp->ird)
		return rdmap_refuse(rdmap, TERMINATE_INVALID_MSN,
				    qp_read_depth_cause(qp, rdmap->responses_queued -
								    rdmap->responses_done + 1));
	verdict = qp_map_remote(qp, QPRNIC_ACCESS_REMOTE_READ, read.source_stag, read.source_offset,
				read.size, NULL);
	if (verdict)
		return rdmap_refuse_key(rdmap, verdict, false);
	if (!rdmap->responses)
		rdmap->responses = malloc(QPRNIC_MAX_READS * sizeof(read));
	if (!rdmap->responses)
		return rdmap_refuse(rdmap, TERMINATE_LOCAL_CATASTROPHE,
				    cause_new(QPRNIC_REASON_OUT_OF_MEMORY,
					      "qprnicd has no room for the response"));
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

static struct cause misfit_cause(const struct rdmap *rdmap, const struct segment *segment,
				 const struct sgl *sgl)
{
	const struct ddp_tagged *header = &segment->header.tagged;

	return cause_new(QPRNIC_REASON_BAD_PACKET,
			 "the response brings %zu%s bytes for key %#x at %#" PRIx64 ", and %" PRIu64
			 " are due for key %#x at %#" PRIx64,
			 segment->payload.length, segment_is_last(segment) ? " last" : "",
			 be32toh(header->stag), be64toh(header->offset),
			 sgl->length - rdmap->tagged.received, read_sink(sgl).key,
			 (uint64_t)read_sink(sgl).addr + rdmap->tagged.received);
}

/* The oldest WQE is the read that is being answered. */
static enum qprnic_wc_status place_response(struct rdmap *rdmap, const struct segment *segment)
{
	struct fragment fragment = fragment_of(&rdmap->tagged, segment);
	struct qp *qp = rdmap->qp;
	struct send_request read;

	if (sq_fetch(qp, qp->sq.index, &read) || !request_is_read(&read))
		return sq_blame_change(qp);
	if (!response_fits(rdmap, segment, &read.sgl))
		return qp_blame(qp, QPRNIC_WC_BAD_RESPONSE,
				misfit_cause(rdmap, segment, &read.sgl));
	if (!sgl_place(&read.sgl, qp_key_user(qp, QPRNIC_ACCESS_LOCAL_WRITE),
		       rdmap->tagged.received, &fragment, &qp->cause))
		return QPRNIC_WC_LOCAL_PROTECTION;
	if (segment_is_last(segment) && read.wqe.opcode == QPRNIC_WQE_READ_INV)
		return sq_invalidate(qp, read_sink(&read.sgl).key);
	return QPRNIC_WC_SUCCESS;
}

static bool receive_read_response(struct rdmap *rdmap, const struct segment *segment)
{
	enum qprnic_wc_status status;

	if (rdmap->reads_done == rdmap->reads_issued)
		return rdmap_refuse_packet(rdmap, TERMINATE_UNEXPECTED_OPCODE,
					   "a read response came, and no read is outstanding");
	status = place_response(rdmap, segment);
	if (status) {
		rdmap_fail(rdmap, status);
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
	bool invalidates = opcode == RDMAP_SEND_INV || opcode == RDMAP_SEND_SE_INV;
	uint32_t stag = be32toh(segment->header.untagged.invalidate_stag);
	struct fragment fragment = fragment_of(&rdmap->untagged, segment);
	bool counted_as_starved = rdmap->starved_since;
	struct qprnic_cqe cqe = {};
	struct qp *qp = rdmap->qp;

	rdmap->starved_since = 0;
	if (invalidates && qp_may_invalidate(qp, QPRNIC_ACCESS_REMOTE, stag)) {
		count(&qp->counters->resp_remote_access_errors, 1);
		return rdmap_refuse(rdmap, TERMINATE_CANNOT_INVALIDATE, qp->cause);
	}
	if (!rdmap->untagged.open && !rq_take(qp, rq_own_target(qp))) {
		count(&qp->counters->out_of_buffer, !counted_as_starved);
		return rdmap_refuse(rdmap, TERMINATE_NO_BUFFER,
				    rq_missing_cause(qp, rq_own_target(qp)));
	}
	cqe.status = rq_place(qp, &fragment);
	if (cqe.status) {
		rq_complete(qp, &cqe);
		return rdmap_refuse(rdmap,
				    cqe.status == QPRNIC_WC_LOCAL_LENGTH ?
					    TERMINATE_TOO_LONG :
					    TERMINATE_LOCAL_CATASTROPHE,
				    qp->cause);
	}
	if (!segment_is_last(segment))
		return true;

	if (invalidates) {
		key_invalidate(qp->nic, stag);
		cqe.flags |= QPRNIC_CQE_INVALIDATED;
		cqe.key = stag;
	}
	if (opcode == RDMAP_SEND_SE || opcode == RDMAP_SEND_SE_INV)
		cqe.flags |= QPRNIC_CQE_SOLICITED;
	rq_complete(qp, &cqe);
	return true;
}

static enum qprnic_wc_status status_for(enum terminate_cause cause)
{
	if (cause == TERMINATE_NO_BUFFER)
		return QPRNIC_WC_RNR_EXCEEDED;
	if (cause == TERMINATE_UNEXPECTED_OPCODE)
		return QPRNIC_WC_REMOTE_INVALID;
	switch (cause & TERMINATE_TYPE_MASK) {
	case TERMINATE_PROTECTION:
	case TERMINATE_TAGGED:
		return QPRNIC_WC_REMOTE_ACCESS;
	case TERMINATE_UNTAGGED:
		return QPRNIC_WC_REMOTE_INVALID;
	default:
		return QPRNIC_WC_REMOTE_OPERATION;
	}
}

static void receive_terminate(struct rdmap *rdmap, enum terminate_cause code)
{
	struct cause cause = cause_new(
		code == TERMINATE_NO_BUFFER ? QPRNIC_REASON_NO_RECEIVE : QPRNIC_REASON_UNKNOWN_PEER,
		"%s sent a Terminate of layer %u, type %u and code %#x, and no more is known here",
		rdmap->stream->describe_peer(rdmap).text, code >> 12, code >> 8 & 0xf, code & 0xff);

	rdmap_abort(rdmap, status_for(code), rdmap_far_failure(rdmap, cause));
}

static bool check_field(struct rdmap *rdmap, enum terminate_cause cause, const char *name,
			uint32_t value, uint32_t due)
{
	return value == due ||
	       rdmap_refuse_packet(rdmap, cause, "a segment has the %s %u, and %u is due", name,
				   value, due);
}

static bool check_header(struct rdmap *rdmap, const struct segment *segment)
{
	const struct inbound_message *message = message_of(rdmap, segment);
	const struct segment_header *header = &segment->header;
	enum rdmap_opcode opcode = segment_opcode(segment);
	bool tagged = header->ddp_control & DDP_TAGGED;

	if (!check_field(rdmap, tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION,
			 "DDP version", header->ddp_control & DDP_VERSION_MASK, DDP_VERSION) ||
	    !check_field(rdmap, TERMINATE_RDMAP_VERSION, "RDMAP version",
			 header->rdmap_control / RDMAP_VERSION, 1))
		return false;
	if (opcode > RDMAP_TERMINATE || tagged != opcode_is_tagged(opcode))
		return rdmap_refuse_packet(rdmap, TERMINATE_UNEXPECTED_OPCODE,
					   "no %s segment has the opcode %u",
					   tagged ? "tagged" : "untagged", opcode);
	if (message->open &&
	    !check_field(rdmap, TERMINATE_UNEXPECTED_OPCODE, "opcode", opcode, message->opcode))
		return false;
	return tagged ||
	       (check_field(rdmap, TERMINATE_INVALID_QUEUE, "queue number",
			    be32toh(header->untagged.queue), opcode_queue(opcode)) &&
		check_field(rdmap, TERMINATE_INVALID_MSN, "MSN", be32toh(header->untagged.msn),
			    rdmap->receive_msn[opcode_queue(opcode)]) &&
		check_field(rdmap, TERMINATE_INVALID_OFFSET, "offset",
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
		receive_terminate(rdmap, be16toh(segment->header.untagged.terminate.cause));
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

	message->open = !segment_is_last(segment);
	message->opcode = opcode;
	message->received = message->open ? message->received + segment->payload.length : 0;
	if (!message->open && !opcode_is_tagged(opcode))
		rdmap->receive_msn[opcode_queue(opcode)]++;
	return true;
}
