// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/qps.h"

#include <inttypes.h>
#include <stdio.h>

#include "observers/wording.h"

const char *const wqe_opcode_names[QPRNIC_WQE_OPCODES] = {
	[QPRNIC_WQE_SEND] = "send",
	[QPRNIC_WQE_SEND_INV] = "send with invalidate",
	[QPRNIC_WQE_WRITE] = "write",
	[QPRNIC_WQE_READ] = "read",
	[QPRNIC_WQE_READ_INV] = "read with invalidate",
	[QPRNIC_WQE_LOCAL_INV] = "local invalidate",
	[QPRNIC_WQE_FAST_REG] = "fast registration",
	[QPRNIC_WQE_BIND] = "bind",
	[QPRNIC_WQE_SEND_IMM] = "send with immediate",
	[QPRNIC_WQE_WRITE_IMM] = "write with immediate",
	[QPRNIC_WQE_COMPARE_SWAP] = "compare and swap",
	[QPRNIC_WQE_FETCH_ADD] = "fetch and add",
	[QPRNIC_WQE_ATOMIC_WRITE] = "atomic write",
	[QPRNIC_WQE_FLUSH] = "flush",
};

const char *const wc_status_names[QPRNIC_WC_GENERAL + 1] = {
	[QPRNIC_WC_SUCCESS] = "success",
	[QPRNIC_WC_FLUSHED] = "Work Request Flushed Error",
	[QPRNIC_WC_LOCAL_LENGTH] = "local length error",
	[QPRNIC_WC_LOCAL_OPERATION] = "local QP operation error",
	[QPRNIC_WC_LOCAL_PROTECTION] = "local protection error",
	[QPRNIC_WC_MEMORY_MANAGEMENT] = "memory management operation error",
	[QPRNIC_WC_BAD_RESPONSE] = "bad response error",
	[QPRNIC_WC_LOCAL_ACCESS] = "local access error",
	[QPRNIC_WC_REMOTE_INVALID] = "remote invalid request error",
	[QPRNIC_WC_REMOTE_ACCESS] = "remote access error",
	[QPRNIC_WC_REMOTE_OPERATION] = "remote operation error",
	[QPRNIC_WC_RETRY_EXCEEDED] = "transport retry counter exceeded",
	[QPRNIC_WC_RNR_EXCEEDED] = "RNR retry counter exceeded",
	[QPRNIC_WC_FATAL] = "fatal error",
	[QPRNIC_WC_RESPONSE_TIMEOUT] = "response timeout error",
	[QPRNIC_WC_GENERAL] = "general error",
};

static struct journal_subject subject_of(const struct qp *qp)
{
	return (struct journal_subject){ qp->number, qp->process->owner, .topic = qp->epoch };
}

struct short_text qp_text(const struct qp *qp)
{
	return subject_text(&nic_records(qp->nic)->journal, subject_of(qp));
}

static struct short_text with_wr_id(const char *name, const struct qp *qp, uint64_t wr_id)
{
	/* The kernel's wr_ids are pointers into its memory, which a log must not show. */
	if (qp->flags & QPRNIC_QP_PRIVILEGED)
		return text_of("%s", name);
	/* Most large wr_ids are pointers, which read better in hexadecimal. */
	return text_of(wr_id > UINT32_MAX ? "%s, wr_id %#" PRIx64 "," : "%s, wr_id %" PRIu64 ",",
		       name, wr_id);
}

struct short_text request_text(const struct qp *qp, uint32_t index)
{
	const void *entry = ring_entry(&qp->sq, index);
	struct qprnic_send_wqe wqe;

	if (!entry)
		return text_of("a request");
	memcpy(&wqe, entry, sizeof(wqe));
	return with_wr_id(wqe.opcode < QPRNIC_WQE_OPCODES ? wqe_opcode_names[wqe.opcode] :
							    "a request",
			  qp, wqe.wr_id);
}

void mark_finding(const struct nic *nic, struct journal_entry *entry)
{
	if (!nic->strict || entry->expected)
		return;
	entry->finding = true;
	nic_records(nic)->journal.findings++;
}

void entry_set_sites(const struct nic *nic, struct journal_entry *entry, uint16_t called_at,
		     uint16_t made_at)
{
	const struct notes *notes = &nic_records(nic)->notes;

	if (entry->count > 1)
		return;
	snprintf(entry->called_at, sizeof(entry->called_at), "%s", site_text(notes, called_at));
	snprintf(entry->made_at, sizeof(entry->made_at), "%s", site_text(notes, made_at));
}

void entry_set_post(const struct qp *qp, struct journal_entry *entry)
{
	const struct qprnic_send_wqe *wqe = ring_entry(&qp->sq, qp->sq.index);

	if (wqe)
		entry_set_sites(qp->nic, entry, wqe->site, 0);
}

