// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/inetdevice.h>
#include <linux/random.h>

#include "loopback.h"

#define RESOLVE_MS	10000

static void note(unsigned long *events, unsigned int type)
{
	/* What the handler stored is there for whoever sees the bit. */
	smp_mb__before_atomic();
	set_bit(type, events);
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		end->id = id;
	note(&end->cm_events, event->event);
	return 0;
}

static void async_event(struct ib_event *event, void *context)
{
	struct end *end = context;

	note(&end->async_events, event->event);
}

static void close_end(struct end *end)
{
	if (end->id && end->id->qp)
		rdma_destroy_qp(end->id);
	if (end->id)
		rdma_destroy_id(end->id);
	if (end->mr)
		ib_dereg_mr(end->mr);
	if (end->srq)
		ib_destroy_srq(end->srq);
	if (end->cq)
		ib_free_cq(end->cq);
	if (end->buffer)
		dma_free_coherent(end->loopback->card->ibdev->dma_device, BUFFER_SIZE, end->buffer,
				  end->bus);
}

static void close_all(void *data)
{
	struct loopback *loopback = data;

	if (loopback->listener)
		rdma_destroy_id(loopback->listener);
	close_end(&loopback->client);
	close_end(&loopback->server);
}

static void *made(struct kunit *test, void *object)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	return object;
}

static void setup_end(struct end *end, enum server_receives receives)
{
	struct ib_srq_init_attr srq = {
		.event_handler = async_event,
		.srq_context = end,
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
	};
	struct ib_qp_init_attr qp = {
		.event_handler = async_event,
		.qp_context = end,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 2, 2, QPRNIC_MAX_INLINE },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct kunit *test = end->loopback->test;
	struct ib_pd *pd = end->loopback->card->pd;

	end->buffer = made(test, dma_alloc_coherent(pd->device->dma_device, BUFFER_SIZE, &end->bus,
						    GFP_KERNEL));
	get_random_bytes(end->buffer, BUFFER_SIZE);
	end->cq = made(test, ib_alloc_cq(pd->device, end, 2 * QUEUE_DEPTH, 0, IB_POLL_SOFTIRQ));
	end->mr = made(test, ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, BUFFER_SIZE / PAGE_SIZE));
	if (receives == FROM_SRQ)
		end->srq = made(test, ib_create_srq(pd, &srq));
	qp.send_cq = end->cq;
	qp.recv_cq = end->cq;
	qp.srq = end->srq;
	KUNIT_ASSERT_EQ(test, rdma_create_qp(end->id, pd, &qp), 0);
}

static void await(struct end *end, enum rdma_cm_event_type type)
{
	ASSERT_EVENTUALLY(end->loopback->test, test_bit_acquire(type, &end->cm_events));
}

static struct rdma_cm_id *new_id(struct end *end)
{
	return made(end->loopback->test,
		    rdma_create_id(&init_net, cm_event, end, RDMA_PS_TCP, IB_QPT_RC));
}

static struct sockaddr *start_listening(struct loopback *loopback)
{
	struct net_device *netdev = to_qprnic(loopback->card->ibdev)->netdev;
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct kunit *test = loopback->test;

	ASSERT_EVENTUALLY(test, netif_carrier_ok(netdev));
	address.sin_addr.s_addr = inet_select_addr(netdev, 0, RT_SCOPE_UNIVERSE);
	KUNIT_ASSERT_TRUE_MSG(test, address.sin_addr.s_addr != 0, "%s has no IPv4 address",
			      netdev->name);
	loopback->listener = new_id(&loopback->server);
	KUNIT_ASSERT_EQ(test, rdma_bind_addr(loopback->listener, (struct sockaddr *)&address), 0);
	KUNIT_ASSERT_EQ(test, rdma_listen(loopback->listener, 1), 0);
	return (struct sockaddr *)&loopback->listener->route.addr.src_addr;
}

