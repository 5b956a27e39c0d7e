/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Running one function on several CPUs at once. */
#ifndef QPRNIC_KUNIT_THREADS_H
#define QPRNIC_KUNIT_THREADS_H

#include <kunit/test.h>

#define MAX_THREADS	4

/* Returns when @count threads have each returned from @work, which must not use KUnit. */
void run_in_threads(struct kunit *test, unsigned int count,
		    void (*work)(void *shared, unsigned int number), void *shared);

#endif
