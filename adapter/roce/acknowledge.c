// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: what the requester makes of acknowledgements, responses and silence. */
#include "core/translate.h"
#include "roce/transport.h"

/* The unit of the timeout attribute, and a floor that leaves the other QPs their turns. */
#define TIMEOUT_UNIT UINT64_C(4096)
#define MIN_TIMEOUT (4 * MILLISECONDS)
#define RNR_UNIT (10 * MICROSECONDS)

uint64_t requester_timeout(const struct roce_qp *roce)
{
	return MAX(TIMEOUT_UNIT << roce->attr.timeout, MIN_TIMEOUT);
}

/* From 0.01 ms for code 1 it goes 2, 3, 4, 6, 8, 12 and so on, up to 655.36 ms for code 0. */
static uint64_t rnr_delay(unsigned int code)
{
	if (code == 1)
		return RNR_UNIT;
	if (code == 0)
		code = 32;
	return (RNR_UNIT * (2 + code % 2)) << (code / 2 - 1);
}

static bool awaits_peer(const struct requester *requester)
{
	return requester->unacked_psn != requester->fresh_psn;
}

/* Whether anything that is on its way has asked for an answer. */
static bool has_asked(const struct requester *requester)
{
	return psn_before(requester->unacked_psn, requester->asked_psn);
}

void requester_asks(struct roce_qp *roce, uint32_t end_psn)
{
	if (!has_asked(&roce->requester))
		roce->requester.progress_at = roce_now(roce);
	roce->requester.asked_psn = end_psn;
}

/* Progress only notes the time. The timer finds that when it expires, and starts anew. */
static void timer_expired(struct timer *timer)
{
	struct roce_qp *roce = container_of(timer, struct roce_qp, requester.timer);
	struct requester *requester = &roce->requester;
	uint64_t silence = roce_now(roce) - requester->progress_at;

	if (requester->rnr_wait) {
		requester->rnr_wait = false;
		requester->progress_at = roce_now(roce);
	} else if (!awaits_peer(requester)) {
		return;
	} else if (!has_asked(requester) && roce_is_held_back(roce)) {
		/* The peer owes nothing until our own link has let the rest go. */
		timer_start(timer, requester_timeout(roce));
		return;
	} else if (silence < requester_timeout(roce)) {
		timer_start(timer, requester_timeout(roce) - silence);
		return;
	} else {
		requester->overdue = true;
		requester->overdue_ticket = 0;
	}
	task_wake(&roce->qp->task);
}

void requester_init(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	uint32_t psn = roce->attr.send_psn;

	requester->sq_next = roce->qp->sq.index;
	requester->sq_fresh = roce->qp->sq.index;
	requester->next_psn = psn;
	requester->fresh_psn = psn;
	requester->oldest_psn = psn;
	requester->unacked_psn = psn;
	requester->asked_psn = psn;
	requester->timer.expired = timer_expired;
}

void requester_start_timeout(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;

	if (!awaits_peer(requester)) {
		requester->progress_at = roce_now(roce);
		requester->busy_since = clock_now();
		requester->waiting_since = clock_now();
	}
	if (roce->attr.timeout && !requester->timer.pending && !requester->overdue)
		timer_start(&requester->timer, requester_timeout(roce));
}

static void rewind_cursor(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;

	requester->sq_next = roce->qp->sq.index;
	requester->next_psn = requester->unacked_psn;
	requester->asked_psn = requester->unacked_psn;
	requester->loaded = false;
	requester->awaited = 0;
}

static void start_over(struct roce_qp *roce)
{
	roce->requester.went_back = true;
	roce->requester.overdue = false;
	roce->requester.progress_at = roce_now(roce);
	rewind_cursor(roce);
}

static void go_back(struct roce_qp *roce)
{
	count(&roce->qp->counters->recoverable_errors, 1);
	tell_trace(qp_event, roce->qp, TRACE_RETRY, roce->requester.unacked_psn);
	start_over(roce);
}

/* As on mlx5, what passes the limit counts only in req_transport_retries_exceeded. */
static void retry(struct roce_qp *roce, __le64 *counter)
{
	if (roce->requester.retries_used++ >= roce->attr.retries) {
		requester_fail(roce,
			       failed(QPRNIC_WC_RETRY_EXCEEDED, qp_observe(roce->qp, WHY_NO_ACK)));
		return;
	}
	count(counter, 1);
	go_back(roce);
}

