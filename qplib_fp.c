// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <kunit/visibility.h>
#include <linux/slab.h>

#include "include/qprnic_reasons.h"
#include "qplib_fp.h"
#include "trace.h"

/* An NQ need not have room for every CQ, since the adapter delays the entries that do not fit. */
#define NQ_ENTRIES	512
#define NQ_BUDGET	64U

static void notify(struct qplib_nq *nq, u32 cqn)
{
	struct qplib_cq *cq;

	xa_lock(&nq->cqs);
	cq = xa_load(&nq->cqs, cqn);
	if (cq)
		cq->handler(cq);
	xa_unlock(&nq->cqs);
}

/* Whether the adapter has finished with the queue and its buffers, and left the flush to us. */
static bool wq_closed(const struct qplib *hw, const struct qplib_wq *wq)
{
	return qplib_dead(hw) || qprnic_load_acquire(&wq->queue.ring.control->closed);
}

/* The first queue with requests that the driver must flush. */
static struct qplib_wq *find_unflushed(struct qplib_cq *cq, u32 *index)
{
	struct qplib_wq *wq;

	if (likely(!cq->has_overrun && !qplib_dead(cq->hw)))
		return NULL;
	list_for_each_entry(wq, &cq->queues, cq_link)
		if (wq_closed(cq->hw, wq) && qprnic_wq_first_unfinished(&wq->queue, index))
			return wq;
	return NULL;
}

bool qplib_cq_has_completions(struct qplib_cq *cq)
{
	u32 index;

	return find_unflushed(cq, &index) || qprnic_ring_ready(&cq->ring);
}

/* Like the adapter, the driver notifies once per arm, and only if there is a completion. */
static bool consume_arm(struct qplib_cq *cq)
{
	unsigned long flags;
	bool due;

	spin_lock_irqsave(&cq->lock, flags);
	due = cq->armed && qplib_cq_has_completions(cq);
	if (due)
		cq->armed = false;
	spin_unlock_irqrestore(&cq->lock, flags);
	return due;
}

static void notify_for_flush(struct qplib_nq *nq)
{
	struct qplib_cq *cq;
	unsigned long cqn;

	xa_lock(&nq->cqs);
	xa_for_each(&nq->cqs, cqn, cq)
		if (consume_arm(cq))
			cq->handler(cq);
	xa_unlock(&nq->cqs);
}

static void nq_tasklet(struct tasklet_struct *tasklet)
{
	struct qplib_nq *nq = from_tasklet(nq, tasklet, tasklet);
	u32 count = min(qprnic_ring_ready(&nq->ring), NQ_BUDGET);
	u32 cqns[NQ_BUDGET];
	u32 i;

	for (i = 0; i < count; i++) {
		const struct qprnic_nqe *nqe = qprnic_ring_entry(&nq->ring, nq->ring.index++);

		cqns[i] = le32_to_cpu(nqe->cqn);
	}
	/* Publish before the handlers arm again: the adapter skips a CQ that is still in the NQ. */
	qplib_ring_kick(nq->hw, &nq->ring, QPRNIC_DOORBELL_NQ, nq->number);
	atomic64_add(count, &nq->counters.events);
	for (i = 0; i < count; i++)
		notify(nq, cqns[i]);
	if (atomic_xchg(&nq->flush_wanted, false))
		notify_for_flush(nq);

	if (!qprnic_ring_ready(&nq->ring))
		qprnic_ring_arm(&nq->ring, false);
	if (qprnic_ring_ready(&nq->ring))
		tasklet_schedule(tasklet);
}

irqreturn_t qplib_nq_interrupt(int irq, void *data)
{
	struct qplib_nq *nq = data;

	trace_qprnic_interrupt(nq->hw, nq->number);
	atomic64_inc(&nq->counters.interrupts);
	tasklet_schedule(&nq->tasklet);
	return IRQ_HANDLED;
}

void qplib_nqs_poll(struct qplib *hw)
{
	struct qplib_nq *nq;

	for (nq = hw->nqs; nq < hw->nqs + hw->nq_count; nq++)
		/* Pairs with qplib_nq_start(): the ring has been emptied. */
		if (smp_load_acquire(&nq->running) && qplib_ring_pending(&nq->ring))
			tasklet_schedule(&nq->tasklet);
}

