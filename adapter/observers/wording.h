/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* How each kind of fact becomes a reason, an entry of the journal, or both. */
#ifndef QPRNIC_OBSERVERS_WORDING_H
#define QPRNIC_OBSERVERS_WORDING_H

#include "observers/qps.h"
#include "observers/records.h"
#include "roce/transport.h"

/*
 * The templates may hold {port}, {qp}, {type} of the QP, {peer} of a RoCE QP, {sender} of the
 * frame, {local} or {remote} end of an iWARP connection, and the values as {0}, {0:x}, {0:size},
 * {0:rate}, {0:state} or {0:access}.
 */
struct wording {
	/* A template or a function makes the reason. With neither, the given one is kept. */
	enum qprnic_reason number;
	const char *sentence;
	struct reason (*explain)(const struct facts *facts);
	/* Then a function gets it, or the journal does, with a template of what happened. */
	const char *what;
	void (*record)(const struct facts *facts);
};

/* Starts a row, whose sentence follows. */
#define REASON(name) .number = QPRNIC_REASON_##name

/* Each kind has a row in one of these. */
extern const struct wording qp_wordings[FACT_KINDS];
extern const struct wording key_wordings[FACT_KINDS];
extern const struct wording card_wordings[FACT_KINDS];
extern const struct wording drop_wordings[FACT_KINDS];
extern const struct wording congestion_wordings[FACT_KINDS];
extern const struct wording roce_wordings[FACT_KINDS];
extern const struct wording iwarp_wordings[FACT_KINDS];

static inline struct nic *facts_nic(const struct facts *facts)
{
	return container_of(facts->port, struct nic, port);
}

/* A receive that is missing this long is no race, and gets an entry though nothing has failed. */
#define RECEIVE_OVERDUE (1 * SECONDS)

/* As "LOCAL_WRITE|REMOTE_READ", in the words of the verbs. */
struct short_text access_text(uint32_t access);
/* As "guest1 QP 19 (server, pid 7)", or "QP 19 at 10.0.0.1" if it is none of this process's. */
struct short_text peer_text(const struct roce_qp *roce);
/* As "10.0.0.1 port 7471". */
struct short_text endpoint_text(const struct qprnic_endpoint *endpoint);

/* The iWARP connection that the facts name, or else that of their QP. */
static inline struct connection *facts_connection(const struct facts *facts)
{
	return facts->connection ?: facts->qp->transport;
}

/* The adapter at that next hop, if the route ends there. The next hop may be only a router. */
const struct nic *roce_nic_at(struct nic *from, const uint8_t *next_hop, const struct route *route);

/* None unless the QP is connected to one of this process that has gone or failed. */
struct reason roce_peer_gone(const struct qp *qp);
struct qp_peer roce_qp_peer(const struct qp *qp);
struct qp_peer iwarp_qp_peer(const struct qp *qp);
void roce_view_qp(const struct qp *qp, struct qp_view *view);
void iwarp_view_qp(const struct qp *qp, struct qp_view *view);

#endif
