// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: bugs CASE
 *
 * For a strict card. A case whose name starts with "fine" is correct, and each other has one bug.
 * The cases named "freed" need a build with AddressSanitizer, and "arrived" needs valgrind.
 */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/roce.h"

enum {
	PAGE = 4096,
	SIZE = 64 * PAGE,
	/* Linux 5.4 has it, but not every C library names it. */
	PAGE_OUT = 21,
};

static struct pair pair;
static struct buffer target;

static struct buffer registered(void *bytes, size_t size)
{
	struct buffer buffer = { bytes, size, ibv_reg_mr(pd, bytes, size, ALL_ACCESS) };

	CHECK(bytes != MAP_FAILED && buffer.mr);
	return buffer;
}

static struct ibv_sge remote(const struct buffer *buffer)
{
	return (struct ibv_sge){ (uintptr_t)buffer->bytes, buffer->size, buffer->mr->rkey };
}

static void write_from(struct ibv_sge source)
{
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, source, remote(&target));
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
}

/* A QP in SQD starts nothing, so the change is in time however slow this machine is. */
static void post_held(struct ibv_sge source)
{
	move_qp(pair.active.qp, IBV_QPS_SQD);
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, source, remote(&target));
}

static void release(void)
{
	move_qp(pair.active.qp, IBV_QPS_RTS);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
}

static void change_last_byte(struct buffer source)
{
	post_held(piece(&source, 0, source.size));
	source.bytes[source.size - 1]++;
	release();
}

CASE(changed_pinned)
{
	change_last_byte(buffer_new(SIZE));
}

CASE(changed_on_demand)
{
	change_last_byte(on_demand(map_fresh(NULL, SIZE), SIZE));
}

CASE(changed_implicit)
{
	struct buffer all = on_demand(NULL, SIZE_MAX);

	change_last_byte((struct buffer){ map_fresh(NULL, SIZE), SIZE, all.mr });
}

CASE(changed_on_the_card)
{
	struct ibv_dm *dm = ibv_alloc_dm(device, &(struct ibv_alloc_dm_attr){ .length = PAGE });
	struct ibv_mr *mr = dm ? ibv_reg_dm_mr(pd, dm, 0, PAGE, IBV_ACCESS_ZERO_BASED) : NULL;

	CHECK(mr && !ibv_memcpy_to_dm(dm, 0, "old!", 4));
	post_held((struct ibv_sge){ 0, PAGE, mr->lkey });
	CHECK_EQUAL(ibv_memcpy_to_dm(dm, 0, "new!", 4), 0);
	release();
}

static int new_file(void)
{
	int fd = memfd_create("bugs", MFD_ALLOW_SEALING);

	CHECK(fd >= 0 && !ftruncate(fd, SIZE));
	return fd;
}

