// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: outlive-card
 *
 * Prints "ready", waits for its card to fail, and then makes calls that would have been correct.
 * Each must be refused.
 */
#include <arpa/inet.h>

#include "../support/verbs.h"

int main(void)
{
	struct ibv_qp *qp = qp_new(cq_new(1, 0), (struct ibv_qp_cap){});
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_ah_attr peer = { .is_global = 1, .port_num = 1, .grh.sgid_index = 1 };
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct ibv_async_event event;

	CHECK_EQUAL(inet_pton(AF_INET6, "::ffff:10.71.0.91", &peer.grh.dgid), 1);
	puts("ready");
	fflush(stdout);
	do {
		CHECK(readable_within(device->async_fd, TIMEOUT_MS));
		CHECK_EQUAL(ibv_get_async_event(device, &event), 0);
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
	CHECK_EQUAL(ibv_modify_qp(qp, &attr, mask), EIO);
	CHECK(!ibv_create_ah(pd, &peer));
	return 0;
}
