/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* An rdma_cm connection from the card to its own address. Nothing here knows the protocol. */
#ifndef QPRNIC_KUNIT_LOOPBACK_H
#define QPRNIC_KUNIT_LOOPBACK_H

#include <rdma/rdma_cm.h>

#include "card.h"

#define BUFFER_SIZE	(8 * PAGE_SIZE)
#define QUEUE_DEPTH	16
#define MAX_REQUESTS	64

/* One work request, and its completion once that has come. */
struct request {
	struct ib_cqe cqe;
	struct completion done;
	struct ib_wc wc;
	atomic_t completions;
};

struct end {
	struct loopback *loopback;
	struct rdma_cm_id *id;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_mr *mr;	/* for fast registration */
	u8 *buffer;		/* random bytes at first */
	dma_addr_t bus;
	unsigned long cm_events;	/* a bit for each type that has come */
	unsigned long async_events;
};

struct loopback {
	struct kunit *test;
	struct card *card;
	struct rdma_cm_id *listener;
	struct end client;
	struct end server;
	struct request requests[MAX_REQUESTS];
	unsigned int request_count;
};

enum server_receives {
	FROM_RQ,
	FROM_SRQ,
};

/* It lasts until loopback_close() or the end of the test. */
struct loopback *loopback_open(struct kunit *test, enum server_receives receives);
/* Gives the card back too. */
void loopback_close(struct loopback *loopback);

/* A part of the end's buffer, through the DMA MR. */
struct ib_sge buffer_sge(const struct end *end, u32 offset, u32 length);

/* Each is signalled. */
struct request *post(struct end *end, struct ib_send_wr *wr);
struct request *post_send(struct end *end, struct ib_sge sge);
struct request *post_rdma(struct end *end, enum ib_wr_opcode opcode, struct ib_sge sge,
			  u64 remote_addr, u32 rkey);
struct request *post_receive(struct end *end, struct ib_sge sge);

/* Waits for the request's completion. */
enum ib_wc_status status_of(struct kunit *test, struct request *request);

#define ASSERT_COMPLETES(test, request, status) \
	do { \
		struct kunit *running = (test); \
		KUNIT_ASSERT_EQ(running, (int)status_of(running, request), status); \
	} while (0)

#endif
