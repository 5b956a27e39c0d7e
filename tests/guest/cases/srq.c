// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Shared receive queues. */
#include "../support/connect.h"

enum {
	DEPTH = 8
};

static struct ibv_srq *srq_new(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(pd, &init);

	CHECK(srq);
	CHECK_EQUAL(init.attr.max_wr, DEPTH);
	return srq;
}

static int try_shared_receive(struct ibv_srq *srq, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = sge.length != 0 };
	struct ibv_recv_wr *bad;

	return ibv_post_srq_recv(srq, &wr, &bad);
}

static void fill(struct ibv_srq *srq)
{
	for (int i = 0; i < DEPTH; i++)
		CHECK_EQUAL(try_shared_receive(srq, i, NOWHERE), 0);
	CHECK_EQUAL(try_shared_receive(srq, DEPTH, NOWHERE), ENOMEM);
}

static struct pair pair_into(struct ibv_srq *srq)
{
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){ .srq = srq }) };

	pair_connect(&pair);
	return pair;
}

static void send_one(struct pair *pair, struct ibv_sge message)
{
	post(pair->active.qp, 0, IBV_WR_SEND, message, NOWHERE);
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
}

static uint32_t limit_of(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	CHECK_EQUAL(ibv_query_srq(srq, &attr), 0);
	return attr.srq_limit;
}

CASE(qps_take_shared_receives_in_order_and_may_be_polled_in_any)
{
	struct buffer source = buffer_random(DEPTH * MANY_PACKETS),
		      target = buffer_new(source.size);
	struct ibv_srq *srq = srq_new();
	struct pair pairs[] = { pair_into(srq), pair_into(srq) };

	CHECK_EQUAL(try_receive(pairs[0].passive.qp, 0, NULL, 0), EINVAL);
	for (int round = 0; round < 5; round++) {
		uint32_t taker[DEPTH];

		memset(target.bytes, UNTOUCHED, target.size);
		for (int i = 0; i < DEPTH; i++)
			CHECK_EQUAL(
				try_shared_receive(srq, round * DEPTH + i,
						   piece(&target, i * MANY_PACKETS, MANY_PACKETS)),
				0);
		for (int i = 0; i < DEPTH; i++) {
			taker[i] = random_below(2);
			send_one(&pairs[taker[i]], piece(&source, i * MANY_PACKETS, MANY_PACKETS));
		}
		for (uint32_t side = 0; side < 2; side++)
			for (int i = 0; i < DEPTH; i++)
				if (taker[i] == side)
					expect_completion(pairs[side].passive.recv_cq,
							  round * DEPTH + i, IBV_WC_SUCCESS);
		CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);
	}
	CHECK_EQUAL(ibv_destroy_srq(srq), EBUSY);
	pair_free(&pairs[0]);
	pair_free(&pairs[1]);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(the_limit_event_comes_once_when_fewer_receives_are_left)
{
	struct ibv_srq *srq = srq_new();
	struct pair pair = pair_into(srq);

	fill(srq);
	CHECK_EQUAL(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = DEPTH + 1 },
				   IBV_SRQ_LIMIT),
		    EINVAL);
	CHECK_EQUAL(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = DEPTH - 1 },
				   IBV_SRQ_LIMIT),
		    0);
	send_one(&pair, NOWHERE);
	expect_no_async_event();
	CHECK_EQUAL(limit_of(srq), DEPTH - 1);
	send_one(&pair, NOWHERE);
	expect_async_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	CHECK_EQUAL(limit_of(srq), 0);
	send_one(&pair, NOWHERE);
	expect_no_async_event();
	pair_free(&pair);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
}

CASE(a_failed_qp_reports_its_last_wqe_and_leaves_the_receives_to_others)
{
	struct ibv_srq *srq = srq_new();
	struct pair failing = pair_into(srq), surviving = pair_into(srq);

	fill(srq);
	move_qp(failing.passive.qp, IBV_QPS_ERR);
	expect_async_event(IBV_EVENT_QP_LAST_WQE_REACHED, failing.passive.qp);
	expect_empty(failing.passive.recv_cq);
	for (int i = 0; i < DEPTH; i++) {
		send_one(&surviving, NOWHERE);
		expect_completion(surviving.passive.recv_cq, i, IBV_WC_SUCCESS);
	}
	pair_free(&failing);
	pair_free(&surviving);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
}

CASE(destroying_a_qp_frees_the_slots_of_its_unpolled_receives)
{
	struct ibv_srq *srq = srq_new();
	struct pair pair = pair_into(srq);

	fill(srq);
	for (int i = 0; i < DEPTH; i++)
		send_one(&pair, NOWHERE);
	pair_free(&pair);
	fill(srq);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
}

static int resize(struct ibv_srq *srq, uint32_t max_wr)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = max_wr }, IBV_SRQ_MAX_WR);
}

CASE(a_resize_keeps_the_receives_that_wait_and_those_that_await_a_poll)
{
	struct buffer source = buffer_random(4 * DEPTH), target = buffer_new(source.size);
	struct ibv_srq *srq = srq_new();
	struct pair pair = pair_into(srq);
	struct ibv_srq_attr attr;
	int posted = 0;

	for (; posted < DEPTH; posted++)
		CHECK_EQUAL(try_shared_receive(srq, posted, piece(&target, posted, 1)), 0);
	for (int i = 0; i < 3; i++)
		send_one(&pair, piece(&source, i, 1));
	CHECK_EQUAL(resize(srq, DEPTH - 1), EINVAL);
	CHECK_EQUAL(resize(srq, (1 << 15) + 1), EINVAL);
	CHECK_EQUAL(resize(srq, 4 * DEPTH), 0);
	CHECK_EQUAL(ibv_query_srq(srq, &attr), 0);
	CHECK_EQUAL(attr.max_wr, 4 * DEPTH);

	for (; posted < 4 * DEPTH; posted++)
		CHECK_EQUAL(try_shared_receive(srq, posted, piece(&target, posted, 1)), 0);
	CHECK_EQUAL(try_shared_receive(srq, posted, NOWHERE), ENOMEM);
	for (int i = 0; i < 4 * DEPTH; i++) {
		if (i >= 3)
			send_one(&pair, piece(&source, i, 1));
		expect_completion(pair.passive.recv_cq, i, IBV_WC_SUCCESS);
	}
	CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);
	CHECK_EQUAL(resize(srq, 1), 0);
	pair_free(&pair);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
	buffer_free(&source);
	buffer_free(&target);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
