// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A function reset under a live consumer: the software flush and the return. */
#include "loopback.h"

struct reset {
	struct work_struct work;
	struct pci_dev *pdev;
	int result;
};

/* It returns only when the consumers have let go, so it cannot run in the test's thread. */
static void reset_function(struct work_struct *work)
{
	struct reset *reset = container_of(work, struct reset, work);

	reset->result = pci_reset_function(reset->pdev);
}

KUNIT_DEFINE_ACTION_WRAPPER(finish_reset, flush_work, struct work_struct *);

static void expect_traffic(struct loopback *loopback)
{
	struct end *client = &loopback->client, *server = &loopback->server;
	struct request *receive = post_receive(server, buffer_sge(server, 0, 100));
	struct kunit *test = loopback->test;

	ASSERT_COMPLETES(test, post_send(client, buffer_sge(client, 0, 100)), IB_WC_SUCCESS);
	ASSERT_COMPLETES(test, receive, IB_WC_SUCCESS);
	KUNIT_EXPECT_MEMEQ(test, server->buffer, client->buffer, 100);
}

static void a_reset_flushes_in_software_and_the_card_returns(struct kunit *test)
{
	struct reset *reset = kunit_kzalloc(test, sizeof(*reset), GFP_KERNEL);
	struct request *receives[4];
	struct loopback *loopback;
	struct end *client;
	struct qplib *hw;
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, reset);
	INIT_WORK(&reset->work, reset_function);
	defer(test, finish_reset, &reset->work);
	loopback = loopback_open(test, FROM_SRQ);
	client = &loopback->client;
	hw = &to_qprnic(loopback->card->ibdev)->hw;
	expect_traffic(loopback);
	for (i = 0; i < ARRAY_SIZE(receives); i++)
		receives[i] = post_receive(client, buffer_sge(client, 0, 1));

	reset->pdev = hw->pdev;
	queue_work(system_long_wq, &reset->work);
	for (i = 0; i < ARRAY_SIZE(receives); i++)
		ASSERT_COMPLETES(test, receives[i], IB_WC_WR_FLUSH_ERR);
	KUNIT_EXPECT_TRUE(test, qplib_dead(hw));
	ASSERT_COMPLETES(test, post_send(client, buffer_sge(client, 0, 1)), IB_WC_WR_FLUSH_ERR);
	ASSERT_COMPLETES(test, post_receive(client, buffer_sge(client, 0, 1)), IB_WC_WR_FLUSH_ERR);
	ib_drain_qp(client->id->qp);
	ib_drain_qp(loopback->server.id->qp);
	KUNIT_EXPECT_TRUE(test, test_bit(IB_EVENT_QP_LAST_WQE_REACHED,
					 &loopback->server.async_events));
	for (i = 0; i < loopback->request_count; i++)
		KUNIT_EXPECT_EQ(test, atomic_read(&loopback->requests[i].completions), 1);

	loopback_close(loopback);
	flush_work(&reset->work);
	KUNIT_ASSERT_EQ(test, reset->result, 0);
	expect_traffic(loopback_open(test, FROM_RQ));
}

static struct kunit_case recovery_cases[] = {
	KUNIT_CASE_SLOW(a_reset_flushes_in_software_and_the_card_returns),
	{}
};

static struct kunit_suite recovery_suite = {
	.name = "qprnic_card_recovery",
	.test_cases = recovery_cases,
};

kunit_test_suite(recovery_suite);
