// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: DAEMON_PID=PID DAEMON_FD=FD probe-slot [CASE...]
 *
 * Borrows the open slot of its card's daemon, and so sees what that daemon can see.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "../../../include/uapi/qprnic-abi.h"
#include "../../../include/uapi/qprnic-slot.h"
#include "../support/connect.h"
#include "../support/doorbell.h"

#define WINDOW_SIZE (1UL << 40)
#define PAGE_NUMBER_MASK ((1UL << 55) - 1)

enum {
	PAGE = 4096,
	PAGES = 256,
	VECTORS = 65,
	/* In a guest with two CPUs. */
	VECTORS_IN_USE = 3,
	/* What one context may queue for a daemon that takes nothing. */
	BACKLOG = 64,
	/* Doorbells of QPs that cannot exist. */
	FLOOD_VALUE = 0x100000,
	OUR_VALUE = 0xffffff,
};

static pid_t daemon_pid;
static int slot, sink[2];
static uint8_t *window;

static uint64_t address_of(const uint8_t *byte)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	off_t place = (off_t)((uintptr_t)byte / PAGE * sizeof(uint64_t));
	uint64_t entry;

	CHECK(pagemap >= 0);
	CHECK_EQUAL(pread(pagemap, &entry, sizeof(entry), place), sizeof(entry));
	close(pagemap);
	CHECK(entry & PAGE_NUMBER_MASK);
	return (entry & PAGE_NUMBER_MASK) * PAGE;
}

static bool in_reach(uint64_t address)
{
	uint8_t byte;

	if (write(sink[1], window + address, 1) == 1)
		return read(sink[0], &byte, 1) == 1;
	CHECK_EQUAL(errno, EFAULT);
	return false;
}

static uint8_t *new_pages(void)
{
	void *pages = mmap(NULL, (size_t)PAGES * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_LOCKED, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

static struct ibv_mr *register_page(uint8_t *page)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, page, PAGE, ALL_ACCESS);

	CHECK(mr);
	return mr;
}

CASE(a_page_is_in_reach_from_its_first_registration_to_its_last_deregistration)
{
	uint8_t *page = new_pages();
	struct ibv_mr *first, *second;
	uint64_t address;

	CHECK(!in_reach(address_of(page)));
	first = register_page(page);
	second = register_page(page);
	address = address_of(page);
	window[address] = 1;
	CHECK_EQUAL(*(volatile uint8_t *)page, 1);
	CHECK_EQUAL(ibv_dereg_mr(first), 0);
	CHECK(in_reach(address));
	CHECK_EQUAL(ibv_dereg_mr(second), 0);
	CHECK(!in_reach(address));
}

/* Many of these pages are neighbours in RAM too, so one fault passes over both kinds. */
CASE(a_fault_gives_only_the_neighbours_that_are_registered)
{
	uint8_t *pages = new_pages();
	struct ibv_mr *mrs[PAGES];

	for (size_t i = 0; i < PAGES; i++)
		mrs[i] = i % 3 ? register_page(pages + i * PAGE) : NULL;
	for (size_t i = 0; i < PAGES; i++)
		CHECK_EQUAL(in_reach(address_of(pages + i * PAGE)), i % 3 != 0);
	for (size_t i = 1; i < PAGES; i += 3)
		CHECK_EQUAL(ibv_dereg_mr(mrs[i]), 0);
	for (size_t i = 0; i < PAGES; i++)
		CHECK_EQUAL(in_reach(address_of(pages + i * PAGE)), i % 3 == 2);
}

CASE(low_memory_and_what_is_no_memory_are_out_of_reach)
{
	static const uint64_t addresses[] = { 0, 0xa0000, 0xfee00000, WINDOW_SIZE - PAGE };

	for (size_t i = 0; i < COUNT_OF(addresses); i++)
		CHECK(!in_reach(addresses[i]));
}

CASE(the_doorbell_page_cannot_be_mapped)
{
	CHECK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, device->cmd_fd,
		   QPRNIC_DOORBELL_MMAP_OFFSET) == MAP_FAILED);
}

static void stop_daemon(void)
{
	int64_t since = now_ms();
	char path[32], state = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", daemon_pid);
	CHECK_EQUAL(kill(daemon_pid, SIGSTOP), 0);
	while (state != 'T') {
		FILE *file = fopen(path, "r");

		CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
		fclose(file);
		keep_waiting(since, "the daemon to stop");
	}
}

