// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: give-up accept|window
 *
 *   accept   connects to itself, and the client backs out once the server has accepted
 *   window   exits while a window is bound to an MR that is newer than the window
 */
#include "../support/connect.h"

static void back_out_of_accept(void)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);
	struct end client = end_new((struct shape){}), server = end_new((struct shape){});
	struct rdma_conn_param param = *parameters(NULL, 0);

	/* With no QP attached to its ID, a RoCE client has the last word. */
	client.id = resolve(channel_new(), lab_variable("QPRNIC_ADDR"), port_of(listener));
	param.qp_num = client.qp->qp_num;
	CHECK_EQUAL(rdma_connect(client.id, &param), 0);
	accept_request(&server, take_request(listener).id, parameters(NULL, 0));
	if (on_roce()) {
		expect_cm_event(client.id->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
		CHECK_EQUAL(rdma_reject(client.id, NULL, 0), 0);
		expect_cm_event(server.id->channel, RDMA_CM_EVENT_REJECTED);
	} else {
		expect_cm_event(server.id->channel, RDMA_CM_EVENT_ESTABLISHED);
		id_free(client.id);
		expect_cm_event(server.id->channel, RDMA_CM_EVENT_DISCONNECTED);
	}
}

/* The kernel frees the newest object first. */
static void leave_window_bound(void)
{
	static uint8_t bytes[8];
	struct pair pair = pair_new((struct shape){});
	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	struct ibv_mr *mr = ibv_reg_mr(pd, bytes, sizeof(bytes), IBV_ACCESS_MW_BIND);
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, (uintptr_t)bytes, sizeof(bytes), IBV_ACCESS_REMOTE_READ },
	};

	CHECK(window && mr);
	CHECK_EQUAL(ibv_bind_mw(pair.active.qp, window, &bind), 0);
	expect_completion(pair.active.send_cq, 0, IBV_WC_SUCCESS);
	CHECK_EQUAL(ibv_dereg_mr(mr), EBUSY);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "accept") == 0)
		back_out_of_accept();
	else if (argc == 2 && strcmp(argv[1], "window") == 0)
		leave_window_bound();
	else
		FAIL("usage: give-up accept|window");
	return 0;
}
