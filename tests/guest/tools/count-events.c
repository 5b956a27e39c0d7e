// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Completes requests one by one on a CQ of NQ 2, which is armed before each.
 * Usage: count-events REQUESTS MODERATION-COUNT MODERATION-PERIOD
 */
#include "../support/connect.h"

int main(int argc, char **argv)
{
	struct pair pair = { end_new((struct shape){ .vector = 2 }),
			     end_new((struct shape){ .vector = 1 }) };
	struct ibv_modify_cq_attr attr = { .attr_mask = IBV_CQ_ATTR_MODERATE };
	struct ibv_cq *cq = pair.active.send_cq;

	CHECK_EQUAL(argc, 4);
	attr.moderate = (struct ibv_moderate_cq){ parse_number(argv[2]), parse_number(argv[3]) };
	CHECK_EQUAL(ibv_modify_cq(cq, &attr), 0);
	pair_connect(&pair);
	for (uint32_t left = parse_number(argv[1]); left; left--) {
		CHECK_EQUAL(ibv_req_notify_cq(cq, 0), 0);
		post(pair.active.qp, 0, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
		expect_completion(cq, 0, IBV_WC_SUCCESS);
		if (!attr.moderate.cq_period)
			expect_cq_event(cq);
	}
	return EXIT_SUCCESS;
}
