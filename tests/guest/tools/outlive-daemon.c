// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: outlive-daemon
 *
 * Keeps its card copying, and prints "writing". Once the card has failed, it fills the target anew
 * and prints "failed". After a line of input, it checks that nothing has written there since.
 */
#include "../support/connect.h"

enum {
	SIZE = 16 << 20,
	DEPTH = 8,
	/* Not zero, which is what a daemon reads in place of pages that it has lost. */
	SOURCE_BYTE = 0x11,
	LATER_BYTE = 0x22,
};

static void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

static void await_failure(void)
{
	struct ibv_async_event event;

	do {
		CHECK(readable_within(device->async_fd, TIMEOUT_MS));
		CHECK_EQUAL(ibv_get_async_event(device, &event), 0);
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

int main(void)
{
	struct buffer source = buffer_new(SIZE), target = buffer_new(SIZE);
	struct pair pair = pair_new((struct shape){ .depth = DEPTH });
	struct ibv_sge from = piece(&source, 0, SIZE), to = piece(&target, 0, SIZE);

	memset(source.bytes, SOURCE_BYTE, SIZE);
	for (int i = 0; i < DEPTH; i++)
		post(pair.active.qp, 0, IBV_WR_RDMA_WRITE, from, to);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	say("writing");
	do
		try_post(pair.active.qp, request(IBV_WR_RDMA_WRITE, &from, to));
	while (next_completion(pair.active.send_cq).status == IBV_WC_SUCCESS);
	await_failure();

	memset(target.bytes, LATER_BYTE, SIZE);
	say("failed");
	CHECK_EQUAL(getchar(), '\n');
	CHECK_EQUAL(target.bytes[0], LATER_BYTE);
	CHECK_EQUAL(memcmp(target.bytes, target.bytes + 1, SIZE - 1), 0);
	return EXIT_SUCCESS;
}
