// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* RC: executes requests exactly once and in order. reply.c sends what is owed for them. */
#include <stdlib.h>

#include "core/translate.h"
#include "roce/transport.h"

enum {
	/* RNR timer codes: 0.64 ms, then twice as long each time, up to 82 ms. */
	FIRST_PAGE_TIMER = 12,
	PAGE_TIMER_DOUBLINGS = 7,
};

static void schedule_ack(struct roce_qp *roce, uint8_t syndrome)
{
	roce->responder.ack_due = true;
	roce->responder.syndrome = syndrome;
	task_wake(&roce->qp->task);
}

static void schedule_nak(struct roce_qp *roce, uint8_t syndrome, uint32_t psn)
{
	roce->responder.discarding = true;
	roce->responder.nak_psn = psn;
	schedule_ack(roce, syndrome);
}

void responder_refuse(struct roce_qp *roce, enum syndrome syndrome, uint32_t psn,
		      struct reason reason)
{
	roce->responder.failing = true;
	roce->responder.refusal = reason;
	qp_observe(roce->qp, NOTE_REQUEST_REFUSED, { psn }, .reason = reason);
	schedule_nak(roce, syndrome, psn);
}

/* min_rnr_timer is for a program that is late with a receive, and often far too long for this. */
uint8_t responder_page_nak(struct responder *responder)
{
	uint8_t code = FIRST_PAGE_TIMER + 2 * responder->page_naks;

	if (responder->page_naks < PAGE_TIMER_DOUBLINGS)
		responder->page_naks++;
	return SYNDROME_RNR | code;
}

static struct delivery check_remote(struct roce_qp *roce, uint32_t access,
				    const struct packet *packet, uint64_t length,
				    struct pieces *pieces)
{
	struct result result = translate_remote(request_key_user(roce, access), packet->key,
						packet->addr, length, 0, pieces);

	return result.outcome ? delivery_of(roce, result) : delivered();
}

/* Writes are placed as they come, so all that is left of a flush is to check it. */
static struct delivery execute_flush(struct roce_qp *roce, const struct packet *packet)
{
	struct qp *qp = roce->qp;
	const struct mr *mr = key_lookup(qp->nic, packet->key);
	bool whole = packet->flush_level == FLUSH_WHOLE_MR;

	if (packet->flush_level > FLUSH_WHOLE_MR)
		return invalid_request(qp_observe(qp, WHY_FLUSH_LEVEL, { packet->flush_level }));
	if (packet->flush_type != FLUSH_GLOBAL)
		return delivery_of(
			roce, key_refused(KEY_NO_RIGHT,
					  qp_observe(qp, WHY_FLUSH_TYPE, { packet->flush_type })));
	return delivery_of(roce, translate(request_key_user(roce, QPRNIC_ACCESS_FLUSH), packet->key,
					   whole && mr ? mr->iova : packet->addr,
					   whole ? 1 : packet->dma_length, NULL));
}

static struct delivery execute_atomic(struct roce_qp *roce, const struct packet *packet,
				      struct reply *reply)
{
	bool is_write = packet_operation(packet) == OP_ATOMIC_WRITE;
	uint32_t access = is_write ? QPRNIC_ACCESS_REMOTE_WRITE : QPRNIC_ACCESS_REMOTE_ATOMIC;
	uint64_t value = packet->compare;
	struct delivery delivery;
	struct pieces target;
	uint64_t *word;

	if (packet->addr % sizeof(value))
		return invalid_request(qp_observe(roce->qp, WHY_ATOMIC_ADDRESS, { packet->addr }));
	if (is_write && packet->payload->length != sizeof(value))
		return invalid_request(
			qp_observe(roce->qp, WHY_ATOMIC_PAYLOAD, { packet->payload->length }));
	pieces_clear(&target);
	delivery = check_remote(roce, access, packet, sizeof(value), &target);
	if (delivery.status)
		return delivery;
	/* A zero-based window can shift an aligned address. */
	if ((uintptr_t)target.piece[0].data % sizeof(value) || target.count != 1)
		return invalid_request(qp_observe(roce->qp, WHY_ATOMIC_TARGET, { packet->addr }));
	word = (uint64_t *)target.piece[0].data;

