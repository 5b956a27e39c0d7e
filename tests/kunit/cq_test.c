// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The kernel's CQs, on the live card. A QP in the error state completes whatever is posted. */
#include "card.h"

#define BATCH	256

KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_qp, ib_destroy_qp, struct ib_qp *);

static void count_notification(struct ib_cq *cq, void *context)
{
	atomic_inc(context);
}

static int notifications(const struct ib_cq *cq)
{
	return atomic_read(cq->cq_context);
}

static struct ib_cq *make_cq(struct kunit *test, struct card *card, u32 entries, u32 vector)
{
	struct ib_cq_init_attr attr = { .cqe = entries, .comp_vector = vector };
	atomic_t *count = kunit_kzalloc(test, sizeof(*count), GFP_KERNEL);
	struct ib_cq *cq;

	KUNIT_ASSERT_NOT_NULL(test, count);
	cq = ib_create_cq(card->ibdev, count_notification, NULL, count, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	defer(test, destroy_cq, cq);
	return cq;
}

static struct ib_qp *make_failed_qp(struct kunit *test, struct card *card, struct ib_cq *cq)
{
	struct ib_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = BATCH },
		.qp_type = IB_QPT_RC,
	};
	int to_init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS;
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = QPRNIC_PORT };
	struct ib_qp *qp = ib_create_qp(card->pd, &init);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, qp);
	defer(test, destroy_qp, qp);
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, to_init), 0);
	attr.qp_state = IB_QPS_ERR;
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, &attr, IB_QP_STATE), 0);
	return qp;
}

static void complete_one(struct kunit *test, struct ib_qp *qp)
{
	struct qprnic_ring *cq = &to_qprnic_cq(qp->recv_cq)->hw.ring;
	u32 before = qprnic_ring_adapter_index(cq);
	struct ib_recv_wr wr = {};

	KUNIT_ASSERT_EQ(test, ib_post_recv(qp, &wr, NULL), 0);
	ASSERT_EVENTUALLY(test, qprnic_ring_adapter_index(cq) == before + 1);
}

static void arming_reports_missed_events(struct kunit *test)
{
	enum ib_cq_notify_flags flags = IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS;
	struct card *card = card_get(test);
	struct ib_cq *cq = make_cq(test, card, 4, 0);
	struct ib_qp *qp = make_failed_qp(test, card, cq);
	struct ib_wc wc[2];

	complete_one(test, qp);
	KUNIT_EXPECT_EQ(test, notifications(cq), 0);
	KUNIT_EXPECT_EQ(test, ib_req_notify_cq(cq, flags), 1);
	KUNIT_EXPECT_EQ(test, ib_req_notify_cq(cq, IB_CQ_NEXT_COMP), 0);
	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq, 2, wc), 1);
	KUNIT_EXPECT_EQ(test, ib_req_notify_cq(cq, flags), 0);
	complete_one(test, qp);
	ASSERT_EVENTUALLY(test, notifications(cq) == 1);
}

static void cqs_are_dealt_in_turn_whatever_vector_they_name(struct kunit *test)
{
	struct card *card = card_get(test);
	u32 nqs = to_qprnic(card->ibdev)->hw.nq_count, last = 0, i;

	KUNIT_ASSERT_GE(test, nqs, 2);
	for (i = 0; i < 3 * nqs; i++) {
		struct ib_cq *cq = make_cq(test, card, 1, 1);
		struct qplib_nq *nq = to_qprnic_cq(cq)->hw.nq;
		s64 events = atomic64_read(&nq->counters.events);

		if (last)
			KUNIT_EXPECT_EQ(test, nq->number, last % nqs + 1);
		last = nq->number;
		ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
		complete_one(test, make_failed_qp(test, card, cq));
		ASSERT_EVENTUALLY(test, notifications(cq) == 1);
		KUNIT_EXPECT_EQ(test, atomic64_read(&nq->counters.events), events + 1);
	}
}

static void destroying_a_qp_removes_only_its_completions(struct kunit *test)
{
	struct card *card = card_get(test);
	struct ib_cq *cq = make_cq(test, card, 4, 0);
	struct ib_qp *kept = make_failed_qp(test, card, cq);
	struct ib_qp *destroyed = make_failed_qp(test, card, cq);
	struct ib_wc wc[2];

	complete_one(test, destroyed);
	complete_one(test, kept);
	complete_one(test, destroyed);
	kunit_release_action(test, destroy_qp, destroyed);
	KUNIT_ASSERT_EQ(test, ib_poll_cq(cq, 2, wc), 1);
	KUNIT_EXPECT_PTR_EQ(test, wc[0].qp, kept);
}

