// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/cq.h"

#include <stdlib.h>

static const struct ring_limits limits = { QPRNIC_MAX_CQES, QPRNIC_CQE_SHIFT, QPRNIC_CQE_SHIFT };

static bool write_nqe(struct notification *notification, void *entry)
{
	struct qprnic_nqe nqe = { container_of(notification, struct cq, notification)->number };

	memcpy(entry, &nqe, sizeof(nqe));
	return false;
}

static void notify(struct cq *cq)
{
	struct notify_ring *nq = &cq->context->nq;

	timer_cancel(&cq->moderation.timer);
	/* The driver takes an NQ entry before it runs the handler, so one is enough. */
	if (!notify_ring_holds(nq, &cq->notification))
		notify_ring_post(nq, &cq->notification);
}

static void period_ended(struct timer *timer)
{
	notify(container_of(timer, struct cq, moderation.timer));
}

/* A completion has come, and a notification is owed for it or for an earlier one. */
static void moderate(struct cq *cq, bool failed)
{
	struct moderation *moderation = &cq->moderation;

	moderation->gathered = moderation->timer.pending ? moderation->gathered + 1 : 1;
	if (!moderation->period || failed || moderation->gathered == moderation->count)
		notify(cq);
	else if (!moderation->timer.pending)
		timer_start(&moderation->timer, moderation->period);
}

static uint32_t size_for(const struct nic *nic, const struct ring *ring, uint32_t entries)
{
	uint32_t depth = qprnic_ring_depth(ring->shape);

	return entries && nic->strict ? MIN(entries, depth) : depth;
}

enum qprnic_cmd_status cq_create(struct nic *nic, struct qprnic_cmd *cmd)
{
	enum qprnic_cmd_status status = check_number_free(&nic->cqs, cmd->id, QPRNIC_MAX_CQS);
	struct cq cq = {
		.context = nic_context(nic, cmd->create_cq.nq),
		.notification.write = write_nqe,
		.moderation.timer.expired = period_ended,
		.number = cmd->id,
		.timestamps = cmd->create_cq.flags & QPRNIC_CQ_TIMESTAMPS,
		.outlives_overrun = cmd->create_cq.flags & QPRNIC_CQ_OUTLIVES_OVERRUN,
	};

	if (status)
		return status;
	if (cmd->create_cq.flags & ~(QPRNIC_CQ_TIMESTAMPS | QPRNIC_CQ_OUTLIVES_OVERRUN))
		return QPRNIC_CMD_BAD_PARAMETER;
	if (!cq.context)
		return QPRNIC_CMD_NOT_FOUND;
	status = ring_open(&cq.ring, &nic->dma, &cmd->create_cq.ring, limits);
	if (status)
		return status;
	cq.size = size_for(nic, &cq.ring, cmd->create_cq.entries);
	event_source_init(&cq.events, &nic->eq, cq.number);
	if (!nic_store(&nic->cqs, cq.number, &cq, sizeof(cq)))
		return QPRNIC_CMD_NO_RESOURCES;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status cq_resize(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason)
{
	struct cq *cq = table_get(&nic->cqs, cmd->id);
	enum qprnic_cmd_status status;
	struct ring ring;
	uint32_t size;

	if (!cq)
		return QPRNIC_CMD_NOT_FOUND;
	status = ring_open(&ring, &nic->dma, &cmd->create_cq.ring, limits);
	if (status)
		return status;
	size = size_for(nic, &ring, cmd->create_cq.entries);
	if (ring_untaken(&cq->ring) > size)
		return refuse_command(
			QPRNIC_CMD_BAD_PARAMETER, reason,
			nic_observe(nic, WHY_CQ_TOO_SMALL, { ring_untaken(&cq->ring), size }));
	ring.index = cq->ring.index;
	ring.arm = cq->ring.arm;
	cq->ring = ring;
	cq->size = size;
	ring_publish(&cq->ring);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status cq_moderate(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct cq *cq = table_get(&nic->cqs, cmd->id);

	if (!cq)
		return QPRNIC_CMD_NOT_FOUND;
	cq->moderation.count = cmd->moderate_cq.count;
	cq->moderation.period = cmd->moderate_cq.period * MICROSECONDS;
	if (cq->moderation.timer.pending)
		notify(cq);
	return QPRNIC_CMD_OK;
}

void cq_free(struct nic *nic, struct cq *cq)
{
	timer_cancel(&cq->moderation.timer);
	notify_ring_withdraw(&cq->context->nq, &cq->notification);
	event_source_cancel(&cq->events);
	table_remove(&nic->cqs, cq->number);
	free(cq);
}

enum qprnic_cmd_status cq_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct cq *cq = table_get(&nic->cqs, cmd->id);

	if (!cq)
		return QPRNIC_CMD_NOT_FOUND;
	if (cq->users)
		return QPRNIC_CMD_IN_USE;
	cq_free(nic, cq);
	return QPRNIC_CMD_OK;
}

static bool take_arm(struct cq *cq, bool solicited)
{
	bool armed = ring_take_arm(&cq->ring);
	uint32_t arm_solicited = qprnic_load_acquire(&cq->ring.control->arm_solicited);

	if (!armed && !(solicited && arm_solicited != cq->arm_solicited))
		return false;
	cq->arm_solicited = arm_solicited;
	return true;
}

void cq_overrun(struct cq *cq, union qprnic_counter_set *counters)
{
	if (cq->failed)
		return;
	count(&counters->cq_overruns, 1);
	/* Such a CQ raises its event only once the QP that lost a completion has stopped. */
	if (cq->outlives_overrun)
		return;
	cq->failed = true;
	event_raise(&cq->events, QPRNIC_EVENT_CQ_OVERRUN);
}

bool cq_push(struct cq *cq, struct qprnic_cqe *cqe, union qprnic_counter_set *counters)
{
	struct ring *ring = &cq->ring;
	void *entry;

	if (cq->failed)
		return false;
	finish_late_write();
	entry = ring_untaken(ring) >= cq->size ? NULL : ring_entry(ring, ring->index);
	if (!entry) {
		cq_overrun(cq, counters);
		return false;
	}
	if (cq->timestamps)
		cqe->timestamp = clock_update();
	memcpy(entry, cqe, sizeof(*cqe));
	ring->index++;
	ring_publish(ring);

	if (take_arm(cq, cqe->status || (cqe->flags & QPRNIC_CQE_SOLICITED)) ||
	    cq->moderation.timer.pending)
		moderate(cq, cqe->status);
	return true;
}
