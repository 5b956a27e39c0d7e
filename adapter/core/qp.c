// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/qp.h"

#include <stdlib.h>

#include "core/rq.h"
#include "core/sq.h"

enum {
	FLUSHES_PER_TURN = 64,
	KNOWN_FLAGS = QPRNIC_QP_PRIVILEGED | QPRNIC_QP_SIGNAL_ALL | QPRNIC_QP_HAS_SRQ,
};

void qp_set_state(struct qp *qp, enum qprnic_qp_state state)
{
	tell_strict(qp, change_state);
	activity_stop(qp);
	qp->state = state;
	qp->epoch = ++qp->nic->epochs;
	tell_trace(qp_event, qp, TRACE_STATE, state);
	qprnic_store_release(&qp->sq.control->qp_state, state);
	if (qp->srq)
		return;
	qprnic_store_release(&qp->rq.control->qp_state, state);
	/* Until the QP fails, a receive is needed only when a message comes. */
	ring_watch(&qp->rq);
}

/* The program is about to get its buffers back, so nothing may still read them. */
static void stop_sending(struct qp *qp)
{
	link_waiter_cancel(&qp->waiter);
	nic_let_go_of_memory(qp->nic);
	paging_forget(qp);
	qp->nic->protocol->abandon_qp(qp);
}

static void abandon(struct qp *qp)
{
	stop_sending(qp);
	/* An SRQ gets its request back through the completion. */
	if (qp->receive.held)
		rq_complete_error(qp, QPRNIC_WC_FLUSHED, qp->failure);
}

static void record_failure(struct qp *qp, struct reason reason)
{
	qp->failure = reason;
	qp->flush_reason = qp_observe(qp, WHY_FLUSHED, .reason = reason);
}

void qp_fail_sends(struct qp *qp, struct reason reason)
{
	record_failure(qp, reason);
	qp_set_state(qp, QPRNIC_QP_SQE);
}

/* The host resets or destroys the QP. One that has failed before keeps that reason. */
static void record_stop(struct qp *qp, enum fact why)
{
	if (qp->state != QPRNIC_QP_ERROR)
		record_failure(qp, qp_observe(qp, why));
}

void qp_fail(struct qp *qp, struct reason reason)
{
	if (qp->state == QPRNIC_QP_ERROR)
		return;
	record_failure(qp, reason);
	qp_set_state(qp, QPRNIC_QP_ERROR);
	abandon(qp);
	if (qp->srq)
		event_raise(&qp->events, QPRNIC_EVENT_QP_LAST_WQE);
	task_wake(&qp->task);
}

static void reopen(enum completions *completions, struct ring *ring)
{
	if (ring && *completions == COMPLETIONS_CLOSED)
		qprnic_store_release(&ring->control->closed, 0);
	*completions = COMPLETIONS_FLOWING;
}

static void discard_receives(struct qp *qp)
{
	uint32_t taken = qp->rq.index;

	ring_skip_all(&qp->rq);
	/* A second move, with no receive in between, leaves the count of the first. */
	if (qp->rq.index != qp->rq_reset_index)
		qp->rq_discarded = qp->rq.index - taken;
	qp->rq_reset_index = qp->rq.index;
}

static void reset(struct qp *qp)
{
	record_stop(qp, WHY_QP_RESET);
	qp_set_state(qp, QPRNIC_QP_RESET);
	abandon(qp);
	qp->broken = false;
	reopen(&qp->send_completions, &qp->sq);
	reopen(&qp->recv_completions, qp->srq ? NULL : &qp->rq);
	tell_faults(qp->nic, qp_reset, qp);
	ring_skip_all(&qp->sq);
	if (!qp->srq)
		discard_receives(qp);
	tell_strict(qp, reset_qp);
}

/* The QP has failed, and so has finished with its buffers: the host may flush the queue. */
static void close_if_lost(enum completions *completions, struct ring *ring, struct cq *cq)
{
	if (*completions != COMPLETIONS_LOST || !cq || !cq->outlives_overrun)
		return;
	*completions = COMPLETIONS_CLOSED;
	if (ring)
		qprnic_store_release(&ring->control->closed, 1);
	event_raise(&cq->events, QPRNIC_EVENT_CQ_OVERRUN);
}

