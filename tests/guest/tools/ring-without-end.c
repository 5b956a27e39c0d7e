// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: ring-without-end
 *
 * Rings doorbells that never repeat, and reads the clock, from several threads and through ever
 * new contexts. It prints "ringing", and ends once the device is gone.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "../support/doorbell.h"

enum {
	THREADS = 3,
	RINGS_BEFORE_READY = 2000,
	RINGS_PER_READ = 256,
	RINGS_PER_CONTEXT = 100,
};

static atomic_uint rings;

/* The multiplier is odd, so every kind of doorbell and every number comes up. */
static bool ring(struct ibv_context *context)
{
	uint32_t count = ++rings;

	if (count == RINGS_BEFORE_READY) {
		puts("ringing");
		fflush(stdout);
	}
	return !try_ring(context, count * 0x9e3779b1);
}

static void *ring_and_read(void *unused __attribute__((unused)))
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	for (uint32_t count = 1; ring(device); count++)
		if (count % RINGS_PER_READ == 0)
			ibv_query_rt_values_ex(device, &values);
	return NULL;
}

int main(void)
{
	struct ibv_context *context;
	pthread_t thread;

	for (int i = 0; i < THREADS; i++)
		CHECK_EQUAL(pthread_create(&thread, NULL, ring_and_read, NULL), 0);
	while (ring(device) && (context = ibv_open_device(device->device))) {
		for (int i = 0; i < RINGS_PER_CONTEXT; i++)
			ring(context);
		ibv_close_device(context);
	}
	return EXIT_SUCCESS;
}
