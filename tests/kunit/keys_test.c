// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The kernel's memory keys, on the live card. */
#include "loopback.h"

#define ALL_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ)

/* A registration that starts and ends inside a page, and whose pages are out of order. */
#define PAGES		4
#define HEAD_GAP	123
#define LENGTH		(PAGES * PAGE_SIZE - HEAD_GAP - 45)

static const u8 first_pages[PAGES] = { 5, 0, 3, 2 };
static const u8 other_pages[PAGES] = { 1, 7, 4, 6 };

static void register_pages(struct end *end, const u8 *pages)
{
	struct ib_reg_wr reg = { .wr.opcode = IB_WR_REG_MR, .mr = end->mr, .access = ALL_ACCESS };
	struct kunit *test = end->loopback->test;
	struct scatterlist list[PAGES];
	u32 left = LENGTH, gap = HEAD_GAP, i;
	struct request *request;

	sg_init_table(list, PAGES);
	for (i = 0; i < PAGES; i++, gap = 0) {
		sg_dma_address(&list[i]) = end->bus + pages[i] * PAGE_SIZE + gap;
		sg_dma_len(&list[i]) = min_t(u32, left, PAGE_SIZE - gap);
		left -= sg_dma_len(&list[i]);
	}
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(end->mr, list, PAGES, NULL, PAGE_SIZE), PAGES);
	KUNIT_ASSERT_EQ(test, end->mr->length, LENGTH);
	ib_update_fast_reg_key(end->mr, ib_inc_rkey(end->mr->rkey));
	reg.key = end->mr->rkey;
	request = post(end, &reg.wr);
	ASSERT_COMPLETES(test, request, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, request->wc.opcode, IB_WC_REG_MR);
}

static void invalidate(struct end *end)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = end->mr->rkey };
	struct request *request = post(end, &wr);

	ASSERT_COMPLETES(end->loopback->test, request, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(end->loopback->test, request->wc.opcode, IB_WC_LOCAL_INV);
}

static u8 *copy_of_buffer(struct end *end)
{
	u8 *copy = kunit_kmalloc(end->loopback->test, BUFFER_SIZE, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(end->loopback->test, copy);
	return memcpy(copy, end->buffer, BUFFER_SIZE);
}

/* What the end's buffer must be once @data has filled a registration of @pages. */
static u8 *after_filling(struct end *end, const u8 *pages, const u8 *data)
{
	u8 *model = copy_of_buffer(end);
	u32 at;

	for (at = HEAD_GAP; at < HEAD_GAP + LENGTH; at++)
		model[pages[at / PAGE_SIZE] * PAGE_SIZE + at % PAGE_SIZE] = *data++;
	return model;
}

static void expect_buffer(struct end *end, const u8 *model)
{
	KUNIT_EXPECT_EQ(end->loopback->test, memcmp(end->buffer, model, BUFFER_SIZE), 0);
}

static void expect_write_fills(struct loopback *loopback, const u8 *pages)
{
	struct end *client = &loopback->client, *server = &loopback->server;
	u8 *model = after_filling(server, pages, client->buffer);
	struct request *write = post_rdma(client, IB_WR_RDMA_WRITE, buffer_sge(client, 0, LENGTH),
					  server->mr->iova, server->mr->rkey);

	ASSERT_COMPLETES(loopback->test, write, IB_WC_SUCCESS);
	expect_buffer(server, model);
}

static void expect_write_refused(struct loopback *loopback, u64 addr, u32 rkey)
{
	struct end *client = &loopback->client, *server = &loopback->server;
	u8 *model = copy_of_buffer(server);
	struct request *write = post_rdma(client, IB_WR_RDMA_WRITE, buffer_sge(client, 0, 64),
					  addr, rkey);

	ASSERT_COMPLETES(loopback->test, write, IB_WC_REM_ACCESS_ERR);
	ASSERT_EVENTUALLY(loopback->test, test_bit(IB_EVENT_QP_ACCESS_ERR, &server->async_events));
	expect_buffer(server, model);
}

static void the_dma_key_carries_a_send(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *client = &loopback->client, *server = &loopback->server;
	struct request *receive = post_receive(server, buffer_sge(server, 7, BUFFER_SIZE - 7));
	u8 *model = copy_of_buffer(server);

	memcpy(model + 7, client->buffer + 3, LENGTH);
	ASSERT_COMPLETES(test, post_send(client, buffer_sge(client, 3, LENGTH)), IB_WC_SUCCESS);
	ASSERT_COMPLETES(test, receive, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, receive->wc.opcode, IB_WC_RECV);
	KUNIT_EXPECT_EQ(test, receive->wc.byte_len, LENGTH);
	KUNIT_EXPECT_EQ(test, receive->wc.wc_flags & IB_WC_WITH_INVALIDATE, 0);
	KUNIT_EXPECT_PTR_EQ(test, receive->wc.qp, server->id->qp);
	expect_buffer(server, model);
}

static void the_dma_key_is_no_remote_key(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);

	expect_write_refused(loopback, loopback->server.bus, loopback->card->pd->local_dma_lkey);
}

