// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: mistakes NAME...
 *
 * Makes each mistake on a connection of its own, and prints its name and what the program saw of
 * it. A name is the reason that the mistake has, and "none" makes none.
 */
#include <sys/mman.h>

#include "../support/connect.h"

enum {
	LENGTH = 4096,
	WR_ID = 42,
	TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	TO_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
};

static const char *name;
static struct pair pair;
static struct buffer source, target;

static bool is(const char *mistake)
{
	return strcmp(name, mistake) == 0;
}

/* The next three each return the error of the verb that was refused, or zero. */

/* RoCE: takes the active end through its states again, as a program without rdma_cm does. */
static int reconnect_wrongly(void)
{
	struct ibv_qp *qp = pair.active.qp;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int mask = TO_RTR, error;

	CHECK_EQUAL(ibv_query_qp(qp, &attr, TO_INIT | TO_RTR | TO_RTS, &init), 0);
	attr.timeout = 14;
	if (is("no-such-qp"))
		attr.dest_qp_num += 1000;
	else if (is("unreachable"))
		attr.ah_attr.grh.dgid.raw[15] += 90;
	else if (is("no-grh"))
		attr.ah_attr.is_global = 0;
	else if (is("bad-gid-index"))
		attr.ah_attr.grh.sgid_index = 99;
	else if (is("psn-mismatch"))
		attr.sq_psn += 1000;
	else if (is("missing-attribute"))
		mask &= ~IBV_QP_MIN_RNR_TIMER;
	else if (is("extra-attribute"))
		mask |= IBV_QP_SQ_PSN;
	else if (is("no-receive") && on_roce())
		attr.rnr_retry = 7;
	else if (!is("bad-transition"))
		return 0;

	move_qp(qp, IBV_QPS_RESET);
	attr.qp_state = IBV_QPS_INIT;
	if (!is("bad-transition"))
		CHECK_EQUAL(ibv_modify_qp(qp, &attr, TO_INIT), 0);
	attr.qp_state = IBV_QPS_RTR;
	error = ibv_modify_qp(qp, &attr, mask);
	attr.qp_state = IBV_QPS_RTS;
	return error ?: ibv_modify_qp(qp, &attr, TO_RTS);
}

static int misuse_a_verb(void)
{
	struct ibv_sge sge = piece(&source, 0, LENGTH);
	struct ibv_qp *qp = pair.active.qp;
	int error = 0;

	if (is("bad-attribute"))
		return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .pkey_index = 3 },
				     IBV_QP_PKEY_INDEX);
	if (is("over-limit"))
		return ibv_create_cq(device, 1 << 30, NULL, NULL, 0) ? 0 : errno;
	if (is("pin-failed"))
		return ibv_reg_mr(pd, (void *)LENGTH, LENGTH, ALL_ACCESS) ? 0 : errno;
	if (is("in-use"))
		return ibv_destroy_cq(pair.active.send_cq);
	if (is("not-supported"))
		return try_post(qp, request(IBV_WR_TSO, &sge, NOWHERE));
	if (is("bad-request"))
		return try_post(qp, request(IBV_WR_BIND_MW, &sge, NOWHERE));
	if (is("kernel-refused"))
		return ibv_modify_qp(
			qp, &(struct ibv_qp_attr){ .min_rnr_timer = 99, .max_rd_atomic = 99 },
			on_roce() ? IBV_QP_MIN_RNR_TIMER : IBV_QP_MAX_QP_RD_ATOMIC);
	if (is("wrong-state")) {
		move_qp(qp, IBV_QPS_RESET);
		return try_receive(qp, WR_ID, &sge, 1);
	}
	while (is("receive-queue-full") && !error)
		error = try_receive(qp, WR_ID, &sge, 1);
	return error;
}

static int post_wrongly(void)
{
	struct ibv_sge local = piece(&source, 0, LENGTH);
	struct ibv_sge remote = { (uintptr_t)target.bytes, LENGTH, target.mr->rkey };
	int count = is("cq-overrun") ? 8 : is("send-queue-full") ? 1000 : 1, error = 0;
	struct ibv_send_wr wr;

	local.lkey += is("bad-lkey") ? 0x100000 : 0;
	remote.lkey += is("bad-rkey") ? 0x100000 : 0;
	if (is("lkey-as-rkey"))
		remote.lkey = target.mr->lkey;
	if (is("rkey-as-lkey"))
		local.lkey = source.mr->rkey;
	if (is("stale-registration"))
		CHECK(mmap(source.bytes, LENGTH, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == source.bytes);
	remote.addr += is("out-of-bounds") ? LENGTH - 100 : 0;
	if (is("qp-access"))
		CHECK_EQUAL(ibv_modify_qp(pair.passive.qp, &(struct ibv_qp_attr){},
					  IBV_QP_ACCESS_FLAGS),
			    0);
	if (is("mr-access"))
		CHECK_EQUAL(ibv_rereg_mr(target.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
					 IBV_ACCESS_LOCAL_WRITE),
			    0);
	if (is("deregistered"))
		CHECK_EQUAL(ibv_dereg_mr(target.mr), 0);

	wr = request(is("no-receive") ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, &local, remote);
	wr.wr_id = WR_ID;
	wr.send_flags = is("send-queue-full") ? 0 : IBV_SEND_SIGNALED;
	while (count-- && !error)
		error = try_post(pair.active.qp, wr);
	if (is("buffer-changed"))
		source.bytes[0]++;
	return error;
}

static void show_outcome(void)
{
	int64_t since = now_ms();
	struct ibv_wc wc;

	while (is("cq-overrun") && qp_state(pair.active.qp) != IBV_QPS_ERR)
		keep_waiting(since, "the overrun");
	/* On RoCE it waits for ever. */
	while (!ibv_poll_cq(pair.active.send_cq, 1, &wc)) {
		if (is("no-receive") && on_roce() && now_ms() - since > 3000) {
			printf("%s: no completion\n", name);
			return;
		}
		keep_waiting(since, "a completion");
	}
	printf("%s: %s, vendor_err %u\n", name, ibv_wc_status_str(wc.status), wc.vendor_err);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int i = 1; i < argc; i++) {
		int error;

		name = argv[i];
		pair = pair_new((struct shape){ .cq_depth = is("cq-overrun") ? 4 : 0 });
		source = buffer_random(LENGTH);
		target = buffer_new(LENGTH);
		error = reconnect_wrongly() ?: misuse_a_verb() ?: post_wrongly();
		if (error)
			printf("%s: %s\n", name, strerrorname_np(error));
		else
			show_outcome();
		/* It fails for a QP that is in RESET, or whose connection has ended. */
		CHECK(rdma_disconnect(pair.active.id) == 0 || !is("none"));
		pair_free(&pair);
	}
	return 0;
}
