// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Moves checked data through on-demand memory, while a second thread takes its pages away in every
 * way that keeps their contents. Usage: churn-pages explicit|implicit. Once it has said "churning",
 * it goes on until its input ends or the card fails, and prints which, and its numbers.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../include/qprnic_reason_list.h"
#include "../support/roce.h"

enum {
	PAGE = 4096,
	AREA = 16 * PAGE,
	WORDS = AREA / sizeof(uint64_t),
	FIRST_ROUNDS = 3,
};

/* The last is a file's, so that it can be mapped anew. The data goes down this list. */
enum area {
	WORD,
	SOURCE,
	FETCHED,
	RECEIVED,
	SHARED,
	AREAS
};

static struct buffer memory;
static int file;
static atomic_bool done;
static unsigned long churns;

static uint64_t *words(enum area area)
{
	return (uint64_t *)(memory.bytes + (size_t)area * AREA);
}

static struct ibv_sge all_of(enum area area)
{
	return piece(&memory, (size_t)area * AREA, AREA);
}

static void map_shared(void)
{
	CHECK(mmap(words(SHARED), AREA, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) !=
	      MAP_FAILED);
}

static void fork_briefly(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	CHECK(waitpid(child, NULL, 0) == child);
}

static void *churn(void *unused __attribute__((unused)))
{
	unsigned int seed = 1;

	for (; !done; churns++) {
		switch (rand_r(&seed) % 4) {
		case 0:
			map_shared();
			break;
		case 1:
			fork_briefly();
			break;
		case 2:
			CHECK_EQUAL(madvise(words(SHARED), AREA, MADV_DONTNEED), 0);
			break;
		default:
			CHECK_EQUAL(madvise(words(rand_r(&seed) % AREAS), AREA, MADV_PAGEOUT), 0);
		}
		/* With no pause at all, no page would last until its request came again. */
		usleep(rand_r(&seed) % 40000);
	}
	return NULL;
}

static bool completes(struct ibv_cq *cq)
{
	struct ibv_wc wc = next_completion(cq);

	/* When the driver leaves, the RDMA core destroys the newest object first: the MR. */
	if (wc.status != IBV_WC_SUCCESS && wc.status != IBV_WC_WR_FLUSH_ERR &&
	    wc.vendor_err != QPRNIC_REASON_DEREGISTERED)
		FAIL("%s, for reason %u", ibv_wc_status_str(wc.status), wc.vendor_err);
	return wc.status == IBV_WC_SUCCESS;
}

static bool runs(struct pair *pair, struct ibv_send_wr wr)
{
	CHECK_EQUAL(try_post(pair->active.qp, wr), 0);
	return completes(pair->active.send_cq);
}

static bool one_round(struct pair *pair, uint64_t round)
{
	struct ibv_sge source = all_of(SOURCE), fetched = all_of(FETCHED);
	struct ibv_sge found = piece(&memory, PAGE, sizeof(uint64_t));

	for (size_t i = 0; i < WORDS; i++)
		words(SOURCE)[i] = round << 32 | i;
	map_fresh(words(RECEIVED), AREA);
	post_receive(pair->passive.qp, 0, all_of(RECEIVED));
	if (!runs(pair, request(IBV_WR_RDMA_WRITE, &source, all_of(SHARED))) ||
	    !runs(pair, request(IBV_WR_RDMA_READ, &fetched, all_of(SHARED))) ||
	    !runs(pair, request(IBV_WR_SEND, &fetched, NOWHERE)) ||
	    !completes(pair->passive.recv_cq) ||
	    !runs(pair, fetch_and_add(&found, all_of(WORD), 1)))
		return false;
	for (int area = FETCHED; area < AREAS; area++)
		if (memcmp(words(area), words(SOURCE), AREA) != 0)
			FAIL("area %d is wrong in round %lu", area, round);
	CHECK_EQUAL(words(WORD)[PAGE / sizeof(uint64_t)], round);
	CHECK_EQUAL(words(WORD)[0], round + 1);
	return true;
}

int main(int argc, char **argv)
{
	struct pair pair = patient_pair_new();
	bool working = true;
	uint64_t round = 0;
	pthread_t churner;

	CHECK_EQUAL(argc, 2);
	memory = on_demand(map_fresh(NULL, AREAS * AREA), AREAS * AREA);
	if (strcmp(argv[1], "implicit") == 0) {
		CHECK_EQUAL(ibv_dereg_mr(memory.mr), 0);
		CHECK((memory.mr =
			       ibv_reg_mr(pd, NULL, SIZE_MAX, ALL_ACCESS | IBV_ACCESS_ON_DEMAND)));
	}
	file = memfd_create("shared", 0);
	CHECK_EQUAL(ftruncate(file, AREA), 0);
	map_shared();
	CHECK_EQUAL(pthread_create(&churner, NULL, churn, NULL), 0);
	while (working && !readable_within(STDIN_FILENO, 0)) {
		working = one_round(&pair, round++);
		if (round == FIRST_ROUNDS && puts("churning"))
			fflush(stdout);
	}
	done = true;
	CHECK_EQUAL(pthread_join(churner, NULL), 0);
	printf("%s %lu %lu\n", working ? "ended" : "flushed", round, churns);
	return EXIT_SUCCESS;
}
