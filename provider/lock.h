/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A spinlock that is left out where the program has promised to use one thread at a time. */
#ifndef QPRNIC_PROVIDER_LOCK_H
#define QPRNIC_PROVIDER_LOCK_H

#include <pthread.h>
#include <stdbool.h>

struct qprnic_lock {
	pthread_spinlock_t spin;
	bool needed;
};

static inline void lock_init(struct qprnic_lock *lock, bool needed)
{
	pthread_spin_init(&lock->spin, PTHREAD_PROCESS_PRIVATE);
	lock->needed = needed;
}

static inline void lock_take(struct qprnic_lock *lock)
{
	if (lock->needed)
		pthread_spin_lock(&lock->spin);
}

static inline void lock_release(struct qprnic_lock *lock)
{
	if (lock->needed)
		pthread_spin_unlock(&lock->spin);
}

#endif
