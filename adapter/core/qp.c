// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/qp.h"

#include <stdlib.h>

#include "base/util.h"
#include "core/key_causes.h"
#include "core/paging.h"
#include "core/qp_journal.h"
#include "core/rq.h"
#include "core/sq.h"
#include "core/strict.h"

enum {
	FLUSHES_PER_TURN = 64,
	KNOWN_FLAGS = QPRNIC_QP_PRIVILEGED | QPRNIC_QP_SIGNAL_ALL | QPRNIC_QP_HAS_SRQ,
};

enum key_verdict qp_map_key(struct qp *qp, uint32_t access, uint32_t key, uint64_t addr,
			    uint64_t length, struct pieces *pieces)
{
	enum key_verdict verdict = key_map(qp_key_user(qp, access), key, addr, length, pieces);

	if (verdict)
		qp->cause = key_map_cause(verdict, qp_key_user(qp, access), key, addr, length);
	return verdict;
}

enum key_verdict qp_may_invalidate(struct qp *qp, uint32_t access, uint32_t key)
{
	enum key_verdict verdict = key_may_invalidate(qp_key_user(qp, access), key);

	if (verdict)
		qp->cause = key_invalidate_cause(qp_key_user(qp, access), key);
	return verdict;
}

static enum key_verdict __attribute__((cold, noinline)) deny_access(struct qp *qp, uint32_t access)
{
	qp->cause = cause_new(QPRNIC_REASON_QP_ACCESS, "%s has the access flags %s, and lacks %s",
			      phrase_qp(qp).text, phrase_access(qp->access).text,
			      phrase_access(access).text);
	return KEY_QP_NO_RIGHT;
}

enum key_verdict qp_map_remote(struct qp *qp, uint32_t access, uint32_t key, uint64_t addr,
			       uint64_t length, struct pieces *pieces)
{
	if (length && !(qp->access & access))
		return deny_access(qp, access);
	return qp_map_key(qp, access, key, addr, length, pieces);
}

enum key_verdict qp_place_remote(struct qp *qp, uint32_t key, uint64_t addr,
				 const struct fragment *fragment)
{
	uint64_t start = addr - fragment_lead(fragment);
	enum key_verdict verdict = KEY_OK;
	struct pieces target;

	pieces_clear(&target);
	if (fragment->remaining)
		verdict = qp_map_remote(qp, QPRNIC_ACCESS_REMOTE_WRITE, key, start,
					fragment_span(fragment) + fragment->remaining, NULL);
	if (!verdict)
		verdict = qp_map_remote(qp, QPRNIC_ACCESS_REMOTE_WRITE, key, start,
					fragment_span(fragment), &target);
	if (verdict)
		return verdict;
	if (qp->strict)
		strict_place(qp, key, &target, fragment);
	else
		pieces_place(&target, fragment);
	return KEY_OK;
}

void qp_set_state(struct qp *qp, enum qprnic_qp_state state)
{
	if (qp->strict)
		sq_report(qp);
	qp->state = state;
	qp->epoch = ++qp->nic->epochs;
	qprnic_store_release(&qp->sq.control->qp_state, state);
	if (qp->srq)
		return;
	qprnic_store_release(&qp->rq.control->qp_state, state);
	/* Until the QP fails, a receive is needed only when a message comes. */
	ring_watch(&qp->rq);
}

/* Its buffers are about to be the program's again. */
static void stop_sending(struct qp *qp)
{
	link_waiter_cancel(&qp->waiter);
	nic_let_go_of_memory(qp->nic);
	paging_forget(qp);
	qp->nic->personality->abandon_qp(qp);
}

static void abandon(struct qp *qp)
{
	stop_sending(qp);
	/* An SRQ gets its request back through the completion. */
	if (qp->receive.held)
		rq_complete(qp, &(struct qprnic_cqe){ .status = QPRNIC_WC_FLUSHED });
}

static void record_failure(struct qp *qp, struct cause cause)
{
	/* When the peer ends a connection, the flushes are all that there is to see. */
	bool is_peers = cause.reason == QPRNIC_REASON_PEER_ABORTED ||
			cause.reason == QPRNIC_REASON_PEER_FAILED || cause_is_orderly(cause);

	qp->failure = cause;
	qp->flush_cause =
		is_peers ? cause : cause_after(cause, QPRNIC_REASON_FLUSHED, "the first error was");
}

void qp_fail_sends(struct qp *qp, struct cause cause)
{
	record_failure(qp, cause);
	qp_set_state(qp, QPRNIC_QP_SQE);
}

