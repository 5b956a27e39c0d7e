// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Each operation moves the right bytes, and no others. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	PAGE = 4096,
	MAX_SGES = 16,
	MAX_INLINE = 448,
	LARGEST = (3 << 20) + 5
};

/* Moves @length bytes between two lists. An RDMA operation's remote list has one piece. */
static void transfer(struct pair *pair, enum ibv_wr_opcode opcode, struct ibv_sge *from,
		     int from_count, struct ibv_sge *to, int to_count, uint32_t length)
{
	static const enum ibv_wc_opcode reported[] = {
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
	};
	bool reading = opcode == IBV_WR_RDMA_READ;
	struct ibv_send_wr wr = reading ? request(opcode, to, *from) : request(opcode, from, *to);
	struct ibv_wc wc;

	wr.wr_id = UINT64_MAX - length;
	wr.num_sge = reading ? to_count : from_count;
	if (opcode == IBV_WR_SEND)
		CHECK_EQUAL(try_receive(pair->passive.qp, length, to, to_count), 0);
	CHECK_EQUAL(try_post(pair->active.qp, wr), 0);
	wc = expect_completion(pair->active.send_cq, wr.wr_id, IBV_WC_SUCCESS);
	CHECK_EQUAL(wc.opcode, reported[opcode]);
	CHECK_EQUAL(wc.qp_num, pair->active.qp->qp_num);
	if (opcode == IBV_WR_SEND) {
		wc = expect_completion(pair->passive.recv_cq, length, IBV_WC_SUCCESS);
		CHECK_EQUAL(wc.opcode, IBV_WC_RECV);
		CHECK_EQUAL(wc.qp_num, pair->passive.qp->qp_num);
		CHECK_EQUAL(wc.wc_flags, 0);
	}
	if (opcode != IBV_WR_RDMA_WRITE)
		CHECK_EQUAL(wc.byte_len, length);
	expect_empty(pair->passive.recv_cq);
}

static void check_sizes(enum ibv_wr_opcode opcode)
{
	static const uint32_t sizes[] = { 1,	2,    3,    63,	  64,	4095,	      4096,   4097,
					  8924, 8925, 8928, 8929, 9000, MANY_PACKETS, LARGEST };
	struct buffer source = buffer_random(LARGEST + PAGE);
	struct buffer target = buffer_new(LARGEST + 2 * PAGE);
	struct pair pair = pair_new((struct shape){});

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		uint32_t size = sizes[i], from = random_below(PAGE), to = random_below(PAGE);
		struct ibv_sge out = piece(&source, from, size), in = piece(&target, to, size);

		note_step("%u bytes from offset %u to %u", size, from, to);
		transfer(&pair, opcode, &out, 1, &in, 1, size);
		CHECK(memcmp(target.bytes + to, source.bytes + from, size) == 0);
		memset(target.bytes + to, UNTOUCHED, size);
		CHECK(untouched(target.bytes, size + 2 * PAGE));
	}
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(send_delivers_every_size)
{
	check_sizes(IBV_WR_SEND);
}

CASE(write_delivers_every_size)
{
	check_sizes(IBV_WR_RDMA_WRITE);
}

CASE(read_delivers_every_size)
{
	check_sizes(IBV_WR_RDMA_READ);
}

/* Cuts @length into pieces with gaps between them. A piece may be empty. */
static void scatter(const struct buffer *buffer, struct ibv_sge *sges, int count, uint32_t length)
{
	size_t offset = 0;

	for (int i = 0; i < count; i++) {
		uint32_t size = i == count - 1 ? length : random_below(length / 2 + 1);

		offset += random_below(PAGE);
		sges[i] = piece(buffer, offset, size);
		offset += size;
		length -= size;
	}
}

static void gather(uint8_t *message, const struct ibv_sge *sges, int count, bool erase)
{
	for (int i = 0; i < count; i++) {
		void *bytes = (void *)(uintptr_t)sges[i].addr;

		message = mempcpy(message, bytes, sges[i].length);
		if (erase)
			memset(bytes, UNTOUCHED, sges[i].length);
	}
}

