// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The kernel's send and receive queues, on the live card. */
#include "loopback.h"

static void inline_data_is_copied_by_the_post(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *client = &loopback->client, *server = &loopback->server;
	struct request *receive = post_receive(server, buffer_sge(server, 0, PAGE_SIZE));
	u8 data[QPRNIC_MAX_INLINE];
	struct ib_sge sges[] = {
		{ (uintptr_t)data, 5 },
		{ (uintptr_t)data + 5, sizeof(data) - 5 },
	};
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_INLINE,
		.sg_list = sges,
		.num_sge = ARRAY_SIZE(sges),
	};
	struct request *send;

	memcpy(data, client->buffer, sizeof(data));
	send = post(client, &wr);
	memzero_explicit(data, sizeof(data));
	ASSERT_COMPLETES(test, send, IB_WC_SUCCESS);
	ASSERT_COMPLETES(test, receive, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, receive->wc.byte_len, sizeof(data));
	KUNIT_EXPECT_MEMEQ(test, server->buffer, client->buffer, sizeof(data));

	wr.send_flags |= IB_SEND_IP_CSUM;
	KUNIT_EXPECT_EQ(test, ib_post_send(client->id->qp, &wr, NULL), -EINVAL);
	wr.send_flags &= ~IB_SEND_IP_CSUM;
	sges[0].length++;
	KUNIT_EXPECT_EQ(test, ib_post_send(client->id->qp, &wr, NULL), -EINVAL);
}

static void an_srq_serves_in_order_and_reports_its_limit(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_SRQ);
	struct end *client = &loopback->client, *server = &loopback->server;
	struct ib_srq_attr attr = { .srq_limit = 2 };
	struct request *receives[QUEUE_DEPTH];
	struct ib_recv_wr extra = {};
	u32 i;

	for (i = 0; i < QUEUE_DEPTH; i++)
		receives[i] = post_receive(server, buffer_sge(server, 100 * i, 100));
	KUNIT_EXPECT_EQ(test, ib_post_srq_recv(server->srq, &extra, NULL), -ENOMEM);
	KUNIT_ASSERT_EQ(test, ib_modify_srq(server->srq, &attr, IB_SRQ_LIMIT), 0);

	for (i = 0; i < QUEUE_DEPTH; i++) {
		if (i <= QUEUE_DEPTH - attr.srq_limit)
			KUNIT_EXPECT_EQ(test, READ_ONCE(server->async_events), 0);
		post_send(client, buffer_sge(client, 100 * i, 100));
		ASSERT_COMPLETES(test, receives[i], IB_WC_SUCCESS);
		KUNIT_EXPECT_PTR_EQ(test, receives[i]->wc.qp, server->id->qp);
	}
	KUNIT_EXPECT_MEMEQ(test, server->buffer, client->buffer, 100 * QUEUE_DEPTH);
	ASSERT_EVENTUALLY(test, test_bit(IB_EVENT_SRQ_LIMIT_REACHED, &server->async_events));
	KUNIT_ASSERT_EQ(test, ib_query_srq(server->srq, &attr), 0);
	KUNIT_EXPECT_EQ(test, attr.srq_limit, 0);
}

static void a_drain_returns_after_every_flush(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *server = &loopback->server;
	struct request *receives[QUEUE_DEPTH - 1];
	u32 i;

	for (i = 0; i < ARRAY_SIZE(receives); i++)
		receives[i] = post_receive(server, buffer_sge(server, 0, 1));
	ib_drain_qp(server->id->qp);
	for (i = 0; i < ARRAY_SIZE(receives); i++) {
		KUNIT_EXPECT_TRUE(test, completion_done(&receives[i]->done));
		ASSERT_COMPLETES(test, receives[i], IB_WC_WR_FLUSH_ERR);
	}
	ASSERT_COMPLETES(test, post_send(server, buffer_sge(server, 0, 1)), IB_WC_WR_FLUSH_ERR);
	ASSERT_COMPLETES(test, post_receive(server, buffer_sge(server, 0, 1)), IB_WC_WR_FLUSH_ERR);
}

static void a_drain_leaves_the_srq_its_receives(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_SRQ);
	struct end *client = &loopback->client, *server = &loopback->server;
	struct request *used = post_receive(server, buffer_sge(server, 0, 1));
	struct request *spare = post_receive(server, buffer_sge(server, 0, 1));

	ASSERT_COMPLETES(test, post_send(client, buffer_sge(client, 0, 1)), IB_WC_SUCCESS);
	ib_drain_qp(server->id->qp);
	KUNIT_EXPECT_TRUE(test, completion_done(&used->done));
	KUNIT_EXPECT_FALSE(test, completion_done(&spare->done));
	ASSERT_EVENTUALLY(test, test_bit(IB_EVENT_QP_LAST_WQE_REACHED, &server->async_events));
}

static struct kunit_case queues_cases[] = {
	KUNIT_CASE(inline_data_is_copied_by_the_post),
	KUNIT_CASE(an_srq_serves_in_order_and_reports_its_limit),
	KUNIT_CASE(a_drain_returns_after_every_flush),
	KUNIT_CASE(a_drain_leaves_the_srq_its_receives),
	{}
};

static struct kunit_suite queues_suite = {
	.name = "qprnic_card_queues",
	.test_cases = queues_cases,
};

kunit_test_suite(queues_suite);
