// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A flag or an attribute takes effect or is refused, and a refusal sets errno too. */
#include "../support/connect.h"
#include "../support/doorbell.h"

enum {
	/* The offset of a region within its first page. */
	SKEW = 1001,
	UNKNOWN_FLAG = 1 << 15,
};

#define CHECK_REFUSED(call, error) (errno = 0, CHECK_EQUAL(call, error), CHECK_EQUAL(errno, error))

static struct ibv_mr *zero_based(const struct buffer *buffer)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer->bytes + SKEW, buffer->size - SKEW,
				       ALL_ACCESS | IBV_ACCESS_ZERO_BASED);

	CHECK(mr);
	return mr;
}

static void expect_read(struct pair *pair, struct ibv_sge to, struct ibv_sge from,
			enum ibv_wc_status status)
{
	post(pair->active.qp, 0, IBV_WR_RDMA_READ, to, from);
	expect_completion(pair->active.send_cq, 0, status);
}

CASE(a_zero_based_region_is_addressed_by_offset_at_both_ends)
{
	struct buffer source = buffer_random(MANY_PACKETS + 2 * SKEW),
		      target = buffer_new(source.size);
	struct ibv_mr *from = zero_based(&source), *to = zero_based(&target);
	struct pair pair = pair_new((struct shape){});

	expect_read(&pair, (struct ibv_sge){ 0, MANY_PACKETS, to->lkey },
		    (struct ibv_sge){ 7, MANY_PACKETS, from->rkey }, IBV_WC_SUCCESS);
	CHECK(untouched(target.bytes, SKEW));
	CHECK(memcmp(target.bytes + SKEW, source.bytes + SKEW + 7, MANY_PACKETS) == 0);
	CHECK(untouched(target.bytes + SKEW + MANY_PACKETS, SKEW));
	expect_read(&pair, piece(&target, 0, 1),
		    (struct ibv_sge){ (uintptr_t)from->addr, 1, from->rkey },
		    IBV_WC_REM_ACCESS_ERR);
	pair_free(&pair);
	CHECK_EQUAL(ibv_dereg_mr(from) | ibv_dereg_mr(to), 0);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(a_region_stays_zero_based_until_its_access_changes)
{
	struct buffer source = buffer_random(2 * SKEW), target = buffer_new(SKEW);
	struct ibv_sge to = piece(&target, 0, SKEW);
	struct pair pair = pair_new((struct shape){});
	struct ibv_mr *mr = zero_based(&source);
	uint8_t *moved = source.bytes + 5;

	CHECK_EQUAL(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, moved, SKEW, 0), 0);
	expect_read(&pair, to, (struct ibv_sge){ 0, SKEW, mr->rkey }, IBV_WC_SUCCESS);
	CHECK(memcmp(target.bytes, moved, SKEW) == 0);

	memset(target.bytes, UNTOUCHED, SKEW);
	CHECK_EQUAL(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_ACCESS), 0);
	expect_read(&pair, to, (struct ibv_sge){ (uintptr_t)moved, SKEW, mr->rkey },
		    IBV_WC_SUCCESS);
	CHECK(memcmp(target.bytes, moved, SKEW) == 0);
	pair_free(&pair);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(access_flags_for_what_the_card_lacks_are_refused)
{
	const struct {
		int flag, error;
	} rows[] = {
		{ IBV_ACCESS_ON_DEMAND, on_roce() && !in_slot() ? 0 : EOPNOTSUPP },
		{ IBV_ACCESS_FLUSH_PERSISTENT, EOPNOTSUPP },
		{ IBV_ACCESS_FLUSH_GLOBAL, on_roce() ? 0 : EOPNOTSUPP },
		{ UNKNOWN_FLAG, EINVAL },
	};
	static uint8_t bytes[8];

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct ibv_mr *mr = ibv_reg_mr(pd, bytes, sizeof(bytes), rows[i].flag);

		note_step("flag %#x", rows[i].flag);
		CHECK_EQUAL(mr ? ibv_dereg_mr(mr) : errno, rows[i].error);
	}
}

CASE(a_send_flag_that_would_do_nothing_is_refused)
{
	static const unsigned int flags[] = { IBV_SEND_IP_CSUM, UNKNOWN_FLAG };
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NOWHERE);
	struct pair pair = pair_new((struct shape){});

	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		wr.send_flags = IBV_SEND_SIGNALED | flags[i];
		CHECK_EQUAL(try_post(pair.active.qp, wr), EINVAL);
	}
	expect_working(&pair);
	pair_free(&pair);
}

