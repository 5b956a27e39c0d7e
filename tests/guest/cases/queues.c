// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Work queues and CQs: room, signalling, events, flushes and reuse. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	DEPTH = 16
};

static int try_empty_write(struct ibv_qp *qp, uint64_t id, unsigned int flags)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NOWHERE);

	wr.wr_id = id;
	wr.send_flags = flags;
	return try_post(qp, wr);
}

CASE(unsignalled_requests_hold_their_slots_until_a_later_one_is_polled)
{
	struct pair pair = pair_new((struct shape){ .depth = DEPTH });

	CHECK_EQUAL(pair.active.cap.max_send_wr, DEPTH);
	for (int round = 0; round < 3; round++) {
		for (int i = 1; i <= DEPTH; i++)
			CHECK_EQUAL(try_empty_write(pair.active.qp, i,
						    i == DEPTH ? IBV_SEND_SIGNALED : 0),
				    0);
		CHECK_EQUAL(try_empty_write(pair.active.qp, 0, IBV_SEND_SIGNALED), ENOMEM);
		expect_completion(pair.active.send_cq, DEPTH, IBV_WC_SUCCESS);
		expect_empty(pair.active.send_cq);
	}
	pair_free(&pair);
}

CASE(a_full_receive_queue_refuses_until_a_completion_is_polled)
{
	struct pair pair = pair_new((struct shape){ .depth = DEPTH });

	CHECK_EQUAL(pair.passive.cap.max_recv_wr, DEPTH);
	for (int i = 0; i < DEPTH; i++)
		post_receive(pair.passive.qp, i, NOWHERE);
	CHECK_EQUAL(try_receive(pair.passive.qp, DEPTH, NULL, 0), ENOMEM);
	post(pair.active.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(pair.passive.recv_cq, 0, IBV_WC_SUCCESS);
	CHECK_EQUAL(try_receive(pair.passive.qp, DEPTH, NULL, 0), 0);
	CHECK_EQUAL(try_receive(pair.passive.qp, DEPTH + 1, NULL, 0), ENOMEM);
	pair_free(&pair);
}

CASE(a_qp_in_reset_refuses_requests)
{
	struct end end = end_new((struct shape){});

	move_qp(end.qp, IBV_QPS_RESET);
	CHECK_EQUAL(try_empty_write(end.qp, 0, 0), EINVAL);
	CHECK_EQUAL(try_receive(end.qp, 0, NULL, 0), EINVAL);
	end_free(&end);
}

/* Past 2^16, where the tags of completions wrap too. The batch is no divisor of the depth. */
CASE(rings_wrap_without_losing_or_reordering)
{
	const uint32_t depth = 512, batch = 509, total = 70000, size = sizeof(uint32_t);
	struct buffer source = buffer_new(batch * size), target = buffer_new(batch * size);
	uint32_t *sent = (uint32_t *)source.bytes, *arrived = (uint32_t *)target.bytes;
	struct pair pair = pair_new((struct shape){ .depth = depth });

	for (uint32_t first = 0; first < total; first += batch) {
		for (uint32_t i = 0; i < batch; i++) {
			sent[i] = first + i;
			post_receive(pair.passive.qp, first + i, piece(&target, i * size, size));
			post(pair.active.qp, first + i, IBV_WR_SEND, piece(&source, i * size, size),
			     NOWHERE);
		}
		for (uint32_t i = 0; i < batch; i++) {
			expect_completion(pair.active.send_cq, first + i, IBV_WC_SUCCESS);
			expect_completion(pair.passive.recv_cq, first + i, IBV_WC_SUCCESS);
			CHECK_EQUAL(arrived[i], first + i);
		}
	}
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(one_arming_gives_one_event)
{
	struct pair pair = pair_new((struct shape){});
	struct ibv_cq *cq = pair.passive.recv_cq;

	expect_working(&pair);
	CHECK_EQUAL(ibv_req_notify_cq(cq, false), 0);
	expect_no_cq_event(cq);
	expect_working(&pair);
	expect_cq_event(cq);
	expect_working(&pair);
	expect_no_cq_event(cq);
	pair_free(&pair);
}

CASE(solicited_arming_waits_for_a_solicited_or_failed_completion)
{
	struct ibv_send_wr solicited = request(IBV_WR_SEND, NULL, NOWHERE);
	struct pair pair = pair_new((struct shape){});
	struct ibv_cq *cq = pair.passive.recv_cq;

	CHECK_EQUAL(ibv_req_notify_cq(cq, true), 0);
	expect_working(&pair);
	expect_no_cq_event(cq);

	post_receive(pair.passive.qp, 1, NOWHERE);
	solicited.send_flags |= IBV_SEND_SOLICITED;
	CHECK_EQUAL(try_post(pair.active.qp, solicited), 0);
	expect_cq_event(cq);
	expect_completion(cq, 1, IBV_WC_SUCCESS);

	CHECK_EQUAL(ibv_req_notify_cq(cq, true), 0);
	post_receive(pair.passive.qp, 2, NOWHERE);
	move_qp(pair.passive.qp, IBV_QPS_ERR);
	expect_cq_event(cq);
	expect_completion(cq, 2, IBV_WC_WR_FLUSH_ERR);
	pair_free(&pair);
}

CASE(requests_behind_a_failed_one_are_flushed_in_order)
{
	struct buffer source = buffer_new(1);
	struct pair pair = pair_new((struct shape){ .depth = DEPTH });
	uint64_t sends = counter("req_cqe_flush_error"), receives = counter("resp_cqe_flush_error");

	for (int i = 0; i < DEPTH; i++)
		post_receive(pair.active.qp, i, NOWHERE);
	CHECK_EQUAL(try_empty_write(pair.active.qp, 0, IBV_SEND_SIGNALED), 0);
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, piece(&source, 0, 1), NOWHERE);
	/* Unsignalled, for a flush is reported all the same. */
	for (int i = 2; i < DEPTH; i++)
		CHECK_EQUAL(try_empty_write(pair.active.qp, i, 0), 0);

	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	expect_completion(pair.active.send_cq, 1, IBV_WC_REM_ACCESS_ERR);
	for (int i = 2; i < DEPTH; i++)
		expect_completion(pair.active.send_cq, i, IBV_WC_WR_FLUSH_ERR);
	for (int i = 0; i < DEPTH; i++)
		expect_completion(pair.active.recv_cq, i, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQUAL(counter("req_cqe_flush_error"), sends + DEPTH - 2);
	CHECK_EQUAL(counter("resp_cqe_flush_error"), receives + DEPTH);
	pair_free(&pair);
	buffer_free(&source);
}

CASE(posts_to_a_qp_in_error_flush_in_order_each_with_an_event_on_its_own_cq)
{
	struct pair pair = pair_new((struct shape){});
	struct end *end = &pair.active;

	move_qp(end->qp, IBV_QPS_ERR);
	for (int round = 0; round < 4; round++) {
		bool sending = round % 2;
		struct ibv_cq *own = sending ? end->send_cq : end->recv_cq;
		struct ibv_cq *other = sending ? end->recv_cq : end->send_cq;

		note_step("round %d", round);
		CHECK_EQUAL(ibv_req_notify_cq(own, false), 0);
		CHECK_EQUAL(ibv_req_notify_cq(other, false), 0);
		for (int i = 0; i < 3; i++)
			CHECK_EQUAL(sending ? try_empty_write(end->qp, i, 0) :
					      try_receive(end->qp, i, NULL, 0),
				    0);
		expect_cq_event(own);
		for (int i = 0; i < 3; i++)
			expect_completion(own, i, IBV_WC_WR_FLUSH_ERR);
		/* The pause also lets the adapter go to sleep, so the next round has to wake it. */
		expect_no_cq_event(other);
		expect_empty(other);
	}
	pair_free(&pair);
}

CASE(a_reset_qp_forgets_its_requests_and_connects_again)
{
	struct pair pair = pair_new((struct shape){ .depth = DEPTH });

	for (int round = 0; round < 3; round++) {
		uint64_t arrived = counter("rx_send_requests");

		/* Every slot is taken, and some completions are never polled. */
		for (int i = 1; i <= DEPTH; i++)
			post_receive(pair.passive.qp, i, NOWHERE);
		for (int i = 1; i <= 5; i++)
			post(pair.active.qp, i, IBV_WR_SEND, NOWHERE, NOWHERE);
		await_counter("rx_send_requests", arrived + 5);
		pair_hang_up(&pair);
		move_qp(pair.active.qp, IBV_QPS_RESET);
		move_qp(pair.passive.qp, IBV_QPS_RESET);
		expect_empty(pair.active.send_cq);
		expect_empty(pair.passive.recv_cq);
		pair_connect(&pair);
		expect_working(&pair);
	}
	pair_free(&pair);
}

CASE(destroying_a_qp_removes_its_completions_and_keeps_the_others)
{
	struct ibv_qp_cap cap = { DEPTH, DEPTH, 1, 1, 0 };
	struct ibv_cq *cq = cq_new(2 * DEPTH, 0);
	struct ibv_qp *qps[] = { qp_new(cq, cap), qp_new(cq, cap) };
	uint64_t flushed = counter("resp_cqe_flush_error");

	for (int i = 0; i < 2; i++) {
		move_qp(qps[i], IBV_QPS_INIT);
		move_qp(qps[i], IBV_QPS_ERR);
	}
	for (int i = 0; i < 2 * DEPTH; i++) {
		post_receive(qps[i % 2], i, NOWHERE);
		await_counter("resp_cqe_flush_error", ++flushed);
	}
	CHECK_EQUAL(ibv_destroy_qp(qps[1]), 0);
	for (int i = 0; i < 2 * DEPTH; i += 2)
		CHECK_EQUAL(expect_completion(cq, i, IBV_WC_WR_FLUSH_ERR).qp_num, qps[0]->qp_num);
	expect_empty(cq);
	CHECK_EQUAL(ibv_destroy_cq(cq), EBUSY);
	CHECK_EQUAL(ibv_destroy_qp(qps[0]), 0);
	cq_free(cq);
}

CASE(an_overrun_cq_raises_an_event_and_fails_its_qp)
{
	struct pair pair = pair_new((struct shape){ .depth = DEPTH, .cq_depth = 4 });
	struct ibv_cq *cq = pair.active.send_cq;

	mark_error_counters();
	for (int i = 0; i <= cq->cqe; i++)
		CHECK_EQUAL(try_empty_write(pair.active.qp, i, IBV_SEND_SIGNALED), 0);
	expect_async_event(IBV_EVENT_CQ_ERR, cq);
	expect_async_event(IBV_EVENT_QP_FATAL, pair.active.qp);
	CHECK_EQUAL(qp_state(pair.active.qp), IBV_QPS_ERR);
	expect_errors("cq_overruns");
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
