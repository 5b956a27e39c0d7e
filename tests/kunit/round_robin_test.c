// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The counter that deals CQs to NQs. */
#include "../../qplib_fp.h"
#include "threads.h"

#define RACING_NQS		7
#define TURNS_PER_THREAD	(RACING_NQS * 50000)

static void expect_rotation(struct kunit *test, atomic_t *counter, u32 count, u32 first)
{
	u32 i;

	for (i = 0; i < 3 * count + 8; i++)
		KUNIT_ASSERT_EQ_MSG(test, qplib_round_robin(counter, count), (first + i) % count,
				    "turn %u among %u", i, count);
}

static void every_count_rotates_from_zero(struct kunit *test)
{
	u32 count;

	for (count = 1; count <= QPRNIC_MAX_NQS; count++) {
		atomic_t counter = ATOMIC_INIT(0);

		expect_rotation(test, &counter, count, 0);
	}
}

static void rotation_survives_wrap_around(struct kunit *test)
{
	static const u32 starts[] = { S32_MAX - 2, S32_MAX, U32_MAX - 2, U32_MAX };
	u32 count, i;

	for (count = 1; count <= QPRNIC_MAX_NQS; count++) {
		for (i = 0; i < ARRAY_SIZE(starts); i++) {
			atomic_t counter = ATOMIC_INIT(starts[i]);

			expect_rotation(test, &counter, count, starts[i] % count);
		}
	}
}

struct race {
	atomic_t counter;
	/* The last column takes the turns that are out of range. */
	u32 dealt[MAX_THREADS][RACING_NQS + 1];
};

static void take_turns(void *shared, unsigned int number)
{
	struct race *race = shared;
	u32 i;

	for (i = 0; i < TURNS_PER_THREAD; i++) {
		u32 turn = qplib_round_robin(&race->counter, RACING_NQS);

		race->dealt[number][min(turn, RACING_NQS)]++;
	}
}

static void concurrent_turns_are_exactly_even(struct kunit *test)
{
	struct race race = { .counter = ATOMIC_INIT(U32_MAX - 1000) };
	u32 nq, thread;

	run_in_threads(test, MAX_THREADS, take_turns, &race);
	for (nq = 0; nq < RACING_NQS; nq++) {
		u32 dealt = 0;

		for (thread = 0; thread < MAX_THREADS; thread++)
			dealt += race.dealt[thread][nq];
		KUNIT_EXPECT_EQ(test, dealt, MAX_THREADS * TURNS_PER_THREAD / RACING_NQS);
	}
}

static struct kunit_case round_robin_cases[] = {
	KUNIT_CASE(every_count_rotates_from_zero),
	KUNIT_CASE(rotation_survives_wrap_around),
	KUNIT_CASE(concurrent_turns_are_exactly_even),
	{}
};

static struct kunit_suite round_robin_suite = {
	.name = "qprnic_round_robin",
	.test_cases = round_robin_cases,
};

kunit_test_suite(round_robin_suite);