	if (is_write) {
		pieces_gather(&value, packet->payload);
		if (!pieces_are_lost(packet->payload))
			__atomic_store_n(word, value, __ATOMIC_RELEASE);
		return delivered();
	}
	if (packet_operation(packet) == OP_FETCH_ADD)
		value = __atomic_fetch_add(word, packet->operand, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(word, &value, packet->operand, false, __ATOMIC_SEQ_CST,
					    __ATOMIC_SEQ_CST);
	reply->atomic = true;
	reply->value = value;
	return delivered();
}

static struct delivery execute_read(struct roce_qp *roce, const struct packet *packet,
				    struct reply *reply)
{
	if (packet->dma_length > QPRNIC_MAX_MESSAGE)
		return invalid_request(qp_observe(roce->qp, WHY_READ_TOO_LONG,
						  { packet->dma_length, QPRNIC_MAX_MESSAGE }));
	reply->value = packet->addr;
	reply->key = packet->key;
	reply->length = packet->dma_length;
	reply->part_end = reply->length;
	reply->asked_end = reply->length;
	return check_remote(roce, QPRNIC_ACCESS_REMOTE_READ, packet, packet->dma_length, NULL);
}

static struct delivery make_room_for_reply(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;
	uint32_t owed = responder->reply_count - responder->reply_fresh;
	struct qp *qp = roce->qp;

	if (responder->message)
		return invalid_request(qp_observe(qp, WHY_REQUEST_WITHIN_MESSAGE));
	/* Like other adapters, we take a depth of zero to mean one. */
	if (owed >= MAX(qp->ird, 1U))
		return invalid_request(qp_observe(qp, WHY_TOO_MANY_READS, { owed + 1, qp->ird }));
	if (!responder->replies)
		responder->replies = malloc(QPRNIC_MAX_READS * sizeof(*responder->replies));
	if (responder->replies)
		return delivered();
	return (struct delivery){ NO_MEMORY, qp_observe(qp, WHY_NO_MEMORY_FOR_REPLY) };
}

static struct delivery execute_with_reply(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;
	struct reply reply = { .first_psn = packet->psn,
			       .resume_psn = packet->psn,
			       .srq = packet->srq };
	struct qp *qp = roce->qp;
	struct delivery delivery;

	count_arrival(roce, packet);
	delivery = make_room_for_reply(roce);
	if (delivery.status)
		return delivery;

	if (packet_operation(packet) == OP_READ_REQUEST)
		delivery = execute_read(roce, packet, &reply);
	else if (packet_operation(packet) == OP_FLUSH)
		delivery = execute_flush(roce, packet);
	else
		delivery = execute_atomic(roce, packet, &reply);
	if (delivery.status)
		return delivery;

	/* Skip the replies that were not asked for again, and one that is about to be replaced. */
	if (responder->reply_next == responder->reply_end ||
	    responder->reply_count - responder->reply_next == QPRNIC_MAX_READS) {
		responder->reply_next = responder->reply_next == responder->reply_end ?
						responder->reply_count :
						responder->reply_next + 1;
		responder->reply_sent = 0;
	}
	qp_count_useful(qp, QPRNIC_RX, packet->payload->length);
	tell_trace(arrival, qp, packet->psn, NULL);
	reply.msn = ++responder->msn;
	responder->replies[responder->reply_count++ % QPRNIC_MAX_READS] = reply;
	responder->reply_end = responder->reply_count;
	responder->expected_psn = psn_add(packet->psn, packets_for(roce, reply.length));
	/* The reply also acknowledges every earlier request. */
	responder->ack_due = false;
	task_wake(&qp->task);
	return delivered();
}

static struct delivery execute_message(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;
	struct delivery delivery = deliver_message(roce, packet);

	if (delivery.status)
		return delivery;
	responder->expected_psn = psn_add(packet->psn, packet_count(packet));
	if (packet_traits(packet) & IS_LAST)
		responder->msn++;
	if (packet->ack_request || responder->ack_due)
		schedule_ack(roce, ACK_WITHOUT_CREDITS);
	return delivered();
}

/* The gap has closed before its NAK could leave, but what came past the gap is still lost. */
static void nak_the_discarded(struct roce_qp *roce)
{
	struct responder *responder = &roce->responder;

	if (psn_before(responder->discarded_psn, responder->expected_psn))
		responder->discard_needs_nak = false;
	else
		schedule_nak(roce, NAK_SEQUENCE, responder->expected_psn);
}

static struct delivery choose_srq(struct roce_qp *roce, uint32_t number)
{
	struct responder *responder = &roce->responder;
	struct qp *qp = roce->qp;

	if ((responder->message || qp->receive.held) && number != responder->srq)
		return invalid_request(
			qp_observe(qp, WHY_XRC_SRQ_CHANGED, { responder->srq, number }));
	responder->srq = number;
	return xrc_srq(qp, number) ? delivered() :
				     invalid_request(qp_observe(qp, WHY_BAD_XRC_SRQ, { number }));
}

static struct delivery carry_out(struct roce_qp *roce, const struct packet *packet)
{
	unsigned int traits = packet_traits(packet);
	struct delivery delivery =
		traits & HAS_XRCETH ? choose_srq(roce, packet->srq) : delivered();

