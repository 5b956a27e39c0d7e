// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A strict card does all that a real one may do, which brings out the bugs that it checks for. */
#include <stdlib.h>

#include "observers/strict.h"

/* An emulated guest can take this long from a post to its next line. */
#define FIRST_HOLD (100 * MILLISECONDS)
#define LONGEST_DELAY (200 * MICROSECONDS)
#define LONGEST_REORDER (50 * MICROSECONDS)

/* Either ends a look at the new WQEs, whose buffers are read whole. */
enum {
	WQES_PER_LOOK = 128,
	BYTES_PER_LOOK = 16 << 20,
};

/* After a QP's first delays, only one chance in so many is taken. */
enum {
	CERTAIN_DELAYS = 1000,
	DELAY_ODDS = 16,
};

static uint64_t random_below(struct nic *nic, uint64_t limit)
{
	return (uint64_t)nrand48(nic_records(nic)->strict_random) % limit;
}

/* A race that the first delays have not shown is rare, and the later ones can still show it. */
static uint64_t next_delay(struct strict_qp *strict)
{
	struct nic *nic = strict->qp->nic;

	if (strict->delays < CERTAIN_DELAYS)
		strict->delays++;
	else if (random_below(nic, DELAY_ODDS))
		return 0;
	return random_below(nic, LONGEST_DELAY);
}

static void stop_awaiting_poll(struct strict_qp *strict)
{
	if (strict->awaits_poll)
		LIST_REMOVE(strict, link);
	strict->awaits_poll = false;
}

static void release(struct timer *timer)
{
	struct strict_qp *strict = container_of(timer, struct strict_qp, release);

	/* A program that waits in some other way must not be slowed by that much each time. */
	if (strict->awaits_poll)
		strict->longest_hold = MAX(strict->longest_hold / 2, LONGEST_DELAY);
	stop_awaiting_poll(strict);
	strict->released = strict->seen;
	task_wake(&strict->qp->task);
}

static void push_completions(struct qp *qp)
{
	uint32_t first = qp->strict->completed;

	qp->strict->completed = qp->sq.index;
	sq_push_completions(qp, first);
}

static void end_delay(struct timer *timer)
{
	push_completions(container_of(timer, struct strict_qp, completion)->qp);
}

/* The completion with the error is not delayed, and must follow the earlier ones. */
static void fail_request(struct qp *qp)
{
	push_completions(qp);
	qp->strict->completed++;
}

static bool create_qp(struct qp *qp)
{
	size_t depth = qprnic_ring_depth(qp->sq.shape);

	/* The kernel's connection manager is no program under test, and XRC_RECV posts nothing. */
	if (qp->number == QPRNIC_GSI_QPN || qp->type == QPRNIC_QP_XRC_RECV)
		return true;
	qp->strict = calloc(1, sizeof(*qp->strict) + depth * sizeof(qp->strict->checksums[0]));
	if (!qp->strict)
		return false;
	qp->strict->qp = qp;
	qp->strict->longest_hold = FIRST_HOLD;
	qp->strict->release.expired = release;
	qp->strict->completion.expired = end_delay;
	return true;
}

static void reset_qp(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;

	stop_awaiting_poll(strict);
	timer_cancel(&strict->release);
	timer_cancel(&strict->completion);
	strict->completed = strict->released = strict->seen = strict->fence = strict->after_fetch =
		qp->sq.index;
}

static void destroy_qp(struct qp *qp)
{
	reset_qp(qp);
	free(qp->strict);
}

/* Returns the request's length. */
static uint32_t see_next(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;
	struct send_request request;
	bool sound = !sq_fetch(qp, strict->seen, &request).outcome;

	if (sound && (request.wqe.flags & QPRNIC_WQE_FENCE))
		strict->fence = strict->seen;
	strict_see_buffer(qp, sound ? &request : NULL);
	strict->seen++;
	if (sound && request_in(&request, QPRNIC_WQES_FETCHING))
		strict->after_fetch = strict->seen;
	return sound && sends_a_buffer(qp, &request) ? request.length : 0;
}

static void catch_up(const struct qp *qp, uint32_t *mark)
{
	if ((int32_t)(*mark - qp->sq.index) < 0)
		*mark = qp->sq.index;
}

