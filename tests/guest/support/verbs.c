// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "verbs.h"

#include <sys/mman.h>

enum {
	DEFAULT_DEPTH = 16,
	/* How long an event that must not come is given to come anyway. */
	SILENCE_MS = 100
};

struct ibv_context *device;
struct ibv_pd *pd;

/* Through librdmacm, so that its ids share the context. */
__attribute__((constructor)) static void open_device(void)
{
	struct ibv_context **all = rdma_get_devices(NULL);

	CHECK(all);
	for (int i = 0; all[i]; i++)
		if (strcmp(all[i]->device->name, lab_variable("QPRNIC_DEV")) == 0)
			device = all[i];
	rdma_free_devices(all);
	CHECK(device);
	pd = ibv_alloc_pd(device);
	CHECK(pd);
}

struct buffer buffer_new(size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct buffer buffer = { .bytes = bytes, .size = size };

	CHECK(bytes != MAP_FAILED);
	buffer.mr = ibv_reg_mr(pd, bytes, size, ALL_ACCESS);
	CHECK(buffer.mr);
	return buffer;
}

struct buffer buffer_random(size_t size)
{
	struct buffer buffer = buffer_new(size);

	fill_random(buffer.bytes, size);
	return buffer;
}

void buffer_free(struct buffer *buffer)
{
	CHECK_EQUAL(ibv_dereg_mr(buffer->mr), 0);
	munmap(buffer->bytes, buffer->size);
}

struct ibv_sge piece(const struct buffer *buffer, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)buffer->bytes + offset, length, buffer->mr->lkey };
}

void fill_random(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = 1 + random_below(UINT8_MAX);
}

bool untouched(const uint8_t *bytes, size_t size)
{
	return !size || (bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, size - 1) == 0);
}

struct ibv_cq *cq_new(uint32_t depth, uint32_t vector)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(device);
	struct ibv_cq *cq;

	CHECK(channel);
	cq = ibv_create_cq(device, depth, NULL, channel, vector);
	CHECK(cq);
	return cq;
}

void cq_free(struct ibv_cq *cq)
{
	struct ibv_comp_channel *channel = cq->channel;

	CHECK_EQUAL(ibv_destroy_cq(cq), 0);
	CHECK_EQUAL(ibv_destroy_comp_channel(channel), 0);
}

struct ibv_qp *qp_new(struct ibv_cq *cq, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	CHECK(qp);
	return qp;
}

struct end end_new(struct shape shape)
{
	uint32_t depth = shape.depth ?: DEFAULT_DEPTH;
	uint32_t sges = shape.sges ?: 1;
	struct ibv_qp_init_attr init = {
		.send_cq = cq_new(shape.cq_depth ?: depth, shape.vector),
		.recv_cq = cq_new(shape.cq_depth ?: depth, shape.vector),
		.srq = shape.srq,
		.cap = { depth, depth, sges, sges, shape.inline_bytes },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	CHECK(qp);
	return (struct end){ qp, init.cap, init.send_cq, init.recv_cq, NULL };
}

void end_free(struct end *end)
{
	CHECK_EQUAL(ibv_destroy_qp(end->qp), 0);
	cq_free(end->send_cq);
	cq_free(end->recv_cq);
}

void move_qp(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1 };
	int needed = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	CHECK_EQUAL(ibv_modify_qp(qp, &attr, IBV_QP_STATE | (state == IBV_QPS_INIT ? needed : 0)),
		    0);
}

enum ibv_qp_state qp_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQUAL(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *local, struct ibv_sge remote)
{
	return (struct ibv_send_wr){
		.opcode = opcode,
		.sg_list = local,
		.num_sge = local && local->length,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { remote.addr, remote.lkey },
	};
}

int try_post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(qp, &wr, &bad);

	CHECK(bad == (error ? &wr : NULL));
	return error;
}

void post(struct ibv_qp *qp, uint64_t id, enum ibv_wr_opcode opcode, struct ibv_sge local,
	  struct ibv_sge remote)
{
	struct ibv_send_wr wr = request(opcode, &local, remote);

	wr.wr_id = id;
	CHECK_EQUAL(try_post(qp, wr), 0);
}

int try_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count };
	struct ibv_recv_wr *bad = NULL;
	int error = ibv_post_recv(qp, &wr, &bad);

	CHECK(bad == (error ? &wr : NULL));
	return error;
}

void post_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge sge)
{
	CHECK_EQUAL(try_receive(qp, id, &sge, sge.length != 0), 0);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	int64_t since = 0;
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc))) {
		since = since ?: now_ms();
		keep_waiting(since, "a completion");
	}
	CHECK_EQUAL(polled, 1);
	return wc;
}

struct ibv_wc expect_completion(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(cq);

	if (wc.wr_id != id || wc.status != status)
		FAIL("expected request %lu with %s, got %lu with %s", id, ibv_wc_status_str(status),
		     wc.wr_id, ibv_wc_status_str(wc.status));
	return wc;
}

void expect_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	CHECK_EQUAL(ibv_poll_cq(cq, 1, &wc), 0);
}

void expect_cq_event(struct ibv_cq *cq)
{
	struct ibv_cq *signalled;
	void *context;

	CHECK(readable_within(cq->channel->fd, TIMEOUT_MS));
	CHECK_EQUAL(ibv_get_cq_event(cq->channel, &signalled, &context), 0);
	CHECK(signalled == cq);
	ibv_ack_cq_events(cq, 1);
}

void expect_no_cq_event(struct ibv_cq *cq)
{
	CHECK(!readable_within(cq->channel->fd, SILENCE_MS));
}

void expect_async_event(enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event;

	CHECK(readable_within(device->async_fd, TIMEOUT_MS));
	CHECK_EQUAL(ibv_get_async_event(device, &event), 0);
	if (event.event_type != type)
		FAIL("expected %s, got %s", ibv_event_type_str(type),
		     ibv_event_type_str(event.event_type));
	CHECK((void *)event.element.qp == object);
	ibv_ack_async_event(&event);
}

void expect_no_async_event(void)
{
	CHECK(!readable_within(device->async_fd, SILENCE_MS));
}
