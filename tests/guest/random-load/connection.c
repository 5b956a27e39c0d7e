// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "connection.h"

#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "memory.h"

enum {
	PORT = 7181,
	DEPTH = 2 * MAX_REQUESTS,
	READS_IN_FLIGHT = 4,
	RETRIES = 7,
	/* 67 ms, so that a peer that has gone is noticed in half a second. */
	ACK_TIMEOUT = 14,
	/* 0.64 ms */
	RNR_TIMER = 12,
	PROBE_MS = 250,
	/* Longer than the 120 s for which iWARP bears a peer that acknowledges nothing. */
	STUCK_MS = 150000,
	/* This bit marks the wr_id of a receive. */
	RECEIVE = 1 << 30,
};

/* Completions come in the order of their requests, which are numbered from 0. */
static struct ledger {
	uint64_t posted, completed;
	struct promise promises[DEPTH];
} sends, receives;

static struct rdma_event_channel *channel;
static struct rdma_cm_id *id;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static struct ibv_sge inbox_sge;
static enum outcome outcome_of_loss = NOT_CONNECTED;

void connection_lose(const char *cause)
{
	if (outcome_of_loss == LOST)
		fprintf(stderr, "lost: %s\n", cause);
	/* After this the card must leave the memory alone. */
	if (id && id->qp)
		rdma_destroy_qp(id);
	memory_check_unfinished();
	exit(outcome_of_loss);
}

void connection_finish(void)
{
	outcome_of_loss = FINISHED;
}

static uint32_t advertised(struct ibv_context *device)
{
	const uint32_t paged = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
			       IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
			       IBV_ODP_SUPPORT_SRQ_RECV;
	uint32_t lacking = 0;
	struct ibv_device_attr_ex attr;

	NEED(!ibv_query_device_ex(device, NULL, &attr));
	if (device->device->transport_type == IBV_TRANSPORT_IWARP)
		lacking |= BIT(WRITE_IMM) | BIT(SEND_IMM);
	if (attr.orig_attr.atomic_cap == IBV_ATOMIC_NONE)
		lacking |= BIT(FETCH_ADD) | BIT(COMPARE_SWAP);
	if (!(attr.device_cap_flags_ex & IB_UVERBS_DEVICE_ATOMIC_WRITE))
		lacking |= BIT(ATOMIC_WRITE);
	if (!(attr.device_cap_flags_ex & IB_UVERBS_DEVICE_FLUSH_GLOBAL))
		lacking |= BIT(FLUSH);
	if (~attr.odp_caps.per_transport_caps.rc_odp_caps & paged)
		lacking |= BIT(ON_DEMAND) | BIT(IMPLICIT);
	if (!(attr.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT))
		lacking |= BIT(IMPLICIT);
	if (!attr.max_dm_size)
		lacking |= BIT(DEVICE_MEMORY);
	return ~lacking;
}

static void create_qp(const struct terms *terms, void *inbox, uint32_t inbox_size)
{
	struct ibv_srq_init_attr srq_attr = { .attr = { DEPTH, MAX_PIECES, 0 } };
	struct ibv_qp_init_attr_ex attr = {
		.cap = { DEPTH, DEPTH, MAX_PIECES, MAX_PIECES, MAX_INLINE },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = id->pd,
	};
	struct ibv_comp_channel *events = ibv_create_comp_channel(id->verbs);
	uint8_t timeout = ACK_TIMEOUT;
	struct ibv_mr *mr;

	NEED(events);
	NEED(cq = ibv_create_cq(id->verbs, 2 * DEPTH, NULL, events, 0));
	NEED(!ibv_req_notify_cq(cq, 0));
	if (terms->features & BIT(SRQ))
		NEED(srq = ibv_create_srq(id->pd, &srq_attr));
	attr.send_cq = attr.recv_cq = cq;
	attr.srq = srq;
	if (terms->features & BIT(ATOMIC_WRITE))
		attr.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_WRITE;
	if (terms->features & BIT(FLUSH))
		attr.send_ops_flags |= IBV_QP_EX_WITH_FLUSH;
	NEED(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	NEED(!rdma_create_qp_ex(id, &attr));
	NEED(mr = ibv_reg_mr(id->pd, inbox, inbox_size, IBV_ACCESS_LOCAL_WRITE));
	inbox_sge = (struct ibv_sge){ (uintptr_t)inbox, inbox_size, mr->lkey };
	connection_receive_into_inbox();
}

/* Returns the event's ID, and stores its private data in @terms. */
static struct rdma_cm_id *await_event(enum rdma_cm_event_type type, int patience_ms,
				      struct terms *terms)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *concerned;

	if (!readable_within(channel->fd, patience_ms))
		exit(NO_ANSWER);
	NEED(!rdma_get_cm_event(channel, &event) && event->event == type);
	if (terms) {
		CHECK(event->param.conn.private_data_len >= sizeof(*terms));
		memcpy(terms, event->param.conn.private_data, sizeof(*terms));
	}
	concerned = event->id;
	rdma_ack_cm_event(event);
	return concerned;
}

static void take_request(struct sockaddr_in *address, struct terms *terms)
{
	struct rdma_cm_id *listener = id;

	NEED(!rdma_bind_addr(listener, (struct sockaddr *)address) && !rdma_listen(listener, 1));
	id = await_event(RDMA_CM_EVENT_CONNECT_REQUEST, -1, terms);
	NEED(!rdma_destroy_id(listener));
}

static void resolve(struct sockaddr_in *address, const char *server, int patience_ms)
{
	CHECK_EQUAL(inet_pton(AF_INET, server, &address->sin_addr), 1);
	NEED(!rdma_resolve_addr(id, NULL, (struct sockaddr *)address, PROBE_MS));
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED, patience_ms, NULL);
	NEED(!rdma_resolve_route(id, patience_ms));
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED, patience_ms, NULL);
}

