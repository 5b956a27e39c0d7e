/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Queue pairs: what is the same in every personality. */
#ifndef QPRNIC_CORE_QP_H
#define QPRNIC_CORE_QP_H

#include "base/timer.h"
#include "core/cq.h"
#include "core/sgl.h"
#include "core/srq.h"

enum {
	COMMON_QP_ATTRS = QPRNIC_QP_ATTR_STATE | QPRNIC_QP_ATTR_ACCESS |
			  QPRNIC_QP_ATTR_COUNTER_SET | QPRNIC_QP_ATTR_ORD | QPRNIC_QP_ATTR_IRD,
	/* Either ends a turn of sending, which then lasts some tens of microseconds. */
	STEPS_PER_TURN = 32,
	/* One long train reaches it, though that falls short of MAX_PAYLOAD by some headers. */
	BYTES_PER_TURN = 240 << 10,
};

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

/* See paging.h. */
struct paging {
	bool waits; /* for @fault */
	struct qprnic_page_fault fault;
	uint64_t since;
	struct timer delay;
	struct event_source events;
	/* The last one that the host could not serve, until a request has met it. */
	struct qprnic_page_fault failed;
	struct cause failure;
};

struct qp {
	struct nic *nic;
	void *transport; /* the personality's */
	uint32_t number;
	uint32_t pd; /* in XRC_RECV, that of the SRQ which the request at hand names */
	uint32_t xrcd;
	uint32_t access;
	uint32_t opcodes; /* the set that it may post */
	enum qprnic_qp_type type;
	enum qprnic_qp_state state;
	uint16_t doorbell_page;
	uint8_t flags;
	uint8_t ord;
	uint8_t ird;
	struct cause broken; /* a ring is unusable; the QP fails on its next turn */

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
	struct strict_qp *strict; /* NULL unless the card is */
	struct task task;
	struct link_waiter waiter;
	struct event_source events;

	/* Whatever returns an error status or a key's verdict sets this, for whoever acts on it. */
	struct cause cause;
	/* In ERROR or SQE: why, and the same as the journal gives it for a flush. */
	struct cause failure;
	struct cause flush_cause;
	/* The RQ's index at the last move to RESET, and the receives that were discarded then. */
	uint32_t rq_reset_index;
	uint32_t rq_discarded;
	uint64_t epoch; /* changes with its state */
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
static inline struct key_user qp_key_user(const struct qp *qp, uint32_t access)
{
	return (struct key_user){ qp->nic, qp->pd, access, qp->number,
				  access && !qp_is_reliable(qp) };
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

static inline enum qprnic_wc_status qp_blame(struct qp *qp, enum qprnic_wc_status status,
					     struct cause cause)
{
	qp->cause = cause;
	return status;
}

enum qprnic_cmd_status qp_create(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status qp_destroy(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status qp_modify(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status qp_query(struct nic *nic, struct qprnic_cmd *cmd);
/* The card is stopping. */
void qp_free(struct qp *qp);
enum qprnic_cmd_status qp_refuse_move(const struct qp *qp, uint32_t state);
/* Refuses a command in which one of them is past the limit. */
enum qprnic_cmd_status qp_refuse_depths(struct nic *nic, unsigned int ord, unsigned int ird);

/* key_map() for the peer, whom the QP must allow the access as well. */
enum key_verdict qp_map_remote(struct qp *qp, uint32_t access, uint32_t key, uint64_t addr,
			       uint64_t length, struct pieces *pieces);
/* Places a fragment of the peer's write, but only if the remaining bytes have a place as well. */
enum key_verdict qp_place_remote(struct qp *qp, uint32_t key, uint64_t addr,
				 const struct fragment *fragment);
/* Those checks of a key alone, and of the peer's right to invalidate one. */
enum key_verdict qp_map_key(struct qp *qp, uint32_t access, uint32_t key, uint64_t addr,
			    uint64_t length, struct pieces *pieces);
enum key_verdict qp_may_invalidate(struct qp *qp, uint32_t access, uint32_t key);

void qp_doorbell(struct nic *nic, uint32_t number, unsigned int page);

void qp_set_state(struct qp *qp, enum qprnic_qp_state state);
/* Enters the error state. What is posted, now or later, is flushed in the QP's own turns. */
void qp_fail(struct qp *qp, struct cause cause);
/* Enters SQE, in which only the send queue is flushed. */
void qp_fail_sends(struct qp *qp, struct cause cause);
/* The QP fails on its next turn, for the first cause that was given. */
void qp_mark_broken(struct qp *qp, struct cause cause);
void qp_lose_completions(struct qp *qp, enum completions *completions, struct cause cause);
/* Adds a completion to one of its CQs, unless an earlier one of that queue was lost. */
void qp_complete(struct qp *qp, struct cq *cq, struct qprnic_cqe *cqe);

#endif
