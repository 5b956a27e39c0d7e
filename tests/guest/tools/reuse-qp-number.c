// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP gets the number of one whose ibv_destroy_qp() has yet to return, on the same CQ. */
#include <pthread.h>

#include "../support/counters.h"
#include "../support/verbs.h"

static const struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };

static void *destroy(void *qp)
{
	CHECK_EQUAL(ibv_destroy_qp(qp), 0);
	return NULL;
}

static void fail_and_flush(struct ibv_qp *qp, uint64_t id)
{
	uint64_t flushed = counter("req_cqe_flush_error");

	move_qp(qp, IBV_QPS_INIT);
	move_qp(qp, IBV_QPS_ERR);
	post(qp, id, IBV_WR_SEND, NOWHERE, NOWHERE);
	await_counter("req_cqe_flush_error", flushed + 1);
	CHECK_EQUAL(qp_state(qp), IBV_QPS_ERR);
}

int main(void)
{
	struct ibv_cq *cq = cq_new(4, 0);
	/* With an SRQ, failing brings an event. A destroy waits until that is acknowledged. */
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }),
		.cap = cap,
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_async_event event;
	struct ibv_device_attr limits;
	pthread_t destroyer;
	uint32_t number;
	uint64_t qps;

	CHECK(init.srq && qp);
	CHECK_EQUAL(ibv_query_device(device, &limits), 0);
	number = qp->qp_num;
	fail_and_flush(qp, 1);
	CHECK_EQUAL(ibv_get_async_event(device, &event), 0);
	qps = counter("active_qps");
	CHECK_EQUAL(pthread_create(&destroyer, NULL, destroy, qp), 0);
	await_counter("active_qps", qps - 1);

	for (int tries = 0; (qp = qp_new(cq, cap))->qp_num != number; tries++) {
		CHECK(tries < limits.max_qp);
		CHECK_EQUAL(ibv_destroy_qp(qp), 0);
	}
	fail_and_flush(qp, 2);
	ibv_ack_async_event(&event);
	CHECK_EQUAL(pthread_join(destroyer, NULL), 0);
	expect_completion(cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_empty(cq);
	return EXIT_SUCCESS;
}