struct journal_entry *qp_journal(const struct qp *qp, struct reason reason, const char *format, ...)
{
	struct journal_entry *entry;
	va_list arguments;

	va_start(arguments, format);
	entry = journal_add_from(&nic_records(qp->nic)->journal, subject_of(qp), reason, format,
				 arguments);
	va_end(arguments);
	if (reason.number >= QPRNIC_REASON_BUFFER_CHANGED &&
	    reason.number <= QPRNIC_REASON_MISSING_FENCE)
		mark_finding(qp->nic, entry);
	return entry;
}

/*
 * Every orderly end flushes receives, and the kernel drains a QP by flushing a send. But a program
 * whose send is flushed by a disconnect has lost that data.
 */
static bool flush_is_unexpected(const struct qp *qp, bool is_send)
{
	return !reason_is_orderly(qp->failure) ||
	       (qp->failure.number == QPRNIC_REASON_DISCONNECTED && is_send &&
		!(qp->flags & QPRNIC_QP_PRIVILEGED));
}

static struct short_text completion_text(const struct qp *qp, bool is_send)
{
	return is_send ? request_text(qp, qp->sq.index) :
			 with_wr_id("receive", qp, qp->receive.wr_id);
}

static struct reason fail_completion(const struct facts *facts)
{
	const struct qp *qp = facts->qp;
	bool is_send = facts->kind == NOTE_SEND_FAILED;
	enum qprnic_wc_status status = facts->values[0];
	struct journal_entry *entry = NULL;

	if (status != QPRNIC_WC_FLUSHED)
		entry = qp_journal(qp, facts->reason, "%s failed: %s",
				   completion_text(qp, is_send).text, wc_status_names[status]);
	else if (flush_is_unexpected(qp, is_send))
		qp_journal(qp, qp->flush_reason, "%s was flushed",
			   completion_text(qp, is_send).text);
	if (entry && is_send)
		entry_set_post(qp, entry);
	return status == QPRNIC_WC_FLUSHED ? qp->failure : facts->reason;
}

static struct reason no_receive(const struct facts *facts)
{
	const struct qp *qp = facts->qp;
	uint32_t used = (facts->srq ? facts->srq->ring.index : qp->rq.index) - qp->rq_reset_index;

	if (!facts->srq && qp->rq_discarded)
		return reason_new(
			QPRNIC_REASON_NO_RECEIVE,
			"%s has no receive posted; a move to RESET discarded %u, and %u were "
			"used since",
			qp_text(qp).text, qp->rq_discarded, used);
	return reason_new(QPRNIC_REASON_NO_RECEIVE, "%s has no receive posted%s; %u were used %s",
			  qp_text(qp).text, facts->srq ? " in its SRQ" : "", used,
			  qp->rq_reset_index ? "since its move to RESET" : "so far");
}

/* The values are the message's length so far, and whether that is all of it. */
static struct reason receive_too_short(const struct facts *facts)
{
	const struct qp *qp = facts->qp;

	return reason_new(
		QPRNIC_REASON_RECEIVE_TOO_SHORT,
		"the receive of %s holds %" PRIu64 " bytes, and the message has %s%" PRIu64 "%s",
		qp_text(qp).text, qp->receive.sgl.length, facts->values[1] ? "" : "at least ",
		facts->values[0], qp->type == QPRNIC_QP_UD ? ", of which the GRH takes 40" : "");
}

static struct reason within_receive(const struct facts *facts)
{
	return reason_within(facts->reason, "in the receive of %s", qp_text(facts->qp).text);
}

static struct reason bad_ring(const struct facts *facts)
{
	const struct ring *ring = facts->ring;

	return reason_new(QPRNIC_REASON_BAD_RING,
			  "the %s queue's index is %u, and must be from %u to %u",
			  ring == &facts->qp->sq ? "send" : "receive", ring_read_host_index(ring),
			  ring->host_index, ring->index + qprnic_ring_depth(ring->shape));
}

static struct reason stopped_by_host(const struct facts *facts)
{
	uint32_t exiting_pid = facts->port->records->exiting_pid;
	struct short_text qp = qp_text(facts->qp);

	if (owner_has_exited(&facts->qp->process->owner, exiting_pid))
		return reason_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s stopped when process %u exited",
				  qp.text, exiting_pid);
	if (facts->kind == WHY_QP_MOVED_TO_ERROR)
		return reason_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s was moved to ERR", qp.text);
	return reason_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s was %s", qp.text,
			  facts->kind == WHY_QP_RESET ? "reset" : "destroyed");
}

