// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/kthread.h>
#include <linux/sched/task.h>

#include "threads.h"

struct thread {
	void (*work)(void *shared, unsigned int number);
	void *shared;
	unsigned int number;
	atomic_t *absent;
	struct task_struct *task;
	struct completion done;
};

static int thread_main(void *data)
{
	struct thread *thread = data;

	/* Without a common start, one thread could be done before the next has woken. */
	atomic_dec(thread->absent);
	while (atomic_read(thread->absent))
		cond_resched();
	thread->work(thread->shared, thread->number);
	complete(&thread->done);
	return 0;
}

void run_in_threads(struct kunit *test, unsigned int count,
		    void (*work)(void *shared, unsigned int number), void *shared)
{
	struct thread threads[MAX_THREADS];
	atomic_t absent = ATOMIC_INIT(count);
	unsigned int made, i;

	KUNIT_ASSERT_LE(test, count, MAX_THREADS);
	KUNIT_ASSERT_GE_MSG(test, num_online_cpus(), 2, "a race needs two CPUs");

	for (made = 0; made < count; made++) {
		struct thread *thread = &threads[made];

		*thread = (struct thread){ work, shared, made, &absent };
		init_completion(&thread->done);
		thread->task = kthread_create(thread_main, thread, "qprnic-test/%u", made);
		if (IS_ERR(thread->task))
			break;
		get_task_struct(thread->task);
		kthread_bind(thread->task, cpumask_local_spread(made, NUMA_NO_NODE));
	}
	if (made == count) {
		for (i = 0; i < count; i++)
			wake_up_process(threads[i].task);
		for (i = 0; i < count; i++)
			wait_for_completion(&threads[i].done);
	}
	for (i = 0; i < made; i++)
		kthread_stop_put(threads[i].task);
	KUNIT_ASSERT_EQ(test, made, count);
}
