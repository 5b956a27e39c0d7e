// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The heap of timers, against a plain array of deadlines. */
#include <assert.h>

#include "base/timer.h"
#include "support/clock.h"
#include "support/input.h"

enum {
	TIMERS = 32
};

static struct timer timers[TIMERS];
static uint64_t deadlines[TIMERS];

static uint64_t earliest(void)
{
	uint64_t deadline = NEVER;

	for (int i = 0; i < TIMERS; i++)
		deadline = MIN(deadline, deadlines[i]);
	return deadline;
}

static void expired(struct timer *timer)
{
	assert(deadlines[timer - timers] == earliest() && earliest() <= clock_now());
	deadlines[timer - timers] = NEVER;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	for (int i = 0; i < TIMERS; i++) {
		timers[i] = (struct timer){ .expired = expired };
		deadlines[i] = NEVER;
	}
	while (input.left) {
		uint8_t choice = input_byte(&input);
		uint8_t delay = input_byte(&input);
		unsigned int i = choice % TIMERS;

		if (choice / TIMERS == 0) {
			sim_advance(delay / 8);
			assert(earliest() > clock_now());
		} else if (choice / TIMERS == 1) {
			timer_cancel(&timers[i]);
			deadlines[i] = NEVER;
		} else {
			timer_start(&timers[i], delay);
			deadlines[i] = clock_now() + delay;
		}
		assert(timers_next_deadline() == earliest());
	}
	while (sim_sleep())
		;
	assert(earliest() == NEVER);
	return 0;
}