CASE(a_flush_of_an_unknown_type_or_level_is_refused)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq_new(1, 0),
		.recv_cq = cq_new(1, 0),
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_FLUSH,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(device, &init);
	struct ibv_qp_ex *extended;

	CHECK_EQUAL(qp ? 0 : errno, on_roce() ? 0 : EOPNOTSUPP);
	if (!qp)
		return;
	extended = ibv_qp_to_qp_ex(qp);
	move_qp(qp, IBV_QPS_INIT);
	/* The packet has no room for these bits, and would carry a valid request. */
	for (int bad_type = 0; bad_type <= 1; bad_type++) {
		ibv_wr_start(extended);
		ibv_wr_flush(extended, 0, 0, 0, IBV_FLUSH_GLOBAL | bad_type << 4, !bad_type << 2);
		CHECK_REFUSED(ibv_wr_complete(extended), EINVAL);
	}
	end_free(&(struct end){ qp, init.cap, init.send_cq, init.recv_cq, NULL });
}

CASE(a_qp_attribute_that_cannot_hold_is_refused)
{
	const struct {
		struct ibv_qp_attr attr;
		int mask, error;
	} rows[] = {
		{ { .cur_qp_state = IBV_QPS_RTS }, IBV_QP_CUR_STATE, 0 },
		{ { .cur_qp_state = IBV_QPS_SQD }, IBV_QP_CUR_STATE, EINVAL },
		{ { .path_mig_state = IBV_MIG_MIGRATED }, IBV_QP_PATH_MIG_STATE, 0 },
		{ { .path_mig_state = IBV_MIG_REARM }, IBV_QP_PATH_MIG_STATE, EOPNOTSUPP },
		{ { .cap = { 1, 1, 1, 1, 0 } }, IBV_QP_CAP, EOPNOTSUPP },
		{ { .rate_limit = 1 }, IBV_QP_RATE_LIMIT, EOPNOTSUPP },
		{ { .pkey_index = 1 }, IBV_QP_PKEY_INDEX, EINVAL },
	};
	struct pair pair = pair_new((struct shape){});

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct ibv_qp_attr attr = rows[i].attr;

		note_step("row %zu", i);
		attr.qp_state = IBV_QPS_RTS;
		if (rows[i].error)
			CHECK_REFUSED(
				ibv_modify_qp(pair.active.qp, &attr, IBV_QP_STATE | rows[i].mask),
				rows[i].error);
		else
			CHECK_EQUAL(
				ibv_modify_qp(pair.active.qp, &attr, IBV_QP_STATE | rows[i].mask),
				0);
	}
	expect_working(&pair);
	pair_free(&pair);
}

CASE(what_the_provider_refuses_by_itself_sets_errno)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_cq_ex *cq = ibv_create_cq_ex(device, &(struct ibv_cq_init_attr_ex){ .cqe = 1 });
	struct end end = end_new((struct shape){}), sharing = end_new((struct shape){ .srq = srq });
	struct ibv_recv_wr too_many = { .num_sge = 100 }, *bad;
	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);

	CHECK(srq && cq && window);
	move_qp(end.qp, IBV_QPS_RESET);
	CHECK_REFUSED(ibv_dealloc_pd(pd), EBUSY);
	CHECK_REFUSED(try_post(end.qp, request(IBV_WR_SEND, NULL, NOWHERE)), EINVAL);
	CHECK_REFUSED(ibv_bind_mw(end.qp, window, &(struct ibv_mw_bind){}), EINVAL);
	CHECK_REFUSED(try_receive(end.qp, 0, NULL, 0), EINVAL);
	CHECK_REFUSED(try_receive(sharing.qp, 0, NULL, 0), EINVAL);
	CHECK_REFUSED(ibv_post_srq_recv(srq, &too_many, &bad), EINVAL);
	CHECK_REFUSED(ibv_resize_cq(end.send_cq, 0), EINVAL);
	CHECK_REFUSED(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ .comp_mask = 1 }), EINVAL);
	end_free(&end);
	end_free(&sharing);
	CHECK_EQUAL(ibv_dealloc_mw(window) | ibv_destroy_srq(srq), 0);
	CHECK_EQUAL(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

/* verbs.md lists this among what is allowed here and refused by the InfiniBand rules. */
CASE(a_send_that_is_posted_before_the_connection_runs_after_it)
{
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };

	move_qp(pair.active.qp, IBV_QPS_INIT);
	move_qp(pair.passive.qp, IBV_QPS_INIT);
	post_receive(pair.passive.qp, 2, NOWHERE);
	post(pair.active.qp, 1, IBV_WR_SEND, NOWHERE, NOWHERE);
	pair_connect(&pair);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	expect_completion(pair.passive.recv_cq, 2, IBV_WC_SUCCESS);
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
