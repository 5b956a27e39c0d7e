// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/rdmap.h"

#include <stdlib.h>

#include "base/util.h"
#include "core/qp_journal.h"
#include "iwarp/receipts.h"

static void retry_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct rdmap, retry)->qp;

	count(&qp->counters->recoverable_errors, 1);
	task_wake(&qp->task);
}

void rdmap_start(struct rdmap *rdmap, const struct stream_ops *stream, struct qp *qp,
		 uint32_t max_segment)
{
	*rdmap = (struct rdmap){
		.stream = stream,
		.qp = qp,
		.max_segment = max_segment,
		.sq_next = qp->sq.index,
		.send_msn = { 1, 1, 1 },
		.receive_msn = { 1, 1, 1 },
		.retry.expired = retry_expired,
	};
	qp_set_state(qp, QPRNIC_QP_RTS);
	task_wake(&qp->task);
}

void rdmap_stop(struct rdmap *rdmap)
{
	timer_cancel(&rdmap->retry);
	free(rdmap->responses);
	rdmap->responses = NULL;
	rdmap->qp = NULL;
}

void rdmap_resume(struct rdmap *rdmap)
{
	if (rdmap->qp && rdmap->stream_full)
		task_wake(&rdmap->qp->task);
	rdmap->stream_full = false;
}

void rdmap_retire(struct rdmap *rdmap)
{
	const struct awaited_receipt *awaited =
		rdmap->receipts ? receipts_oldest(rdmap->receipts) : NULL;
	uint32_t end = rdmap->reads_done == rdmap->reads_issued ?
			       rdmap->sq_next :
			       rdmap->reads[rdmap->reads_done % QPRNIC_MAX_READS];

	while (rdmap->qp->sq.index != end && !(awaited && rdmap->qp->sq.index == awaited->sq_index))
		sq_complete(rdmap->qp, QPRNIC_WC_SUCCESS);
}

static void close_and_report(struct rdmap *rdmap, struct qp *qp, enum qprnic_wc_status status,
			     struct cause cause)
{
	/* Whoever sees the completion must find the QP in the error state. */
	rdmap->stream->close(rdmap, QPRNIC_CLOSE_RESET, cause);
	if (ring_posted(&qp->sq)) {
		sq_complete(qp, qp_blame(qp, status, cause));
	} else {
		qp_report(qp, cause, "lost its connection, with a fatal event");
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
	}
}

void rdmap_abort(struct rdmap *rdmap, enum qprnic_wc_status status, struct cause cause)
{
	close_and_report(rdmap, rdmap->qp, status, cause);
}

static void record_failure(struct rdmap *rdmap, struct cause own, struct cause for_peer)
{
	struct rdmap *far = rdmap->stream->far_end(rdmap);

	rdmap->failure = own;
	if (far)
		far->far_failure = for_peer;
}

struct cause rdmap_far_failure(const struct rdmap *rdmap, struct cause otherwise)
{
	return rdmap->far_failure.reason ? rdmap->far_failure : otherwise;
}

void rdmap_send_terminate(struct rdmap *rdmap, enum terminate_cause cause, struct cause failure)
{
	struct segment segment;

	record_failure(rdmap, failure, qp_failed_cause(rdmap->qp, failure));
	if (!rdmap->stream->is_open(rdmap))
		return;
	segment_init(&segment, RDMAP_TERMINATE, rdmap->send_msn[DDP_QUEUE_TERMINATE], 0);
	segment.header.untagged.terminate.cause = htobe16(cause);
	count_segment(rdmap->qp, QPRNIC_TX, &segment);
	rdmap->stream->send(rdmap, &segment);
}

void rdmap_fail(struct rdmap *rdmap, enum qprnic_wc_status status)
{
	struct qp *qp = rdmap->qp;
	struct cause cause = qp->cause;

	rdmap_send_terminate(rdmap,
			     status == QPRNIC_WC_BAD_RESPONSE ? TERMINATE_STREAM_CATASTROPHE :
								TERMINATE_LOCAL_CATASTROPHE,
			     cause);
	close_and_report(rdmap, qp, status, cause);
}

bool rdmap_refuse(struct rdmap *rdmap, enum terminate_cause cause, struct cause failure)
{
	struct journal_entry *entry = qp_report(rdmap->qp, failure, "refused a request from %s",
						rdmap->stream->describe_peer(rdmap).text);

	if (failure.reason == QPRNIC_REASON_NO_RECEIVE)
		qp_mark_finding(rdmap->qp, entry);
	record_failure(rdmap, failure, failure);
	rdmap->terminating = true;
	rdmap->cause = cause;
	task_wake(&rdmap->qp->task);
	return false;
}

bool rdmap_refuse_packet(struct rdmap *rdmap, enum terminate_cause cause, const char *format, ...)
{
	struct phrase mistake;
	va_list arguments;

	va_start(arguments, format);
	mistake = phrase_from(format, arguments);
	va_end(arguments);
	return rdmap_refuse(rdmap, cause, cause_new(QPRNIC_REASON_BAD_PACKET, "%s", mistake.text));
}

bool rdmap_refuse_key(struct rdmap *rdmap, enum key_verdict verdict, bool tagged)
{
	/* DDP checks the keys of tagged segments; RDMAP the others, and all access rights. */
	static const enum terminate_cause causes[][2] = {
		[KEY_INVALID] = { TERMINATE_INVALID_STAG, TERMINATE_TAGGED_INVALID_STAG },
		[KEY_OTHER_PD] = { TERMINATE_FOREIGN_STAG, TERMINATE_TAGGED_FOREIGN_STAG },
		[KEY_NO_RIGHT] = { TERMINATE_ACCESS_RIGHTS, TERMINATE_ACCESS_RIGHTS },
		[KEY_OUT_OF_BOUNDS] = { TERMINATE_BOUNDS, TERMINATE_TAGGED_BOUNDS },
		[KEY_QP_NO_RIGHT] = { TERMINATE_UNEXPECTED_OPCODE, TERMINATE_UNEXPECTED_OPCODE },
	};

	count(&rdmap->qp->counters->resp_remote_access_errors, 1);
	return rdmap_refuse(rdmap, causes[verdict][tagged], rdmap->qp->cause);
}