struct loopback *loopback_open(struct kunit *test, enum server_receives receives)
{
	struct rdma_conn_param terms = {
		.responder_resources = 4,
		.initiator_depth = 4,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct loopback *loopback = made(test, kunit_kzalloc(test, sizeof(*loopback), GFP_KERNEL));
	struct end *client = &loopback->client, *server = &loopback->server;
	struct sockaddr *address;
	int err;

	loopback->test = test;
	loopback->card = card_get(test);
	client->loopback = loopback;
	server->loopback = loopback;
	defer(test, close_all, loopback);

	address = start_listening(loopback);
	client->id = new_id(client);
	KUNIT_ASSERT_EQ(test, rdma_resolve_addr(client->id, NULL, address, RESOLVE_MS), 0);
	await(client, RDMA_CM_EVENT_ADDR_RESOLVED);
	KUNIT_ASSERT_PTR_EQ(test, client->id->device, loopback->card->ibdev);
	KUNIT_ASSERT_EQ(test, rdma_resolve_route(client->id, RESOLVE_MS), 0);
	await(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	setup_end(client, FROM_RQ);
	KUNIT_ASSERT_EQ(test, rdma_connect(client->id, &terms), 0);

	await(server, RDMA_CM_EVENT_CONNECT_REQUEST);
	setup_end(server, receives);
	rdma_lock_handler(server->id);
	err = rdma_accept(server->id, &terms);
	rdma_unlock_handler(server->id);
	KUNIT_ASSERT_EQ(test, err, 0);
	await(server, RDMA_CM_EVENT_ESTABLISHED);
	await(client, RDMA_CM_EVENT_ESTABLISHED);
	return loopback;
}

void loopback_close(struct loopback *loopback)
{
	kunit_release_action(loopback->test, close_all, loopback);
	card_put(loopback->test, loopback->card);
}

struct ib_sge buffer_sge(const struct end *end, u32 offset, u32 length)
{
	const struct ib_pd *pd = end->loopback->card->pd;

	return (struct ib_sge){ end->bus + offset, length, pd->local_dma_lkey };
}

static void request_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, cqe);

	request->wc = *wc;
	atomic_inc(&request->completions);
	complete_all(&request->done);
}

static struct request *new_request(struct loopback *loopback)
{
	struct request *request;

	KUNIT_ASSERT_LT(loopback->test, loopback->request_count, MAX_REQUESTS);
	request = &loopback->requests[loopback->request_count++];
	request->cqe.done = request_done;
	init_completion(&request->done);
	return request;
}

struct request *post(struct end *end, struct ib_send_wr *wr)
{
	struct request *request = new_request(end->loopback);

	wr->wr_cqe = &request->cqe;
	wr->send_flags |= IB_SEND_SIGNALED;
	KUNIT_ASSERT_EQ(end->loopback->test, ib_post_send(end->id->qp, wr, NULL), 0);
	return request;
}

struct request *post_send(struct end *end, struct ib_sge sge)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	return post(end, &wr);
}

struct request *post_rdma(struct end *end, enum ib_wr_opcode opcode, struct ib_sge sge,
			  u64 remote_addr, u32 rkey)
{
	struct ib_rdma_wr rdma = {
		.wr = { .opcode = opcode, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = remote_addr,
		.rkey = rkey,
	};

	return post(end, &rdma.wr);
}

struct request *post_receive(struct end *end, struct ib_sge sge)
{
	struct request *request = new_request(end->loopback);
	struct ib_recv_wr wr = { .wr_cqe = &request->cqe, .sg_list = &sge, .num_sge = 1 };
	int err = end->srq ? ib_post_srq_recv(end->srq, &wr, NULL) :
			     ib_post_recv(end->id->qp, &wr, NULL);

	KUNIT_ASSERT_EQ(end->loopback->test, err, 0);
	return request;
}

enum ib_wc_status status_of(struct kunit *test, struct request *request)
{
	KUNIT_ASSERT_TRUE_MSG(test, wait_for_completion_timeout(&request->done, WAIT_TIMEOUT),
			      "a request did not complete");
	KUNIT_EXPECT_EQ(test, atomic_read(&request->completions), 1);
	return request->wc.status;
}
