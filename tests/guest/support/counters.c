// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "counters.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static const char *const errors[] = {
	"out_of_buffer",
	"req_cqe_error",
	"req_cqe_flush_error",
	"req_remote_access_errors",
	"req_remote_invalid_request",
	"req_rnr_retries_exceeded",
	"req_transport_retries_exceeded",
	"resp_cqe_error",
	"resp_cqe_flush_error",
	"resp_remote_access_errors",
	"resp_local_length_error",
	"cq_overruns",
};
static uint64_t marked[COUNT_OF(errors)];

static int open_file(const char *name, int flags)
{
	char path[200];
	int fd;

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/hw_counters/%s",
		 lab_variable("QPRNIC_DEV"), name);
	fd = open(path, flags);
	CHECK(fd >= 0);
	return fd;
}

/* The core answers from a cache, which even with no lifespan lasts until the next tick. */
static void expire_cache(void)
{
	static bool shortened;
	struct timespec start, now;

	if (!shortened) {
		int fd = open_file("lifespan", O_WRONLY);

		CHECK_EQUAL(write(fd, "0", 1), 1);
		close(fd);
		shortened = true;
	}
	clock_gettime(CLOCK_MONOTONIC_COARSE, &start);
	do {
		usleep(1000);
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (now.tv_nsec == start.tv_nsec);
}

static uint64_t read_counter(const char *name)
{
	int fd = open_file(name, O_RDONLY);
	char text[32] = "";

	CHECK(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtoull(text, NULL, 10);
}

uint64_t counter(const char *name)
{
	expire_cache();
	return read_counter(name);
}

void await_counter(const char *name, uint64_t value)
{
	for (int64_t since = now_ms(); counter(name) < value;)
		keep_waiting(since, name);
	CHECK_EQUAL(counter(name), value);
}

void mark_error_counters(void)
{
	expire_cache();
	for (size_t i = 0; i < COUNT_OF(errors); i++)
		marked[i] = read_counter(errors[i]);
}

void expect_errors(const char *names)
{
	expire_cache();
	for (size_t i = 0; i < COUNT_OF(errors); i++) {
		uint64_t moved = read_counter(errors[i]) - marked[i];

		if (moved != (strstr(names, errors[i]) != NULL))
			FAIL("%s moved by %lu; expected one each of: %s", errors[i], moved, names);
	}
}
