/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * One end of a connection. It lives from CONNECT, or from the peer's request,
 * until the driver releases it, however early it closes.
 */
#ifndef QPRNIC_IWARP_CONNECTION_H
#define QPRNIC_IWARP_CONNECTION_H

#include "iwarp/listener.h"
#include "iwarp/rdmap.h"
#include "tcp/flow.h"

#define CONNECT_TIMEOUT (20 * SECONDS)

enum connection_state {
	CONNECTION_ARRIVING, /* TCP is up, and the driver knows nothing of it yet */
	CONNECTION_CONNECTING,
	CONNECTION_REQUESTED,
	CONNECTION_ESTABLISHED,
	CONNECTION_CLOSED,
};

/* The lower-layer protocol: a hand-over, or MPA. */
struct llp_ops {
	/* The driver has accepted the request. */
	void (*accept)(struct connection *connection);
	/* Runs just before this end closes. */
	void (*close)(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason);
};

struct connection {
	struct nic *nic;
	const struct llp_ops *llp;
	struct connection *peer; /* of a hand-over, until MPA has replaced it */
	struct stream *stream;	 /* of MPA: one block of memory, freed just after the close */
	struct qp *qp;
	enum connection_state state;
	bool initiator;
	bool stalled;	/* a fault keeps the request from the driver until the deadline */
	bool unclaimed; /* it closed before the driver knew of it, so it releases itself */
	uint32_t number;
	struct tcp_route route;
	struct qprnic_conn_param conn_param; /* our own */
	struct timer deadline;		     /* for connecting, and for closing */
	struct event_source events;
	struct qprnic_connection_event details;

	struct listener *listener; /* while the request is unanswered and the listener lives */
	LIST_ENTRY(connection) unanswered;

	struct rdmap rdmap;
};

struct iwarp {
	struct listeners listeners;
	struct table connections;
	uint32_t last_number;
	struct tcp_host tcp;
};

static inline struct iwarp *nic_iwarp(const struct nic *nic)
{
	return nic->protocol_state;
}

static inline struct connection *connection_of(struct rdmap *rdmap)
{
	return container_of(rdmap, struct connection, rdmap);
}

#define connection_observe(connection_, ...)                                  \
	nic_observe((connection_)->nic, __VA_ARGS__, .qp = (connection_)->qp, \
		    .connection = (connection_))

static inline bool connection_links_up(const struct connection *one, const struct connection *other)
{
	return one->nic->port.up && other->nic->port.up;
}

/* The iWARP adapter of this process that is the next hop, or NULL. It may be only a router. */
struct nic *connection_next_hop(const struct connection *connection);
/* That adapter's listener for the remote address, or NULL. */
struct listener *connection_local_listener(const struct connection *connection);

/* For the driver's commands. */
struct connection *connection_find(struct nic *nic, uint32_t number);
/* Makes the connection, which the caller then gives a lower layer. */
enum qprnic_cmd_status connection_begin(struct nic *nic, const struct qprnic_cmd_connect *request,
					struct connection **made, struct reason *reason);
enum qprnic_cmd_status connection_accept(struct connection *connection,
					 const struct qprnic_cmd_connect *request,
					 struct reason *reason);
enum qprnic_cmd_status connection_reject(struct connection *connection,
					 const struct qprnic_conn_param *conn_param);
/* The connection closes once its QP has sent all that is posted. */
void connection_drain(struct connection *connection);
/* Each end's QP fails for that reason, unless its engine has a failure of its own. */
void connection_close(struct connection *connection, enum qprnic_close_reason how,
		      struct reason reason);
/* The same, with the reason that the observers give for a fact about this connection. */
void connection_close_for(struct connection *connection, enum qprnic_close_reason how,
			  enum fact why);
/* Its QP has failed, was reset or is being destroyed. */
void connection_abandon(struct connection *connection);
void connection_release(struct connection *connection);
/* The listener is going. The driver has a little longer to answer what it has been told of. */
void connection_orphan(struct connection *connection);

/* For the lower layers. A new connection is arriving, and frees itself if it closes as such. */
struct connection *connection_new(struct nic *nic, const struct tcp_route *route);
/* These two need the peer's parameters in the details, and tell the driver. */
void connection_offer(struct connection *connection, struct listener *listener);
void connection_establish(struct connection *connection, const struct stream_ops *stream,
			  uint32_t max_segment);
/* The close operation of either stream. */
void connection_close_stream(struct rdmap *rdmap, enum qprnic_close_reason how,
			     struct reason reason);

/* handover.c: says false, having done nothing, if the connection needs frames. */
bool handover_connect(struct connection *active);

/* iwarp.c */
extern const struct protocol iwarp_protocol;

#endif
