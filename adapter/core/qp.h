/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Queue pairs: what is the same in every protocol. */
#ifndef QPRNIC_CORE_QP_H
#define QPRNIC_CORE_QP_H

#include "core/mr.h"
#include "core/srq.h"

enum {
	COMMON_QP_ATTRS = QPRNIC_QP_ATTR_STATE | QPRNIC_QP_ATTR_ACCESS |
			  QPRNIC_QP_ATTR_COUNTER_SET | QPRNIC_QP_ATTR_ORD | QPRNIC_QP_ATTR_IRD,
	/* Either ends a turn of sending, which then lasts some tens of microseconds. */
	STEPS_PER_TURN = 32,
	/* One long train reaches it, though that falls short of MAX_PAYLOAD by some headers. */
	BYTES_PER_TURN = 240 << 10,
};

/* Our own copy of a work request's scatter/gather list. */
struct sgl {
	uint64_t length;
	uint32_t count;
	struct qprnic_sge sge[QPRNIC_MAX_SGES];
};

/* @count is at most QPRNIC_MAX_SGES. */
static inline void sgl_load(struct sgl *sgl, const void *guest_sges, uint32_t count)
{
	memcpy(sgl->sge, guest_sges, count * sizeof(sgl->sge[0]));
	sgl->count = count;
	sgl->length = 0;
	for (uint32_t i = 0; i < count; i++)
		sgl->length += sgl->sge[i].length;
}

/* Where a message finds its receive, and where that completes. An engine names one for each. */
struct receive_target {
	struct srq *srq; /* NULL for the QP's own ring */
	struct cq *cq;
};

/* The receive that a message is being placed in. */
struct receive {
	struct receive_target target;
	bool held;
	uint16_t tag;
	uint32_t placed;
	uint64_t wr_id;
	struct sgl sgl;
};

/* Whether a work queue's completions still reach its CQ. */
enum completions {
	COMPLETIONS_FLOWING,
	COMPLETIONS_LOST,   /* one has met a full CQ, so no later one may follow it */
	COMPLETIONS_CLOSED, /* and the host has been told */
};

/* A process or a kernel module, as the driver names it, for as long as it has a QP. */
struct process {
	struct qprnic_opcode_count traffic[QPRNIC_DIRECTIONS];
	struct qprnic_owner owner;
	uint32_t qps;
	LIST_ENTRY(process) link;
};

/*
 * A QP's page faults. It has one at a time, and whatever else it misses meanwhile asks again later.
 * The host's answer only wakes it: the request looks its memory up anew, and fails then if it must.
 */
struct paging {
	bool waits; /* for @fault */
	struct qprnic_page_fault fault;
	uint64_t since;
	struct timer delay;
	struct event_source events;
	/* The last fault that the host could not serve, until a request has failed for it. */
	bool has_failed;
	struct qprnic_page_fault failed;
	struct reason failure;
};

struct qp {
	struct nic *nic;
	void *transport; /* the protocol's */
	uint32_t number;
	uint32_t pd; /* XRC_RECV uses instead that of the SRQ which each request names */
	uint32_t xrcd;
	uint32_t access;
	uint32_t opcodes; /* the set that it may post */
	enum qprnic_qp_type type;
	enum qprnic_qp_state state;
	uint16_t doorbell_page;
	uint8_t flags;
	uint8_t ord;
	uint8_t ird;
	bool broken; /* a ring is unusable; the QP fails on its next turn */

	struct ring sq; /* its index is the oldest WQE that is not complete */
	struct ring rq;
	struct srq *srq;
	struct cq *send_cq; /* XRC_RECV has neither */
	struct cq *recv_cq;
	enum completions send_completions;
	enum completions recv_completions;
	struct receive receive;

	union qprnic_counter_set *counters;
	const struct context *context;
	struct paging *paging; /* NULL until it has had a page fault */
	struct process *process;
	struct strict_qp *strict; /* the strict card's own, or NULL */
	struct traced_qp *traced; /* the same for a trace */
	struct activity activity;
	struct task task;
	struct link_waiter waiter;
	struct event_source events;

	/* The rest only serves to explain failures. */
	struct reason broken_reason;
	struct reason failure;	    /* why it is in ERROR or SQE */
	struct reason flush_reason; /* the same, as the journal gives it for a flushed request */
	/* The RQ's index at the last move to RESET, and the receives that were discarded then. */
	uint32_t rq_reset_index;
	uint32_t rq_discarded;
	uint64_t epoch; /* changes with its state, and is never that of another QP */
};

static inline bool type_is_reliable(enum qprnic_qp_type type)
{
	return type != QPRNIC_QP_UC && type != QPRNIC_QP_UD;
}

