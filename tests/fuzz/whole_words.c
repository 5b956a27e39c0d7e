// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * What a program that polls on the last word of a message can see. The page of that word is
 * write-protected, and the adapter is stepped over each store to it, so no state goes unseen.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/util.h"
#include "roce/network.h"
#include "support/clock.h"
#include "support/network.h"
#include "support/testbed.h"

enum {
	TRAP_FLAG = 0x100,
	DATA_LENGTH = 8 * PAGE,
	WATCHED_PAGE = DATA_LENGTH - PAGE,
	NEW = 0xff,
	TURNS = 16,
};

static struct {
	uint8_t *page;
	const uint8_t *start;
	size_t length;
	size_t word; /* the length of the last aligned one */
	unsigned int changes;
	bool relaxed;
	unsigned int early; /* times that the end was there before the rest */
} watched;

static void protect(int protection)
{
	assert(mprotect(watched.page, PAGE, protection) == 0);
}

static void before_store(int number, siginfo_t *info, void *context)
{
	assert((size_t)((uint8_t *)info->si_addr - watched.page) < PAGE);
	protect(PROT_READ | PROT_WRITE);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

/* Once any byte of the last word is new, all of the message is. The word is written once. */
static void after_store(int number, siginfo_t *info, void *context)
{
	if (watched.relaxed) {
		watched.early += watched.start[watched.length - 1] == NEW && !watched.start[0];
	} else if (memchr(watched.start + watched.length - watched.word, NEW, watched.word)) {
		assert(!memchr(watched.start, 0, watched.length));
		watched.changes++;
	}
	protect(PROT_READ);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

/* The SGEs that a request names are cut one byte before their end, if @cut. */
static void post(struct testbed *testbed, enum testbed_qp_kind kind, uint8_t opcode,
		 uint32_t target, uint32_t length, bool cut)
{
	bool reads = opcode == QPRNIC_WQE_READ;
	struct side *side = &testbed->sides[reads];
	struct testbed_qp *receiver = &testbed->sides[1].qps[kind];
	uint32_t local = reads ? target : 0, header = kind == TESTBED_UD ? GRH_LENGTH : 0;
	struct qprnic_sge sges[] = { { local, length - cut, DATA_KEY },
				     { reads ? local + length - 1 : WATCHED_PAGE, 1, DATA_KEY } };
	struct qprnic_send_wqe wqe = { .opcode = opcode,
				       .sge_count = 1 + cut,
				       .rdma = { .addr = reads ? 0 : target, .key = DATA_KEY } };

	if (kind == TESTBED_UD)
		wqe.datagram = (struct qprnic_wqe_datagram){ testbed->sides[1].address,
							     receiver->number, 0 };
	if (opcode == QPRNIC_WQE_SEND)
		side_receive(receiver, target - header, length + header);
	side_send(side, &side->qps[kind], &wqe, sges);
}

static void watch(struct testbed *testbed, enum testbed_qp_kind kind, uint8_t opcode, uint32_t end,
		  uint32_t length, bool cut)
{
	uint8_t *data = testbed->sides[1].data;
	struct qprnic_cqe cqe;

	memset(data, 0, DATA_LENGTH);
	watched.page = data + WATCHED_PAGE;
	watched.start = data + end - length;
	watched.length = length;
	watched.changes = 0;
	for (watched.word = sizeof(uint64_t); end % watched.word || watched.word > length;)
		watched.word /= 2;

	protect(PROT_READ);
	post(testbed, kind, opcode, end - length, length, cut);
	sim_run(TURNS);
	protect(PROT_READ | PROT_WRITE);
	assert(watched.changes == 1);
	while (side_poll(&testbed->sides[1].qps[kind], &cqe))
		assert(cqe.status == QPRNIC_WC_SUCCESS);
}

/* Short messages, and those whose last packet or segment has only the end of a word. */
static void watch_all(struct testbed *testbed, enum testbed_qp_kind kind, uint8_t opcode,
		      uint32_t room)
{
	const uint32_t lengths[] = { 1, 2, 4, 8, 12, 100, room + 1, room + 4, 5 * room + 2 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (kind == TESTBED_UD && lengths[i] > room)
			break;
		for (uint32_t end = WATCHED_PAGE + 9; end <= WATCHED_PAGE + 16; end++)
			for (int cut = 0; cut <= (lengths[i] > 1); cut++)
				watch(testbed, kind, opcode, end, lengths[i], cut);
	}
}

static void watch_path(const char *name, bool roce, bool whole_frames)
{
	/* At an MTU of 1500. */
	enum {
		TAGGED_ROOM = 1428,
		UNTAGGED_ROOM = 1424
	};
	struct testbed_options options = small_testbed(roce);
	struct bad_link link;
	struct testbed *testbed;

	options.data_length = DATA_LENGTH;
	testbed = testbed_open(options);
	memset(testbed->sides[0].data, NEW, DATA_LENGTH);
	if (whole_frames)
		bad_link_attach(&link, &testbed->sides[0].guest.function.nic.port,
				(struct network){ .latency = 1 });
	watch_all(testbed, TESTBED_RC, QPRNIC_WQE_SEND, roce ? options.attr.mtu : UNTAGGED_ROOM);
	watch_all(testbed, TESTBED_RC, QPRNIC_WQE_WRITE, roce ? options.attr.mtu : TAGGED_ROOM);
	watch_all(testbed, TESTBED_RC, QPRNIC_WQE_READ, roce ? options.attr.mtu : TAGGED_ROOM);
	if (roce) {
		watch_all(testbed, TESTBED_UC, QPRNIC_WQE_SEND, options.attr.mtu);
		watch_all(testbed, TESTBED_UC, QPRNIC_WQE_WRITE, options.attr.mtu);
		watch_all(testbed, TESTBED_UD, QPRNIC_WQE_SEND, options.attr.mtu);
	}
	testbed_close(testbed);
	printf("whole: %s\n", name);
}

/*
 * A strict card breaks that promise for an MR that has waived it, and all the data still lands. The
 * data thread goes on taking turns in between.
 */
static void watch_relaxed(bool roce)
{
	enum {
		LENGTH = 64,
		WRITES = 16
	};
	struct testbed_options options = small_testbed(roce);
	bool seen_between_turns = false;
	struct testbed *testbed;

	options.data_length = DATA_LENGTH;
	options.strict = true;
	testbed = testbed_open(options);
	memset(testbed->sides[0].data, NEW, DATA_LENGTH);
	watched = (typeof(watched)){ .page = testbed->sides[1].data + WATCHED_PAGE,
				     .length = LENGTH,
				     .relaxed = true };
	watched.start = watched.page;
	for (int i = 0; i < WRITES; i++) {
		memset(watched.page, 0, LENGTH);
		protect(PROT_READ);
		post(testbed, TESTBED_RC, QPRNIC_WQE_WRITE, WATCHED_PAGE, LENGTH, false);
		while (sim_turn() || sim_sleep())
			seen_between_turns |= watched.page[LENGTH - 1] && !watched.page[0];
		protect(PROT_READ | PROT_WRITE);
		assert(!memchr(watched.page, 0, LENGTH));
	}
	assert(watched.early && seen_between_turns);
	testbed_close(testbed);
	printf("relaxed: %s\n", roce ? "RoCE" : "iWARP");
}

int main(void)
{
	sigaction(SIGSEGV,
		  &(struct sigaction){ .sa_sigaction = before_store, .sa_flags = SA_SIGINFO },
		  NULL);
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = after_store, .sa_flags = SA_SIGINFO }, NULL);
	watch_path("RoCE with trains", true, false);
	watch_path("RoCE in whole frames", true, true);
	watch_path("iWARP's hand-over", false, false);
	watch_relaxed(true);
	watch_relaxed(false);
	return EXIT_SUCCESS;
}