/* Returns zero if none waits. The idle driver reads only its heartbeat, which need only change. */
static uint32_t take_doorbell(void)
{
	struct qprnic_slot_request request;

	while (read(slot, &request, sizeof(request)) > 0) {
		struct qprnic_slot_response reply = { QPRNIC_SLOT_REPLY, request.id, ~request.id };

		if (request.type == QPRNIC_SLOT_WRITE)
			return request.value;
		CHECK_EQUAL(request.type, QPRNIC_SLOT_READ);
		CHECK_EQUAL(write(slot, &reply, sizeof(reply)), sizeof(reply));
	}
	CHECK_EQUAL(errno, EAGAIN);
	return 0;
}

CASE(a_doorbell_is_left_out_only_while_an_equal_one_waits)
{
	stop_daemon();
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 2 * BACKLOG; i++)
			CHECK_EQUAL(try_ring(device, OUR_VALUE), 0);
		CHECK_EQUAL(take_doorbell(), OUR_VALUE);
		CHECK_EQUAL(take_doorbell(), 0);
	}
	CHECK_EQUAL(kill(daemon_pid, SIGCONT), 0);
}

static void *flood(void *rung)
{
	for (int i = 0; i < 4 * BACKLOG; i++) {
		CHECK_EQUAL(try_ring(device, FLOOD_VALUE + i), 0);
		++*(atomic_int *)rung;
	}
	return NULL;
}

CASE(a_context_that_floods_sleeps_and_another_passes_it)
{
	struct ibv_context *other = ibv_open_device(device->device);
	int64_t since = now_ms();
	atomic_int rung = 0;
	uint32_t ahead = 0, value;
	pthread_t thread;

	CHECK(other);
	stop_daemon();
	CHECK_EQUAL(pthread_create(&thread, NULL, flood, &rung), 0);
	/* A read of the heartbeat may have one of the places. */
	while (rung < BACKLOG - 1)
		keep_waiting(since, "the flood");
	CHECK_EQUAL(try_ring(other, OUR_VALUE), 0);
	CHECK(rung <= BACKLOG);
	while ((value = take_doorbell()) != OUR_VALUE)
		CHECK_EQUAL(value, FLOOD_VALUE + ahead++);
	CHECK(ahead <= BACKLOG);
	CHECK_EQUAL(kill(daemon_pid, SIGCONT), 0);
	CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void respond_unasked(uint32_t vector, uint32_t read_id)
{
	struct qprnic_slot_response responses[] = {
		{ QPRNIC_SLOT_INTERRUPT, vector, 0 },
		{ QPRNIC_SLOT_REPLY, read_id, UINT64_MAX },
	};

	CHECK_EQUAL(write(slot, responses, sizeof(responses)), sizeof(responses));
}

CASE(interrupts_and_replies_that_nobody_awaits_do_no_harm)
{
	struct pair pair = pair_new((struct shape){});

	for (uint32_t i = 0; i < 2000; i++)
		respond_unasked(i % VECTORS, ~i);
	expect_working(&pair);
	pair_free(&pair);
}

static void *raise_until(void *ended)
{
	for (uint32_t i = 0; !*(atomic_bool *)ended; i++)
		respond_unasked(i % VECTORS_IN_USE, UINT32_MAX);
	return NULL;
}

/* Each case from here on leaves the card in a state that its test must mend. */
CASE(interrupts_do_no_harm_while_the_driver_frees_its_vectors)
{
	atomic_bool ended = false;
	pthread_t thread;
	FILE *unbind = fopen("/sys/bus/pci/drivers/qprnic/unbind", "w");

	CHECK(unbind);
	CHECK_EQUAL(pthread_create(&thread, NULL, raise_until, &ended), 0);
	fputs(lab_variable("QPRNIC_PCI"), unbind);
	CHECK_EQUAL(fclose(unbind), 0);
	ended = true;
	CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

CASE(a_daemon_that_was_cut_off_has_lost_even_the_pages_that_are_still_registered)
{
	uint8_t *page = new_pages();
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	register_page(page);
	CHECK(in_reach(address_of(page)));
	stop_daemon();
	CHECK_EQUAL(ibv_query_rt_values_ex(device, &values), 0);
	CHECK_EQUAL(values.raw_clock.tv_nsec, -1);
	CHECK(!in_reach(address_of(page)));
}

int main(int argc, char **argv)
{
	daemon_pid = (pid_t)parse_number(lab_variable("DAEMON_PID"));
	slot = pidfd_getfd(pidfd_open(daemon_pid, 0), (int)parse_number(lab_variable("DAEMON_FD")),
			   0);
	CHECK(slot >= 0);
	window = mmap(NULL, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, slot,
		      QPRNIC_SLOT_WINDOW_OFFSET);
	CHECK(window != MAP_FAILED);
	CHECK_EQUAL(pipe(sink), 0);
	return run_cases(argc, argv);
}
