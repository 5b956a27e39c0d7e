// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* On-demand MRs, with the kernel's own page faults and invalidations. */
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/counters.h"
#include "../support/roce.h"

enum {
	PAGE = 4096,
	HUGE_PAGE = 2 << 20,
	/* Two leaves of the card's tables and a part of a third. */
	LARGE = 5 << 20,
	ON_DEMAND = ALL_ACCESS | IBV_ACCESS_ON_DEMAND,
};

static struct ibv_sge whole(const struct buffer *buffer)
{
	return piece(buffer, 0, buffer->size);
}

static void run(struct pair *pair, enum ibv_wr_opcode opcode, struct ibv_sge local,
		struct ibv_sge remote)
{
	post(pair->active.qp, 0, opcode, local, remote);
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
}

static void expect_failure(enum ibv_wr_opcode opcode, struct ibv_sge local, struct ibv_sge remote,
			   enum ibv_wc_status status)
{
	struct pair pair = patient_pair_new();

	post(pair.active.qp, 0, opcode, local, remote);
	expect_completion(pair.active.send_cq, 0, status);
	patient_pair_free(&pair);
}

static int advise(enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge sge)
{
	return ibv_advise_mr(pd, advice, flags, &sge, 1);
}

/* By the name that "rdma statistic show mr" gives it. There must be one on-demand MR. */
static uint64_t mr_counter(const char *name)
{
	char text[4096] = "", key[64];
	/* NOLINTNEXTLINE(cert-env33-c) */
	FILE *shown = popen("rdma -j statistic show mr", "r");

	CHECK(shown && fread(text, 1, sizeof(text) - 1, shown) && !pclose(shown));
	snprintf(key, sizeof(key), "\"%s\":", name);
	CHECK(strstr(text, key));
	return strtoull(strstr(text, key) + strlen(key), NULL, 10);
}

static uint64_t pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char text[4096] = "";

	CHECK(status && fread(text, 1, sizeof(text) - 1, status) && !fclose(status));
	return strtoull(strstr(text, "VmPin:") + strlen("VmPin:"), NULL, 10);
}

