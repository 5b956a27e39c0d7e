// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What only iWARP does: it has no RNR, and its connections are the driver's. */
#include <sys/wait.h>
#include <unistd.h>

#include "../support/connect.h"
#include "../support/counters.h"

enum {
	GRACE_MS = 500,
	/* The guest's clock is not the adapter's. */
	SURE_GRACE_MS = GRACE_MS * 9 / 10,
};

CASE(a_send_waits_for_a_late_receive)
{
	struct pair pair = pair_new((struct shape){});
	uint64_t starved = counter("out_of_buffer");
	int64_t posted;
	bool in_time;

	mark_error_counters();
	posted = now_ms();
	post(pair.active.qp, 1, IBV_WR_SEND, NOWHERE, NOWHERE);
	await_counter("out_of_buffer", starved + 1);
	post_receive(pair.passive.qp, 2, NOWHERE);
	in_time = now_ms() - posted < SURE_GRACE_MS;
	if (next_completion(pair.active.send_cq).status == IBV_WC_SUCCESS) {
		expect_completion(pair.passive.recv_cq, 2, IBV_WC_SUCCESS);
		expect_errors("out_of_buffer");
	} else {
		/* A busy host can hold the receive up for longer than the send waits. */
		CHECK(!in_time);
		expect_async_event(IBV_EVENT_QP_REQ_ERR, pair.passive.qp);
	}
	pair_free(&pair);
}

CASE(a_send_that_finds_no_receive_fails_after_the_grace)
{
	struct pair pair = pair_new((struct shape){});
	uint64_t retries = counter("recoverable_errors");
	int64_t posted = now_ms();

	mark_error_counters();
	post(pair.active.qp, 1, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(pair.active.send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK(now_ms() - posted >= SURE_GRACE_MS);
	expect_async_event(IBV_EVENT_QP_REQ_ERR, pair.passive.qp);
	expect_errors("out_of_buffer req_cqe_error req_rnr_retries_exceeded");
	CHECK(counter("recoverable_errors") > retries);
	pair_free(&pair);
}

CASE(a_qp_that_fails_or_goes_closes_the_connection_at_both_ends)
{
	for (int destroying = 0; destroying <= 1; destroying++) {
		struct pair pair = pair_new((struct shape){});

		if (destroying)
			end_free(&pair.active);
		else
			move_qp(pair.active.qp, IBV_QPS_ERR);
		expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_DISCONNECTED);
		expect_cm_event(pair.passive.id->channel, RDMA_CM_EVENT_DISCONNECTED);
		CHECK_EQUAL(qp_state(pair.passive.qp), IBV_QPS_ERR);
		pair_hang_up(&pair);
		if (!destroying)
			end_free(&pair.active);
		end_free(&pair.passive);
	}
}

CASE(connects_accepts_and_rejects_are_counted)
{
	uint64_t connects = counter("cm_connects"), accepts = counter("cm_accepts");
	uint64_t rejects = counter("cm_rejects");
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);

	for (int i = 0; i < 5; i++) {
		struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };

		if (i < 3) {
			pair_connect_through(&pair, listener);
		} else {
			start_connect(&pair.active, lab_variable("QPRNIC_ADDR"), port_of(listener),
				      parameters(NULL, 0));
			pair.passive.id = take_request(listener).id;
			CHECK_EQUAL(rdma_reject(pair.passive.id, NULL, 0), 0);
			expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_REJECTED);
		}
		pair_free(&pair);
	}
	id_free(listener);
	CHECK_EQUAL(counter("cm_connects"), connects + 5);
	CHECK_EQUAL(counter("cm_accepts"), accepts + 3);
	CHECK_EQUAL(counter("cm_rejects"), rejects + 2);
}

CASE(a_connect_that_fails_at_once_is_counted_too)
{
	uint64_t connects = counter("cm_connects");
	struct end end = end_new((struct shape){});

	/* Not a QP that the adapter can connect. */
	end.id = resolve(channel_new(), lab_variable("QPRNIC_ADDR"), 1);
	move_qp(end.qp, IBV_QPS_ERR);
	CHECK_EQUAL(rdma_connect(end.id, &(struct rdma_conn_param){ .qp_num = end.qp->qp_num }),
		    -1);
	CHECK_EQUAL(counter("cm_connects"), connects + 1);
	end_free(&end);
}

CASE(read_depths_can_be_as_advertised_and_no_more)
{
	struct end end = end_new((struct shape){});
	struct ibv_device_attr max;

	CHECK_EQUAL(ibv_query_device(device, &max), 0);
	for (int past = 0; past <= 1; past++) {
		struct ibv_qp_attr attr = { .max_rd_atomic = max.max_qp_init_rd_atom + past,
					    .max_dest_rd_atomic = max.max_qp_rd_atom + past };
		int verdict = past ? EINVAL : 0;

		CHECK_EQUAL(ibv_modify_qp(end.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC), verdict);
		CHECK_EQUAL(ibv_modify_qp(end.qp, &attr, IBV_QP_MAX_DEST_RD_ATOMIC), verdict);
	}
	end_free(&end);
}

CASE(a_process_cannot_connect_the_qp_of_another)
{
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };
	const char *address = lab_variable("QPRNIC_ADDR");
	struct rdma_cm_id *listener = listener_new(address, 1);
	pid_t other = fork();
	int status;

	if (!other) {
		struct rdma_cm_id *id = resolve(channel_new(), address, port_of(listener));
		struct rdma_conn_param param = { .qp_num = pair.active.qp->qp_num };

		CHECK_EQUAL(rdma_connect(id, &param), -1);
		CHECK_EQUAL(errno, EINVAL);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(waitpid(other, &status, 0), other);
	CHECK_EQUAL(status, 0);
	pair_connect_through(&pair, listener);
	expect_working(&pair);
	pair_free(&pair);
	id_free(listener);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
