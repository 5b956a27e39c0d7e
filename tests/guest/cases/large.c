// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The largest message and the largest CQ, really used. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	GIB = 1 << 30,
	PIECES = 16,
	PIECE = GIB / PIECES
};

/* The pieces overlap, since a guest has no room for two GiB, but each starts elsewhere. */
CASE(a_message_of_one_gib_arrives_and_one_more_byte_is_refused)
{
	struct buffer source = buffer_new(PIECE + PIECES), target = buffer_new(GIB);
	struct pair pair = pair_new((struct shape){ .sges = PIECES });
	struct ibv_sge pieces[PIECES];
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NOWHERE);
	struct ibv_port_attr port;

	CHECK_EQUAL(ibv_query_port(device, 1, &port), 0);
	CHECK_EQUAL(port.max_msg_sz, GIB);
	for (uint64_t i = 0; i < source.size / sizeof(i); i++)
		((uint64_t *)source.bytes)[i] = ~i;
	for (int i = 0; i < PIECES; i++)
		pieces[i] = piece(&source, i, PIECE);
	wr.sg_list = pieces;
	wr.num_sge = PIECES;

	post_receive(pair.passive.qp, 0, piece(&target, 0, GIB));
	pieces[0].length++;
	CHECK_EQUAL(try_post(pair.active.qp, wr), EINVAL);
	pieces[0].length--;
	CHECK_EQUAL(try_post(pair.active.qp, wr), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	CHECK_EQUAL(expect_completion(pair.passive.recv_cq, 0, IBV_WC_SUCCESS).byte_len, GIB);
	for (size_t i = 0; i < PIECES; i++)
		CHECK(memcmp(target.bytes + i * PIECE, source.bytes + i, PIECE) == 0);
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(a_cq_holds_a_million_completions)
{
	enum {
		QPS = 32,
		DEPTH = 1 << 15,
		ENTRIES = QPS * DEPTH
	};
	uint64_t flushed = counter("resp_cqe_flush_error"), overruns = counter("cq_overruns");
	struct ibv_cq *cq = cq_new(ENTRIES, 0);
	struct ibv_qp *qps[QPS];

	for (int n = 0; n < QPS; n++) {
		qps[n] = qp_new(cq, (struct ibv_qp_cap){ .max_recv_wr = DEPTH });
		move_qp(qps[n], IBV_QPS_INIT);
		for (int i = 0; i < DEPTH; i++)
			post_receive(qps[n], n * DEPTH + i, NOWHERE);
		move_qp(qps[n], IBV_QPS_ERR);
		await_counter("resp_cqe_flush_error", flushed += DEPTH);
	}
	for (int i = 0; i < ENTRIES; i++)
		expect_completion(cq, i, IBV_WC_WR_FLUSH_ERR);
	expect_empty(cq);
	CHECK_EQUAL(counter("cq_overruns"), overruns);
	for (int n = 0; n < QPS; n++)
		CHECK_EQUAL(ibv_destroy_qp(qps[n]), 0);
	cq_free(cq);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
