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

/* A notification queue, one per MSI-X vector after the first. debugfs calls it a context. */
struct qplib_nq {
	struct qplib *hw;
	u32 number;			/* the same as its vector's, so from 1 */
	struct tasklet_struct tasklet;	/* the only user of @ring */
	struct qprnic_ring ring;
	struct qplib_ring_mem mem;
	struct qplib_buffer opcode_block;
	/* Its xa_lock is held around each handler, so none runs for a CQ that has been erased. */
	struct xarray cqs;
	atomic_t flush_wanted;
	bool running;			/* qplib_nqs_poll() may read @ring */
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
	bool has_overrun;	/* so the adapter may have closed some of @queues */
	bool was_armed;	/* ever */
	bool armed;	/* so a flush by the driver must notify the consumer */
};

/* A send, receive or shared receive queue. The ring of a user queue is in @mem alone. */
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
	struct pid *creator;	/* the thread that created it */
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
/* The NQs' IRQs must have been freed, and their CQs destroyed. */
void qplib_nqs_stop(struct qplib *hw);
irqreturn_t qplib_nq_interrupt(int irq, void *data);
void qplib_nqs_poll(struct qplib *hw);
u32 qplib_round_robin(atomic_t *counter, u32 count);

/* Gives the CQ an NQ. An @nq_number of zero picks the next one, round-robin. */
int qplib_cq_attach(struct qplib_cq *cq, u32 nq_number);
/* When this returns, the CQ's handler is not running, and is never called again. */
void qplib_cq_disable_handler(struct qplib_cq *cq);
void qplib_cq_detach(struct qplib_cq *cq);
/* The caller holds the CQ's lock for both. */
bool qplib_cq_has_completions(struct qplib_cq *cq);
bool qplib_cq_poll(struct qplib_cq *cq, struct qplib_completion *completion);
/* Returns whether completions were already waiting. */
bool qplib_cq_arm(struct qplib_cq *cq, bool solicited_only);

/* Publishes what was posted. The caller holds the queue's lock. */
void qplib_wq_submit(struct qplib *hw, struct qplib_wq *wq);

/* Flushes the queues that an overrun has closed. Returns false if the adapter needs a reset. */
bool qplib_cq_recover(struct qplib_cq *cq);

/* For a dead adapter: notifies the kernel's CQs, whose polls then flush their queues. */
void qplib_flush_all(struct qplib *hw);

#endif
