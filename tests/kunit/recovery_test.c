// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The card stops under a live consumer: the software flush, and the return. */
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

static void expect_posts_refused(struct end *end)
{
	struct ib_sge sge = buffer_sge(end, 0, 1);
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	struct ib_rdma_wr empty = { .wr = { .opcode = IB_WR_RDMA_WRITE, .next = &send } };
	struct ib_recv_wr receive = { .sg_list = &sge, .num_sge = 1 };
	struct kunit *test = end->loopback->test;
	const struct ib_send_wr *bad = NULL;

	KUNIT_EXPECT_EQ(test, ib_post_send(end->id->qp, &send, NULL), -EIO);
	KUNIT_EXPECT_EQ(test, ib_post_recv(end->id->qp, &receive, NULL), -EIO);
	KUNIT_EXPECT_EQ(test, ib_post_send(end->id->qp, &empty.wr, &bad), -EIO);
	KUNIT_EXPECT_TRUE(test, bad == &empty.wr);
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
	expect_posts_refused(client);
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

/* Behind the driver's back, so that its watchdog finds the adapter stopped. */
static void stop_adapter(struct kunit *test, struct qplib *hw)
{
	qplib_write(hw, QPRNIC_REG_CONTROL, 0);
	ASSERT_EVENTUALLY(test, qplib_dead(hw));
}

static void ethernet_and_shutdown_wait_for_no_consumer(struct kunit *test)
{
	struct card *card = card_get(test);
	struct qprnic_dev *dev = to_qprnic(card->ibdev);
	int losses = atomic_read(&dev->netdev->carrier_down_count);
	struct pci_dev *pdev = dev->hw.pdev;

	stop_adapter(test, &dev->hw);
	ASSERT_EVENTUALLY(test, atomic_read(&dev->netdev->carrier_down_count) > losses);
	ASSERT_EVENTUALLY(test, netif_carrier_ok(dev->netdev));
	KUNIT_EXPECT_PTR_EQ(test, rcu_access_pointer(dev->ibdev), card->ibdev);
	KUNIT_EXPECT_EQ(test, PTR_ERR(ib_alloc_pd(card->ibdev, 0)), -EIO);

	pdev->driver->shutdown(pdev);
	KUNIT_EXPECT_EQ(test, qplib_read(&dev->hw, QPRNIC_REG_STATUS), 0);
	KUNIT_EXPECT_FALSE(test, netif_carrier_ok(dev->netdev));
	pdev->driver->driver.pm->resume_early(&pdev->dev);
	card_put(test, card);
	ASSERT_EVENTUALLY(test, !qplib_dead(&dev->hw));
	expect_traffic(loopback_open(test, FROM_RQ));
}

static void count_call(struct ib_cq *cq, void *context)
{
	atomic_inc(context);
}

KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_destroy_cq, struct ib_cq *);

static void a_dead_card_notifies_only_cqs_with_completions(struct kunit *test)
{
	atomic_t *calls = kunit_kzalloc(test, sizeof(*calls), GFP_KERNEL);
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct ib_device *ibdev = loopback->card->ibdev;
	struct qplib *hw = &to_qprnic(ibdev)->hw;
	struct ib_cq_init_attr attr = { .cqe = 1 };
	struct ib_cq *idle;

	KUNIT_ASSERT_NOT_NULL(test, calls);
	idle = ib_create_cq(ibdev, count_call, NULL, calls, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, idle);
	defer(test, destroy_cq, idle);
	ib_req_notify_cq(idle, IB_CQ_NEXT_COMP);
	stop_adapter(test, hw);
	ib_drain_qp(loopback->client.id->qp);
	ib_drain_qp(loopback->server.id->qp);
	KUNIT_EXPECT_EQ(test, atomic_read(calls), 0);

	kunit_release_action(test, destroy_cq, idle);
	loopback_close(loopback);
	ASSERT_EVENTUALLY(test, !qplib_dead(hw));
}

/* The card must stay down between the two, and work afterwards. */
static void expect_outage(struct kunit *test, void (*begin)(struct kunit *, struct pci_dev *),
			  void (*end)(struct kunit *, struct pci_dev *))
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct qprnic_dev *dev = to_qprnic(loopback->card->ibdev);
	struct request *receive;

	receive = post_receive(&loopback->client, buffer_sge(&loopback->client, 0, 1));
	begin(test, dev->hw.pdev);
	ASSERT_COMPLETES(test, receive, IB_WC_WR_FLUSH_ERR);
	loopback_close(loopback);
	ASSERT_EVENTUALLY(test, !rcu_access_pointer(dev->ibdev));
	KUNIT_EXPECT_EQ(test, qplib_read(&dev->hw, QPRNIC_REG_STATUS), 0);
	end(test, dev->hw.pdev);
	expect_traffic(loopback_open(test, FROM_RQ));
}

/* The emulated function has no AER capability, so these call what the PCI core would. */
static void report_frozen_link(struct kunit *test, struct pci_dev *pdev)
{
	const struct pci_error_handlers *handlers = pdev->driver->err_handler;

	KUNIT_ASSERT_NOT_NULL(test, handlers->error_detected);
	KUNIT_EXPECT_TRUE(test, handlers->error_detected(pdev, pci_channel_io_frozen) ==
				PCI_ERS_RESULT_NEED_RESET);
}

static void reset_slot_and_resume(struct kunit *test, struct pci_dev *pdev)
{
	const struct pci_error_handlers *handlers = pdev->driver->err_handler;

	KUNIT_EXPECT_EQ(test, pcie_flr(pdev), 0);
	KUNIT_EXPECT_TRUE(test, handlers->slot_reset(pdev) == PCI_ERS_RESULT_RECOVERED);
	handlers->resume(pdev);
}

static void the_card_returns_from_pci_error_recovery(struct kunit *test)
{
	expect_outage(test, report_frozen_link, reset_slot_and_resume);
}

/* Likewise, since a guest whose files are on virtiofs refuses to suspend. */
static void suspend(struct kunit *test, struct pci_dev *pdev)
{
	KUNIT_ASSERT_NOT_NULL(test, pdev->driver->driver.pm);
	KUNIT_EXPECT_EQ(test, pdev->driver->driver.pm->suspend_late(&pdev->dev), 0);
}

static void resume(struct kunit *test, struct pci_dev *pdev)
{
	KUNIT_EXPECT_EQ(test, pdev->driver->driver.pm->resume_early(&pdev->dev), 0);
}

static void the_card_returns_from_a_suspend(struct kunit *test)
{
	expect_outage(test, suspend, resume);
}

static struct kunit_case recovery_cases[] = {
	KUNIT_CASE_SLOW(a_reset_flushes_in_software_and_the_card_returns),
	KUNIT_CASE_SLOW(ethernet_and_shutdown_wait_for_no_consumer),
	KUNIT_CASE_SLOW(a_dead_card_notifies_only_cqs_with_completions),
	KUNIT_CASE_SLOW(the_card_returns_from_pci_error_recovery),
	KUNIT_CASE_SLOW(the_card_returns_from_a_suspend),
	{}
};

static struct kunit_suite recovery_suite = {
	.name = "qprnic_card_recovery",
	.test_cases = recovery_cases,
};

kunit_test_suite(recovery_suite);