static struct reason flushed(const struct facts *facts)
{
	struct reason first = facts->reason;

	/* When the peer ends a connection, the flushes are all that there is to see. */
	if (first.number == QPRNIC_REASON_PEER_ABORTED ||
	    first.number == QPRNIC_REASON_PEER_FAILED || reason_is_orderly(first))
		return first;
	return reason_after(first, QPRNIC_REASON_FLUSHED, "the first error was");
}

static struct reason overrun(const struct facts *facts)
{
	const struct cq *cq = facts->cq;

	if (ring_untaken(&cq->ring) >= cq->size)
		return reason_new(QPRNIC_REASON_CQ_OVERRUN,
				  "CQ %u holds %u completions, and none of them was polled",
				  cq->number, ring_untaken(&cq->ring));
	if (!ring_entry(&cq->ring, cq->ring.index))
		return reason_new(QPRNIC_REASON_BAD_DMA, "CQ %u is not in the guest's memory",
				  cq->number);
	return reason_new(QPRNIC_REASON_CQ_OVERRUN, "CQ %u has overrun before, and takes no more",
			  cq->number);
}

/* A QP that still works is about to fail for the lost completion, and gets its entry then. */
static void lose_completion(const struct facts *facts)
{
	if (facts->qp->state == QPRNIC_QP_ERROR)
		qp_journal(facts->qp, facts->reason, "lost a completion");
}

/* clang-format off */
const struct wording qp_wordings[FACT_KINDS] = {
	[WHY_SQ_OUTSIDE_MEMORY] = { REASON(BAD_DMA),
	  "the send queue is not in the guest's memory" },
	[WHY_WQE_OPCODE] = { REASON(BAD_WQE),
	  "the WQE has the opcode {0}, which this {type} QP refuses" },
	[WHY_WQE_FLAGS] = { REASON(BAD_WQE),
	  "the WQE has the flags {0}, which this {type} QP refuses" },
	[WHY_WQE_INLINE_LENGTH] = { REASON(BAD_WQE),
	  "the WQE has the inline length {0}, which this {type} QP refuses" },
	[WHY_WQE_SGE_COUNT] = { REASON(BAD_WQE),
	  "the WQE has the SGE count {0}, which this {type} QP refuses" },
	[WHY_WQE_CHANGED] = { REASON(BAD_WQE), "the WQE has changed since it was sent" },
	[WHY_SGES_SHRUNK] = { REASON(BAD_WQE), "its SGEs have shrunk since it began" },
	[WHY_PAYLOAD_LOST] = { REASON(CARD_FAILED),
	  "the card that sent the data lost its access to memory during the copy" },
	[WHY_KERNEL_ONLY] = { REASON(BAD_WQE), "only the kernel may post that" },
	[WHY_ATOMIC_LENGTH] = { REASON(BAD_ATOMIC), "its SGEs hold {0} bytes, and not 8" },
	[WHY_MESSAGE_TOO_LONG] = { REASON(TOO_LONG), "it has {0} bytes, and the limit is {1}" },
	[WHY_NO_READS_ALLOWED] = { REASON(READ_DEPTH),
	  "the connection allows no reads: its initiator_depth, or the peer's "
	  "responder_resources, is 0" },
	[WHY_TOO_MANY_READS] = { REASON(READ_DEPTH),
	  "{0} reads or atomics are outstanding, and the max_dest_rd_atomic of {qp} is {1}" },
	[WHY_NO_RECEIVE] = { .explain = no_receive },
	[WHY_RECEIVE_TOO_SHORT] = { .explain = receive_too_short },
	[WHY_RECEIVE_UNUSABLE] = { .explain = within_receive },
	[WHY_BAD_RING] = { .explain = bad_ring },
	[WHY_SRQ_DESTROYED] = { REASON(BAD_XRC_SRQ),
	  "{port} destroyed SRQ {0} while a message for it arrived" },
	[WHY_QP_RESET] = { .explain = stopped_by_host },
	[WHY_QP_DESTROYED] = { .explain = stopped_by_host },
	[WHY_QP_MOVED_TO_ERROR] = { .explain = stopped_by_host },
	[WHY_FLUSHED] = { .explain = flushed },
	[NOTE_SEND_FAILED] = { .explain = fail_completion },
	[NOTE_RECEIVE_FAILED] = { .explain = fail_completion },
	[NOTE_COMPLETION_LOST] = { .explain = overrun, .record = lose_completion },
	[NOTE_QP_BROKEN] = { .what = "failed, with a fatal event" },
	[NOTE_FOREIGN_DOORBELL] = { REASON(BAD_DOORBELL),
	  "it came through page {0}, and the QP's page is {1}", .what = "ignored a doorbell" },
};
/* clang-format on */
