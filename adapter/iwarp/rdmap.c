// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/rdmap.h"

#include <stdlib.h>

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
		sq_complete(rdmap->qp);
}

static void close_with_error(struct rdmap *rdmap, struct qp *qp, struct result failure)
{
	/* Whoever sees the completion must find the QP in the error state. */
	rdmap->stream->close(rdmap, QPRNIC_CLOSE_RESET, failure.reason);
	if (ring_posted(&qp->sq)) {
		sq_complete_error(qp, failure);
	} else {
		qp_observe(qp, NOTE_CONNECTION_LOST, .reason = failure.reason);
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
	}
}

void rdmap_abort(struct rdmap *rdmap, struct result failure)
{
	close_with_error(rdmap, rdmap->qp, failure);
}

void rdmap_send_terminate(struct rdmap *rdmap, enum terminate_code code, struct reason reason)
{
	struct segment segment;

	qp_observe(rdmap->qp, NOTE_TERMINATING, .reason = reason);
	if (!rdmap->stream->is_open(rdmap))
		return;
	segment_init(&segment, RDMAP_TERMINATE, rdmap->send_msn[DDP_QUEUE_TERMINATE], 0);
	segment.header.untagged.terminate.code = htobe16(code);
	count_segment(rdmap->qp, QPRNIC_TX, &segment);
	rdmap->stream->send(rdmap, &segment);
}

void rdmap_fail(struct rdmap *rdmap, struct result failure)
{
	bool peers_fault = failure.status == QPRNIC_WC_BAD_RESPONSE;
	struct qp *qp = rdmap->qp;

	rdmap_send_terminate(
		rdmap, peers_fault ? TERMINATE_STREAM_CATASTROPHE : TERMINATE_LOCAL_CATASTROPHE,
		failure.reason);
	close_with_error(rdmap, qp, failure);
}

bool rdmap_refuse(struct rdmap *rdmap, enum terminate_code code, struct reason reason)
{
	qp_observe(rdmap->qp, NOTE_SEGMENT_REFUSED, .reason = reason);
	rdmap->terminating = true;
	rdmap->code = code;
	task_wake(&rdmap->qp->task);
	return false;
}

bool rdmap_refuse_key(struct rdmap *rdmap, struct result translation, bool tagged)
{
	/* DDP checks the keys of tagged segments; RDMAP the others, and all access rights. */
	static const enum terminate_code codes[][2] = {
		[KEY_INVALID] = { TERMINATE_INVALID_STAG, TERMINATE_TAGGED_INVALID_STAG },
		[KEY_OTHER_PD] = { TERMINATE_FOREIGN_STAG, TERMINATE_TAGGED_FOREIGN_STAG },
		[KEY_NO_RIGHT] = { TERMINATE_ACCESS_RIGHTS, TERMINATE_ACCESS_RIGHTS },
		[KEY_OUT_OF_BOUNDS] = { TERMINATE_BOUNDS, TERMINATE_TAGGED_BOUNDS },
		[KEY_QP_NO_RIGHT] = { TERMINATE_UNEXPECTED_OPCODE, TERMINATE_UNEXPECTED_OPCODE },
	};

	count(&rdmap->qp->counters->resp_remote_access_errors, 1);
	return rdmap_refuse(rdmap, codes[translation.verdict][tagged], translation.reason);
}