	if (delivery.status)
		return delivery;
	return traits & (IS_SEND | IS_WRITE) ? execute_message(roce, packet) :
					       execute_with_reply(roce, packet);
}

static void execute(struct roce_qp *roce, const struct packet *packet)
{
	static const enum syndrome refusals[] = {
		[INVALID_REQUEST] = NAK_INVALID_REQUEST,
		[ACCESS_DENIED] = NAK_ACCESS,
		[RECEIVE_TOO_SHORT] = NAK_INVALID_REQUEST,
		[RECEIVE_UNUSABLE] = NAK_OPERATION,
		[NO_MEMORY] = NAK_OPERATION,
	};
	struct responder *responder = &roce->responder;
	struct delivery delivery;

	responder->discarding = false;
	responder->executed = true;
	delivery = carry_out(roce, packet);
	if (delivery.status == NO_RECEIVE || delivery.status == NO_PAGE) {
		qp_observe(roce->qp, NOTE_REQUEST_DEFERRED, { packet->psn },
			   .reason = delivery.reason);
		schedule_nak(roce,
			     delivery.status == NO_PAGE ? responder_page_nak(responder) :
							  SYNDROME_RNR | roce->attr.rnr_timer,
			     packet->psn);
	} else if (delivery.status) {
		responder_refuse(roce, refusals[delivery.status], packet->psn, delivery.reason);
	} else {
		responder->starved_since = 0;
		responder->page_naks = 0;
		if (responder->discard_needs_nak)
			nak_the_discarded(roce);
	}
}

/*
 * A requester may ask again in several parts, without waiting for each. They are kept as a run of
 * equal parts. One that does not fit the run is left for the requester to repeat.
 */
static bool extend_reply(const struct roce_qp *roce, struct reply *reply, uint32_t offset,
			 uint32_t end)
{
	uint32_t start = reply_offset(roce, reply, reply->resume_psn);
	uint32_t part = reply->part_end - start;

	if (offset != reply->asked_end || !part)
		return false;
	if ((offset - start) % part == 0 && end - offset <= part)
		reply->asked_end = end;
	return true;
}

static bool is_due(const struct responder *responder, uint32_t index)
{
	return index - responder->reply_next < responder->reply_end - responder->reply_next;
}

/* A read is done again, as far as the requester asks. An atomic only repeats its result. */
static void reply_again(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;
	uint32_t kept = MIN(responder->reply_count, (uint32_t)QPRNIC_MAX_READS);

	for (uint32_t age = 1; age <= kept; age++) {
		uint32_t index = responder->reply_count - age;
		struct reply *reply = &responder->replies[index % QPRNIC_MAX_READS];
		uint32_t offset, end;

		if (psn_distance(reply->first_psn, packet->psn) >= packets_for(roce, reply->length))
			continue;
		offset = reply_offset(roce, reply, packet->psn);
		end = offset + MIN(packet->dma_length, reply->length - offset);
		if (is_due(responder, index) && extend_reply(roce, reply, offset, end))
			return;
		reply->resume_psn = packet->psn;
		reply->part_end = end;
		reply->asked_end = end;
		if (responder->reply_next == responder->reply_end ||
		    age >= responder->reply_count - responder->reply_next) {
			responder->reply_next = index;
			responder->reply_sent = 0;
		}
		/*
		 * A requester that has gone back asks for the later ones again. But this may be a
		 * stray copy, so what was never sent stays due.
		 */
		if (responder->reply_fresh == responder->reply_count)
			responder->reply_end = index + 1;
		task_wake(&roce->qp->task);
		return;
	}
}

static void receive_duplicate(struct roce_qp *roce, const struct packet *packet)
{
	count(&roce->qp->counters->duplicate_request, packet_count(packet));
	if (!roce->responder.executed)
		qp_observe(roce->qp, NOTE_FALSE_DUPLICATE, { packet->psn, roce->attr.recv_psn });
	if (roce->responder.reply_stalled) {
		roce->responder.stall_nak_due = true;
		task_wake(&roce->qp->task);
	}
	if (packet_traits(packet) & (IS_READ | IS_ATOMIC))
		reply_again(roce, packet);
	else if (packet->ack_request && !roce->responder.ack_due)
		schedule_ack(roce, ACK_WITHOUT_CREDITS);
}

static void discard(struct roce_qp *roce, uint32_t psn)
{
	struct responder *responder = &roce->responder;

	if (!responder->discarding) {
		count(&roce->qp->counters->out_of_sequence, 1);
		schedule_nak(roce, NAK_SEQUENCE, responder->expected_psn);
	}
	if (!responder->ack_due || (responder->syndrome & SYNDROME_KIND) == SYNDROME_ACK)
		return;
	if (!responder->discard_needs_nak || psn_before(responder->discarded_psn, psn))
		responder->discarded_psn = psn;
	responder->discard_needs_nak = true;
}

void responder_receive(struct roce_qp *roce, const struct packet *packet)
{
	struct responder *responder = &roce->responder;

	if (responder->failing)
		return;
	if (packet->psn == responder->expected_psn)
		execute(roce, packet);
	else if (psn_before(packet->psn, responder->expected_psn))
		receive_duplicate(roce, packet);
	else
		discard(roce, packet->psn);
}
