// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "connect.h"

#include <netdb.h>

enum {
	READS_IN_FLIGHT = 4,
	RETRIES = 7,
};

struct rdma_event_channel *channel_new(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	CHECK(channel);
	return channel;
}

struct cm_event expect_cm_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct cm_event copy;

	if (!readable_within(channel->fd, TIMEOUT_MS))
		FAIL("waited in vain for %s", rdma_event_str(type));
	CHECK_EQUAL(rdma_get_cm_event(channel, &event), 0);
	if (event->event != type)
		FAIL("expected %s, got %s with status %d", rdma_event_str(type),
		     rdma_event_str(event->event), event->status);
	copy = (struct cm_event){
		event->id, event->status, event->param.conn.private_data_len, {}
	};
	if (copy.length)
		memcpy(copy.data, event->param.conn.private_data, copy.length);
	rdma_ack_cm_event(event);
	return copy;
}

static struct sockaddr_storage endpoint(const char *address, uint16_t port)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
	struct sockaddr_storage result = {};
	struct addrinfo *found;
	char service[8];

	snprintf(service, sizeof(service), "%u", port);
	CHECK_EQUAL(getaddrinfo(address, service, &hints, &found), 0);
	memcpy(&result, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return result;
}

struct rdma_cm_id *listener_new(const char *address, int backlog)
{
	struct sockaddr_storage local = endpoint(address, 0);
	struct rdma_cm_id *id;

	CHECK_EQUAL(rdma_create_id(channel_new(), &id, NULL, RDMA_PS_TCP), 0);
	CHECK_EQUAL(rdma_bind_addr(id, (struct sockaddr *)&local), 0);
	CHECK_EQUAL(rdma_listen(id, backlog), 0);
	return id;
}

uint16_t port_of(struct rdma_cm_id *listener)
{
	return be16toh(rdma_get_src_port(listener));
}

struct rdma_cm_id *resolve(struct rdma_event_channel *channel, const char *address, uint16_t port)
{
	struct sockaddr_storage remote = endpoint(address, port);
	struct rdma_cm_id *id;

	CHECK_EQUAL(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
	CHECK_EQUAL(rdma_resolve_addr(id, NULL, (struct sockaddr *)&remote, TIMEOUT_MS), 0);
	expect_cm_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_EQUAL(rdma_resolve_route(id, TIMEOUT_MS), 0);
	expect_cm_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

void id_free(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	CHECK_EQUAL(rdma_destroy_id(id), 0);
	rdma_destroy_event_channel(channel);
}

void attach(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	int mask;

	CHECK_EQUAL(rdma_init_qp_attr(id, &attr, &mask), 0);
	CHECK_EQUAL(ibv_modify_qp(qp, &attr, mask), 0);
	id->qp = qp;
}

struct rdma_conn_param *parameters(const void *private_data, uint8_t length)
{
	static struct rdma_conn_param param = {
		.responder_resources = READS_IN_FLIGHT,
		.initiator_depth = READS_IN_FLIGHT,
		.retry_count = RETRIES,
	};

	param.private_data = private_data;
	param.private_data_len = length;
	return &param;
}

void start_connect(struct end *end, const char *address, uint16_t port,
		   struct rdma_conn_param *param)
{
	end->id = resolve(channel_new(), address, port);
	attach(end->id, end->qp);
	CHECK_EQUAL(rdma_connect(end->id, param), 0);
}

struct cm_event take_request(struct rdma_cm_id *listener)
{
	struct cm_event event = expect_cm_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);

	CHECK_EQUAL(rdma_migrate_id(event.id, channel_new()), 0);
	return event;
}

void accept_request(struct end *end, struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	end->id = id;
	attach(id, end->qp);
	CHECK_EQUAL(rdma_accept(id, param), 0);
}

void pair_connect_through(struct pair *pair, struct rdma_cm_id *listener)
{
	start_connect(&pair->active, lab_variable("QPRNIC_ADDR"), port_of(listener),
		      parameters(NULL, 0));
	accept_request(&pair->passive, take_request(listener).id, parameters(NULL, 0));
	expect_cm_event(pair->active.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_cm_event(pair->passive.id->channel, RDMA_CM_EVENT_ESTABLISHED);
}

void pair_connect(struct pair *pair)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);

	pair_connect_through(pair, listener);
	id_free(listener);
}

struct pair pair_new(struct shape shape)
{
	struct pair pair = { end_new(shape), end_new(shape) };

	pair_connect(&pair);
	return pair;
}

void pair_hang_up(struct pair *pair)
{
	id_free(pair->active.id);
	id_free(pair->passive.id);
}

void pair_free(struct pair *pair)
{
	pair_hang_up(pair);
	end_free(&pair->active);
	end_free(&pair->passive);
}

void expect_working(struct pair *pair)
{
	post_receive(pair->passive.qp, 0, NOWHERE);
	post(pair->active.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
	expect_completion(pair->passive.recv_cq, 0, IBV_WC_SUCCESS);
}
