/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Spinning, and a spinlock that is left out if the program uses one thread at a time. */
#ifndef QPRNIC_PROVIDER_LOCK_H
#define QPRNIC_PROVIDER_LOCK_H

#include <pthread.h>
#include <stdbool.h>

/*
 * For programs that retry at once after an empty CQ or a full queue. The hint lets the sibling
 * hardware thread run, and lets an emulator switch to the guest's next CPU.
 */
static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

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
