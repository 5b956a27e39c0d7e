// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * flood-events CQS ROUNDS: makes every one of many CQs notify at once, again and again.
 * It leaves with a last round of notifications on their way.
 */
#include "../support/verbs.h"

static void provoke(struct ibv_qp **qps, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		CHECK_EQUAL(ibv_req_notify_cq(qps[i]->recv_cq, false), 0);
	for (uint32_t i = 0; i < count; i++)
		post_receive(qps[i], 0, NOWHERE);
}

static void take_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(readable_within(channel->fd, TIMEOUT_MS));
	CHECK_EQUAL(ibv_get_cq_event(channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	expect_completion(cq, 0, IBV_WC_WR_FLUSH_ERR);
}

int main(int argc, char **argv)
{
	static struct ibv_qp *qps[1024];
	struct ibv_comp_channel *channel = ibv_create_comp_channel(device);
	uint32_t count = parse_number(argc == 3 ? argv[1] : NULL), rounds = parse_number(argv[2]);
	uint32_t events = 0;

	CHECK(channel && count <= COUNT_OF(qps));
	/* A QP in the error state completes whatever is posted to it. */
	for (uint32_t i = 0; i < count; i++) {
		qps[i] = qp_new(ibv_create_cq(device, 1, NULL, channel, 0), (struct ibv_qp_cap){});
		move_qp(qps[i], IBV_QPS_INIT);
		move_qp(qps[i], IBV_QPS_ERR);
	}
	while (rounds--) {
		provoke(qps, count);
		for (uint32_t i = 0; i < count; i++, events++)
			take_event(channel);
	}
	printf("%u events\n", events);
	provoke(qps, count);
	return EXIT_SUCCESS;
}
