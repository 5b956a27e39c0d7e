/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What the benchmark's programs share. Each prints a JSON object, or ends at its first error. */
#ifndef QPRNIC_BENCH_LINK_H
#define QPRNIC_BENCH_LINK_H

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (1024.0 * 1024.0)
#define NEED(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

/* What the server tells each client. */
struct window {
	uint64_t addr;
	uint32_t rkey;
};

/* One end of any number of connections, which all use the same buffer. */
struct side {
	struct rdma_event_channel *channel;
	struct rdma_addrinfo *address;
	struct ibv_context *device;
	struct ibv_pd *pd;
	struct ibv_mr *buffer;
	struct window remote;
};

double seconds_now(void);
unsigned long parse_count(const char *text);
/* Lets the benchmark see what was printed, and waits until it says to go on. */
void await_line(void);
/* Aligned to a page, and written to, so that each page is one of its own. */
void *touched_pages(size_t size);

void side_listen(struct side *side, const char *address, size_t buffer_size);
void side_open(struct side *side, const char *address, size_t buffer_size);
struct ibv_cq *side_cq(const struct side *side, int entries, struct ibv_comp_channel *events);
struct ibv_qp_init_attr qp_shape(struct ibv_cq *cq, uint32_t depth);
/* The QP has the side as its context. */
struct ibv_qp *side_connect(struct side *side, struct ibv_cq *cq, uint32_t depth);

/* A signalled read or write between the starts of the two buffers. */
void post(const struct side *side, struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t length,
	  uint64_t id);
/* Takes at most @most completions, which must be good. */
int take(struct ibv_cq *cq, struct ibv_wc *completions, int most);

#endif
