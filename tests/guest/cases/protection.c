// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A bad key, range or access right gives its standard error, is counted, and writes nothing. */
#include "../support/connect.h"
#include "../support/counters.h"

enum flaw {
	WRONG_KEY,
	DEREGISTERED,
	OTHER_PD,
	STARTS_EARLY,
	ENDS_LATE,
	NO_RIGHT,
	FLAWS
};

static const char *const flaw_names[] = { "wrong key",	  "deregistered", "other PD",
					  "starts early", "ends late",	  "no right" };

struct misuse {
	enum ibv_wr_opcode opcode;
	bool remote;
	/* The right that the flawed side needs. Reading local memory needs none. */
	int right;
	enum ibv_wc_status status;
	const char *errors;
};

/* Gives @sge a flawed key. Returns its MR, if that still exists. */
static struct ibv_mr *spoil(struct ibv_sge *sge, enum flaw flaw, int right, struct ibv_pd *other)
{
	int access = flaw != NO_RIGHT		     ? ALL_ACCESS :
		     right == IBV_ACCESS_LOCAL_WRITE ? IBV_ACCESS_REMOTE_READ :
						       ALL_ACCESS & ~right;
	uint8_t *start = (uint8_t *)(uintptr_t)sge->addr + (flaw == STARTS_EARLY);
	size_t length = sge->length - (flaw == STARTS_EARLY || flaw == ENDS_LATE);
	struct ibv_mr *mr = ibv_reg_mr(flaw == OTHER_PD ? other : pd, start, length, access);

	CHECK(mr);
	sge->lkey = mr->lkey ^ (flaw == WRONG_KEY);
	if (flaw != DEREGISTERED)
		return mr;
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
	return NULL;
}

static void attempt(const struct misuse *misuse, struct ibv_sge local, struct ibv_sge remote)
{
	struct pair pair = pair_new((struct shape){});
	bool sending = misuse->opcode == IBV_WR_SEND;

	mark_error_counters();
	if (sending)
		post_receive(pair.passive.qp, 2, remote);
	post(pair.active.qp, 1, misuse->opcode, local, remote);
	expect_completion(pair.active.send_cq, 1, misuse->status);
	CHECK_EQUAL(qp_state(pair.active.qp), IBV_QPS_ERR);
	if (sending && misuse->remote) {
		expect_completion(pair.passive.recv_cq, 2, IBV_WC_LOC_PROT_ERR);
	} else if (sending) {
		move_qp(pair.passive.qp, IBV_QPS_ERR);
		expect_completion(pair.passive.recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
	} else if (misuse->remote) {
		expect_async_event(IBV_EVENT_QP_ACCESS_ERR, pair.passive.qp);
	}
	expect_errors(misuse->errors);
	pair_free(&pair);
}

/* A RoCE send does not announce its length, so its receive can be judged only packet by packet. */
static uint32_t long_message(enum ibv_wr_opcode opcode)
{
	return on_roce() && opcode == IBV_WR_SEND ? 4096 : MANY_PACKETS;
}

static void check_every_flaw(struct misuse misuse)
{
	const uint32_t sizes[] = { 64, long_message(misuse.opcode) };
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);
	bool reading = misuse.opcode == IBV_WR_RDMA_READ;
	struct ibv_pd *other = ibv_alloc_pd(device);

	CHECK(other);
	for (enum flaw flaw = 0; flaw < (misuse.right ? FLAWS : NO_RIGHT); flaw++) {
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			struct ibv_sge local = piece(reading ? &target : &source, 0, sizes[i]);
			struct ibv_sge remote = piece(reading ? &source : &target, 0, sizes[i]);
			struct ibv_mr *mr =
				spoil(misuse.remote ? &remote : &local, flaw, misuse.right, other);

			note_step("%s, %u bytes", flaw_names[flaw], sizes[i]);
			attempt(&misuse, local, remote);
			CHECK(untouched(target.bytes, target.size));
			CHECK(!mr || ibv_dereg_mr(mr) == 0);
		}
	}
	CHECK_EQUAL(ibv_dealloc_pd(other), 0);
	buffer_free(&source);
	buffer_free(&target);
}

#define REMOTE_ACCESS_ERRORS "req_cqe_error req_remote_access_errors resp_remote_access_errors"

CASE(write_from_bad_local_memory)
{
	check_every_flaw((struct misuse){ IBV_WR_RDMA_WRITE, false, 0, IBV_WC_LOC_PROT_ERR,
					  "req_cqe_error" });
}

CASE(write_into_bad_remote_memory)
{
	check_every_flaw((struct misuse){ IBV_WR_RDMA_WRITE, true, IBV_ACCESS_REMOTE_WRITE,
					  IBV_WC_REM_ACCESS_ERR, REMOTE_ACCESS_ERRORS });
}

CASE(read_into_bad_local_memory)
{
	check_every_flaw((struct misuse){ IBV_WR_RDMA_READ, false, IBV_ACCESS_LOCAL_WRITE,
					  IBV_WC_LOC_PROT_ERR, "req_cqe_error" });
}

CASE(read_from_bad_remote_memory)
{
	check_every_flaw((struct misuse){ IBV_WR_RDMA_READ, true, IBV_ACCESS_REMOTE_READ,
					  IBV_WC_REM_ACCESS_ERR, REMOTE_ACCESS_ERRORS });
}

CASE(send_from_bad_local_memory)
{
	check_every_flaw((struct misuse){ IBV_WR_SEND, false, 0, IBV_WC_LOC_PROT_ERR,
					  "req_cqe_error resp_cqe_error resp_cqe_flush_error" });
}

CASE(send_into_a_bad_receive)
{
	check_every_flaw((struct misuse){ IBV_WR_SEND, true, IBV_ACCESS_LOCAL_WRITE,
					  IBV_WC_REM_OP_ERR, "req_cqe_error resp_cqe_error" });
}

CASE(send_into_a_receive_that_is_one_byte_short)
{
	const uint32_t sizes[] = { 64, long_message(IBV_WR_SEND) };
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct pair pair = pair_new((struct shape){});

		note_step("%u bytes", sizes[i]);
		mark_error_counters();
		post_receive(pair.passive.qp, 2, piece(&target, 0, sizes[i] - 1));
		post(pair.active.qp, 1, IBV_WR_SEND, piece(&source, 0, sizes[i]), NOWHERE);
		expect_completion(pair.active.send_cq, 1, IBV_WC_REM_INV_REQ_ERR);
		expect_completion(pair.passive.recv_cq, 2, IBV_WC_LOC_LEN_ERR);
		expect_errors("req_cqe_error req_remote_invalid_request "
			      "resp_cqe_error resp_local_length_error");
		CHECK(untouched(target.bytes, target.size));
		pair_free(&pair);
	}
	buffer_free(&source);
	buffer_free(&target);
}

CASE(a_bad_key_in_the_last_piece_stops_the_first)
{
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);
	struct ibv_sge pieces[] = { piece(&source, 0, MANY_PACKETS - 1),
				    piece(&source, MANY_PACKETS - 1, 1) };
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, pieces, piece(&target, 0, MANY_PACKETS));
	struct pair pair = pair_new((struct shape){ .sges = 2 });

	pieces[1].lkey ^= 1;
	wr.num_sge = 2;
	CHECK_EQUAL(try_post(pair.active.qp, wr), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_LOC_PROT_ERR);
	CHECK(untouched(target.bytes, target.size));
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