struct ibv_qp *connection_open(const char *server, struct terms *terms, int patience_ms,
			       void *inbox, uint32_t inbox_size)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	struct rdma_conn_param param = {
		.private_data = terms,
		.private_data_len = sizeof(*terms),
		.responder_resources = READS_IN_FLIGHT,
		.initiator_depth = READS_IN_FLIGHT,
		.retry_count = RETRIES,
		.rnr_retry_count = RETRIES,
	};
	struct ibv_qp_attr attr = { .min_rnr_timer = RNR_TIMER };

	NEED(channel = rdma_create_event_channel());
	NEED(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	if (server)
		resolve(&address, server, patience_ms);
	else
		take_request(&address, terms);
	terms->features = memory_map(terms->features & advertised(id->verbs));
	create_qp(terms, inbox, inbox_size);
	NEED(!(server ? rdma_connect(id, &param) : rdma_accept(id, &param)));
	await_event(RDMA_CM_EVENT_ESTABLISHED, patience_ms, server ? terms : NULL);
	outcome_of_loss = LOST;
	if (id->verbs->device->transport_type == IBV_TRANSPORT_IB)
		NEED(!ibv_modify_qp(id->qp, &attr, IBV_QP_MIN_RNR_TIMER));
	return id->qp;
}

static uint64_t enter(struct ledger *ledger, struct promise promise)
{
	CHECK(ledger->posted - ledger->completed < DEPTH);
	ledger->promises[ledger->posted % DEPTH] = promise;
	return ledger->posted++;
}

uint64_t connection_promise(bool signaled, struct promise promise)
{
	return signaled ? enter(&sends, promise) : UINT64_MAX;
}

void connection_post(struct ibv_send_wr *wr, struct promise promise)
{
	struct ibv_send_wr *bad;

	wr->wr_id = connection_promise(wr->send_flags & IBV_SEND_SIGNALED, promise);
	NEED(!ibv_post_send(id->qp, wr, &bad));
}

uint64_t connection_receive(struct ibv_sge *sges, int count, struct promise promise)
{
	uint64_t number = enter(&receives, promise);
	struct ibv_recv_wr wr = { .wr_id = RECEIVE + number, .sg_list = sges, .num_sge = count };
	struct ibv_recv_wr *bad;

	NEED(!(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(id->qp, &wr, &bad)));
	return number;
}

uint64_t connection_receive_into_inbox(void)
{
	struct promise promise = { .opcode = IBV_WC_RECV, .length = inbox_sge.length };

	return connection_receive(&inbox_sge, 1, promise);
}

static void check_completion(const struct ibv_wc *wc)
{
	struct ledger *ledger = wc->wr_id >= RECEIVE ? &receives : &sends;
	const struct promise *promise = &ledger->promises[ledger->completed % DEPTH];

	if (wc->status != IBV_WC_SUCCESS)
		connection_lose(ibv_wc_status_str(wc->status));
	CHECK(ledger->completed < ledger->posted);
	CHECK_EQUAL(wc->wr_id, (ledger == &receives ? RECEIVE : 0) + ledger->completed);
	CHECK_EQUAL(wc->qp_num, id->qp->qp_num);
	CHECK_EQUAL(wc->opcode, promise->opcode);
	if (ledger == &receives || wc->opcode == IBV_WC_RDMA_READ)
		CHECK_EQUAL(wc->byte_len, promise->length);
	if (ledger == &receives)
		CHECK_EQUAL(wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), promise->flags);
	if (promise->flags)
		CHECK_EQUAL(wc->imm_data, promise->immediate);
	ledger->completed++;
}

/* Only a request finds out that the peer's card has gone. */
static void probe(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };

	connection_post(&wr, (struct promise){ .opcode = IBV_WC_RDMA_WRITE });
}

static void take_async_event(void)
{
	struct ibv_async_event event;

	NEED(!ibv_get_async_event(id->verbs, &event));
	ibv_ack_async_event(&event);
	switch (event.event_type) {
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_DEVICE_FATAL:
		connection_lose(ibv_event_type_str(event.event_type));
	default:
		break;
	}
}

static void sleep_for_events(void)
{
	struct pollfd sources[] = {
		{ .fd = cq->channel->fd, .events = POLLIN },
		{ .fd = id->verbs->async_fd, .events = POLLIN },
		{ .fd = channel->fd, .events = POLLIN },
	};
	struct ibv_cq *signaled;
	void *context;

	CHECK(poll(sources, COUNT_OF(sources), PROBE_MS) >= 0);
	if (sources[0].revents) {
		NEED(!ibv_get_cq_event(cq->channel, &signaled, &context));
		ibv_ack_cq_events(cq, 1);
		NEED(!ibv_req_notify_cq(cq, 0));
	} else if (sources[1].revents) {
		take_async_event();
	} else if (sources[2].revents) {
		connection_lose("disconnected");
	} else if (sends.completed == sends.posted) {
		probe();
	}
}

void connection_await(uint64_t receive)
{
	int64_t since = now_ms();

	while (receives.completed <= receive || sends.completed < sends.posted) {
		struct ibv_wc wc;
		int polled = ibv_poll_cq(cq, 1, &wc);

		NEED(polled >= 0);
		if (polled)
			check_completion(&wc);
		else if (now_ms() - since < STUCK_MS)
			sleep_for_events();
		else
			FAIL("neither a completion nor an error came");
	}
}

void connection_confirm(void)
{
	probe();
	connection_await(0);
}
