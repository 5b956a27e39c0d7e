/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Types and ordered access to shared memory, the same in the kernel and in user space. */
#ifndef QPRNIC_PLATFORM_H
#define QPRNIC_PLATFORM_H

#include <linux/types.h>
#include <asm/byteorder.h>

#ifdef __KERNEL__

#include <linux/build_bug.h>
#include <linux/compiler.h>
#include <linux/string.h>
#include <asm/barrier.h>

static inline __u32 qprnic_load_acquire(const __le32 *word)
{
	__u32 value = le32_to_cpu(READ_ONCE(*word));

	/* The word is read before whatever it announces. */
	dma_rmb();
	return value;
}

static inline void qprnic_store_release(__le32 *word, __u32 value)
{
	/* Entries are written, or read, before the word hands them over. */
	dma_mb();
	WRITE_ONCE(*word, cpu_to_le32(value));
}

static inline void qprnic_mb(void)
{
	/* Orders a store before a load; the other side does the same, so one sees the other. */
	mb();
}

#else

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline __u32 qprnic_load_acquire(const __le32 *word)
{
	return __le32_to_cpu(__atomic_load_n(word, __ATOMIC_ACQUIRE));
}

static inline void qprnic_store_release(__le32 *word, __u32 value)
{
	__atomic_store_n(word, __cpu_to_le32(value), __ATOMIC_RELEASE);
}

static inline void qprnic_mb(void)
{
#ifdef __x86_64__
	/* Compilers prefer a locked instruction, which an emulated uniprocessor may not order. */
	asm volatile("mfence" ::: "memory");
#else
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

#endif

#endif
