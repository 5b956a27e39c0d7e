/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A QP's entries in its port's journal, what it waits for, and the words for QPs and requests. */
#ifndef QPRNIC_OBSERVERS_QPS_H
#define QPRNIC_OBSERVERS_QPS_H

#include "core/qp.h"
#include "observers/journal.h"

extern const char *const wqe_opcode_names[QPRNIC_WQE_OPCODES];
/* What ibv_wc_status_str() says, since that is what the program has printed. */
extern const char *const wc_status_names[QPRNIC_WC_GENERAL + 1];

/* As "guest2 QP 18 (server, pid 412)". */
struct short_text qp_text(const struct qp *qp);
/* As "write, wr_id 42", for the WQE at that index of the SQ. */
struct short_text request_text(const struct qp *qp, uint32_t index);

/* Repeats fold into one entry until the QP changes its state. */
struct journal_entry *qp_journal(const struct qp *qp, struct reason reason, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));
/* On a strict card, for a reason that is not a finding wherever it comes up. */
void mark_finding(const struct nic *nic, struct journal_entry *entry);
/* Each site may be zero. An entry keeps the sites that it had the first time. */
void entry_set_sites(const struct nic *nic, struct journal_entry *entry, uint16_t called_at,
		     uint16_t made_at);
/* Gives the entry the site at which the QP's oldest send request was posted. */
void entry_set_post(const struct qp *qp, struct journal_entry *entry);

struct qp_peer {
	struct short_text text; /* empty if it is not connected */
	const struct qp *qp;	/* if that is in this process */
};

/* A QP as an operator sees it. Each part may be empty. */
struct qp_view {
	struct short_text waits_for; /* what keeps the oldest request from completing */
	struct reason reason;	     /* why that has not come */
};

enum cq_arming {
	CQ_NEVER_ARMED,
	CQ_FIRED, /* and has not been armed since */
	CQ_ARMED,
	CQ_ARMED_FOR_SOLICITED,
};

/* waits.c */
struct qp_peer qp_peer(const struct qp *qp);
struct qp_view qp_view(const struct qp *qp);
enum cq_arming cq_arming(const struct cq *cq);
/* How many requests an idle QP has carried out since its last signalled one, up to 1024. */
uint32_t qp_unsignalled(const struct qp *qp);

/* The adapter reads a ring's index only when it needs to, so this may be more than it knows of. */
static inline uint32_t ring_outstanding(const struct ring *ring)
{
	return MIN(ring_read_host_index(ring) - ring->index, qprnic_ring_depth(ring->shape));
}

#endif
