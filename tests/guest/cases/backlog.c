// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Bursts of connects at an iWARP listener that answers none of them. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	/* What rdma_ucm makes of 0, and also the most that it allows. */
	DEFAULT_BACKLOG = 1024,
	OVERFLOW = 8
};

static void check_burst(int backlog, int room)
{
	static struct rdma_cm_id *ids[DEFAULT_BACKLOG + OVERFLOW];
	const char *address = lab_variable("QPRNIC_ADDR");
	struct pair later = { end_new((struct shape){}), end_new((struct shape){}) };
	struct rdma_cm_id *listener = listener_new(address, backlog);
	struct rdma_event_channel *clients = channel_new();
	uint64_t drops = counter("cm_backlog_drops");
	struct ibv_cq *cq = cq_new(1, 0);

	for (int i = 0; i < room + OVERFLOW; i++) {
		ids[i] = resolve(clients, address, port_of(listener));
		attach(ids[i], qp_new(cq, (struct ibv_qp_cap){}));
	}
	for (int i = 0; i < room + OVERFLOW; i++)
		CHECK_EQUAL(rdma_connect(ids[i], parameters(NULL, 0)), 0);
	/* A timeout would be another event, so these were refused without a wait. */
	for (int i = 0; i < OVERFLOW; i++)
		CHECK_EQUAL(expect_cm_event(clients, RDMA_CM_EVENT_REJECTED).status, -ECONNREFUSED);
	CHECK_EQUAL(counter("cm_backlog_drops"), drops + OVERFLOW);

	for (int i = 0; i < room; i++) {
		struct rdma_cm_id *id =
			expect_cm_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;

		CHECK_EQUAL(rdma_reject(id, NULL, 0), 0);
		CHECK_EQUAL(rdma_destroy_id(id), 0);
	}
	for (int i = 0; i < room; i++)
		expect_cm_event(clients, RDMA_CM_EVENT_REJECTED);
	pair_connect_through(&later, listener);
	expect_working(&later);
	CHECK_EQUAL(counter("cm_backlog_drops"), drops + OVERFLOW);

	for (int i = 0; i < room + OVERFLOW; i++) {
		CHECK_EQUAL(ibv_destroy_qp(ids[i]->qp), 0);
		CHECK_EQUAL(rdma_destroy_id(ids[i]), 0);
	}
	rdma_destroy_event_channel(clients);
	cq_free(cq);
	pair_free(&later);
	id_free(listener);
}

CASE(overflow_of_backlog_1_is_refused_and_counted_and_the_listener_lives)
{
	check_burst(1, 1);
}

CASE(overflow_of_backlog_1024_is_refused_and_counted_and_the_listener_lives)
{
	check_burst(1024, 1024);
}

CASE(backlog_0_means_the_default)
{
	check_burst(0, DEFAULT_BACKLOG);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
