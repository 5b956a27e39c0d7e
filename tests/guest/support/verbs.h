/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The device, buffers, queues and their events. Whatever goes wrong fails the program. */
#ifndef VERBS_H
#define VERBS_H

#include <rdma/rdma_cma.h>

#include "check.h"

enum {
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		     IBV_ACCESS_REMOTE_ATOMIC,
	/* What a new buffer holds, and what fill_random() never writes. */
	UNTOUCHED = 0,
	/* A length that takes several packets at any MTU. */
	MANY_PACKETS = 40000,
};

/* These belong to $QPRNIC_DEV, and are opened before main(). */
extern struct ibv_context *device;
extern struct ibv_pd *pd;

static inline bool on_roce(void)
{
	return device->device->transport_type == IBV_TRANSPORT_IB;
}

struct buffer {
	uint8_t *bytes;
	size_t size;
	struct ibv_mr *mr;
};

struct buffer buffer_new(size_t size);
struct buffer buffer_random(size_t size);
void buffer_free(struct buffer *buffer);
struct ibv_sge piece(const struct buffer *buffer, size_t offset, uint32_t length);
void fill_random(uint8_t *bytes, size_t size);
bool untouched(const uint8_t *bytes, size_t size);

/* The attributes of a new QP. A zero stands for the default. */
struct shape {
	uint32_t depth;
	uint32_t cq_depth;
	uint32_t sges;
	uint32_t inline_bytes;
	uint32_t vector;
	struct ibv_srq *srq;
};

/* A QP with two CQs, each on a channel of its own. connect.h sets @id. */
struct end {
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct rdma_cm_id *id;
};

struct ibv_cq *cq_new(uint32_t depth, uint32_t vector);
void cq_free(struct ibv_cq *cq);
struct ibv_qp *qp_new(struct ibv_cq *cq, struct ibv_qp_cap cap);
struct end end_new(struct shape shape);
void end_free(struct end *end);
void move_qp(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state qp_state(struct ibv_qp *qp);

/* A signalled request. Only RDMA operations use @remote. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *local, struct ibv_sge remote);
int try_post(struct ibv_qp *qp, struct ibv_send_wr wr);
void post(struct ibv_qp *qp, uint64_t id, enum ibv_wr_opcode opcode, struct ibv_sge local,
	  struct ibv_sge remote);
int try_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge *sges, int count);
void post_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge sge);

/* No memory at all: for an empty message, or as the @remote of a send. */
#define NOWHERE ((struct ibv_sge){})

struct ibv_wc next_completion(struct ibv_cq *cq);
struct ibv_wc expect_completion(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void expect_empty(struct ibv_cq *cq);
void expect_cq_event(struct ibv_cq *cq);
void expect_no_cq_event(struct ibv_cq *cq);
/* @object is the QP, CQ or SRQ. */
void expect_async_event(enum ibv_event_type type, const void *object);
void expect_no_async_event(void);

#endif