static uint8_t *map_file(int fd)
{
	return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

CASE(changed_dmabuf)
{
	struct udmabuf_create wanted = { .memfd = new_file(), .size = SIZE };
	uint8_t *bytes = map_file((int)wanted.memfd);
	int fd;

	CHECK(!fcntl(wanted.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &wanted);
	CHECK(fd >= 0);
	change_last_byte((struct buffer){
		bytes, SIZE, ibv_reg_dmabuf_mr(pd, 0, SIZE, (uintptr_t)bytes, fd, ALL_ACCESS) });
}

static void use_last_page(const struct buffer *source)
{
	write_from(piece(source, source->size - PAGE, PAGE));
}

CASE(stale_madvise)
{
	struct buffer source = buffer_new(SIZE);

	CHECK(!madvise(source.bytes + SIZE - PAGE, PAGE, MADV_DONTNEED));
	use_last_page(&source);
}

CASE(stale_target)
{
	struct buffer source = buffer_new(SIZE);

	CHECK(!madvise(target.bytes, PAGE, MADV_DONTNEED));
	use_last_page(&source);
}

CASE(stale_mremap)
{
	struct buffer source = buffer_new(SIZE);

	CHECK(mremap(source.bytes, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
		     map_fresh(NULL, SIZE)) != MAP_FAILED);
	use_last_page(&source);
}

CASE(stale_shmdt)
{
	int id = shmget(IPC_PRIVATE, SIZE, 0600);
	struct buffer source = registered(shmat(id, NULL, 0), SIZE);

	CHECK(!shmctl(id, IPC_RMID, NULL) && !shmdt(source.bytes));
	use_last_page(&source);
}

CASE(stale_truncated)
{
	int fd = new_file();
	struct buffer source = registered(map_file(fd), SIZE);

	CHECK(!ftruncate(fd, PAGE) && !ftruncate(fd, SIZE));
	use_last_page(&source);
}

CASE(stale_hole)
{
	struct buffer source = registered(map_file(new_file()), SIZE);

	CHECK(!madvise(source.bytes + SIZE - PAGE, PAGE, MADV_REMOVE));
	use_last_page(&source);
}

CASE(stale_huge_page)
{
	size_t size = 2 << 20;
	struct buffer source = registered(mmap(NULL, size, PROT_READ | PROT_WRITE,
					       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0),
					  size);

	CHECK(!madvise(source.bytes, size, MADV_DONTNEED));
	use_last_page(&source);
}

/* Each of these reaches the driver as a drop does, and leaves the process its pages. */
CASE(fine_pages_that_stay)
{
	struct buffer private = buffer_random(SIZE),
		      shared = registered(map_file(new_file()), SIZE);

	CHECK(!madvise(shared.bytes, SIZE, MADV_DONTNEED));
	CHECK(!madvise(private.bytes, PAGE, MADV_DONTNEED));
	CHECK(!madvise(private.bytes + PAGE, SIZE - PAGE, MADV_FREE));
	CHECK(!madvise(private.bytes, SIZE, PAGE_OUT) && !madvise(shared.bytes, SIZE, PAGE_OUT));
	CHECK(!mprotect(private.bytes, SIZE, PROT_NONE));
	if (!fork())
		_exit(0);
	wait(NULL);
	write_from(piece(&private, PAGE, SIZE - PAGE));
	write_from(piece(&shared, 0, SIZE));
}

/* In one list, so that the read cannot have completed. */
static void read_then_write(struct ibv_sge into, struct ibv_sge from, unsigned int flags)
{
	struct buffer other = buffer_new(PAGE);
	struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, &from, remote(&other));
	struct ibv_send_wr read = request(IBV_WR_RDMA_READ, &into, remote(&target));

	fill_random(target.bytes, PAGE);
	write.send_flags |= flags;
	read.send_flags = 0;
	read.next = &write;
	CHECK_EQUAL(try_post(pair.active.qp, read), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
}

CASE(fence_missing)
{
	struct buffer here = buffer_new(PAGE);

	read_then_write(piece(&here, 0, PAGE), piece(&here, 0, PAGE), 0);
}

CASE(fine_fence)
{
	struct buffer here = buffer_new(PAGE), again = registered(here.bytes, PAGE);

	read_then_write(piece(&here, 0, PAGE), piece(&again, 0, PAGE), IBV_SEND_FENCE);
}

CASE(destroy_in_use)
{
	CHECK_EQUAL(ibv_destroy_cq(pair.active.send_cq), EBUSY);
}

CASE(forked_post)
{
	if (!fork()) {
		post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
		_exit(0);
	}
	wait(NULL);
	expect_working(&pair);
}

/* The child makes queues of its own in the context that it has inherited, which works. */
static void write_in_child(const struct buffer *source)
{
	int status;

	if (!fork()) {
		pair = patient_pair_new();
		target = buffer_new(PAGE);
		write_from(piece(source, 0, PAGE));
		_exit(0);
	}
	CHECK(wait(&status) > 0 && !status);
}

CASE(forked_memory)
{
	struct buffer source = buffer_new(PAGE);

	write_in_child(&source);
}

CASE(fine_child_with_shared_memory)
{
	struct buffer source = registered(map_file(new_file()), SIZE);

	write_in_child(&source);
}

static void send_to_passive_end(uint32_t length)
{
	post(pair.active.qp, 2, IBV_WR_SEND, piece(&target, 0, length), NOWHERE);
	expect_completion(pair.active.send_cq, 2, IBV_WC_SUCCESS);
	expect_completion(pair.passive.recv_cq, 2, IBV_WC_SUCCESS);
}

CASE(freed_receive)
{
	struct buffer heap = registered(malloc(PAGE), PAGE);

	post_receive(pair.passive.qp, 2, piece(&heap, 0, PAGE));
	free(heap.bytes);
	send_to_passive_end(PAGE);
}

CASE(freed_shared_receive)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
	struct buffer heap = registered(malloc(PAGE), PAGE);
	struct ibv_sge sge = piece(&heap, 0, PAGE);
	struct ibv_recv_wr *bad, wr = { .wr_id = 2, .sg_list = &sge, .num_sge = 1 };

	CHECK(srq && !ibv_post_srq_recv(srq, &wr, &bad));
	pair = pair_new((struct shape){ .srq = srq });
	free(heap.bytes);
	send_to_passive_end(PAGE);
}

CASE(freed_read)
{
	struct buffer heap = registered(malloc(PAGE), PAGE);

	post(pair.active.qp, 1, IBV_WR_RDMA_READ, piece(&heap, 0, PAGE), remote(&target));
	free(heap.bytes);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
}

CASE(freed_source)
{
	struct buffer heap = registered(malloc(PAGE), PAGE);
	struct ibv_sge source = piece(&heap, 0, PAGE);

	free(heap.bytes);
	write_from(source);
}

CASE(fine_free_of_a_flushed_receive)
{
	struct buffer heap = registered(malloc(PAGE), PAGE);

	post_receive(pair.passive.qp, 2, piece(&heap, 0, PAGE));
	free(heap.bytes);
	move_qp(pair.passive.qp, IBV_QPS_ERR);
	expect_completion(pair.passive.recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
}

/* valgrind warns if the byte is undefined, and names the function that called this one. */
static __attribute__((noinline)) void branch_on(const volatile uint8_t *byte)
{
	if (*byte == 1)
		getppid();
}

static __attribute__((noinline)) void use_what_has_not_arrived(const uint8_t *bytes)
{
	branch_on(bytes + 100);
	branch_on(bytes + 1100);
	branch_on(bytes + 2100);
	getppid();
}

CASE(arrived)
{
	struct buffer heap = registered(malloc(PAGE), PAGE);
	struct ibv_sge written = { (uintptr_t)heap.bytes + 2000, 100, heap.mr->rkey };

	post_receive(pair.passive.qp, 2, piece(&heap, 0, 1000));
	post(pair.active.qp, 1, IBV_WR_RDMA_READ, piece(&heap, 1000, 100), remote(&target));
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, piece(&target, 0, 100), written);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	send_to_passive_end(100);
	for (int i = 0; i < 300; i++)
		branch_on(heap.bytes + (size_t)i / 100 * 1000 + i % 100);
	use_what_has_not_arrived(heap.bytes);
}

int main(int argc, char **argv)
{
	CHECK_EQUAL(argc, 2);
	printf("%d\n", getpid());
	fflush(stdout);
	pair = pair_new((struct shape){});
	target = buffer_new(SIZE);
	return run_cases(argc, argv);
}
