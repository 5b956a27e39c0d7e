// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/qp_journal.h"

#include <inttypes.h>

#include "base/util.h"

static const char *const opcode_names[QPRNIC_WQE_OPCODES] = {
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

/* What ibv_wc_status_str() says, since that is what the program has printed. */
static const char *const status_names[] = {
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
	return (struct journal_subject){ qp->number, qp->process->owner, qp->epoch };
}

struct phrase phrase_qp(const struct qp *qp)
{
	return phrase_subject(&qp->nic->port.journal, subject_of(qp));
}

static struct phrase with_wr_id(const char *name, const struct qp *qp, uint64_t wr_id)
{
	/* The kernel's wr_ids are pointers into its memory, which a log must not show. */
	if (qp->flags & QPRNIC_QP_PRIVILEGED)
		return phrase_of("%s", name);
	/* Most large ones are pointers. */
	return phrase_of(wr_id > UINT32_MAX ? "%s, wr_id %#" PRIx64 "," : "%s, wr_id %" PRIu64 ",",
			 name, wr_id);
}

struct phrase phrase_request(const struct qp *qp, uint32_t index)
{
	const void *entry = ring_entry(&qp->sq, index);
	struct qprnic_send_wqe wqe;

	if (!entry)
		return phrase_of("a request");
	memcpy(&wqe, entry, sizeof(wqe));
	return with_wr_id(wqe.opcode < QPRNIC_WQE_OPCODES ? opcode_names[wqe.opcode] : "a request",
			  qp, wqe.wr_id);
}

struct cause qp_read_depth_cause(const struct qp *qp, uint32_t outstanding)
{
	return cause_new(
		QPRNIC_REASON_READ_DEPTH,
		"%u reads or atomics are outstanding, and the max_dest_rd_atomic of %s is %u",
		outstanding, phrase_qp(qp).text, qp->ird);
}

struct cause qp_disconnected_cause(const struct qp *qp)
{
	return cause_new(QPRNIC_REASON_DISCONNECTED, "%s has disconnected", phrase_qp(qp).text);
}

struct cause qp_failed_cause(const struct qp *qp, struct cause failure)
{
	return cause_after(failure, QPRNIC_REASON_PEER_FAILED, "%s ended the connection after",
			   phrase_qp(qp).text);
}

void qp_mark_finding(const struct qp *qp, struct journal_entry *entry)
{
	if (qp->nic->strict)
		journal_mark_finding(&qp->nic->port.journal, entry);
}

struct journal_entry *qp_report(const struct qp *qp, struct cause cause, const char *format, ...)
{
	struct journal_entry *entry;
	va_list arguments;

	va_start(arguments, format);
	entry = journal_add_from(&qp->nic->port.journal, subject_of(qp), cause, format, arguments);
	va_end(arguments);
	if (cause.reason >= QPRNIC_REASON_BUFFER_CHANGED &&
	    cause.reason <= QPRNIC_REASON_STALE_REGISTRATION)
		qp_mark_finding(qp, entry);
	return entry;
}

/* Every orderly end flushes receives, and the kernel's drain a send. A program's send is lost. */
static bool flush_is_news(const struct qp *qp, enum qprnic_cqe_kind kind)
{
	return !cause_is_orderly(qp->failure) ||
	       (qp->failure.reason == QPRNIC_REASON_DISCONNECTED && kind == QPRNIC_CQE_SEND &&
		!(qp->flags & QPRNIC_QP_PRIVILEGED));
}

static struct phrase phrase_completion(const struct qp *qp, enum qprnic_cqe_kind kind)
{
	if (kind == QPRNIC_CQE_SEND)
		return phrase_request(qp, qp->sq.index);
	return with_wr_id("receive", qp, qp->receive.wr_id);
}

uint8_t qp_report_completion(const struct qp *qp, enum qprnic_cqe_kind kind,
			     enum qprnic_wc_status status)
{
	struct cause cause = status == QPRNIC_WC_FLUSHED ? qp->failure : qp->cause;

	if (status != QPRNIC_WC_FLUSHED)
		qp_report(qp, cause, "%s failed: %s", phrase_completion(qp, kind).text,
			  status_names[status]);
	else if (flush_is_news(qp, kind))
		qp_report(qp, qp->flush_cause, "%s was flushed", phrase_completion(qp, kind).text);
	return cause.vendor_err;
}