/* A responder in this process is not silent while it only waits for its turn. */
bool requester_check_timeout(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;

	if (!requester->overdue)
		return false;
	if (!requester->overdue_ticket) {
		requester->overdue_ticket = loop_last_ticket();
	} else if (loop_has_served(requester->overdue_ticket)) {
		requester->rnr_since = 0;
		requester->timed_out = true;
		retry(roce, &roce->qp->counters->local_ack_timeout_err);
	}
	return true;
}

static void note_progress(struct roce_qp *roce, uint32_t unacked_psn)
{
	struct requester *requester = &roce->requester;

	if (unacked_psn == requester->unacked_psn)
		return;
	requester->unacked_psn = unacked_psn;
	requester->progress_at = roce_now(roce);
	requester->waiting_since = clock_now();
	requester->rnr_since = 0;
	requester->answered = true;
	requester->disagreement = (struct reason){};
	requester->went_back = false;
	requester->timed_out = false;
	requester->overdue = false;
	requester->retries_used = 0;
	requester->rnr_retries_used = 0;
	requester_start_timeout(roce);
}

void requester_retire(struct roce_qp *roce)
{
	struct requester *requester = &roce->requester;
	struct qp *qp = roce->qp;
	bool overtaken = psn_before(requester->next_psn, requester->unacked_psn);

	while (roce_is_busy(roce)) {
		const struct in_flight *oldest = in_flight_at(requester, qp->sq.index);

		if (psn_before(requester->unacked_psn, oldest->end_psn))
			break;
		if (qp->sq.index == requester->sq_next)
			overtaken = true;
		else if (!overtaken)
			requester->awaited -= needs_own_response(oldest->opcode);
		requester->oldest_psn = oldest->end_psn;
		sq_complete(qp);
	}
	/* Late answers to the first try have covered what we were about to send again. */
	if (overtaken)
		rewind_cursor(roce);
}

/* All before @psn has arrived. False if a response is missing, which no ACK can replace. */
static bool acknowledge_before(struct roce_qp *roce, uint32_t psn)
{
	struct requester *requester = &roce->requester;

	while (requester->unacked_psn != psn) {
		const struct in_flight *oldest = in_flight_at(requester, roce->qp->sq.index);

		if (needs_own_response(oldest->opcode))
			return false;
		note_progress(roce, psn_before(psn, oldest->end_psn) ? psn : oldest->end_psn);
		requester_retire(roce);
	}
	return true;
}

/* Every packet behind a lost one shows the same loss, so only the first makes us go back. */
static void response_was_lost(struct roce_qp *roce)
{
	if (roce->requester.went_back)
		return;
	retry(roce, &roce->qp->counters->implied_nak_seq_err);
}

static void receiver_not_ready(struct roce_qp *roce, uint8_t syndrome)
{
	struct requester *requester = &roce->requester;
	uint64_t delay = rnr_delay(syndrome & ~SYNDROME_KIND);

	if (roce->attr.rnr_retries != RNR_FOR_EVER &&
	    requester->rnr_retries_used++ >= roce->attr.rnr_retries) {
		requester_fail(roce, failed(QPRNIC_WC_RNR_EXCEEDED,
					    qp_observe(roce->qp, WHY_NAK, { syndrome })));
		return;
	}
	count(&roce->qp->counters->rnr_nak_retry_err, 1);
	qp_observe(roce->qp, NOTE_RNR_NAK, { syndrome });
	/* The peer lives, so earlier timeouts no longer count against it. */
	requester->retries_used = 0;
	requester->rnr_wait = true;
	go_back(roce);
	tell_trace(qp_event, roce->qp, TRACE_RNR_WAIT, delay);
	timer_start(&requester->timer, delay);
}

static enum qprnic_wc_status status_for(uint8_t syndrome)
{
	if (syndrome == NAK_INVALID_REQUEST)
		return QPRNIC_WC_REMOTE_INVALID;
	if (syndrome == NAK_ACCESS)
		return QPRNIC_WC_REMOTE_ACCESS;
	return syndrome == NAK_OPERATION ? QPRNIC_WC_REMOTE_OPERATION : QPRNIC_WC_BAD_RESPONSE;
}

static void receive_nak(struct roce_qp *roce, uint8_t syndrome)
{
	if ((syndrome & SYNDROME_KIND) == SYNDROME_RNR) {
		if (!roce->requester.rnr_wait)
			receiver_not_ready(roce, syndrome);
	} else if (syndrome == NAK_SEQUENCE) {
		retry(roce, &roce->qp->counters->packet_seq_err);
	} else {
		requester_fail(roce, failed(status_for(syndrome),
					    qp_observe(roce->qp, WHY_NAK, { syndrome })));
	}
}