int qplib_nq_start(struct qplib_nq *nq)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_CREATE_NQ, nq->number);

	qplib_ring_reset(&nq->ring);
	qprnic_ring_arm(&nq->ring, false);
	/* Pairs with qplib_nqs_poll(). */
	smp_store_release(&nq->running, true);
	cmd.create_nq.ring = qplib_ring_desc(&nq->mem);
	cmd.create_nq.opcode_block = cpu_to_le64(nq->opcode_block.bus);
	return qplib_cmd(nq->hw, &cmd);
}

void qplib_nqs_stop(struct qplib *hw)
{
	u32 i;

	for (i = 0; i < hw->nq_count; i++)
		WRITE_ONCE(hw->nqs[i].running, false);
	/* qplib_nqs_poll() runs with softirqs off, so this waits for a call that is under way. */
	synchronize_rcu_expedited();
	for (i = 0; i < hw->nq_count; i++)
		tasklet_kill(&hw->nqs[i].tasklet);
}

static int nq_alloc(struct qplib *hw, struct qplib_nq *nq, u32 number)
{
	nq->hw = hw;
	nq->number = number;
	xa_init_flags(&nq->cqs, XA_FLAGS_LOCK_BH);
	tasklet_setup(&nq->tasklet, nq_tasklet);
	return qplib_buffer_alloc(hw->dev, &nq->opcode_block, sizeof(struct qprnic_opcode_block)) ?:
	       qplib_ring_alloc(hw->dev, &nq->mem, &nq->ring,
				qprnic_shape(NQ_ENTRIES, QPRNIC_NQE_SHIFT));
}

int qplib_nqs_alloc(struct qplib *hw, u32 count)
{
	int err = 0;
	u32 i;

	hw->nqs = kcalloc(count, sizeof(*hw->nqs), GFP_KERNEL);
	if (!hw->nqs)
		return -ENOMEM;
	hw->nq_count = count;
	for (i = 0; i < count && !err; i++)
		err = nq_alloc(hw, &hw->nqs[i], i + 1);
	if (err)
		qplib_nqs_free(hw);
	return err;
}

void qplib_nqs_free(struct qplib *hw)
{
	u32 i;

	for (i = 0; i < hw->nq_count; i++) {
		qplib_ring_free(hw->dev, &hw->nqs[i].mem);
		qplib_buffer_free(hw->dev, &hw->nqs[i].opcode_block);
	}
	kfree(hw->nqs);
}

/*
 * The counter wraps at @count. Left to wrap at 2^32, it would break the
 * rotation for every count that is not a power of two.
 */
u32 qplib_round_robin(atomic_t *counter, u32 count)
{
	int old = atomic_read(counter);
	u32 turn;

	do {
		turn = (u32)old % count;
	} while (!atomic_try_cmpxchg_relaxed(counter, &old, (turn + 1) % count));
	return turn;
}
EXPORT_SYMBOL_IF_KUNIT(qplib_round_robin);

int qplib_cq_attach(struct qplib_cq *cq, u32 nq_number)
{
	struct qplib *hw = cq->hw;
	u32 index = nq_number ? nq_number - 1 : qplib_round_robin(&hw->next_nq, hw->nq_count);
	int err;

	cq->nq = &hw->nqs[index];
	err = xa_insert_bh(&cq->nq->cqs, cq->number, cq, GFP_KERNEL);
	if (!err)
		atomic64_inc(&cq->nq->counters.cqs);
	return err;
}

void qplib_cq_disable_handler(struct qplib_cq *cq)
{
	xa_erase_bh(&cq->nq->cqs, cq->number);
}

void qplib_cq_detach(struct qplib_cq *cq)
{
	qplib_cq_disable_handler(cq);
	atomic64_dec(&cq->nq->counters.cqs);
}

static bool retire(struct qplib_cq *cq, struct qplib_completion *completion)
{
	const struct qprnic_cqe *cqe = &completion->cqe;
	struct qplib_qp *qp = completion->qp;
	u16 tag = le16_to_cpu(cqe->tag);
	struct qplib_wq *wq;

	if (!qp || !qplib_wq_in_kernel(&qp->sq))
		return false;
	wq = cqe->kind == QPRNIC_CQE_SEND ? &qp->sq : &qp->rq;
	if (wq->cq != cq)
		return false;
	if (wq == &qp->rq && qp->srq) {
		spin_lock(&qp->srq->wq.lock);
		completion->request = qprnic_wq_retire(&qp->srq->wq.queue, tag);
		spin_unlock(&qp->srq->wq.lock);
	} else {
		completion->request = qprnic_wq_retire(&wq->queue, tag);
	}
	return true;
}