static void hold(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;

	if (strict->release.pending)
		return;
	strict->awaits_poll = !(qp->flags & QPRNIC_QP_PRIVILEGED) && !strict->polled;
	if (strict->awaits_poll)
		LIST_INSERT_HEAD(&nic_records(qp->nic)->held_qps, strict, link);
	timer_start(&strict->release,
		    strict->awaits_poll ? strict->longest_hold : next_delay(strict));
}

static bool read_ahead(struct qp *qp)
{
	struct strict_qp *strict = qp->strict;
	uint64_t bytes = 0;

	/* A flush moves sq.index past the marks, without moving them. */
	catch_up(qp, &strict->released);
	catch_up(qp, &strict->seen);
	catch_up(qp, &strict->fence);
	catch_up(qp, &strict->after_fetch);
	for (int i = 0;
	     i < WQES_PER_LOOK && bytes < BYTES_PER_LOOK && strict->seen != qp->sq.host_index; i++)
		bytes += see_next(qp);
	if (strict->released != strict->seen)
		hold(qp);
	return strict->seen != qp->sq.host_index;
}

static void doorbell(struct qp *qp)
{
	qp->strict->polled = false;
	/* The poster waits for this, so it cannot have touched its buffers again. */
	if (qp->state != QPRNIC_QP_RESET && ring_refresh(&qp->sq))
		read_ahead(qp);
	task_wake(&qp->task);
}

static void release_page(struct nic *nic, unsigned int page)
{
	struct strict_qp *strict = LIST_FIRST(&nic_records(nic)->held_qps), *next;

	for (; strict; strict = next) {
		next = LIST_NEXT(strict, link);
		if (strict->qp->doorbell_page != page)
			continue;
		stop_awaiting_poll(strict);
		strict->polled = true;
		timer_start(&strict->release, next_delay(strict));
	}
}

static void delay_completion(struct qp *qp)
{
	strict_check_delivered(qp);
	if (!qp->strict->completion.pending)
		timer_start(&qp->strict->completion, next_delay(qp->strict));
}

/* The end of a write of which only the last byte is placed. It may start with a carried word. */
static uint8_t late_bytes[MAX_PAYLOAD + sizeof(uint64_t)];
static struct pieces late_target;
static struct timer late_timer;

static void place_the_rest(void)
{
	struct pieces source;

	late_write_hook = NULL;
	timer_cancel(&late_timer);
	pieces_clear(&source);
	pieces_add(&source, late_bytes, late_target.length);
	pieces_copy(&late_target, &source);
}

static void end_late_write(struct timer *timer)
{
	place_the_rest();
}

/* If the MR has relaxed ordering, half of all writes get their last byte first. */
static bool places_write(const struct qp *qp, uint32_t key, const struct pieces *to,
			 const struct fragment *fragment)
{
	const struct piece *last;
	struct pieces source;

	if (!fragment->last || fragment->data->length <= sizeof(uint64_t) ||
	    !key_lookup(qp->nic, key)->relaxed || random_below(qp->nic, 2))
		return false;
	finish_late_write();
	pieces_clear(&source);
	pieces_add(&source, late_bytes, to->length);
	pieces_place(&source, fragment);
	/* A program that sees the last byte may clear it, so that one is not written twice. */
	pieces_cut(&late_target, to, 0, to->length - 1);
	last = &to->piece[to->count - 1];
	__atomic_store_n(&last->data[last->length - 1], late_bytes[to->length - 1],
			 __ATOMIC_RELEASE);
	late_write_hook = place_the_rest;
	late_timer.expired = end_late_write;
	timer_start(&late_timer, random_below(qp->nic, LONGEST_REORDER));
	return true;
}

static bool holds_request(const struct qp *qp, uint32_t index)
{
	return (int32_t)(qp->strict->released - index) <= 0;
}

static const struct strict_hooks hooks = {
	.create_qp = create_qp,
	.poll = release_page,
	.use_memory = strict_check_mapping,
	.reset_qp = reset_qp,
	.destroy_qp = destroy_qp,
	.doorbell = doorbell,
	.read_ahead = read_ahead,
	.holds_request = holds_request,
	.start_request = strict_start_request,
	.finish_buffer = strict_check_buffer,
	.delay_completion = delay_completion,
	.fail_request = fail_request,
	.change_state = push_completions,
	.places_write = places_write,
};

void strict_attach(struct nic *nic, uint32_t seed)
{
	nic->strict = &hooks;
	memcpy(&nic_records(nic)->strict_random[1], &seed, sizeof(seed));
}