static inline bool qp_is_reliable(const struct qp *qp)
{
	return type_is_reliable(qp->type);
}

/* UC and UD cannot ask for a message again, so they place none where a page may be absent. */
static inline struct key_user qp_key_user(struct qp *qp, uint32_t access)
{
	return (struct key_user){ qp, qp->pd, access, access && !qp_is_reliable(qp) };
}

/* Every view's packets and bytes come from here, which is why they agree. */
static inline void qp_count_packets(struct qp *qp, enum qprnic_direction direction, uint8_t opcode,
				    uint32_t packets, size_t bytes)
{
	struct qprnic_opcode_count *by_opcode = &qp->context->opcodes->count[direction][opcode];

	count(&by_opcode->packets, packets);
	count(&by_opcode->bytes, bytes);
	qp->process->traffic[direction].packets += packets;
	qp->process->traffic[direction].bytes += bytes;
	count(direction == QPRNIC_RX ? &qp->counters->rx_pkts : &qp->counters->tx_pkts, packets);
	count(direction == QPRNIC_RX ? &qp->counters->rx_bytes : &qp->counters->tx_bytes, bytes);
}

static inline void qp_count_useful(struct qp *qp, enum qprnic_direction direction, size_t bytes)
{
	if (clock_now() - qp->activity.newer.time >= RATE_PERIOD)
		activity_begin_period(&qp->activity);
	qp->activity.counts.useful[direction] += bytes;
	qp->nic->payload.useful[direction] += bytes;
}

static inline void qp_count_resent(struct qp *qp, uint32_t packets, size_t bytes)
{
	qp->activity.resent_at = clock_now();
	qp->activity.counts.resent_packets += packets;
	qp->activity.counts.resent_bytes += bytes;
	qp->nic->payload.resent_packets += packets;
	qp->nic->payload.resent_bytes += bytes;
}

#define qp_observe(qp_, ...) nic_observe((qp_)->nic, __VA_ARGS__, .qp = (qp_))

/* The QP fails on its next turn, for the first reason that was given. */
static inline void qp_mark_broken(struct qp *qp, struct reason reason)
{
	if (!qp->broken)
		qp->broken_reason = reason;
	qp->broken = true;
	task_wake(&qp->task);
}

static inline void qp_lose_completions(struct qp *qp, enum completions *completions,
				       struct reason reason)
{
	if (*completions == COMPLETIONS_FLOWING)
		*completions = COMPLETIONS_LOST;
	qp_mark_broken(qp, reason);
}

/* Adds a completion to one of the QP's CQs, unless an earlier one of that queue was lost. */
static inline void qp_complete(struct qp *qp, struct cq *cq, struct qprnic_cqe *cqe)
{
	enum completions *completions =
		cqe->kind == QPRNIC_CQE_SEND ? &qp->send_completions : &qp->recv_completions;

	if (*completions == COMPLETIONS_FLOWING && !cq_push(cq, cqe, qp->counters))
		qp_lose_completions(qp, completions,
				    qp_observe(qp, NOTE_COMPLETION_LOST, .cq = cq));
}

enum qprnic_cmd_status qp_create(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status qp_destroy(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status qp_modify(struct nic *nic, struct qprnic_cmd *cmd, struct reason *reason);
enum qprnic_cmd_status qp_query(struct nic *nic, struct qprnic_cmd *cmd);
/* Completes nothing, and raises no event. */
void qp_free(struct qp *qp);
enum qprnic_cmd_status qp_refuse_move(const struct qp *qp, uint32_t state, struct reason *reason);
/* Refuses a command in which either depth is past the limit. */
enum qprnic_cmd_status qp_refuse_depths(struct nic *nic, unsigned int ord, unsigned int ird,
					struct reason *reason);

void qp_doorbell(struct nic *nic, uint32_t number, unsigned int page);

void qp_set_state(struct qp *qp, enum qprnic_qp_state state);
/* Enters the error state. What is posted, now or later, is flushed in the QP's own turns. */
void qp_fail(struct qp *qp, struct reason reason);
/* Enters SQE, in which only the send queue is flushed. */
void qp_fail_sends(struct qp *qp, struct reason reason);

/* paging.c */
/* A translation has met an absent page. It fails if the host could not serve that page. */
struct result paging_wait(struct qp *qp, struct qprnic_page_fault miss);

static inline bool paging_waits(const struct qp *qp)
{
	return qp->paging && qp->paging->waits;
}

enum qprnic_cmd_status paging_resume(struct nic *nic, struct qprnic_cmd *cmd);
/* The QP has stopped, so a late answer is ignored. */
void paging_forget(struct qp *qp);

#endif
