// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Counter sets, their history, and snapshots. The test plays the adapter. */
#include "../../hw_counters.h"
#include "threads.h"

#define SNAPSHOTS 3000

static int make_counters(struct kunit *test)
{
	struct qprnic_counters *counters = kunit_kzalloc(test, sizeof(*counters), GFP_KERNEL);
	union qprnic_counter_set *sets =
		kunit_kcalloc(test, QPRNIC_COUNTER_SETS, sizeof(*sets), GFP_KERNEL);

	if (!counters || !sets)
		return -ENOMEM;
	qprnic_counters_init(counters, sets, QPRNIC_FEATURE_IWARP);
	test->priv = counters;
	return 0;
}

static void receive(struct qprnic_counters *counters, unsigned int set, u64 packets)
{
	__le64 *slot = &counters->sets[set].rx_pkts;

	WRITE_ONCE(*slot, cpu_to_le64(le64_to_cpu(*slot) + packets));
}

static u64 total_received(struct qprnic_counters *counters)
{
	u64 slots[QPRNIC_COUNTER_SLOTS];

	qprnic_counters_total(counters, slots);
	return slots[QPRNIC_SLOT(rx_pkts)];
}

static unsigned int row_of(struct kunit *test, const char *name)
{
	const struct qprnic_counters *counters = test->priv;
	const struct qprnic_view *view = &counters->views[QPRNIC_VIEW_HW_STATS];
	unsigned int row = 0;

	while (row < view->count && strcmp(view->desc[row].name, name))
		row++;
	KUNIT_ASSERT_LT_MSG(test, row, view->count, "no counter is called %s", name);
	return row;
}

static u64 shown(struct kunit *test, unsigned int set, const char *name)
{
	u64 values[QPRNIC_MAX_VIEW_ROWS];

	qprnic_counters_read(test->priv, QPRNIC_VIEW_HW_STATS, set, values);
	return values[row_of(test, name)];
}

static int alloc_set(struct kunit *test)
{
	int set = qprnic_counter_set_alloc(test->priv);

	KUNIT_ASSERT_GT(test, set, QPRNIC_DEFAULT_COUNTER_SET);
	KUNIT_ASSERT_LT(test, set, QPRNIC_COUNTER_SETS);
	return set;
}

static void sets_are_distinct_until_they_run_out(struct kunit *test)
{
	DECLARE_BITMAP(seen, QPRNIC_COUNTER_SETS) = {};
	unsigned int i;

	for (i = 1; i < QPRNIC_COUNTER_SETS; i++) {
		int set = alloc_set(test);

		KUNIT_ASSERT_FALSE(test, test_and_set_bit(set, seen));
	}
	KUNIT_EXPECT_EQ(test, qprnic_counter_set_alloc(test->priv), -ENOSPC);
	qprnic_counter_set_release(test->priv, 40);
	KUNIT_EXPECT_EQ(test, alloc_set(test), 40);
	KUNIT_EXPECT_EQ(test, qprnic_counter_set_alloc(test->priv), -ENOSPC);
}

static void a_released_id_is_not_the_next(struct kunit *test)
{
	int last = alloc_set(test), set, i;

	for (i = 0; i < 2 * QPRNIC_COUNTER_SETS; i++, last = set) {
		qprnic_counter_set_release(test->priv, last);
		set = alloc_set(test);
		KUNIT_ASSERT_NE(test, set, last);
	}
}

static void a_bound_set_shows_only_its_own_traffic(struct kunit *test)
{
	struct qprnic_counters *counters = test->priv;
	int set = alloc_set(test);

	receive(counters, QPRNIC_DEFAULT_COUNTER_SET, 5);
	receive(counters, set, 7);
	atomic64_set(&counters->driver.active_qps, 3);
	KUNIT_EXPECT_EQ(test, shown(test, QPRNIC_DEFAULT_COUNTER_SET, "rx_pkts"), 5);
	KUNIT_EXPECT_EQ(test, shown(test, QPRNIC_DEFAULT_COUNTER_SET, "active_qps"), 3);
	KUNIT_EXPECT_EQ(test, shown(test, set, "rx_pkts"), 7);
	KUNIT_EXPECT_EQ(test, shown(test, set, "active_qps"), 0);
	KUNIT_EXPECT_EQ(test, total_received(counters), 12);
}

static void a_release_enters_history_exactly_once(struct kunit *test)
{
	struct qprnic_counters *counters = test->priv;
	u64 expected = 0;
	int i;

	/* Every id comes round again, and the counts need all 64 bits. */
	for (i = 0; i < 2 * QPRNIC_COUNTER_SETS; i++) {
		int set = alloc_set(test);

		KUNIT_ASSERT_EQ(test, shown(test, set, "rx_pkts"), 0);
		receive(counters, set, BIT_ULL(40) + i);
		expected += BIT_ULL(40) + i;
		KUNIT_ASSERT_EQ(test, total_received(counters), expected);
		qprnic_counter_set_release(counters, set);
		KUNIT_ASSERT_EQ(test, total_received(counters), expected);
	}
	/* The core keeps a history of its own for this view. */
	KUNIT_EXPECT_EQ(test, shown(test, QPRNIC_DEFAULT_COUNTER_SET, "rx_pkts"), 0);
}

