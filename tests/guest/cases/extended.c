// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The extended QP and CQ interfaces. */
#include <unistd.h>

#include "../support/connect.h"
#include "../support/counters.h"

enum {
	DEPTH = 8
};

struct fixture {
	struct pair pair;
	struct ibv_qp_ex *qp;
	struct ibv_cq_ex *cq;
};

static struct fixture fixture_new(void)
{
	struct ibv_cq_init_attr_ex cq = {
		.cqe = DEPTH,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
		.channel = ibv_create_comp_channel(device),
	};
	struct fixture fixture = { .cq = ibv_create_cq_ex(device, &cq) };
	struct ibv_qp_init_attr_ex init = {
		.send_cq = ibv_cq_ex_to_cq(fixture.cq),
		.recv_cq = cq_new(1, 0),
		.cap = { DEPTH, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(device, &init);

	CHECK(fixture.cq && qp);
	fixture.qp = ibv_qp_to_qp_ex(qp);
	fixture.pair.active = (struct end){ qp, init.cap, init.send_cq, init.recv_cq, NULL };
	fixture.pair.passive = end_new((struct shape){});
	pair_connect(&fixture.pair);
	return fixture;
}

static void add_writes(struct ibv_qp_ex *qp, const struct buffer *target, int count)
{
	ibv_wr_start(qp);
	for (int i = 0; i < count; i++) {
		qp->wr_id = i;
		ibv_wr_rdma_write(qp, target->mr->rkey, (uintptr_t)target->bytes + i);
		ibv_wr_set_inline_data(qp, "x", 1);
	}
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_EQUAL(ibv_query_rt_values_ex(device, &values), 0);
	return values.raw_clock.tv_nsec;
}

CASE(a_batch_that_fails_or_is_aborted_posts_nothing)
{
	struct buffer spared = buffer_new(DEPTH + 1), target = buffer_new(DEPTH);
	struct fixture fixture = fixture_new();

	add_writes(fixture.qp, &spared, DEPTH + 1);
	CHECK_EQUAL(ibv_wr_complete(fixture.qp), ENOMEM);
	add_writes(fixture.qp, &spared, 2);
	ibv_wr_set_inline_data(fixture.qp, spared.bytes, SIZE_MAX);
	CHECK_EQUAL(ibv_wr_complete(fixture.qp), EINVAL);
	add_writes(fixture.qp, &spared, 2);
	ibv_wr_abort(fixture.qp);

	add_writes(fixture.qp, &target, DEPTH);
	CHECK_EQUAL(ibv_wr_complete(fixture.qp), 0);
	for (int i = 0; i < DEPTH; i++)
		expect_completion(fixture.pair.active.send_cq, i, IBV_WC_SUCCESS);
	CHECK(memcmp(target.bytes, "xxxxxxxx", DEPTH) == 0);
	CHECK(untouched(spared.bytes, spared.size));
	pair_free(&fixture.pair);
	buffer_free(&spared);
	buffer_free(&target);
}

CASE(a_timestamp_lies_between_the_post_and_the_poll)
{
	struct buffer target = buffer_new(1);
	struct fixture fixture = fixture_new();

	for (int round = 0; round < 20; round++) {
		uint64_t before = device_clock();
		int64_t since = now_ms();

		add_writes(fixture.qp, &target, 1);
		CHECK_EQUAL(ibv_wr_complete(fixture.qp), 0);
		while (ibv_start_poll(fixture.cq, &(struct ibv_poll_cq_attr){}))
			keep_waiting(since, "a completion");
		CHECK_EQUAL(fixture.cq->status, IBV_WC_SUCCESS);
		CHECK_EQUAL(ibv_wc_read_opcode(fixture.cq), IBV_WC_RDMA_WRITE);
		CHECK(before < ibv_wc_read_completion_ts(fixture.cq));
		CHECK(ibv_wc_read_completion_ts(fixture.cq) < device_clock());
		CHECK_EQUAL(ibv_next_poll(fixture.cq), ENOENT);
		ibv_end_poll(fixture.cq);
	}
	pair_free(&fixture.pair);
	buffer_free(&target);
}

static struct ibv_qp *failed_qp(struct ibv_cq *cq)
{
	struct ibv_qp *qp = qp_new(cq, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 });

	move_qp(qp, IBV_QPS_INIT);
	move_qp(qp, IBV_QPS_ERR);
	return qp;
}

/* Returns once the QP's CQ has the completion. */
static void flush_receive(struct ibv_qp *qp, uint64_t id)
{
	uint64_t flushed = counter("resp_cqe_flush_error");

	post_receive(qp, id, NOWHERE);
	await_counter("resp_cqe_flush_error", flushed + 1);
	/* The adapter answers only after the turn in which it counted. */
	CHECK_EQUAL(qp_state(qp), IBV_QPS_ERR);
}

static void use_every_verb_in_a_batch(uint32_t flags)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = DEPTH,
		.wc_flags = IBV_WC_EX_WITH_QP_NUM,
		.channel = ibv_create_comp_channel(device),
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = flags,
	};
	struct ibv_cq_ex *batch = ibv_create_cq_ex(device, &attr);
	struct ibv_cq *cq = ibv_cq_ex_to_cq(batch);
	struct ibv_qp *destroyed = failed_qp(cq), *reset = failed_qp(cq), *created;
	uint32_t number = destroyed->qp_num;

	flush_receive(destroyed, 1);
	flush_receive(destroyed, 2);
	flush_receive(reset, 3);
	CHECK_EQUAL(ibv_start_poll(batch, &(struct ibv_poll_cq_attr){}), 0);
	CHECK_EQUAL(ibv_destroy_qp(destroyed), 0);
	move_qp(reset, IBV_QPS_RESET);
	created = failed_qp(cq);
	CHECK_EQUAL(ibv_req_notify_cq(cq, false), 0);
	flush_receive(created, 4);
	expect_cq_event(cq);
	flush_receive(created, 5);
	CHECK_EQUAL(ibv_resize_cq(cq, 2 * DEPTH), 0);
	expect_completion(cq, 4, IBV_WC_WR_FLUSH_ERR);

	/* None of that has disturbed the completion that is being read. */
	CHECK_EQUAL(batch->wr_id, 1);
	CHECK_EQUAL(ibv_wc_read_qp_num(batch), number);
	CHECK_EQUAL(ibv_next_poll(batch), 0);
	CHECK_EQUAL(batch->wr_id, 5);
	CHECK_EQUAL(ibv_next_poll(batch), ENOENT);
	ibv_end_poll(batch);
	CHECK_EQUAL(ibv_destroy_qp(reset), 0);
	CHECK_EQUAL(ibv_destroy_qp(created), 0);
	cq_free(cq);
}

CASE(every_verb_works_within_a_polling_batch)
{
	/* A lock that is taken twice spins, and so reaches no deadline of its own. */
	alarm(30);
	use_every_verb_in_a_batch(0);
	use_every_verb_in_a_batch(IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
	alarm(0);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
