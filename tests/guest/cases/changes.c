// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Regions and CQs that change while they are in use. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/connect.h"
#include "../support/counters.h"

enum {
	HUGE_PAGE = 2 << 20
};

static void expect_written(struct pair *pair, const struct buffer *source,
			   const struct buffer *target)
{
	post(pair->active.qp, 0, IBV_WR_RDMA_WRITE, piece(source, 0, source->size),
	     piece(target, 0, source->size));
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
	CHECK(memcmp(target->bytes, source->bytes, source->size) == 0);
}

CASE(a_region_moves_to_other_memory_and_leaves_the_old)
{
	struct buffer source = buffer_random(MANY_PACKETS), old = buffer_new(MANY_PACKETS);
	struct buffer fresh = buffer_new(MANY_PACKETS), moved = fresh;
	struct pair pair = pair_new((struct shape){});

	moved.mr = old.mr;
	CHECK_EQUAL(ibv_rereg_mr(old.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, fresh.bytes,
				 fresh.size, 0),
		    0);
	/* A change that fails leaves the region as it was. */
	CHECK(ibv_rereg_mr(old.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)1, 1, 0) != 0);
	expect_written(&pair, &source, &moved);
	post(pair.active.qp, 0, IBV_WR_RDMA_WRITE, piece(&source, 0, 1), piece(&old, 0, 1));
	expect_completion(pair.active.send_cq, 0, IBV_WC_REM_ACCESS_ERR);
	CHECK(untouched(old.bytes, old.size));
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&old);
	buffer_free(&fresh);
}

CASE(a_region_cannot_become_writable_unless_its_memory_is)
{
	struct buffer source = buffer_random(MANY_PACKETS), target = { .size = MANY_PACKETS };
	struct pair pair = pair_new((struct shape){});
	int change = IBV_REREG_MR_CHANGE_ACCESS;

	target.bytes = mmap(NULL, target.size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	target.mr = ibv_reg_mr(pd, target.bytes, target.size, IBV_ACCESS_REMOTE_READ);
	CHECK(target.mr);
	CHECK(ibv_rereg_mr(target.mr, change, NULL, NULL, 0, ALL_ACCESS) != 0);
	CHECK_EQUAL(mprotect(target.bytes, target.size, PROT_READ | PROT_WRITE), 0);
	CHECK_EQUAL(ibv_rereg_mr(target.mr, change, NULL, NULL, 0, ALL_ACCESS), 0);
	expect_written(&pair, &source, &target);
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(a_child_cannot_swap_its_own_memory_into_a_region_by_making_it_writable)
{
	static uint8_t bytes[MANY_PACKETS];
	struct ibv_mr *mr = ibv_reg_mr(pd, bytes, sizeof(bytes), IBV_ACCESS_REMOTE_READ);
	pid_t child;
	int status;

	CHECK(mr);
	child = fork();
	if (!child) {
		CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_ACCESS) != 0);
		CHECK_EQUAL(errno, EPERM);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
}

CASE(a_region_in_huge_pages_starts_anywhere_within_them)
{
	struct buffer source = buffer_random(HUGE_PAGE), target = { .size = HUGE_PAGE };
	uint8_t *pages = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	struct pair pair = pair_new((struct shape){});

	CHECK(pages != MAP_FAILED);
	target.bytes = pages + MANY_PACKETS;
	target.mr = ibv_reg_mr(pd, target.bytes, target.size, ALL_ACCESS | IBV_ACCESS_HUGETLB);
	CHECK(target.mr);
	expect_written(&pair, &source, &target);
	CHECK(untouched(pages, MANY_PACKETS));
	CHECK_EQUAL(ibv_dereg_mr(target.mr), 0);
	munmap(pages, 2 * HUGE_PAGE);
	pair_free(&pair);
	buffer_free(&source);
}

CASE(a_resized_cq_keeps_its_completions_and_its_arming)
{
	struct pair pair = pair_new((struct shape){ .depth = 64, .cq_depth = 4 });
	uint64_t flushed = counter("resp_cqe_flush_error");
	struct ibv_cq *cq = pair.passive.recv_cq;
	uint64_t posted = 0, polled = 0;

	move_qp(pair.passive.qp, IBV_QPS_ERR);
	for (int round = 0; round < 30; round++) {
		uint32_t waiting = posted - polled, size = waiting + 1 + random_below(32);

		note_step("round %d", round);
		CHECK_EQUAL(ibv_req_notify_cq(cq, false), 0);
		if (waiting > 1)
			CHECK_EQUAL(ibv_resize_cq(cq, 1), EINVAL);
		CHECK_EQUAL(ibv_resize_cq(cq, size), 0);
		CHECK(cq->cqe >= (int)size);
		while (posted - polled < size)
			post_receive(pair.passive.qp, posted++, NOWHERE);
		await_counter("resp_cqe_flush_error", flushed + posted);
		expect_cq_event(cq);
		for (uint32_t left = random_below(16); posted - polled > left;)
			expect_completion(cq, polled++, IBV_WC_WR_FLUSH_ERR);
	}
	pair_free(&pair);
}

CASE(a_cq_can_be_resized_while_completions_pour_in)
{
	enum {
		BATCH = 500
	};
	struct pair pair = pair_new((struct shape){ .depth = BATCH });

	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < BATCH; i++)
			post(pair.active.qp, i, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
		CHECK_EQUAL(ibv_resize_cq(pair.active.send_cq, BATCH << round % 3), 0);
		for (int i = 0; i < BATCH; i++)
			expect_completion(pair.active.send_cq, i, IBV_WC_SUCCESS);
	}
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