/* The host stops it: at its owner's wish, or since that has gone. */
static struct cause order_cause(const struct qp *qp, const char *verb)
{
	if (owner_has_exited(&qp->process->owner, qp->nic->exiting_pid))
		return cause_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s stopped when process %u exited",
				 phrase_qp(qp).text, qp->nic->exiting_pid);
	return cause_new(QPRNIC_REASON_MOVED_TO_ERROR, "%s was %s", phrase_qp(qp).text, verb);
}

static void record_order(struct qp *qp, const char *verb)
{
	if (qp->state != QPRNIC_QP_ERROR)
		record_failure(qp, order_cause(qp, verb));
}

void qp_fail(struct qp *qp, struct cause cause)
{
	if (qp->state == QPRNIC_QP_ERROR)
		return;
	record_failure(qp, cause);
	qp_set_state(qp, QPRNIC_QP_ERROR);
	abandon(qp);
	if (qp->srq)
		event_raise(&qp->events, QPRNIC_EVENT_QP_LAST_WQE);
	task_wake(&qp->task);
}

void qp_mark_broken(struct qp *qp, struct cause cause)
{
	if (!qp->broken.reason)
		qp->broken = cause;
	task_wake(&qp->task);
}

void qp_lose_completions(struct qp *qp, enum completions *completions, struct cause cause)
{
	if (*completions == COMPLETIONS_FLOWING)
		*completions = COMPLETIONS_LOST;
	qp_mark_broken(qp, cause);
}

static void __attribute__((cold, noinline)) lose_completion(struct qp *qp, const struct cq *cq,
							    enum completions *completions)
{
	struct cause cause = cq_overrun_cause(cq);

	/* Otherwise its failure will say so. */
	if (qp->state == QPRNIC_QP_ERROR)
		qp_report(qp, cause, "lost a completion");
	qp_lose_completions(qp, completions, cause);
}

void qp_complete(struct qp *qp, struct cq *cq, struct qprnic_cqe *cqe)
{
	enum completions *completions =
		cqe->kind == QPRNIC_CQE_SEND ? &qp->send_completions : &qp->recv_completions;

	if (*completions == COMPLETIONS_FLOWING && !cq_push(cq, cqe, qp->counters))
		lose_completion(qp, cq, completions);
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
	record_order(qp, "reset");
	qp_set_state(qp, QPRNIC_QP_RESET);
	abandon(qp);
	qp->broken = (struct cause){};
	reopen(&qp->send_completions, &qp->sq);
	reopen(&qp->recv_completions, qp->srq ? NULL : &qp->rq);
	tell_hooks(qp->nic, qp_reset, qp);
	ring_skip_all(&qp->sq);
	if (!qp->srq)
		discard_receives(qp);
	if (qp->strict)
		strict_restart(qp);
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
		sq_complete(qp, QPRNIC_WC_FLUSHED);
	for (; receives_too && receives < FLUSHES_PER_TURN && rq_take(qp, rq_own_target(qp));
	     receives++)
		rq_complete(qp, &(struct qprnic_cqe){ .status = QPRNIC_WC_FLUSHED });
	if (qp->state == QPRNIC_QP_ERROR) {
		close_if_lost(&qp->send_completions, &qp->sq, qp->send_cq);
		close_if_lost(&qp->recv_completions, qp->srq ? NULL : &qp->rq, qp->recv_cq);
	}
	return sends || receives;
}

