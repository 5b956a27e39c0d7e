// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "link.h"

#include <sys/mman.h>
#include <time.h>

#define PORT "7471"

enum {
	RESOLVE_MS = 30000,
	BACKLOG = 16,
	RETRIES = 7,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

double seconds_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

unsigned long parse_count(const char *text)
{
	char *end;
	unsigned long count = strtoul(text, &end, 10);

	if (*end || !count)
		errx(EXIT_FAILURE, "expected a number above 0, not \"%s\"", text);
	return count;
}

void await_line(void)
{
	fflush(stdout);
	getchar();
}

void *touched_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	NEED(pages != MAP_FAILED);
	return pages;
}

/* Copies what a peer sent along into @window, if that is given. */
static void await(struct side *side, enum rdma_cm_event_type type, struct window *window)
{
	struct rdma_cm_event *event;

	NEED(!rdma_get_cm_event(side->channel, &event));
	if (event->event != type)
		errx(EXIT_FAILURE, "expected %s, got %s", rdma_event_str(type),
		     rdma_event_str(event->event));
	if (window) {
		NEED(event->param.conn.private_data_len >= sizeof(*window));
		memcpy(window, event->param.conn.private_data, sizeof(*window));
	}
	rdma_ack_cm_event(event);
}

static struct rdma_cm_id *new_id(const struct side *side)
{
	struct rdma_cm_id *id;

	NEED(!rdma_create_id(side->channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

static struct rdma_cm_id *resolve(struct side *side)
{
	struct rdma_cm_id *id = new_id(side);

	NEED(!rdma_resolve_addr(id, NULL, side->address->ai_dst_addr, RESOLVE_MS));
	await(side, RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
	NEED(!rdma_resolve_route(id, RESOLVE_MS));
	await(side, RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
	return id;
}

static void look_up(struct side *side, const char *address, int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };

	side->channel = rdma_create_event_channel();
	NEED(side->channel);
	NEED(!rdma_getaddrinfo(address, PORT, &hints, &side->address));
}

static void register_buffer(struct side *side, struct ibv_context *device, size_t size)
{
	NEED(device);
	side->device = device;
	side->pd = ibv_alloc_pd(device);
	NEED(side->pd);
	side->buffer = ibv_reg_mr(side->pd, touched_pages(size), size, ACCESS);
	NEED(side->buffer);
}

void side_listen(struct side *side, const char *address, size_t buffer_size)
{
	struct rdma_cm_id *id;

	look_up(side, address, RAI_PASSIVE);
	id = new_id(side);
	NEED(!rdma_bind_addr(id, side->address->ai_src_addr));
	register_buffer(side, id->verbs, buffer_size);
	NEED(!rdma_listen(id, BACKLOG));
}

void side_open(struct side *side, const char *address, size_t buffer_size)
{
	look_up(side, address, 0);
	register_buffer(side, resolve(side)->verbs, buffer_size);
}

struct ibv_cq *side_cq(const struct side *side, int entries, struct ibv_comp_channel *events)
{
	struct ibv_cq *cq = ibv_create_cq(side->device, entries, NULL, events, 0);

	NEED(cq);
	return cq;
}

struct ibv_qp_init_attr qp_shape(struct ibv_cq *cq, uint32_t depth)
{
	return (struct ibv_qp_init_attr){
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
	};
}

struct ibv_qp *side_connect(struct side *side, struct ibv_cq *cq, uint32_t depth)
{
	struct rdma_conn_param terms = { .initiator_depth = 1, .retry_count = RETRIES };
	struct ibv_qp_init_attr shape = qp_shape(cq, depth);
	struct rdma_cm_id *id = resolve(side);

	NEED(!rdma_create_qp(id, side->pd, &shape));
	NEED(!rdma_connect(id, &terms));
	await(side, RDMA_CM_EVENT_ESTABLISHED, &side->remote);
	id->qp->qp_context = side;
	return id->qp;
}

void post(const struct side *side, struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t length,
	  uint64_t id)
{
	struct ibv_sge local = { (uintptr_t)side->buffer->addr, length, side->buffer->lkey };
	struct ibv_send_wr request = {
		.wr_id = id,
		.sg_list = &local,
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = { side->remote.addr, side->remote.rkey },
	};
	struct ibv_send_wr *refused;

	errno = ibv_post_send(qp, &request, &refused);
	NEED(!errno);
}

int take(struct ibv_cq *cq, struct ibv_wc *completions, int most)
{
	int taken = ibv_poll_cq(cq, most, completions);

	NEED(taken >= 0);
	for (int i = 0; i < taken; i++)
		if (completions[i].status)
			errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completions[i].status));
	return taken;
}