static bool flush(struct qp *qp)
{
	bool receives_too = qp->state == QPRNIC_QP_ERROR && !qp->srq;
	int sends = 0;
	int receives = 0;

	for (; sends < FLUSHES_PER_TURN && ring_posted(&qp->sq); sends++)
		sq_complete_error(qp, failed(QPRNIC_WC_FLUSHED, qp->failure));
	while (receives_too && receives < FLUSHES_PER_TURN && rq_flush_next(qp))
		receives++;
	if (qp->state == QPRNIC_QP_ERROR) {
		close_if_lost(&qp->send_completions, &qp->sq, qp->send_cq);
		close_if_lost(&qp->recv_completions, qp->srq ? NULL : &qp->rq, qp->recv_cq);
	}
	return sends || receives;
}

static bool run(struct task *task)
{
	struct qp *qp = container_of(task, struct qp, task);
	bool worked;

	if (qp->state == QPRNIC_QP_RESET)
		return false;
	if (!ring_refresh(&qp->sq) && !qp->broken) {
		qp->broken = true;
		qp->broken_reason = qp_observe(qp, WHY_BAD_RING, .ring = &qp->sq);
	}
	if (qp->broken && qp->state != QPRNIC_QP_ERROR) {
		qp_observe(qp, NOTE_QP_BROKEN, .reason = qp->broken_reason);
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
		qp_fail(qp, qp->broken_reason);
	}
	if (qp->state == QPRNIC_QP_ERROR || qp->state == QPRNIC_QP_SQE)
		return flush(qp);
	if (ask_strict(qp, read_ahead))
		return true;
	worked = qp->nic->protocol->transmit(qp);
	if (link_in_use(&qp->nic->port))
		activity_count_pauses(qp);
	return worked;
}

static bool rest(struct task *task)
{
	struct qp *qp = container_of(task, struct qp, task);

	if (!qp->strict && !ring_rest(&qp->sq))
		return false;
	return qp->state != QPRNIC_QP_ERROR || qp->srq || ring_rest(&qp->rq);
}

void qp_doorbell(struct nic *nic, uint32_t number, unsigned int page)
{
	struct qp *qp = table_get(&nic->qps, number);

	/* A doorbell can overtake a destroy, so a missing QP is no mistake. */
	if (!qp)
		return;
	if (qp->doorbell_page != page) {
		qp_observe(qp, NOTE_FOREIGN_DOORBELL, { page, qp->doorbell_page });
		return;
	}
	if (nic->optional_counters & QPRNIC_COUNT_DOORBELLS)
		count(&qp->counters->doorbells, 1);
	if (qp->strict) {
		nic->strict->doorbell(qp);
		return;
	}
	ring_watch(&qp->sq);
	task_watch(&qp->task);
}

static enum qprnic_cmd_status open_xrc_target(struct qp *qp,
					      const struct qprnic_cmd_create_qp *request)
{
	ring_open_absent(&qp->sq);
	ring_open_absent(&qp->rq);
	qp->xrcd = request->xrcd;
	qp->context = nic_context(qp->nic, request->nq);
	return qp->context ? QPRNIC_CMD_OK : QPRNIC_CMD_NOT_FOUND;
}

static enum qprnic_cmd_status open_queues(struct qp *qp, const struct qprnic_cmd_create_qp *request)
{
	struct ring_limits sq_limits = { QPRNIC_MAX_WRS, QPRNIC_MIN_SQ_STRIDE_SHIFT,
					 QPRNIC_MAX_WQE_STRIDE_SHIFT };
	struct nic *nic = qp->nic;
	enum qprnic_cmd_status status = ring_open(&qp->sq, &nic->dma, &request->sq, sq_limits);

	if (status)
		return status;
	qp->send_cq = table_get(&nic->cqs, request->send_cq);
	qp->recv_cq = table_get(&nic->cqs, request->recv_cq);
	if (!qp->send_cq || !qp->recv_cq)
		return QPRNIC_CMD_NOT_FOUND;
	qp->context = qp->recv_cq->context;
	if (qp->type == QPRNIC_QP_XRC_SEND) {
		ring_open_absent(&qp->rq);
		return QPRNIC_CMD_OK;
	}
	if (!(request->flags & QPRNIC_QP_HAS_SRQ))
		return ring_open(&qp->rq, &nic->dma, &request->rq, receive_ring_limits);
	qp->srq = table_get(&nic->srqs, request->srq);
	return qp->srq && !qp->srq->cq ? QPRNIC_CMD_OK : QPRNIC_CMD_NOT_FOUND;
}

