// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A user's program for the debuggers: it is correct, or has the bug that its argument names. */
#include "../support/connect.h"

enum {
	BYTES = 16
};

/* The provider itself reads the bytes, as it copies them into the WQE. */
static void send_inline(struct pair *pair, uintptr_t address)
{
	struct ibv_sge sge = { .addr = address, .length = BYTES };
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, NOWHERE);

	wr.send_flags |= IBV_SEND_INLINE;
	CHECK_EQUAL(try_post(pair->active.qp, wr), 0);
}

static uintptr_t freed_memory(void)
{
	void *bytes = malloc(BYTES);
	volatile uintptr_t address = (uintptr_t)bytes;

	free(bytes);
	return address; /* NOLINT(clang-analyzer-unix.Malloc): this is the bug to be found */
}

static void exchange(struct pair *pair)
{
	struct buffer from = buffer_random(BYTES), to = buffer_new(BYTES);

	post_receive(pair->passive.qp, 1, piece(&to, 0, BYTES));
	post(pair->active.qp, 2, IBV_WR_SEND, piece(&from, 0, BYTES), NOWHERE);
	CHECK_EQUAL(expect_completion(pair->passive.recv_cq, 1, IBV_WC_SUCCESS).byte_len, BYTES);
	expect_completion(pair->active.send_cq, 2, IBV_WC_SUCCESS);
	CHECK(memcmp(from.bytes, to.bytes, BYTES) == 0);
	buffer_free(&from);
	buffer_free(&to);
}

int main(int argc, char **argv)
{
	struct pair pair = pair_new((struct shape){ .inline_bytes = BYTES });
	const char *bug = argc > 1 ? argv[1] : "none";

	exchange(&pair);
	if (strcmp(bug, "wild-pointer") == 0)
		send_inline(&pair, 1);
	else if (strcmp(bug, "use-after-free") == 0)
		send_inline(&pair, freed_memory());
	else if (strcmp(bug, "huge-cq") == 0)
		CHECK(ibv_create_cq(device, INT32_MAX, NULL, NULL, 0));
	CHECK_EQUAL(rdma_disconnect(pair.active.id), 0);
	pair_free(&pair);
	return 0;
}