CASE(unaligned_pieces_are_gathered_and_scattered)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	static uint8_t sent[MANY_PACKETS], arrived[MANY_PACKETS];
	struct buffer source = buffer_random(MANY_PACKETS + MAX_SGES * PAGE);
	struct buffer target = buffer_new(source.size);
	struct pair pair = pair_new((struct shape){ .sges = MAX_SGES });

	for (int round = 0; round < 300; round++) {
		enum ibv_wr_opcode opcode = opcodes[round % COUNT_OF(opcodes)];
		int from_count = opcode == IBV_WR_RDMA_READ ? 1 : 1 + random_below(MAX_SGES);
		int to_count = opcode == IBV_WR_RDMA_WRITE ? 1 : 1 + random_below(MAX_SGES);
		uint32_t length = 1 + random_below(MANY_PACKETS);
		struct ibv_sge from[MAX_SGES] = {}, to[MAX_SGES] = {};

		note_step("round %d", round);
		scatter(&source, from, from_count, length);
		scatter(&target, to, to_count, length);
		transfer(&pair, opcode, from, from_count, to, to_count, length);
		gather(sent, from, from_count, false);
		gather(arrived, to, to_count, true);
		CHECK(memcmp(sent, arrived, length) == 0);
		CHECK(untouched(target.bytes, target.size));
	}
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(inline_data_is_copied_at_once_up_to_the_limit)
{
	struct pair pair = pair_new((struct shape){ .sges = 2, .inline_bytes = MAX_INLINE });
	struct buffer target = buffer_new(PAGE);
	uint8_t message[MAX_INLINE + 1], unregistered[MAX_INLINE + 1];

	CHECK_EQUAL(pair.active.cap.max_inline_data, MAX_INLINE);
	for (uint32_t length = 1; length <= MAX_INLINE + 1; length++) {
		enum ibv_wr_opcode opcode = length % 2 ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
		uint32_t cut = random_below(length);
		struct ibv_sge halves[] = { { (uintptr_t)unregistered, cut, 0 },
					    { (uintptr_t)unregistered + cut, length - cut, 0 } };
		struct ibv_send_wr wr = request(opcode, halves, piece(&target, 0, length));

		note_step("%u bytes", length);
		fill_random(message, length);
		memcpy(unregistered, message, length);
		wr.num_sge = 2;
		wr.send_flags |= IBV_SEND_INLINE;
		if (length > MAX_INLINE) {
			CHECK_EQUAL(try_post(pair.active.qp, wr), EINVAL);
			break;
		}
		if (opcode == IBV_WR_SEND)
			post_receive(pair.passive.qp, 0, piece(&target, 0, PAGE));
		CHECK_EQUAL(try_post(pair.active.qp, wr), 0);
		memset(unregistered, 0, length);
		expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
		if (opcode == IBV_WR_SEND)
			CHECK_EQUAL(expect_completion(pair.passive.recv_cq, 0, 0).byte_len, length);
		CHECK(memcmp(target.bytes, message, length) == 0);
		CHECK(untouched(target.bytes + length, PAGE - length));
	}
	expect_working(&pair);
	pair_free(&pair);
	buffer_free(&target);
}

CASE(a_fenced_write_sees_what_the_read_before_it_fetched)
{
	struct buffer source = buffer_random(LARGEST);
	struct buffer fetched = buffer_new(LARGEST);
	struct buffer echo = buffer_new(PAGE);
	struct ibv_sge all = piece(&fetched, 0, LARGEST);
	struct ibv_sge tail = piece(&fetched, LARGEST - PAGE, PAGE);
	struct ibv_send_wr read = request(IBV_WR_RDMA_READ, &all, piece(&source, 0, LARGEST));
	struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, &tail, piece(&echo, 0, PAGE));
	struct pair pair = pair_new((struct shape){});

	read.next = &write;
	write.wr_id = 1;
	write.send_flags |= IBV_SEND_FENCE;
	CHECK_EQUAL(try_post(pair.active.qp, read), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	CHECK(memcmp(echo.bytes, source.bytes + LARGEST - PAGE, PAGE) == 0);
	pair_free(&pair);
	buffer_free(&source);
	buffer_free(&fetched);
	buffer_free(&echo);
}

CASE(reads_beyond_the_negotiated_depth_wait_their_turn_in_both_directions)
{
	const uint32_t count = 32;
	struct buffer source = buffer_random(count * MANY_PACKETS);
	struct buffer targets[] = { buffer_new(source.size), buffer_new(source.size) };
	struct pair pair = pair_new((struct shape){ .depth = count });
	struct end *ends[] = { &pair.active, &pair.passive };

	for (uint32_t i = 0; i < count; i++)
		for (int side = 0; side < 2; side++)
			post(ends[side]->qp, i, IBV_WR_RDMA_READ,
			     piece(&targets[side], i * MANY_PACKETS, MANY_PACKETS),
			     piece(&source, i * MANY_PACKETS, MANY_PACKETS));
	for (int side = 0; side < 2; side++) {
		for (uint32_t i = 0; i < count; i++)
			expect_completion(ends[side]->send_cq, i, IBV_WC_SUCCESS);
		CHECK(memcmp(targets[side].bytes, source.bytes, source.size) == 0);
		buffer_free(&targets[side]);
	}
	pair_free(&pair);
	buffer_free(&source);
}

CASE(zero_length_requests_with_key_zero_succeed_and_count_once)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		const char *sent, *received;
	} kinds[] = {
		{ IBV_WR_SEND, "tx_send_requests", "rx_send_requests" },
		{ IBV_WR_RDMA_WRITE, "tx_write_requests", "rx_write_requests" },
		{ IBV_WR_RDMA_READ, "tx_read_requests", "rx_read_requests" },
	};
	struct pair pair = pair_new((struct shape){});

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		for (int sges = 0; sges <= 1; sges++) {
			uint64_t sent = counter(kinds[i].sent);
			uint64_t received = counter(kinds[i].received);

			note_step("%s, %d SGEs", kinds[i].sent, sges);
			transfer(&pair, kinds[i].opcode, &NOWHERE, sges, &NOWHERE, sges, 0);
			CHECK_EQUAL(counter(kinds[i].sent), sent + 1);
			CHECK_EQUAL(counter(kinds[i].received), received + 1);
		}
	}
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