CASE(every_operation_faults_its_pages_in)
{
	struct buffer source = on_demand(map_fresh(NULL, LARGE + PAGE) + 1000, LARGE);
	struct buffer target = on_demand(map_fresh(NULL, LARGE), LARGE);
	struct pair pair = patient_pair_new();
	struct ibv_sge found = piece(&source, 0, 8);

	fill_random(source.bytes, LARGE);
	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
	CHECK(memcmp(target.bytes, source.bytes, LARGE) == 0);

	map_fresh(target.bytes, LARGE);
	post_receive(pair.passive.qp, 0, whole(&target));
	run(&pair, IBV_WR_SEND, whole(&source), NOWHERE);
	CHECK(memcmp(target.bytes, source.bytes, LARGE) == 0);

	map_fresh(target.bytes, LARGE);
	run(&pair, IBV_WR_RDMA_READ, whole(&target), whole(&source));
	CHECK(memcmp(target.bytes, source.bytes, LARGE) == 0);

	map_fresh(target.bytes, LARGE);
	CHECK_EQUAL(try_post(pair.active.qp, fetch_and_add(&found, piece(&target, PAGE, 8), 42)),
		    0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	CHECK(untouched(source.bytes, 8));
	CHECK_EQUAL(*(uint64_t *)(target.bytes + PAGE), 42);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(the_counters_of_the_mr_and_of_the_port_agree)
{
	struct buffer source = buffer_random(8 * PAGE);
	struct buffer target = on_demand(map_fresh(NULL, source.size), source.size);
	uint64_t faults = counter("num_page_faults");
	struct pair pair = patient_pair_new();

	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
	CHECK_EQUAL(madvise(target.bytes + PAGE, 3 * PAGE, MADV_DONTNEED), 0);
	CHECK_EQUAL(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			   piece(&target, 0, 2 * PAGE)),
		    0);
	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
	CHECK_EQUAL(mr_counter("page_faults"), 8 + 2);
	CHECK_EQUAL(mr_counter("page_faults_handled"), 2);
	CHECK_EQUAL(mr_counter("page_invalidations"), 3);
	CHECK_EQUAL(mr_counter("page_invalidations_handled"), 1);
	CHECK_EQUAL(mr_counter("page_prefetch"), 1);
	CHECK_EQUAL(counter("num_page_faults"), faults + 2);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(after_a_fork_a_write_reaches_the_parent_alone)
{
	struct buffer source = buffer_random(MANY_PACKETS);
	struct buffer target = on_demand(map_fresh(NULL, MANY_PACKETS), MANY_PACKETS);
	struct pair pair = patient_pair_new();
	int written[2], status;
	pid_t child;

	CHECK_EQUAL(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			   whole(&target)),
		    0);
	CHECK_EQUAL(pipe(written), 0);
	child = fork();
	if (!child)
		_exit(!readable_within(written[0], TIMEOUT_MS) ||
		      !untouched(target.bytes, target.size));
	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
	CHECK_EQUAL(write(written[1], "", 1), 1);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(an_implicit_mr_has_all_that_the_process_may_use_and_no_more)
{
	static const char constant[] = "in a read-only segment";
	struct ibv_mr *mr = ibv_reg_mr(pd, NULL, SIZE_MAX, ON_DEMAND);
	uint8_t *gone = map_fresh(NULL, PAGE);
	struct pair pair = patient_pair_new();
	char stack[sizeof(constant)] = "";
	struct ibv_sge from, to, other;

	CHECK(mr);
	from = (struct ibv_sge){ (uintptr_t)constant, sizeof(constant), mr->lkey };
	to = (struct ibv_sge){ (uintptr_t)stack, sizeof(constant), mr->lkey };
	other = (struct ibv_sge){ (uintptr_t)gone, sizeof(constant), mr->lkey };
	run(&pair, IBV_WR_RDMA_WRITE, from, other);
	run(&pair, IBV_WR_RDMA_READ, to, other);
	CHECK(strcmp(stack, constant) == 0);

	expect_failure(IBV_WR_RDMA_WRITE, to, from, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQUAL(mprotect(gone, PAGE, PROT_NONE), 0);
	expect_failure(IBV_WR_RDMA_WRITE, other, to, IBV_WC_LOC_PROT_ERR);
	other.addr = 0xffffffff81000000;
	expect_failure(IBV_WR_RDMA_READ, to, other, IBV_WC_REM_ACCESS_ERR);
	other.addr = 0;
	expect_failure(IBV_WR_RDMA_READ, other, to, IBV_WC_LOC_PROT_ERR);
	patient_pair_free(&pair);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
}

CASE(a_receive_may_end_in_a_hole_that_the_message_does_not_reach)
{
	struct buffer source = buffer_random(PAGE + 1);
	struct buffer target = on_demand(map_fresh(NULL, 4 * PAGE), 4 * PAGE);
	struct pair pair = patient_pair_new();

	CHECK_EQUAL(mprotect(target.bytes + 2 * PAGE, PAGE, PROT_NONE), 0);
	post_receive(pair.passive.qp, 0, whole(&target));
	run(&pair, IBV_WR_SEND, whole(&source), NOWHERE);
	CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(an_mr_may_be_larger_than_memory_and_pins_none_of_it)
{
	const size_t size = (size_t)32 << 30, step = size / 256;
	struct buffer source = buffer_random(MANY_PACKETS), target;
	struct pair pair = patient_pair_new();
	uint64_t pinned = pinned_kib();
	struct sysinfo system;

	CHECK(sysinfo(&system) == 0 && system.totalram * system.mem_unit < size / 4);
	target = on_demand(map_fresh(NULL, size), size);
	for (size_t end = step; end <= size; end += step)
		run(&pair, IBV_WR_RDMA_WRITE, whole(&source), piece(&target, end - source.size, 0));
	for (size_t end = step; end <= size; end += step)
		CHECK(memcmp(target.bytes + end - source.size, source.bytes, source.size) == 0);
	CHECK_EQUAL(pinned_kib(), pinned);

	/* The driver frees the tables that were empty for a second, and must then make new ones. */
	map_fresh(target.bytes, size);
	sleep(2);
	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), piece(&target, step - source.size, 0));
	CHECK(memcmp(target.bytes + step - source.size, source.bytes, source.size) == 0);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(a_huge_page_costs_one_fault)
{
	uint8_t *page = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	struct buffer source = buffer_random(PAGE), target = { page, HUGE_PAGE, NULL };
	uint64_t faults = counter("num_page_faults");
	struct pair pair = patient_pair_new();

	CHECK(page != MAP_FAILED);
	target.mr = ibv_reg_mr(pd, page, HUGE_PAGE, ON_DEMAND | IBV_ACCESS_HUGETLB);
	CHECK(target.mr);
	for (size_t i = 0; i < 4; i++) {
		size_t offset = (i + 2) % 4 * (HUGE_PAGE / 4);

		run(&pair, IBV_WR_RDMA_WRITE, whole(&source), piece(&target, offset, 0));
		CHECK(memcmp(page + offset, source.bytes, PAGE) == 0);
	}
	CHECK_EQUAL(counter("num_page_faults"), faults + 1);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(advice_spares_the_faults)
{
	struct buffer source = buffer_random(16 * PAGE);
	struct buffer target = on_demand(map_fresh(NULL, source.size), source.size);
	uint64_t faults = counter("num_page_faults");
	struct pair pair = patient_pair_new();
	int64_t since = now_ms();

	memset(target.bytes, 1, 3 * PAGE);
	CHECK_EQUAL(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, IBV_ADVISE_MR_FLAG_FLUSH,
			   whole(&target)),
		    0);
	CHECK_EQUAL(mr_counter("page_prefetch"), 3);
	CHECK_EQUAL(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, whole(&target)), 0);
	while (mr_counter("page_prefetch") < 16)
		keep_waiting(since, "the prefetch");
	run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
	CHECK_EQUAL(counter("num_page_faults"), faults);
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(bad_advice_and_bad_ranges_are_refused)
{
	struct buffer pinned = buffer_new(PAGE),
		      paged = on_demand(map_fresh(NULL, 2 * PAGE), 2 * PAGE);
	struct buffer readable = { paged.bytes, PAGE,
				   ibv_reg_mr(pd, paged.bytes, PAGE, IBV_ACCESS_ON_DEMAND) };
	const enum ibv_advise_mr_advice write = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	const uint32_t flush = IBV_ADVISE_MR_FLAG_FLUSH;
	struct ibv_pd *other = ibv_alloc_pd(device);
	struct ibv_sge sge = whole(&paged);

	CHECK(readable.mr && other);
	CHECK_EQUAL(advise(write, flush, whole(&pinned)), ENOENT);
	CHECK_EQUAL(ibv_advise_mr(other, write, flush, &sge, 1), ENOENT);
	CHECK_EQUAL(advise(write, flush, whole(&readable)), EPERM);
	CHECK_EQUAL(advise(write, flush, piece(&paged, 1, 2 * PAGE)), EFAULT);
	CHECK_EQUAL(munmap(paged.bytes + PAGE, PAGE), 0);
	CHECK_EQUAL(advise(write, flush, sge), EFAULT);

	CHECK(!ibv_reg_mr(pd, paged.bytes, 0, ON_DEMAND) && errno == EINVAL);
	CHECK(!ibv_reg_mr(pd, paged.bytes, ((size_t)64 << 30) + 1, ON_DEMAND) && errno == EINVAL);
	CHECK(!ibv_reg_mr(pd, (void *)0xffffffff81000000, PAGE, ON_DEMAND) && errno == EINVAL);
	CHECK_EQUAL(ibv_dealloc_pd(other), 0);
	buffer_free(&readable);
	buffer_free(&paged);
	buffer_free(&pinned);
}

CASE(an_mr_can_become_on_demand_and_pinned_again)
{
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);
	struct pair pair = patient_pair_new();
	uint64_t pinned = pinned_kib();

	for (int paged = 1; paged >= 0; paged--) {
		CHECK_EQUAL(ibv_rereg_mr(target.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
					 paged ? ON_DEMAND : ALL_ACCESS),
			    0);
		CHECK_EQUAL(pinned_kib() < pinned, paged);
		memset(target.bytes, UNTOUCHED, target.size);
		run(&pair, IBV_WR_RDMA_WRITE, whole(&source), whole(&target));
		CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);
	}
	patient_pair_free(&pair);
	buffer_free(&source);
	buffer_free(&target);
}

CASE(the_card_advertises_what_it_does_on_demand)
{
	/* Older releases of libibverbs have no names for these two. */
	const uint32_t flush_and_atomic_write = 1 << 6 | 1 << 7;
	const uint32_t both = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
			      IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
	struct ibv_device_attr_ex attr;

	CHECK_EQUAL(ibv_query_device_ex(device, NULL, &attr), 0);
	CHECK_EQUAL(attr.odp_caps.per_transport_caps.rc_odp_caps,
		    both | IBV_ODP_SUPPORT_RECV | flush_and_atomic_write);
	CHECK_EQUAL(attr.xrc_odp_caps, both);
	CHECK_EQUAL(attr.odp_caps.per_transport_caps.uc_odp_caps, IBV_ODP_SUPPORT_SEND);
	CHECK_EQUAL(attr.odp_caps.per_transport_caps.ud_odp_caps, IBV_ODP_SUPPORT_SEND);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
