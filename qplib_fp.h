/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The fast path: notification queues and their tasklets, CQs, and send and receive rings. */
#ifndef QPRNIC_QPLIB_FP_H
#define QPRNIC_QPLIB_FP_H

#include <linux/interrupt.h>
#include <linux/refcount.h>

#include "include/qprnic_queue.h"
#include "qplib_cmd.h"

struct qplib_nq_counters {
	atomic64_t cqs;
	atomic64_t interrupts;
	atomic64_t events;
};

/* One for each MSI-X vector but the first. With the QPs that it serves, it is a context. */
struct qplib_nq {
	struct qplib *hw;
	u32 number;			/* from 1, as its vector is */
	struct tasklet_struct tasklet;	/* the only user of @ring */
	struct qprnic_ring ring;
	struct qplib_ring_mem mem;
	struct qplib_buffer opcode_block;
	/* Its xa_lock is held around each handler, so none runs for a CQ that has been erased. */
	struct xarray cqs;
	atomic_t flush_wanted;
	bool running;			/* @ring may be looked at */
	struct qplib_nq_counters counters;
	unsigned int cpu;
	char irq_name[40];
} ____cacheline_aligned_in_smp;

struct qplib_cq {
	struct qplib *hw;
	struct qplib_nq *nq;
	void (*handler)(struct qplib_cq *cq);
	u32 number;
	struct qplib_ring_mem mem;

	/* Kernel CQs only. Protects the fields below, and retiring the requests of @queues. */
	spinlock_t lock;
	struct qprnic_ring ring;
	struct list_head queues;
	bool has_overrun;	/* so some of @queues may be closed */
	bool was_armed;	/* ever */
	bool armed;	/* the driver owes a notification if it flushes a request */
};

/* A send, receive or shared receive queue. A process's has only @mem. */
struct qplib_wq {
	/* Protects posting to @queue. In an SRQ it also protects retiring requests. */
	spinlock_t lock;
	struct qprnic_wq queue;
	struct qplib_ring_mem mem;
	struct qplib_qp *qp;
	struct qplib_cq *cq;
	struct list_head cq_link;
};

struct qplib_srq {
	struct qplib_wq wq;
	u32 number;
};

struct qplib_qp {
	struct qplib *hw;
	struct qplib_wq sq;
	struct qplib_wq rq;
	struct qplib_srq *srq;
	struct qplib_nq *context;	/* where its packets are counted */
	u32 number;
	enum qprnic_qp_type type;
	bool error_requested;	/* by its consumer, since the adapter died */
	struct pid *creator;	/* the thread; held, since its number can be used again */
	refcount_t users;
	struct completion unused;
};

struct qplib_completion {
	struct qplib_qp *qp;
	struct qprnic_request request;
	struct qprnic_cqe cqe;
	bool by_driver;	/* a flush that the driver has generated */
};

static inline bool qplib_cq_in_kernel(const struct qplib_cq *cq)
{
	return cq->ring.control;
}

static inline bool qplib_wq_in_kernel(const struct qplib_wq *wq)
{
	return wq->mem.chunks;
}

int qplib_nqs_alloc(struct qplib *hw, u32 count);
void qplib_nqs_free(struct qplib *hw);
int qplib_nq_start(struct qplib_nq *nq);
/* Their interrupts must be freed by now, and their CQs destroyed. */
void qplib_nqs_stop(struct qplib *hw);
irqreturn_t qplib_nq_interrupt(int irq, void *data);
void qplib_nqs_sweep(struct qplib *hw);
u32 qplib_next_in_turn(atomic_t *counter, u32 count);

/* @nq_number is zero for the next NQ in turn. */
int qplib_cq_attach(struct qplib_cq *cq, u32 nq_number);
/* Afterwards its handler neither runs nor is called again. */
void qplib_cq_mute(struct qplib_cq *cq);
void qplib_cq_detach(struct qplib_cq *cq);
/* The caller holds the CQ's lock for both. */
bool qplib_cq_has_completions(struct qplib_cq *cq);
bool qplib_cq_poll(struct qplib_cq *cq, struct qplib_completion *completion);
/* Says whether completions were already waiting. */
bool qplib_cq_arm(struct qplib_cq *cq, bool solicited_only);

/* Publishes what was posted. The caller holds the queue's lock. */
void qplib_wq_submit(struct qplib *hw, struct qplib_wq *wq);

/* Flushes the queues that an overrun has closed. False if only a reset can mend the damage. */
bool qplib_cq_recover(struct qplib_cq *cq);

/* The adapter is dead: wakes the kernel's consumers, whose polls then flush their queues. */
void qplib_flush_all(struct qplib *hw);

#endif