static void a_registration_covers_its_bytes_and_no_more(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct ib_mr *mr = loopback->server.mr;

	register_pages(&loopback->server, first_pages);
	expect_write_fills(loopback, first_pages);
	expect_write_refused(loopback, mr->iova + LENGTH - 63, mr->rkey);
}

static void a_new_registration_makes_the_old_key_stale(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *server = &loopback->server;
	u32 stale;

	register_pages(server, first_pages);
	stale = server->mr->rkey;
	invalidate(server);
	register_pages(server, other_pages);
	expect_write_fills(loopback, other_pages);
	expect_write_refused(loopback, server->mr->iova, stale);
}

static void a_local_invalidate_ends_remote_access(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *server = &loopback->server;

	register_pages(server, first_pages);
	invalidate(server);
	expect_write_refused(loopback, server->mr->iova, server->mr->rkey);
}

static void a_send_invalidates_the_receivers_key(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct ib_send_wr send = { .opcode = IB_WR_SEND_WITH_INV };
	struct end *server = &loopback->server;
	struct request *receive = post_receive(server, buffer_sge(server, 0, 1));

	register_pages(server, first_pages);
	send.ex.invalidate_rkey = server->mr->rkey;
	ASSERT_COMPLETES(test, post(&loopback->client, &send), IB_WC_SUCCESS);
	ASSERT_COMPLETES(test, receive, IB_WC_SUCCESS);
	KUNIT_EXPECT_TRUE(test, receive->wc.wc_flags & IB_WC_WITH_INVALIDATE);
	KUNIT_EXPECT_EQ(test, receive->wc.ex.invalidate_rkey, server->mr->rkey);
	expect_write_refused(loopback, server->mr->iova, server->mr->rkey);
}

/* Where a read cannot invalidate its sink, consumers post the invalidation themselves. */
static void a_read_fills_its_sink_and_then_gives_it_up(struct kunit *test)
{
	struct loopback *loopback = loopback_open(test, FROM_RQ);
	struct end *client = &loopback->client, *server = &loopback->server;
	bool in_one = rdma_cap_read_inv(loopback->card->ibdev, QPRNIC_PORT);
	struct request *read;
	struct ib_sge sink;
	u8 *model;

	register_pages(server, first_pages);
	expect_write_fills(loopback, first_pages);
	register_pages(client, other_pages);
	model = after_filling(client, other_pages, client->buffer);
	sink = (struct ib_sge){ client->mr->iova, LENGTH, client->mr->lkey };
	read = post_rdma(client, in_one ? IB_WR_RDMA_READ_WITH_INV : IB_WR_RDMA_READ, sink,
			 server->mr->iova, server->mr->rkey);
	ASSERT_COMPLETES(test, read, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, read->wc.opcode, IB_WC_RDMA_READ);
	KUNIT_EXPECT_EQ(test, read->wc.byte_len, LENGTH);
	expect_buffer(client, model);
	if (!in_one)
		invalidate(client);
	ASSERT_COMPLETES(test, post_send(client, sink), IB_WC_LOC_PROT_ERR);
}

static struct kunit_case keys_cases[] = {
	KUNIT_CASE(the_dma_key_carries_a_send),
	KUNIT_CASE(the_dma_key_is_no_remote_key),
	KUNIT_CASE(a_registration_covers_its_bytes_and_no_more),
	KUNIT_CASE(a_new_registration_makes_the_old_key_stale),
	KUNIT_CASE(a_local_invalidate_ends_remote_access),
	KUNIT_CASE(a_send_invalidates_the_receivers_key),
	KUNIT_CASE(a_read_fills_its_sink_and_then_gives_it_up),
	{}
};

static struct kunit_suite keys_suite = {
	.name = "qprnic_card_keys",
	.test_cases = keys_cases,
};

kunit_test_suite(keys_suite);