static bool fetch_sink(const struct roce_qp *roce, const struct in_flight *oldest,
		       struct send_request *request)
{
	if (sq_fetch(roce->qp, roce->qp->sq.index, request).outcome ||
	    request->wqe.opcode != oldest->opcode)
		return false;
	if (!request_in(request, QPRNIC_WQES_FETCHING))
		request->sgl = (struct sgl){};
	return true;
}

/* The response is the next one that the oldest WQE needs. */
static struct result place_response(struct roce_qp *roce, const struct packet *packet)
{
	struct requester *requester = &roce->requester;
	const struct in_flight *oldest = in_flight_at(requester, roce->qp->sq.index);
	uint64_t offset =
		(uint64_t)psn_distance(requester->oldest_psn, packet->psn) * roce->attr.mtu;
	bool atomic = packet_operation(packet) == OP_ATOMIC_ACKNOWLEDGE;
	uint32_t due = psn_distance(packet->psn, oldest->end_psn);
	bool last = packet_count(packet) >= due;
	const struct pieces *data = packet->payload;
	uint64_t found = packet->operand;
	struct send_request request;
	struct pieces value;

	if (!needs_own_response(oldest->opcode) ||
	    atomic != qprnic_opcode_in(oldest->opcode, QPRNIC_WQES_ATOMIC))
		return failed(QPRNIC_WC_BAD_RESPONSE,
			      qp_observe(roce->qp, WHY_RESPONSE_OPCODE, { packet->opcode }));
	if (!fetch_sink(roce, oldest, &request))
		return sq_wqe_changed(roce->qp);
	if (atomic) {
		pieces_clear(&value);
		pieces_add(&value, &found, sizeof(found));
		data = &value;
	}
	if (last != !!(packet_traits(packet) & IS_LAST) ||
	    (last ? offset + data->length != request.sgl.length :
		    data->length != (size_t)packet_count(packet) * roce->attr.mtu))
		return failed(QPRNIC_WC_BAD_RESPONSE,
			      qp_observe(roce->qp, WHY_RESPONSE_LENGTH,
					 { offset, request.sgl.length }, .packet = packet));
	return place_in_sgl(qp_key_user(roce->qp, QPRNIC_ACCESS_LOCAL_WRITE), &request.sgl, offset,
			    &(struct fragment){ data, &requester->carry, 0, last });
}

static void receive_response(struct roce_qp *roce, const struct packet *packet)
{
	struct result result = place_response(roce, packet);

	if (result.outcome == NOT_YET) {
		count(&roce->qp->counters->rx_page_fault_drops, 1);
		roce->requester.page_wait = true;
		start_over(roce);
		return;
	}
	if (result.outcome) {
		requester_fail(roce, result);
		return;
	}
	qp_count_useful(roce->qp, QPRNIC_RX, packet->payload->length);
	note_progress(roce, psn_add(packet->psn, packet_count(packet)));
	requester_retire(roce);
}

/* A stray copy of a long read makes the responder repeat it all, and our answers wait behind. */
static void wait_out_repeat(struct roce_qp *roce)
{
	roce->requester.progress_at = roce_now(roce);
	roce->requester.overdue = false;
	requester_start_timeout(roce);
}

void requester_receive(struct roce_qp *roce, const struct packet *packet)
{
	struct requester *requester = &roce->requester;
	bool acknowledge = packet_operation(packet) == OP_ACKNOWLEDGE;
	bool positive = acknowledge && (packet->syndrome & SYNDROME_KIND) == SYNDROME_ACK;

	if (!roce_is_sending(roce) || !awaits_peer(requester))
		return;
	if ((packet_traits(packet) & HAS_PAYLOAD) &&
	    psn_before(packet->psn, requester->unacked_psn))
		wait_out_repeat(roce);
	/* A duplicate, or the answer to something that we never sent. */
	if (psn_distance(requester->unacked_psn, packet->psn) >=
	    psn_distance(requester->unacked_psn, requester->fresh_psn)) {
		/* Before any PSN was acknowledged, no such packet can be a late duplicate. */
		if (acknowledge && !requester->answered)
			requester->disagreement =
				qp_observe(roce->qp, WHY_PSN_NEVER_SENT,
					   { psn_add(packet->psn, positive), roce->attr.send_psn });
		return;
	}
	task_wake(&roce->qp->task);
	if (!acknowledge_before(roce, psn_add(packet->psn, positive)))
		response_was_lost(roce);
	else if (!acknowledge)
		receive_response(roce, packet);
	else if (!positive)
		receive_nak(roce, packet->syndrome);
}
