// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory windows: a key opens what it was bound to, until it is invalidated. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	MARGIN = 100
};

/* A window onto the middle of @target, which no other key opens to the peer. */
struct fixture {
	struct pair pair;
	struct buffer source, target;
	struct ibv_mw *window;
	struct ibv_sge remote;
};

static void bind_window(struct fixture *fixture)
{
	struct ibv_mw_bind_info info = { fixture->target.mr, fixture->remote.addr, MANY_PACKETS,
					 IBV_ACCESS_REMOTE_WRITE };
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr wr = request(IBV_WR_BIND_MW, NULL, NOWHERE);
	struct end *owner = &fixture->pair.passive;

	if (fixture->window->type == IBV_MW_TYPE_1) {
		CHECK_EQUAL(ibv_bind_mw(owner->qp, fixture->window, &bind), 0);
		fixture->remote.lkey = fixture->window->rkey;
	} else {
		fixture->remote.lkey = ibv_inc_rkey(fixture->remote.lkey);
		wr.bind_mw.mw = fixture->window;
		wr.bind_mw.rkey = fixture->remote.lkey;
		wr.bind_mw.bind_info = info;
		CHECK_EQUAL(try_post(owner->qp, wr), 0);
	}
	CHECK_EQUAL(expect_completion(owner->send_cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
}

static void expect_write(struct fixture *fixture, struct ibv_sge remote, enum ibv_wc_status status)
{
	struct buffer *target = &fixture->target;

	memset(target->bytes, UNTOUCHED, target->size);
	post(fixture->pair.active.qp, 0, IBV_WR_RDMA_WRITE,
	     piece(&fixture->source, 0, MANY_PACKETS), remote);
	expect_completion(fixture->pair.active.send_cq, 0, status);
	if (status == IBV_WC_SUCCESS)
		CHECK(memcmp(target->bytes + MARGIN, fixture->source.bytes, MANY_PACKETS) == 0);
	else
		CHECK(untouched(target->bytes, target->size));
}

static struct fixture fixture_new(enum ibv_mw_type type)
{
	uint64_t windows = counter("active_mws");
	struct fixture fixture = {
		.pair = pair_new((struct shape){}),
		.source = buffer_random(MANY_PACKETS),
		.target = buffer_new(MANY_PACKETS + 2 * MARGIN),
		.window = ibv_alloc_mw(pd, type),
	};

	CHECK(fixture.window);
	CHECK_EQUAL(counter("active_mws"), windows + 1);
	CHECK_EQUAL(ibv_rereg_mr(fixture.target.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND),
		    0);
	fixture.remote = piece(&fixture.target, MARGIN, MANY_PACKETS);
	fixture.remote.lkey = fixture.window->rkey;
	bind_window(&fixture);
	expect_write(&fixture, fixture.remote, IBV_WC_SUCCESS);
	return fixture;
}

static void expect_refusal_and_free(struct fixture *fixture, struct ibv_sge remote)
{
	uint64_t windows = counter("active_mws");

	expect_write(fixture, remote, IBV_WC_REM_ACCESS_ERR);
	pair_free(&fixture->pair);
	CHECK_EQUAL(ibv_dealloc_mw(fixture->window), 0);
	CHECK_EQUAL(counter("active_mws"), windows - 1);
	buffer_free(&fixture->source);
	buffer_free(&fixture->target);
}

CASE(a_window_opens_its_own_bytes_and_no_more)
{
	for (enum ibv_mw_type type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
		struct fixture fixture = fixture_new(type);

		fixture.remote.addr++;
		expect_refusal_and_free(&fixture, fixture.remote);
	}
}

CASE(binding_again_makes_the_old_key_stale)
{
	struct fixture fixture = fixture_new(IBV_MW_TYPE_1);
	struct ibv_sge old = fixture.remote;

	bind_window(&fixture);
	expect_write(&fixture, fixture.remote, IBV_WC_SUCCESS);
	expect_refusal_and_free(&fixture, old);
}

CASE(send_with_invalidate_delivers_and_revokes_the_key)
{
	struct fixture fixture = fixture_new(IBV_MW_TYPE_2);
	struct ibv_sge message = piece(&fixture.source, 0, MANY_PACKETS);
	struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_INV, &message, NOWHERE);
	struct buffer inbox = buffer_new(MANY_PACKETS);
	struct pair *pair = &fixture.pair;
	struct ibv_wc wc;

	post_receive(pair->passive.qp, 1, piece(&inbox, 0, MANY_PACKETS));
	wr.invalidate_rkey = fixture.remote.lkey;
	CHECK_EQUAL(try_post(pair->active.qp, wr), 0);
	CHECK_EQUAL(expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	wc = expect_completion(pair->passive.recv_cq, 1, IBV_WC_SUCCESS);
	CHECK_EQUAL(wc.wc_flags, IBV_WC_WITH_INV);
	CHECK_EQUAL(wc.invalidated_rkey, fixture.remote.lkey);
	CHECK_EQUAL(wc.byte_len, MANY_PACKETS);
	CHECK(memcmp(inbox.bytes, fixture.source.bytes, MANY_PACKETS) == 0);
	expect_refusal_and_free(&fixture, fixture.remote);
	buffer_free(&inbox);
}

CASE(local_invalidate_revokes_the_key)
{
	struct ibv_send_wr wr = request(IBV_WR_LOCAL_INV, NULL, NOWHERE);
	struct fixture fixture = fixture_new(IBV_MW_TYPE_2);

	wr.invalidate_rkey = fixture.remote.lkey;
	CHECK_EQUAL(try_post(fixture.pair.passive.qp, wr), 0);
	CHECK_EQUAL(expect_completion(fixture.pair.passive.send_cq, 0, IBV_WC_SUCCESS).opcode,
		    IBV_WC_LOCAL_INV);
	expect_refusal_and_free(&fixture, fixture.remote);
}

CASE(a_region_cannot_go_or_change_under_its_window)
{
	for (enum ibv_mw_type type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
		struct fixture fixture = fixture_new(type);

		CHECK_EQUAL(ibv_dereg_mr(fixture.target.mr), EBUSY);
		CHECK_EQUAL(ibv_rereg_mr(fixture.target.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL,
					 0, ALL_ACCESS),
			    IBV_REREG_MR_ERR_CMD);
		CHECK_EQUAL(errno, EBUSY);
		expect_write(&fixture, fixture.remote, IBV_WC_SUCCESS);
		expect_refusal_and_free(&fixture, piece(&fixture.target, 0, 0));
	}
}

CASE(local_invalidate_of_an_unknown_key_fails)
{
	struct ibv_send_wr wr = request(IBV_WR_LOCAL_INV, NULL, NOWHERE);
	struct pair pair = pair_new((struct shape){});

	mark_error_counters();
	CHECK_EQUAL(try_post(pair.active.qp, wr), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_MW_BIND_ERR);
	expect_errors("req_cqe_error");
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
