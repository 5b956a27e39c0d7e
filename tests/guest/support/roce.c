// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce.h"

#include <sys/mman.h>

enum {
	IPV4_GID = 1,
	READS_IN_FLIGHT = 4,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

void connect_by_hand(struct ibv_qp *qp, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = ALL_ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer_qpn,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.sgid_index = IPV4_GID },
		.max_rd_atomic = READS_IN_FLIGHT,
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = 12,
		.timeout = 12,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	CHECK_EQUAL(ibv_query_gid(qp->context, 1, IPV4_GID, &attr.ah_attr.grh.dgid), 0);
	CHECK_EQUAL(
		ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK_EQUAL(ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | path |
					  (qp->qp_type == IBV_QPT_XRC_SEND ? 0 : RESPONDER)),
		    0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK_EQUAL(ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					  (qp->qp_type == IBV_QPT_XRC_RECV ? 0 : REQUESTER)),
		    0);
}

struct pair patient_pair_new(void)
{
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };

	connect_by_hand(pair.active.qp, pair.passive.qp->qp_num);
	connect_by_hand(pair.passive.qp, pair.active.qp->qp_num);
	return pair;
}

void patient_pair_free(struct pair *pair)
{
	end_free(&pair->active);
	end_free(&pair->passive);
}

uint8_t *map_fresh(void *at, size_t size)
{
	void *bytes =
		mmap(at, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

struct buffer on_demand(uint8_t *bytes, size_t size)
{
	struct buffer buffer = { bytes, size,
				 ibv_reg_mr(pd, bytes, size, ALL_ACCESS | IBV_ACCESS_ON_DEMAND) };

	CHECK(buffer.mr);
	return buffer;
}

struct ibv_send_wr fetch_and_add(struct ibv_sge *found, struct ibv_sge word, uint64_t amount)
{
	struct ibv_send_wr wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, found, NOWHERE);

	wr.wr.atomic = (typeof(wr.wr.atomic)){ word.addr, amount, 0, word.lkey };
	return wr;
}
