// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What only RoCE does. */
#include "../support/connect.h"
#include "../support/counters.h"

CASE(immediate_data_arrives_with_a_send_and_with_a_write)
{
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);
	struct ibv_sge from = piece(&source, 0, MANY_PACKETS), to = piece(&target, 0, MANY_PACKETS);
	struct pair pair = pair_new((struct shape){});

	for (int writing = 0; writing <= 1; writing++) {
		struct ibv_send_wr wr = request(
			writing ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM, &from, to);
		struct ibv_wc wc;

		memset(target.bytes, UNTOUCHED, target.size);
		post_receive(pair.passive.qp, 1, writing ? NOWHERE : to);
		wr.imm_data = htobe32(0x01020304 + writing);
		CHECK_EQUAL(try_post(pair.active.qp, wr), 0);
		wc = expect_completion(pair.passive.recv_cq, 1, IBV_WC_SUCCESS);
		CHECK_EQUAL(wc.opcode, writing ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
		CHECK_EQUAL(wc.wc_flags, IBV_WC_WITH_IMM);
		CHECK_EQUAL(wc.imm_data, wr.imm_data);
		CHECK_EQUAL(wc.byte_len, MANY_PACKETS);
		CHECK(memcmp(target.bytes, source.bytes, MANY_PACKETS) == 0);
	}
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

static uint64_t atomic(struct pair *pair, enum ibv_wr_opcode opcode, const struct buffer *word,
		       uint64_t compare_add, uint64_t swap)
{
	struct buffer result = buffer_new(sizeof(uint64_t));
	struct ibv_sge sge = piece(&result, 0, result.size);
	struct ibv_send_wr wr = request(opcode, &sge, NOWHERE);
	uint64_t original;

	wr.wr.atomic =
		(typeof(wr.wr.atomic)){ (uintptr_t)word->bytes, compare_add, swap, word->mr->rkey };
	CHECK_EQUAL(try_post(pair->active.qp, wr), 0);
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
	memcpy(&original, result.bytes, sizeof(original));
	buffer_free(&result);
	return original;
}

CASE(atomics_return_the_old_value_and_are_counted)
{
	uint64_t sent = counter("tx_atomic_requests"), received = counter("rx_atomic_requests");
	struct buffer word = buffer_new(sizeof(uint64_t));
	struct pair pair = pair_new((struct shape){});
	const uint64_t large = 0x0102030405060708;

	CHECK_EQUAL(atomic(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, &word, large, 0), 0);
	CHECK_EQUAL(atomic(&pair, IBV_WR_ATOMIC_CMP_AND_SWP, &word, 1, 2), large);
	CHECK_EQUAL(atomic(&pair, IBV_WR_ATOMIC_CMP_AND_SWP, &word, large, 7), large);
	CHECK_EQUAL(*(uint64_t *)word.bytes, 7);
	CHECK_EQUAL(counter("tx_atomic_requests"), sent + 3);
	CHECK_EQUAL(counter("rx_atomic_requests"), received + 3);
	pair_free(&pair);
	buffer_free(&word);
}

CASE(a_send_that_finds_no_receive_fails_when_its_retries_are_spent)
{
	struct pair pair = pair_new((struct shape){});

	mark_error_counters();
	post(pair.active.qp, 1, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(pair.active.send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_errors("out_of_buffer req_cqe_error req_rnr_retries_exceeded");
	CHECK_EQUAL(qp_state(pair.passive.qp), IBV_QPS_RTS);
	pair_free(&pair);
}

CASE(a_drained_send_queue_says_so_and_holds_new_requests)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true };
	struct pair pair = pair_new((struct shape){});

	CHECK_EQUAL(ibv_modify_qp(pair.active.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
		    0);
	expect_async_event(IBV_EVENT_SQ_DRAINED, pair.active.qp);
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
	expect_no_async_event();
	expect_empty(pair.active.send_cq);
	move_qp(pair.active.qp, IBV_QPS_RTS);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	pair_free(&pair);
}

CASE(a_move_that_skips_a_state_or_lacks_an_attribute_is_refused)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	struct end end = end_new((struct shape){});

	CHECK_EQUAL(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_INIT;
	CHECK_EQUAL(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), EINVAL);
	CHECK_EQUAL(qp_state(end.qp), IBV_QPS_RESET);
	end_free(&end);
}

static struct ibv_qp *datagram_qp(struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 2, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	CHECK(qp);
	CHECK_EQUAL(ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
		    0);
	move_qp(qp, IBV_QPS_RTR);
	attr.qp_state = IBV_QPS_RTS;
	CHECK_EQUAL(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
	return qp;
}

CASE(a_datagram_that_is_too_long_is_counted_and_leaves_its_receive)
{
	struct ibv_ah_attr self = { .is_global = true, .port_num = 1, .grh.sgid_index = 1 };
	struct buffer source = buffer_random(9), inbox = buffer_new(sizeof(struct ibv_grh) + 8);
	uint64_t dropped = counter("rx_too_long_drops");
	struct ibv_cq *cq = cq_new(4, 0);
	struct ibv_qp *qp = datagram_qp(cq);
	struct ibv_ah *ah;

	CHECK_EQUAL(ibv_query_gid(device, 1, self.grh.sgid_index, &self.grh.dgid), 0);
	ah = ibv_create_ah(pd, &self);
	CHECK(ah);
	post_receive(qp, 1, piece(&inbox, 0, inbox.size));
	for (uint32_t length = 9; length >= 8; length--) {
		struct ibv_sge sge = piece(&source, 0, length);
		struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, NOWHERE);

		wr.send_flags = 0;
		wr.wr.ud = (typeof(wr.wr.ud)){ ah, qp->qp_num, 0 };
		CHECK_EQUAL(try_post(qp, wr), 0);
	}
	CHECK_EQUAL(expect_completion(cq, 1, IBV_WC_SUCCESS).byte_len, inbox.size);
	CHECK(memcmp(inbox.bytes + sizeof(struct ibv_grh), source.bytes, 8) == 0);
	CHECK_EQUAL(counter("rx_too_long_drops"), dropped + 1);
	CHECK_EQUAL(ibv_destroy_ah(ah) | ibv_destroy_qp(qp), 0);
	cq_free(cq);
	buffer_free(&source);
	buffer_free(&inbox);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
