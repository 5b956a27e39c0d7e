// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* MRs of memory that is not the process's own: a dma-buf's, and the card's. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../support/roce.h"

enum {
	PAGE = 4096,
	SIZE = 16 * PAGE,
	CARD_SIZE = 128 << 10,
	IOVA = 0x70000000,
};

/* Returns the descriptor of a new dma-buf, and maps its memory at @bytes. */
static int dmabuf_new(uint8_t **bytes)
{
	int memory = memfd_create("dmabuf", MFD_ALLOW_SEALING),
	    maker = open("/dev/udmabuf", O_RDWR);
	int fd;

	CHECK(maker >= 0 && !ftruncate(memory, SIZE) && !fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(maker, UDMABUF_CREATE,
		   &(struct udmabuf_create){ .memfd = memory, .size = SIZE });
	*bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	CHECK(fd >= 0 && *bytes != MAP_FAILED);
	close(maker);
	close(memory);
	return fd;
}

/* As the target and as the source of each operation. It ends with the source's bytes. */
static void pass_through(struct ibv_sge other, const struct buffer *source)
{
	struct buffer back = buffer_new(other.length);
	struct pair pair = pair_new((struct shape){});
	struct ibv_sge from = piece(source, 0, other.length), to = piece(&back, 0, other.length);

	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, to, other);
	post(pair.active.qp, 2, IBV_WR_RDMA_READ, other, from);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	expect_completion(pair.active.send_cq, 2, IBV_WC_SUCCESS);
	post_receive(pair.passive.qp, 3, to);
	post(pair.active.qp, 3, IBV_WR_SEND, other, NOWHERE);
	expect_completion(pair.passive.recv_cq, 3, IBV_WC_SUCCESS);
	expect_completion(pair.active.send_cq, 3, IBV_WC_SUCCESS);
	CHECK(memcmp(back.bytes, source->bytes, other.length) == 0);

	other.addr++;
	post(pair.active.qp, 4, IBV_WR_RDMA_READ, to, other);
	CHECK(next_completion(pair.active.send_cq).status != IBV_WC_SUCCESS);
	pair_free(&pair);
	buffer_free(&back);
}

CASE(a_part_of_a_dmabuf_carries_data_even_after_its_file_is_closed)
{
	const size_t offset = PAGE + 100;
	struct buffer source = buffer_random(MANY_PACKETS);
	uint8_t *bytes;
	int fd = dmabuf_new(&bytes);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, MANY_PACKETS, IOVA + 100, fd, ALL_ACCESS);

	CHECK(mr);
	close(fd);
	pass_through((struct ibv_sge){ IOVA + 100, MANY_PACKETS, mr->lkey }, &source);
	CHECK(untouched(bytes, offset) && memcmp(bytes + offset, source.bytes, MANY_PACKETS) == 0);
	CHECK(untouched(bytes + offset + MANY_PACKETS, SIZE - offset - MANY_PACKETS));
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
	buffer_free(&source);
}

CASE(a_dmabuf_must_be_one_and_have_the_range)
{
	uint8_t *bytes;
	int fd = dmabuf_new(&bytes);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, fd, ALL_ACCESS);

	CHECK(mr);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) != 0);
	CHECK(!ibv_reg_dmabuf_mr(pd, PAGE, SIZE, 0, fd, ALL_ACCESS) && errno == EINVAL);
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, 0, 0, fd, ALL_ACCESS) && errno == EINVAL);
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, STDOUT_FILENO, ALL_ACCESS) && errno == EINVAL);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
}

static struct ibv_dm *dm_new(size_t length)
{
	return ibv_alloc_dm(device, &(struct ibv_alloc_dm_attr){ .length = length });
}

CASE(a_part_of_device_memory_carries_data)
{
	struct buffer source = buffer_random(MANY_PACKETS), copy = buffer_new(SIZE);
	struct ibv_dm *neighbour = dm_new(1), *dm = dm_new(SIZE);
	struct ibv_mr *mr;

	CHECK(neighbour && dm);
	mr = ibv_reg_dm_mr(pd, dm, 100, MANY_PACKETS, ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
	CHECK(mr);
	pass_through((struct ibv_sge){ 0, MANY_PACKETS, mr->lkey }, &source);
	CHECK_EQUAL(ibv_memcpy_from_dm(copy.bytes, dm, 0, SIZE), 0);
	CHECK(untouched(copy.bytes, 100) &&
	      memcmp(copy.bytes + 100, source.bytes, MANY_PACKETS) == 0);
	CHECK(untouched(copy.bytes + 100 + MANY_PACKETS, SIZE - 100 - MANY_PACKETS));
	CHECK_EQUAL(ibv_free_dm(dm), EBUSY);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
	CHECK_EQUAL(ibv_free_dm(dm), 0);
	CHECK_EQUAL(ibv_free_dm(neighbour), 0);
	buffer_free(&source);
	buffer_free(&copy);
}

CASE(device_memory_runs_out_and_comes_back_cleared)
{
	struct buffer data = buffer_random(CARD_SIZE);
	struct ibv_device_attr_ex attr;
	struct ibv_dm *dm;

	CHECK_EQUAL(ibv_query_device_ex(device, NULL, &attr), 0);
	CHECK_EQUAL(attr.max_dm_size, CARD_SIZE);
	CHECK(!dm_new(0) && errno == EINVAL);
	CHECK(!dm_new(CARD_SIZE + 1) && errno == EINVAL);
	CHECK((dm = dm_new(CARD_SIZE)));
	CHECK(!dm_new(1) && errno == ENOMEM);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, 0, data.bytes, CARD_SIZE), 0);
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, UINT64_MAX - 3, data.bytes, 8), EFAULT);
	CHECK_EQUAL(ibv_free_dm(dm), 0);

	CHECK((dm = dm_new(CARD_SIZE)));
	CHECK_EQUAL(ibv_memcpy_from_dm(data.bytes, dm, 0, CARD_SIZE), 0);
	CHECK(untouched(data.bytes, CARD_SIZE));
	CHECK_EQUAL(ibv_free_dm(dm), 0);
	buffer_free(&data);
}

CASE(short_and_long_copies_reach_the_same_device_memory)
{
	static const size_t lengths[] = { 4, 8, PAGE + 4, 9 * PAGE + 8 };
	struct buffer expected = buffer_new(SIZE), found = buffer_new(SIZE);
	struct ibv_dm *neighbour = dm_new(1), *dm = dm_new(SIZE);

	CHECK(neighbour && dm);
	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
		struct buffer data = buffer_random(lengths[i]);
		size_t offset = SIZE - lengths[i] - 4 * i;

		memcpy(expected.bytes + offset, data.bytes, lengths[i]);
		CHECK_EQUAL(ibv_memcpy_to_dm(dm, offset, data.bytes, lengths[i]), 0);
		CHECK_EQUAL(ibv_memcpy_from_dm(found.bytes, dm, 0, SIZE), 0);
		CHECK(memcmp(found.bytes, expected.bytes, SIZE) == 0);
		CHECK_EQUAL(ibv_memcpy_from_dm(found.bytes, dm, offset, 4), 0);
		CHECK(memcmp(found.bytes, data.bytes, 4) == 0);
		buffer_free(&data);
	}
	CHECK_EQUAL(ibv_free_dm(dm), 0);
	CHECK_EQUAL(ibv_free_dm(neighbour), 0);
	buffer_free(&expected);
	buffer_free(&found);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