static bool is_xrc(const struct qp *qp)
{
	return qp->type == QPRNIC_QP_XRC_SEND || qp->type == QPRNIC_QP_XRC_RECV;
}

static void count_use(struct qp *qp, int change)
{
	if (qp->send_cq) {
		qp->send_cq->users += change;
		qp->recv_cq->users += change;
	}
	if (qp->srq)
		qp->srq->users += change;
}

/* Finds or makes the owner's process, and counts one more QP for it. NULL for want of memory. */
static struct process *process_get(struct processes *processes, const struct qprnic_owner *owner)
{
	struct process *process;

	LIST_FOREACH(process, processes, link)
		if (memcmp(&process->owner, owner, sizeof(*owner)) == 0)
			break;
	if (!process) {
		process = calloc(1, sizeof(*process));
		if (!process)
			return NULL;
		process->owner = *owner;
		LIST_INSERT_HEAD(processes, process, link);
	}
	process->qps++;
	return process;
}

static void process_put(struct process *process)
{
	if (--process->qps)
		return;
	LIST_REMOVE(process, link);
	free(process);
}

/* NULL for want of memory. */
static struct qp *store(const struct qp *draft)
{
	struct nic *nic = draft->nic;
	struct qp *qp = nic_store(&nic->qps, draft->number, draft, sizeof(*draft));

	if (!qp)
		return NULL;
	if ((!nic->strict || nic->strict->create_qp(qp)) &&
	    (!nic->protocol->create_qp || nic->protocol->create_qp(qp)))
		return qp;
	tell_strict(qp, destroy_qp);
	table_remove(&nic->qps, qp->number);
	free(qp);
	return NULL;
}

enum qprnic_cmd_status qp_create(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_create_qp *request = &cmd->create_qp;
	enum qprnic_cmd_status status = check_number_free(&nic->qps, cmd->id, QPRNIC_MAX_QPS);
	struct qp draft = {
		.nic = nic,
		.number = cmd->id,
		.pd = request->pd,
		.type = request->type,
		.opcodes = qprnic_qp_opcodes(nic_is_roce(nic), request->type),
		.doorbell_page = request->doorbell_page,
		.flags = request->flags,
		.counters = port_counters(nic),
		.task = { .run = run, .rest = rest, .group = &nic->qp_tasks },
	};
	struct qp *qp;

	if (status)
		return status;
	if (is_xrc(&draft) ? !nic_has(nic, QPRNIC_FEATURE_XRC) : !draft.opcodes)
		return QPRNIC_CMD_UNSUPPORTED;
	if (cmd->id < (draft.type == QPRNIC_QP_UD ? QPRNIC_GSI_QPN : QPRNIC_FIRST_QPN) ||
	    (is_xrc(&draft) && (request->flags & QPRNIC_QP_HAS_SRQ)) ||
	    (request->flags & ~KNOWN_FLAGS) || request->doorbell_page >= QPRNIC_DOORBELL_PAGES)
		return QPRNIC_CMD_BAD_PARAMETER;
	status = draft.type == QPRNIC_QP_XRC_RECV ? open_xrc_target(&draft, request) :
						    open_queues(&draft, request);
	if (status)
		return status;
	draft.process = process_get(&nic->processes, &request->owner);
	if (!draft.process)
		return QPRNIC_CMD_NO_RESOURCES;
	qp = store(&draft);
	if (!qp) {
		process_put(draft.process);
		return QPRNIC_CMD_NO_RESOURCES;
	}

	qp->waiter.task = &qp->task;
	event_source_init(&qp->events, &nic->eq, qp->number);
	count_use(qp, 1);
	qp_set_state(qp, QPRNIC_QP_RESET);
	return QPRNIC_CMD_OK;
}

void qp_free(struct qp *qp)
{
	qp->state = QPRNIC_QP_RESET;
	stop_sending(qp);
	if (qp->nic->protocol->destroy_qp)
		qp->nic->protocol->destroy_qp(qp);
	tell_faults(qp->nic, qp_reset, qp);
	qp_observe(qp, NOTE_QP_FREED);
	task_cancel(&qp->task);
	event_source_cancel(&qp->events);
	count_use(qp, -1);
	tell_strict(qp, destroy_qp);
	process_put(qp->process);
	table_remove(&qp->nic->qps, qp->number);
	free(qp);
}