static void an_overrun_flushes_its_qp_and_spares_the_rest(struct kunit *test)
{
	struct card *card = card_get(test);
	struct ib_cq *cq = make_cq(test, card, 2, 0);
	struct ib_qp *qp = make_failed_qp(test, card, cq);
	struct qplib_cq *hw_cq = &to_qprnic_cq(cq)->hw;
	struct ib_recv_wr wr = {};
	struct ib_wc wc;
	u64 id;

	for (wr.wr_id = 0; wr.wr_id < 5; wr.wr_id++)
		KUNIT_ASSERT_EQ(test, ib_post_recv(qp, &wr, NULL), 0);
	ASSERT_EVENTUALLY(test, READ_ONCE(hw_cq->has_overrun));
	for (id = 0; id < 5; id++) {
		KUNIT_ASSERT_EQ(test, ib_poll_cq(cq, 1, &wc), 1);
		KUNIT_EXPECT_EQ(test, wc.wr_id, id);
	}
	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq, 1, &wc), 0);

	/* As a drain would. */
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	KUNIT_ASSERT_EQ(test, ib_post_recv(qp, &wr, NULL), 0);
	ASSERT_EVENTUALLY(test, notifications(cq) == 1);
	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq, 1, &wc), 1);

	complete_one(test, make_failed_qp(test, card, cq));
	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq, 1, &wc), 1);
	KUNIT_EXPECT_FALSE(test, qplib_dead(hw_cq->hw));
}

static void pass_batch(struct kunit *test, struct ib_qp *qp, struct ib_recv_wr *wrs,
		       struct ib_wc *wcs, u32 first)
{
	unsigned long deadline = jiffies + WAIT_TIMEOUT;
	u32 polled = 0, wrong = 0, i;

	for (i = 0; i < BATCH; i++) {
		wrs[i].wr_id = first + i;
		wrs[i].next = i + 1 < BATCH ? &wrs[i + 1] : NULL;
	}
	KUNIT_ASSERT_EQ(test, ib_post_recv(qp, wrs, NULL), 0);
	while (polled < BATCH && time_before(jiffies, deadline)) {
		polled += ib_poll_cq(qp->recv_cq, BATCH - polled, wcs + polled);
		cond_resched();
	}
	KUNIT_ASSERT_EQ(test, polled, BATCH);
	for (i = 0; i < BATCH; i++)
		wrong += wcs[i].wr_id != first + i || wcs[i].status != IB_WC_WR_FLUSH_ERR;
	KUNIT_ASSERT_EQ(test, wrong, 0);
}

static void every_entry_of_a_million_is_used(struct kunit *test)
{
	struct ib_recv_wr *wrs = kunit_kcalloc(test, BATCH, sizeof(*wrs), GFP_KERNEL);
	struct ib_wc *wcs = kunit_kcalloc(test, BATCH, sizeof(*wcs), GFP_KERNEL);
	struct ib_cq_init_attr too_many = { .cqe = QPRNIC_MAX_CQES + 1 };
	struct card *card = card_get(test);
	struct ib_cq *cq = make_cq(test, card, 1000000, 0);
	struct ib_qp *qp = make_failed_qp(test, card, cq);
	u32 first;

	KUNIT_ASSERT_TRUE(test, wrs && wcs);
	KUNIT_EXPECT_GE(test, cq->cqe, 1000000);
	for (first = 0; first <= cq->cqe; first += BATCH)
		pass_batch(test, qp, wrs, wcs, first);
	KUNIT_EXPECT_EQ(test, PTR_ERR(ib_create_cq(card->ibdev, NULL, NULL, NULL, &too_many)),
			-EINVAL);
}

static struct kunit_case cq_cases[] = {
	KUNIT_CASE(arming_reports_missed_events),
	KUNIT_CASE(cqs_are_dealt_in_turn_whatever_vector_they_name),
	KUNIT_CASE(destroying_a_qp_removes_only_its_completions),
	KUNIT_CASE(an_overrun_flushes_its_qp_and_spares_the_rest),
	KUNIT_CASE_SLOW(every_entry_of_a_million_is_used),
	{}
};

static struct kunit_suite cq_suite = {
	.name = "qprnic_card_cqs",
	.test_cases = cq_cases,
};

kunit_test_suite(cq_suite);
