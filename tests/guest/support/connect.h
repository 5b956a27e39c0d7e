/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Connections, all made through librdmacm. */
#ifndef CONNECT_H
#define CONNECT_H

#include "verbs.h"

/* A CM event, copied so that it needs no acknowledgement. */
struct cm_event {
	struct rdma_cm_id *id;
	int status;
	uint8_t length;
	uint8_t data[UINT8_MAX];
};

/* Both ends of a connection from this guest to itself. */
struct pair {
	struct end active;
	struct end passive;
};

struct rdma_event_channel *channel_new(void);
struct cm_event expect_cm_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type);

/* Listens on a free port, with an event channel of its own. */
struct rdma_cm_id *listener_new(const char *address, int backlog);
uint16_t port_of(struct rdma_cm_id *listener);
/* An id that is ready to connect. */
struct rdma_cm_id *resolve(struct rdma_event_channel *channel, const char *address, uint16_t port);
/* Destroys the id and its channel. */
void id_free(struct rdma_cm_id *id);

/* Has librdmacm drive the QP, which unlike one from rdma_create_qp() can outlive the id. */
void attach(struct rdma_cm_id *id, struct ibv_qp *qp);
struct rdma_conn_param *parameters(const void *private_data, uint8_t length);
void start_connect(struct end *end, const char *address, uint16_t port,
		   struct rdma_conn_param *param);
/* The id of the event is moved to a channel of its own. */
struct cm_event take_request(struct rdma_cm_id *listener);
void accept_request(struct end *end, struct rdma_cm_id *id, struct rdma_conn_param *param);

void pair_connect_through(struct pair *pair, struct rdma_cm_id *listener);
void pair_connect(struct pair *pair);
struct pair pair_new(struct shape shape);
/* Destroys only the pair's CM ids. */
void pair_hang_up(struct pair *pair);
void pair_free(struct pair *pair);
/* Checks that an empty message from the active end arrives. */
void expect_working(struct pair *pair);

#endif
