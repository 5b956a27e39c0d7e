/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where a trace attaches. While none is being recorded, each place tests a pointer, no more. */
#ifndef QPRNIC_BASE_TRACE_H
#define QPRNIC_BASE_TRACE_H

#include <stdint.h>

struct arrival;
struct qp;
struct send_request;
struct switch_port;

/* The comments say what an event's value is. */
enum trace_kind {
	/* Of a QP. */
	TRACE_REQUEST,	  /* its wr_id */
	TRACE_ARRIVAL,	  /* none */
	TRACE_STATE,	  /* the new state */
	TRACE_RETRY,	  /* the PSN to which the requester goes back */
	TRACE_RESENT,	  /* the number of TCP segments */
	TRACE_RNR_WAIT,	  /* the nanoseconds for which the requester will wait */
	TRACE_NO_RECEIVE, /* none */
	TRACE_PAGE_FAULT, /* the nanoseconds that it has taken */
	TRACE_RATE_LIMIT, /* bits a second, or zero for none */

	/* Of a port. */
	TRACE_INTERRUPT, /* the vector */
	TRACE_QUEUE,	 /* the bytes in its egress queue */
	TRACE_PAUSE,	 /* the index of the port whose queue pauses it */
	TRACE_RESUME,	 /* the same */
	TRACE_LINK,	 /* whether it is up. A card that stops does not report this */

	/* The observers know of these without a hook. */
	TRACE_COMMAND,	  /* its opcode */
	TRACE_CM_MESSAGE, /* its attribute */
	TRACE_REASON,	  /* its number */
};

struct trace_hooks {
	void (*request_starts)(struct qp *qp, const struct send_request *request);
	/* The oldest WQE is about to complete. */
	void (*request_ends)(struct qp *qp, uint8_t status);
	/*
	 * The end of a peer's request has been carried out. @sequence is its last PSN or, on iWARP,
	 * the number of requests before it. @datagram is NULL except on UD.
	 */
	void (*arrival)(struct qp *qp, uint32_t sequence, const struct arrival *datagram);
	void (*qp_event)(struct qp *qp, enum trace_kind kind, uint64_t value);
	void (*port_event)(struct switch_port *port, enum trace_kind kind, uint64_t value);
	/* A frame of @sender has come to the port's egress queue while that is congested. */
	void (*congestion)(struct switch_port *port, struct switch_port *sender, uint32_t bytes);
};

extern const struct trace_hooks *trace_hooks;

#define tell_trace(hook, ...) \
	(__builtin_expect(trace_hooks != NULL, 0) ? trace_hooks->hook(__VA_ARGS__) : (void)0)

#endif