static void a_fold_moves_history_into_the_default_set(struct kunit *test)
{
	struct qprnic_counters *counters = test->priv;
	int set = alloc_set(test), i;

	receive(counters, QPRNIC_DEFAULT_COUNTER_SET, 5);
	receive(counters, set, 7);
	qprnic_counter_set_release(counters, set);
	for (i = 0; i < 2; i++) {
		qprnic_counters_fold_history(counters);
		KUNIT_EXPECT_EQ(test, shown(test, QPRNIC_DEFAULT_COUNTER_SET, "rx_pkts"), 12);
		KUNIT_EXPECT_EQ(test, total_received(counters), 12);
	}
}

/* Thread 0 reads until it has seen enough change, and the others write until then. */
struct race {
	struct qprnic_counters *counters;
	unsigned long deadline;
	bool over;
	u32 changes_seen;
	u32 bad_snapshots;
	atomic64_t written;
	unsigned int created_row;
	unsigned int destroyed_row;
};

static bool racing(struct race *race)
{
	/* A busy host can keep the writers from running for the whole of the race's time. */
	unsigned long overtime = READ_ONCE(race->changes_seen) ? 0 : 20 * HZ;

	cond_resched();
	return !READ_ONCE(race->over) && time_before(jiffies, race->deadline + overtime);
}

static void judge_snapshot(struct race *race, bool changed, bool bad)
{
	race->bad_snapshots += bad;
	WRITE_ONCE(race->changes_seen, race->changes_seen + changed);
	if (race->changes_seen == SNAPSHOTS)
		WRITE_ONCE(race->over, true);
}

static void run_race(struct kunit *test, struct race *race, unsigned int threads,
		     void (*work)(void *shared, unsigned int number))
{
	race->counters = test->priv;
	race->deadline = jiffies + 2 * HZ;
	run_in_threads(test, threads, work, race);
	KUNIT_EXPECT_GT(test, race->changes_seen, 0);
	KUNIT_EXPECT_EQ(test, race->bad_snapshots, 0);
}

static void release_or_total(void *shared, unsigned int number)
{
	struct race *race = shared;
	u64 last = 0;

	while (!number && racing(race)) {
		u64 total = total_received(race->counters);

		judge_snapshot(race, total != last, total < last);
		last = total;
	}
	while (racing(race)) {
		int set = qprnic_counter_set_alloc(race->counters);

		receive(race->counters, set, 1);
		qprnic_counter_set_release(race->counters, set);
		if (atomic64_inc_return(&race->written) % 8 == 0)
			qprnic_counters_fold_history(race->counters);
	}
}

static void totals_never_fall_under_a_concurrent_reader(struct kunit *test)
{
	struct race race = {};

	run_race(test, &race, 2, release_or_total);
	KUNIT_EXPECT_EQ(test, total_received(test->priv), atomic64_read(&race.written));
}

static void listen_or_snapshot(void *shared, unsigned int number)
{
	u64 values[QPRNIC_MAX_VIEW_ROWS];
	struct race *race = shared;
	u64 last = 0;

	while (!number && racing(race)) {
		qprnic_counters_read(race->counters, QPRNIC_VIEW_HW_STATS,
				     QPRNIC_DEFAULT_COUNTER_SET, values);
		judge_snapshot(race, values[race->created_row] != last,
			       values[race->destroyed_row] > values[race->created_row]);
		last = values[race->created_row];
	}
	while (racing(race)) {
		qprnic_count_listener_created(race->counters);
		qprnic_count_listener_destroyed(race->counters);
		atomic64_inc(&race->written);
	}
}

static void no_snapshot_has_more_listeners_destroyed_than_created(struct kunit *test)
{
	struct race race = {
		.created_row = row_of(test, "cm_listens_created"),
		.destroyed_row = row_of(test, "cm_listens_destroyed"),
	};
	u64 listeners;

	run_race(test, &race, 3, listen_or_snapshot);
	listeners = atomic64_read(&race.written);
	KUNIT_EXPECT_EQ(test, shown(test, 0, "cm_listens_created"), listeners);
	KUNIT_EXPECT_EQ(test, shown(test, 0, "cm_listens_destroyed"), listeners);
}

static struct kunit_case counters_cases[] = {
	KUNIT_CASE(sets_are_distinct_until_they_run_out),
	KUNIT_CASE(a_released_id_is_not_the_next),
	KUNIT_CASE(a_bound_set_shows_only_its_own_traffic),
	KUNIT_CASE(a_release_enters_history_exactly_once),
	KUNIT_CASE(a_fold_moves_history_into_the_default_set),
	KUNIT_CASE_SLOW(totals_never_fall_under_a_concurrent_reader),
	KUNIT_CASE_SLOW(no_snapshot_has_more_listeners_destroyed_than_created),
	{}
};

static struct kunit_suite counters_suite = {
	.name = "qprnic_counters",
	.init = make_counters,
	.test_cases = counters_cases,
};

kunit_test_suite(counters_suite);
