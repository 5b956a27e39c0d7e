// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The ring and work queue arithmetic in include/. The test plays the adapter. */
#include <kunit/test.h>
#include <linux/prandom.h>
#include <linux/sizes.h>

#include "../../include/qprnic_queue.h"

#define DEPTH	16

/* Tags wrap at 2^16, indices at 2^32, and a signed comparison would at 2^31. */
static const u32 starts[] = { 0, U16_MAX - 5, S32_MAX - 5, U32_MAX - 5 };

static void describe_start(const u32 *start, char *text)
{
	snprintf(text, KUNIT_PARAM_DESC_SIZE, "from %#x", *start);
}

KUNIT_ARRAY_PARAM(start, starts, describe_start);

static u32 start_of(struct kunit *test)
{
	return *(const u32 *)test->param_value;
}

static void *zeroed(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

/* Each chunk is an allocation of its own, so KASAN sees an entry that leaves one. */
static void make_ring(struct kunit *test, struct qprnic_ring *ring, struct qprnic_ring_shape shape,
		      u32 start)
{
	u32 count = DIV_ROUND_UP(qprnic_ring_size(shape), SZ_4K);
	void **chunks = zeroed(test, count * sizeof(*chunks));

	while (count--)
		chunks[count] = zeroed(test, SZ_4K);
	qprnic_ring_init(ring, shape, chunks, ilog2(SZ_4K));
	ring->index = start;
	ring->control->host_index = cpu_to_le32(start);
	ring->control->adapter_index = cpu_to_le32(start);
}

static void make_wq(struct kunit *test, struct qprnic_wq *wq, struct qprnic_ring_shape shape,
		    bool shared)
{
	make_ring(test, &wq->ring, shape, start_of(test));
	qprnic_wq_init(wq, zeroed(test, qprnic_ring_depth(shape) * sizeof(*wq->requests)), shared);
	wq->retired = cpu_to_le32(start_of(test));
}

static u16 post_receive(struct qprnic_wq *rq, u64 wr_id)
{
	const struct qprnic_recv_wqe *wqe = qprnic_ring_entry(&rq->ring, rq->ring.index);

	qprnic_rq_add(rq, wr_id, 0);
	return le16_to_cpu(wqe->tag);
}

static void push_cqe(struct qprnic_ring *cq, u32 qpn, enum qprnic_cqe_kind kind, u16 tag)
{
	struct qprnic_cqe *cqe = qprnic_ring_entry(cq, qprnic_ring_adapter_index(cq));

	*cqe = (struct qprnic_cqe){ cpu_to_le32(qpn), cpu_to_le16(tag), .kind = kind };
	le32_add_cpu(&cq->control->adapter_index, 1);
}

static void shapes_hold_what_was_asked(struct kunit *test)
{
	u32 sges, bytes;

	for (sges = 0; sges <= QPRNIC_MAX_SGES; sges++) {
		KUNIT_ASSERT_GE(test, qprnic_rq_max_sges(qprnic_rq_shape(1, sges)), sges);
		for (bytes = 0; bytes <= QPRNIC_MAX_INLINE; bytes++) {
			struct qprnic_ring_shape sq = qprnic_sq_shape(1, sges, bytes);

			KUNIT_ASSERT_GE(test, qprnic_sq_max_sges(sq), sges);
			KUNIT_ASSERT_GE(test, qprnic_sq_max_inline(sq), bytes);
			KUNIT_ASSERT_LE(test, sq.stride_shift, QPRNIC_MAX_WQE_STRIDE_SHIFT);
		}
	}
	KUNIT_EXPECT_EQ(test, qprnic_ring_depth(qprnic_shape(0, 2)), 1);
	KUNIT_EXPECT_EQ(test, qprnic_ring_depth(qprnic_shape(64, 2)), 64);
	KUNIT_EXPECT_EQ(test, qprnic_ring_depth(qprnic_shape(65, 2)), 128);
	KUNIT_EXPECT_EQ(test, qprnic_ring_control_offset(qprnic_shape(1, 2)), 128);
}

static void ready_counts_entries_and_ignores_nonsense(struct kunit *test)
{
	struct qprnic_ring cq;
	u32 i;

	make_ring(test, &cq, qprnic_shape(DEPTH, QPRNIC_CQE_SHIFT), start_of(test));
	for (i = 0; i <= DEPTH; i++) {
		KUNIT_EXPECT_EQ(test, qprnic_ring_ready(&cq), i);
		le32_add_cpu(&cq.control->adapter_index, 1);
	}
	KUNIT_EXPECT_EQ(test, qprnic_ring_ready(&cq), 0);
	cq.control->adapter_index = cpu_to_le32(cq.index - 1);
	KUNIT_EXPECT_EQ(test, qprnic_ring_ready(&cq), 0);
}

static void a_completion_retires_the_unsignalled_sends_before_it(struct kunit *test)
{
	u32 start = start_of(test), posted = 0, retired = 0, batch;
	struct qprnic_wq sq;

	make_wq(test, &sq, qprnic_sq_shape(DEPTH, 1, QPRNIC_MAX_INLINE), false);
	for (batch = 1; batch <= DEPTH; batch++) {
		struct qprnic_request request;

		for (; posted - retired < DEPTH; posted++) {
			KUNIT_ASSERT_FALSE(test, qprnic_wq_full(&sq));
			memset(qprnic_send_wqe_payload(qprnic_sq_prepare(&sq)), 0xff,
			       QPRNIC_MAX_INLINE);
			qprnic_sq_commit(&sq, posted, 0, 0);
		}
		KUNIT_ASSERT_TRUE(test, qprnic_wq_full(&sq));
		retired += batch;
		request = qprnic_wq_retire(&sq, start + retired - 1);
		KUNIT_ASSERT_EQ(test, request.wr_id, retired - 1);
		KUNIT_ASSERT_EQ(test, qprnic_wq_outstanding(&sq), DEPTH - batch);
	}
	KUNIT_EXPECT_EQ(test, le32_to_cpu(sq.ring.control->host_index), start);
}

static void the_deepest_queue_retires_in_one_completion(struct kunit *test)
{
	struct qprnic_request request;
	struct qprnic_wq rq;
	u16 tag = 0;
	u32 i;

	make_wq(test, &rq, qprnic_rq_shape(QPRNIC_MAX_WRS, 1), false);
	for (i = 0; i < QPRNIC_MAX_WRS; i++)
		tag = post_receive(&rq, i);
	KUNIT_EXPECT_TRUE(test, qprnic_wq_full(&rq));
	request = qprnic_wq_retire(&rq, tag);
	KUNIT_EXPECT_EQ(test, request.wr_id, QPRNIC_MAX_WRS - 1);
	KUNIT_EXPECT_EQ(test, qprnic_wq_outstanding(&rq), 0);
}

static void srq_requests_complete_in_any_order(struct kunit *test)
{
	u32 count = 0, step;
	struct rnd_state random;
	struct qprnic_wq srq;
	u64 wr_ids[DEPTH];
	u16 tags[DEPTH];

	prandom_seed_state(&random, 1);
	make_wq(test, &srq, qprnic_rq_shape(DEPTH, 1), true);
	for (step = 0; step < 5000; step++) {
		u32 choice = prandom_u32_state(&random);

		if (!count || (count < DEPTH && choice & BIT(20))) {
			wr_ids[count] = step;
			tags[count++] = post_receive(&srq, step);
		} else {
			u32 place = choice % count--;
			struct qprnic_request request = qprnic_wq_retire(&srq, tags[place]);

			KUNIT_ASSERT_EQ(test, request.wr_id, wr_ids[place]);
			wr_ids[place] = wr_ids[count];
			tags[place] = tags[count];
		}
		KUNIT_ASSERT_EQ(test, qprnic_wq_outstanding(&srq), count);
	}
}

/* Every way in which two QPs can share a full CQ of eight. */
static void purge_keeps_the_order_of_other_qps(struct kunit *test)
{
	enum { KEPT = 2, PURGED = 3, ENTRIES = 8 };
	struct qprnic_ring cq;
	u32 pattern, i;

	make_ring(test, &cq, qprnic_shape(ENTRIES, QPRNIC_CQE_SHIFT), 0);
	for (pattern = 0; pattern < BIT(ENTRIES); pattern++) {
		cq.index = start_of(test);
		cq.control->adapter_index = cpu_to_le32(cq.index);
		for (i = 0; i < ENTRIES; i++)
			push_cqe(&cq, pattern & BIT(i) ? KEPT : PURGED, QPRNIC_CQE_SEND, i);

		qprnic_cq_purge(&cq, PURGED, NULL);
		KUNIT_ASSERT_EQ(test, qprnic_ring_ready(&cq), hweight32(pattern));
		KUNIT_ASSERT_EQ(test, le32_to_cpu(cq.control->host_index), cq.index);
		for (i = 0; i < ENTRIES; i++) {
			const struct qprnic_cqe *cqe = qprnic_ring_entry(&cq, cq.index);

			if (!(pattern & BIT(i)))
				continue;
			KUNIT_ASSERT_EQ(test, le32_to_cpu(cqe->qpn), KEPT);
			KUNIT_ASSERT_EQ(test, le16_to_cpu(cqe->tag), i);
			cq.index++;
		}
	}
}

static void purge_gives_only_receives_back_to_the_srq(struct kunit *test)
{
	enum { KEPT = 2, PURGED = 3 };
	struct qprnic_request request;
	struct qprnic_ring cq;
	struct qprnic_wq srq;
	u16 kept_tag;

	make_ring(test, &cq, qprnic_shape(DEPTH, QPRNIC_CQE_SHIFT), start_of(test));
	make_wq(test, &srq, qprnic_rq_shape(DEPTH, 1), true);
	push_cqe(&cq, PURGED, QPRNIC_CQE_RECV, post_receive(&srq, 1));
	kept_tag = post_receive(&srq, 2);
	push_cqe(&cq, KEPT, QPRNIC_CQE_RECV, kept_tag);
	push_cqe(&cq, PURGED, QPRNIC_CQE_SEND, kept_tag);
	push_cqe(&cq, PURGED, QPRNIC_CQE_RECV, post_receive(&srq, 3));

	qprnic_cq_purge(&cq, PURGED, &srq);
	KUNIT_ASSERT_EQ(test, qprnic_wq_outstanding(&srq), 1);
	while (!qprnic_wq_full(&srq))
		KUNIT_EXPECT_NE(test, post_receive(&srq, 4), kept_tag);
	request = qprnic_wq_retire(&srq, kept_tag);
	KUNIT_EXPECT_EQ(test, request.wr_id, 2);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(shapes_hold_what_was_asked),
	KUNIT_CASE_PARAM(ready_counts_entries_and_ignores_nonsense, start_gen_params),
	KUNIT_CASE_PARAM(a_completion_retires_the_unsignalled_sends_before_it, start_gen_params),
	KUNIT_CASE_PARAM(the_deepest_queue_retires_in_one_completion, start_gen_params),
	KUNIT_CASE_PARAM(srq_requests_complete_in_any_order, start_gen_params),
	KUNIT_CASE_PARAM(purge_keeps_the_order_of_other_qps, start_gen_params),
	KUNIT_CASE_PARAM(purge_gives_only_receives_back_to_the_srq, start_gen_params),
	{}
};

static struct kunit_suite ring_suite = {
	.name = "qprnic_rings",
	.test_cases = ring_cases,
};

kunit_test_suite(ring_suite);
