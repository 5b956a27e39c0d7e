/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A client's trace: it is recorded until the client sends anything, and then sent to it. */
#ifndef QPRNIC_CONTROL_TRACING_H
#define QPRNIC_CONTROL_TRACING_H

#include <json-c/json_object.h>

#include "control/ports.h"
#include "observers/trace.h"

struct tracing {
	struct trace *trace;		 /* NULL if the client has none */
	struct iovec parts[TRACE_PARTS]; /* what is left to send, once it has stopped */
};

/* Returns the answer, which has the names that the record's numbers stand for, or a refusal. */
json_object *tracing_start(struct tracing *tracing, struct ports ports, uint64_t events);
/* One bounded send that does not wait. Returns what send() did, or zero once all is sent. */
ssize_t tracing_send(struct tracing *tracing, int fd);

static inline bool tracing_records(const struct tracing *tracing)
{
	return tracing->trace && tracing->trace == recording;
}

#endif
