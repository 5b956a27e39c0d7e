// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Prints what the card makes of things that the verbs leave to it. */
#include <sys/mman.h>

#include "../support/connect.h"

static void show_sizes(const char *verb, struct ibv_qp_cap cap, int cqes)
{
	printf("%s %u sends, %u receives, %u SGEs, %u inline bytes and %d completions\n", verb,
	       cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_inline_data, cqes);
}

int main(void)
{
	struct shape shape = { .depth = 5, .sges = 3, .inline_bytes = 10 };
	struct ibv_send_wr silent = request(IBV_WR_RDMA_WRITE, NULL, NOWHERE);
	struct pair pair = pair_new(shape);
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct buffer unused = buffer_new(4096);
	struct end idle = end_new(shape);
	int sends = 0, receives = 0;

	show_sizes("asked for", (struct ibv_qp_cap){ 5, 5, 3, 3, 10 }, 5);
	show_sizes("was given", pair.active.cap, pair.active.send_cq->cqe);
	silent.send_flags = 0;
	while (!try_post(pair.active.qp, silent))
		sends++;
	while (!try_receive(pair.active.qp, 0, NULL, 0))
		receives++;
	printf("posted %d sends and %d receives\n", sends, receives);

	CHECK_EQUAL(
		ibv_modify_qp(idle.qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
	printf("an early send is %s\n", try_post(idle.qp, silent) ? "refused" : "taken");
	post_receive(idle.qp, 7, NOWHERE);
	move_qp(idle.qp, IBV_QPS_ERR);
	printf("a failed completion has the byte_len %#x\n",
	       expect_completion(idle.recv_cq, 7, IBV_WC_WR_FLUSH_ERR).byte_len);

	CHECK_EQUAL(munmap(unused.bytes, unused.size), 0);
	CHECK_EQUAL(ibv_dereg_mr(unused.mr), 0);
	puts("unmapped memory that is never used does no harm");
	CHECK_EQUAL(rdma_disconnect(pair.active.id), 0);
	pair_free(&pair);
	return 0;
}