static bool flush_one(struct qplib_wq *wq, u32 index, struct qplib_completion *completion)
{
	completion->qp = wq->qp;
	completion->by_driver = true;
	completion->cqe = (struct qprnic_cqe){
		.qpn = cpu_to_le32(wq->qp->number),
		.tag = cpu_to_le16(index),
		.kind = wq == &wq->qp->sq ? QPRNIC_CQE_SEND : QPRNIC_CQE_RECV,
		.status = QPRNIC_WC_FLUSHED,
		.reason = qplib_dead(wq->cq->hw) ? QPRNIC_REASON_CARD_FAILED :
						   QPRNIC_REASON_CQ_OVERRUN,
	};
	return retire(wq->cq, completion);
}

static bool poll_ring(struct qplib_cq *cq, struct qplib_completion *completion)
{
	while (qprnic_ring_ready(&cq->ring)) {
		memcpy(&completion->cqe, qprnic_ring_entry(&cq->ring, cq->ring.index++),
		       sizeof(completion->cqe));
		qprnic_ring_publish(&cq->ring);
		completion->by_driver = false;
		/* A QP's completions are purged, under our lock, before it leaves the table. */
		completion->qp = xa_load(&cq->hw->qps.objects, le32_to_cpu(completion->cqe.qpn));
		if (likely(retire(cq, completion)))
			return true;
		dev_err_ratelimited(cq->hw->dev, "CQ %u has a completion for a foreign QP\n",
				    cq->number);
	}
	return false;
}

bool qplib_cq_poll(struct qplib_cq *cq, struct qplib_completion *completion)
{
	struct qplib_wq *wq;
	u32 index;

	lockdep_assert_held(&cq->lock);

	if (poll_ring(cq, completion))
		return true;
	wq = find_unflushed(cq, &index);
	/* The queue may have closed just now, and the adapter's last CQEs come before the flush. */
	return unlikely(wq) && (poll_ring(cq, completion) || flush_one(wq, index, completion));
}

bool qplib_cq_arm(struct qplib_cq *cq, bool solicited_only)
{
	unsigned long flags;
	bool waiting;

	spin_lock_irqsave(&cq->lock, flags);
	cq->was_armed = true;
	cq->armed = true;
	qprnic_ring_arm(&cq->ring, solicited_only);
	waiting = qplib_cq_has_completions(cq);
	spin_unlock_irqrestore(&cq->lock, flags);
	return waiting;
}

static void nq_want_flush(struct qplib_nq *nq)
{
	atomic_set(&nq->flush_wanted, true);
	tasklet_schedule(&nq->tasklet);
}

void qplib_wq_submit(struct qplib *hw, struct qplib_wq *wq)
{
	lockdep_assert_held(&wq->lock);

	if (wq->queue.shared) {
		qprnic_ring_publish(&wq->queue.ring);
		return;
	}
	/* With the barrier in here, either we see the queue closed or the flush sees our WQE. */
	qplib_ring_kick(hw, &wq->queue.ring, QPRNIC_DOORBELL_QP, wq->qp->number);
	if (unlikely(wq_closed(hw, wq)))
		nq_want_flush(wq->cq->nq);
}

bool qplib_cq_recover(struct qplib_cq *cq)
{
	bool recovers = true;
	struct qplib_wq *wq;

	local_bh_disable();
	spin_lock_irq(&cq->lock);
	cq->has_overrun = true;
	/* The RDMA core never re-creates the GSI QP, and no connection can be made without it. */
	list_for_each_entry(wq, &cq->queues, cq_link)
		recovers = recovers && wq->qp->number != QPRNIC_GSI_QPN;
	spin_unlock_irq(&cq->lock);
	nq_want_flush(cq->nq);
	local_bh_enable();
	return recovers;
}

void qplib_flush_all(struct qplib *hw)
{
	u32 i;

	/* In process context, it is local_bh_enable() that runs the tasklets at once. */
	local_bh_disable();
	for (i = 0; i < hw->nq_count; i++)
		nq_want_flush(&hw->nqs[i]);
	local_bh_enable();
}
