/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The one connection of this process, and the completions that it owes. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <infiniband/verbs.h>

#include "plan.h"

/* How the process of a connection ends. Any other status is a wrong result. */
enum outcome {
	FINISHED = 0,
	NOT_CONNECTED = 10,
	NO_ANSWER,
	LOST,
};

/* For a verb that a fault may fail. That ends the connection, and is no wrong result. */
#define NEED(condition) ((condition) ? (void)0 : connection_lose(#condition))

/* The client proposes these, and the server strikes the features that it lacks. */
struct terms {
	uint64_t seed;
	uint32_t features;
};

/* What a completion must say. */
struct promise {
	enum ibv_wc_opcode opcode;
	unsigned int flags;
	uint32_t length;    /* of a receive or a read */
	uint32_t immediate; /* or the key that was invalidated */
};

/* With no @server it listens. Either way a receive into @inbox is posted before the peer can send. */
struct ibv_qp *connection_open(const char *server, struct terms *terms, int patience_ms,
			       void *inbox, uint32_t inbox_size);
/* From now on the peer may hang up. */
void connection_finish(void);
__attribute__((noreturn)) void connection_lose(const char *cause);
/* Returns only if the connection still works. */
void connection_confirm(void);

/* Returns the wr_id for the next request of the send queue. */
uint64_t connection_promise(bool signaled, struct promise promise);
void connection_post(struct ibv_send_wr *wr, struct promise promise);
/* These return a number for connection_await(). */
uint64_t connection_receive(struct ibv_sge *sges, int count, struct promise promise);
uint64_t connection_receive_into_inbox(void);
/* Until that receive, those before it, and every signaled request have completed. */
void connection_await(uint64_t receive);

#endif