static bool run(struct task *task)
{
	struct qp *qp = container_of(task, struct qp, task);

	if (qp->state == QPRNIC_QP_RESET)
		return false;
	if (!ring_refresh(&qp->sq))
		qp->broken = qp->broken.reason ? qp->broken : ring_cause(&qp->sq, "send queue");
	if (qp->broken.reason && qp->state != QPRNIC_QP_ERROR) {
		qp_report(qp, qp->broken, "failed, with a fatal event");
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
		qp_fail(qp, qp->broken);
	}
	if (qp->state == QPRNIC_QP_ERROR || qp->state == QPRNIC_QP_SQE)
		return flush(qp);
	if (qp->strict && strict_look(qp))
		return true;
	return qp->nic->personality->transmit(qp);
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
		qp_report(qp,
			  cause_new(QPRNIC_REASON_BAD_DOORBELL,
				    "it came through page %u, and the QP's page is %u", page,
				    qp->doorbell_page),
			  "ignored a doorbell");
		return;
	}
	if (nic->optional_counters & QPRNIC_COUNT_DOORBELLS)
		count(&qp->counters->doorbells, 1);
	if (qp->strict) {
		strict_doorbell(qp);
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

/* NULL for want of memory. */
static struct qp *store(const struct qp *draft)
{
	struct nic *nic = draft->nic;
	struct qp *qp = nic_store(&nic->qps, draft->number, draft, sizeof(*draft));

	if (!qp)
		return NULL;
	if (strict_create(qp) && (!nic->personality->create_qp || nic->personality->create_qp(qp)))
		return qp;
	strict_destroy(qp);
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
		.counters = &nic->counter_sets[QPRNIC_DEFAULT_COUNTER_SET],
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

static void bury(struct qp *qp, bool with_the_card)
{
	tombstone_add(&qp->nic->dead_qps, (struct tombstone){
						  .number = qp->number,
						  .pd = qp->pd,
						  .owner = qp->process->owner,
						  .exiting_pid = qp->nic->exiting_pid,
						  .with_the_card = with_the_card,
					  });
	qp->state = QPRNIC_QP_RESET;
	stop_sending(qp);
	if (qp->nic->personality->destroy_qp)
		qp->nic->personality->destroy_qp(qp);
	tell_hooks(qp->nic, qp_reset, qp);
	totals_collect_set(qp->nic, qp->counters);
	task_cancel(&qp->task);
	event_source_cancel(&qp->events);
	count_use(qp, -1);
	strict_destroy(qp);
	process_put(qp->process);
	table_remove(&qp->nic->qps, qp->number);
	free(qp);
}

void qp_free(struct qp *qp)
{
	bury(qp, true);
}

enum qprnic_cmd_status qp_destroy(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct qp *qp = table_get(&nic->qps, cmd->id);

	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	record_order(qp, "destroyed");
	/* No reset: a process that is losing its device goes on posting, and needs its flushes. */
	qp_set_state(qp, QPRNIC_QP_ERROR);
	abandon(qp);
	bury(qp, false);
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

enum qprnic_cmd_status qp_refuse_move(const struct qp *qp, uint32_t state)
{
	return nic_refuse(qp->nic, QPRNIC_CMD_BAD_STATE,
			  cause_new(QPRNIC_REASON_COMMAND_REFUSED,
				    "the QP is in %s, and cannot go to %s with those attributes",
				    qprnic_state_name(qp->state), qprnic_state_name(state)));
}

enum qprnic_cmd_status qp_refuse_depths(struct nic *nic, unsigned int ord, unsigned int ird)
{
	return nic_refuse(nic, QPRNIC_CMD_BAD_PARAMETER,
			  cause_new(QPRNIC_REASON_READ_DEPTH,
				    "max_rd_atomic is %u and max_dest_rd_atomic %u, and the "
				    "card's limit is %d",
				    ord, ird, QPRNIC_MAX_READS));
}

/* RESET and ERROR can be entered from any state, and mean the same in every protocol. */
static enum qprnic_cmd_status modify_transport(struct qp *qp, const struct qprnic_qp_attr *attr)
{
	bool moves = attr->mask & QPRNIC_QP_ATTR_STATE;

	if (moves && attr->state == QPRNIC_QP_RESET)
		reset(qp);
	else if (moves && attr->state == QPRNIC_QP_ERROR)
		qp_fail(qp, order_cause(qp, "moved to ERR"));
	else
		return qp->nic->personality->modify_qp(qp, attr);
	return QPRNIC_CMD_OK;
}

/* The driver may clear a set that no QP counts into. */
static void move_to_set(struct qp *qp, union qprnic_counter_set *set)
{
	totals_collect_set(qp->nic, qp->counters);
	totals_collect_set(qp->nic, set);
	qp->counters = set;
}

enum qprnic_cmd_status qp_modify(struct nic *nic, struct qprnic_cmd *cmd)
{
	const struct qprnic_qp_attr *attr = &cmd->qp_attr;
	struct qp *qp = table_get(&nic->qps, cmd->id);
	enum qprnic_cmd_status status;

	if (!qp)
		return QPRNIC_CMD_NOT_FOUND;
	if (attr->ord > QPRNIC_MAX_READS || attr->ird > QPRNIC_MAX_READS)
		return qp_refuse_depths(nic, attr->ord, attr->ird);
	if (!attr_valid(attr))
		return QPRNIC_CMD_BAD_PARAMETER;
	status = modify_transport(qp, attr);
	if (status)
		return status;
	if (attr->mask & QPRNIC_QP_ATTR_ACCESS)
		qp->access = attr->access;
	if (attr->mask & QPRNIC_QP_ATTR_COUNTER_SET)
		move_to_set(qp, &nic->counter_sets[attr->counter_set]);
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
	if (nic->personality->query_qp)
		nic->personality->query_qp(qp, &cmd->qp_attr);
	return QPRNIC_CMD_OK;
}