enum qprnic_cmd_status qp_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct qp *qp = table_get(&nic->qps, cmd->id);

	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	record_stop(qp, WHY_QP_DESTROYED);
	/* No reset: a process that is losing its device goes on posting, and needs its flushes. */
	qp_set_state(qp, QPRNIC_QP_ERROR);
	abandon(qp);
	qp_free(qp);
	return QPRNIC_CMD_OK;
}

static bool attr_valid(const struct qprnic_qp_attr *attr)
{
	bool stops = (attr->mask & QPRNIC_QP_ATTR_STATE) &&
		     (attr->state == QPRNIC_QP_RESET || attr->state == QPRNIC_QP_ERROR);

	/* The protocol never sees such a move, so its attributes would be lost. */
	if (stops && (attr->mask & ~COMMON_QP_ATTRS))
		return false;
	if ((attr->mask & QPRNIC_QP_ATTR_ACCESS) && (attr->access & ~QPRNIC_MR_ACCESS))
		return false;
	return attr->counter_set < QPRNIC_COUNTER_SETS;
}

enum qprnic_cmd_status qp_refuse_move(const struct qp *qp, uint32_t state, struct reason *reason)
{
	return refuse_command(QPRNIC_CMD_BAD_STATE, reason,
			      qp_observe(qp, WHY_STATE_CHANGE, { qp->state, state }));
}

enum qprnic_cmd_status qp_refuse_depths(struct nic *nic, unsigned int ord, unsigned int ird,
					struct reason *reason)
{
	return refuse_command(QPRNIC_CMD_BAD_PARAMETER, reason,
			      nic_observe(nic, WHY_READ_DEPTHS, { ord, ird, QPRNIC_MAX_READS }));
}

/* RESET and ERROR can be entered from any state, and mean the same in every protocol. */
static enum qprnic_cmd_status modify_transport(struct qp *qp, const struct qprnic_qp_attr *attr,
					       struct reason *reason)
{
	bool moves = attr->mask & QPRNIC_QP_ATTR_STATE;

	if (moves && attr->state == QPRNIC_QP_RESET)
		reset(qp);
	else if (moves && attr->state == QPRNIC_QP_ERROR)
		qp_fail(qp, qp_observe(qp, WHY_QP_MOVED_TO_ERROR));
	else
		return qp->nic->protocol->modify_qp(qp, attr, reason);
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status qp_modify(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason)
{
	const struct qprnic_qp_attr *attr = &cmd->qp_attr;
	struct qp *qp = table_get(&nic->qps, cmd->id);
	enum qprnic_cmd_status status;

	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	if (attr->ord > QPRNIC_MAX_READS || attr->ird > QPRNIC_MAX_READS)
		return qp_refuse_depths(nic, attr->ord, attr->ird, reason);
	if (!attr_valid(attr))
		return QPRNIC_CMD_BAD_PARAMETER;
	status = modify_transport(qp, attr, reason);
	if (status)
		return status;
	if (attr->mask & QPRNIC_QP_ATTR_ACCESS)
		qp->access = attr->access;
	if (attr->mask & QPRNIC_QP_ATTR_COUNTER_SET) {
		qp_observe(qp, NOTE_COUNTER_SET_CHANGING, { attr->counter_set });
		qp->counters = &nic->counter_sets[attr->counter_set];
	}
	if (attr->mask & QPRNIC_QP_ATTR_ORD)
		qp->ord = attr->ord;
	if (attr->mask & QPRNIC_QP_ATTR_IRD)
		qp->ird = attr->ird;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status qp_query(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct qp *qp = table_get(&nic->qps, cmd->id);

	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	cmd->qp_attr = (struct qprnic_qp_attr){
		.mask = COMMON_QP_ATTRS,
		.access = qp->access,
		.counter_set = qp->counters - nic->counter_sets,
		.state = qp->state,
		.ord = qp->ord,
		.ird = qp->ird,
		.sq_posted = ring_read_host_index(&qp->sq),
		.sq_completed = qp->sq.index,
		.rq_posted = qp->srq ? 0 : ring_read_host_index(&qp->rq),
		.rq_completed = qp->srq ? 0 : qp->rq.index - qp->receive.held,
	};
	if (nic->protocol->query_qp)
		nic->protocol->query_qp(qp, &cmd->qp_attr);
	return QPRNIC_CMD_OK;
}
