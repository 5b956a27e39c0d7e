// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The extended posting interface: ibv_wr_start() to ibv_wr_complete(). */
#include "sanitizer.h"
#include "wqe.h"

static struct qprnic_qp *from_ex(struct ibv_qp_ex *verbs)
{
	return container_of(verbs, struct qprnic_qp, verbs.qp_ex);
}

static void wr_start(struct ibv_qp_ex *verbs)
{
	lock_take(&from_ex(verbs)->sq.lock);
	batch_begin(from_ex(verbs));
}

static void wr_abort(struct ibv_qp_ex *verbs)
{
	batch_rollback(from_ex(verbs));
	lock_release(&from_ex(verbs)->sq.lock);
}

static int wr_complete(struct ibv_qp_ex *verbs)
{
	struct qprnic_qp *qp = from_ex(verbs);
	int error = qp->batch.error;

	if (error)
		batch_rollback(qp);
	else
		wq_kick(qp, &qp->sq.queue);
	lock_release(&qp->sq.lock);
	return set_errno(error);
}

static int checked_wr_complete(struct ibv_qp_ex *verbs)
{
	if (!from_ex(verbs)->batch.error)
		qprnic_check_sends(from_ex(verbs));
	return wr_complete(verbs);
}

static struct qprnic_send_wqe *add(struct ibv_qp_ex *verbs, enum qprnic_wqe_opcode opcode)
{
	return wqe_add(from_ex(verbs), opcode, verbs->wr_id, verbs->wr_flags);
}

static struct qprnic_send_wqe *add_remote(struct ibv_qp_ex *verbs, enum qprnic_wqe_opcode opcode,
					  uint32_t key, uint64_t addr)
{
	struct qprnic_send_wqe *wqe = add(verbs, opcode);

	wqe_set_remote(wqe, key, addr);
	return wqe;
}

static void wr_send(struct ibv_qp_ex *verbs)
{
	add(verbs, QPRNIC_WQE_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *verbs, __be32 immediate)
{
	add(verbs, QPRNIC_WQE_SEND_IMM)->immediate = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *verbs, uint32_t key)
{
	add(verbs, QPRNIC_WQE_SEND_INV)->key = htole32(key);
}

static void wr_local_inv(struct ibv_qp_ex *verbs, uint32_t key)
{
	add(verbs, QPRNIC_WQE_LOCAL_INV)->key = htole32(key);
}

static void wr_rdma_read(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr)
{
	add_remote(verbs, QPRNIC_WQE_READ, key, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr)
{
	add_remote(verbs, QPRNIC_WQE_WRITE, key, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr,
			      __be32 immediate)
{
	add_remote(verbs, QPRNIC_WQE_WRITE_IMM, key, addr)->immediate = immediate;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr,
			      uint64_t compare, uint64_t swap)
{
	wqe_set_atomic(add_remote(verbs, QPRNIC_WQE_COMPARE_SWAP, key, addr), swap, compare);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr,
				uint64_t amount)
{
	wqe_set_atomic(add_remote(verbs, QPRNIC_WQE_FETCH_ADD, key, addr), amount, 0);
}

static void wr_atomic_write(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr, const void *data)
{
	memcpy(&add_remote(verbs, QPRNIC_WQE_ATOMIC_WRITE, key, addr)->rdma.operand, data,
	       sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr, size_t length,
		     uint8_t type, uint8_t level)
{
	struct qprnic_send_wqe *wqe = add_remote(verbs, QPRNIC_WQE_FLUSH, key, addr);

	wqe->rdma.flush_length = htole32(length);
	wqe->rdma.flush_type = type;
	wqe->rdma.flush_level = level;
	if (length > UINT32_MAX || (type & ~(IBV_FLUSH_GLOBAL | IBV_FLUSH_PERSISTENT)) ||
	    level > IBV_FLUSH_MR)
		qprnic_batch_refuse(
			from_ex(verbs), EINVAL, QPRNIC_REASON_BAD_REQUEST,
			"a flush has the length %zu (32 bits), the type %u and the level %u",
			length, type, level);
}

static void wr_bind_mw(struct ibv_qp_ex *verbs, struct ibv_mw *mw, uint32_t key,
		       const struct ibv_mw_bind_info *info)
{
	add(verbs, QPRNIC_WQE_BIND);
	qprnic_wqe_set_bind(from_ex(verbs), mw, IBV_MW_TYPE_2, key, info);
}

static void wr_set_ud_addr(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	qprnic_wqe_set_destination(from_ex(verbs), ah, qpn, qkey);
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *verbs, uint32_t number)
{
	qprnic_wqe_set_srq(from_ex(verbs), number);
}

static void wr_set_sge_list(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *list)
{
	qprnic_wqe_set_sges(from_ex(verbs), list, count);
}

static void wr_set_sge(struct ibv_qp_ex *verbs, uint32_t key, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(verbs, 1, &(struct ibv_sge){ addr, length, key });
}

static void wr_set_inline_data(struct ibv_qp_ex *verbs, void *data, size_t length)
{
	qprnic_wqe_append_inline(from_ex(verbs), data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *verbs, size_t count,
				    const struct ibv_data_buf *list)
{
	for (size_t i = 0; i < count; i++)
		wr_set_inline_data(verbs, list[i].addr, list[i].length);
}

bool qprnic_has_send_ops(uint32_t opcodes, uint64_t wanted)
{
	static const uint64_t flags[QPRNIC_WQE_OPCODES] = {
		[QPRNIC_WQE_SEND] = IBV_QP_EX_WITH_SEND,
		[QPRNIC_WQE_SEND_INV] = IBV_QP_EX_WITH_SEND_WITH_INV,
		[QPRNIC_WQE_SEND_IMM] = IBV_QP_EX_WITH_SEND_WITH_IMM,
		[QPRNIC_WQE_WRITE] = IBV_QP_EX_WITH_RDMA_WRITE,
		[QPRNIC_WQE_WRITE_IMM] = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		[QPRNIC_WQE_READ] = IBV_QP_EX_WITH_RDMA_READ,
		[QPRNIC_WQE_LOCAL_INV] = IBV_QP_EX_WITH_LOCAL_INV,
		[QPRNIC_WQE_BIND] = IBV_QP_EX_WITH_BIND_MW,
		[QPRNIC_WQE_COMPARE_SWAP] = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
		[QPRNIC_WQE_FETCH_ADD] = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		[QPRNIC_WQE_ATOMIC_WRITE] = IBV_QP_EX_WITH_ATOMIC_WRITE,
		[QPRNIC_WQE_FLUSH] = IBV_QP_EX_WITH_FLUSH,
	};

	for (uint32_t opcode = 0; opcode < QPRNIC_WQE_OPCODES; opcode++)
		if (qprnic_opcode_in(opcode, opcodes))
			wanted &= ~flags[opcode];
	return !wanted;
}

void qprnic_set_send_ops(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;
	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_send_inv = wr_send_inv;
	qp->wr_local_inv = wr_local_inv;
	qp->wr_rdma_read = wr_rdma_read;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_rdma_write_imm = wr_rdma_write_imm;
	qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
	set_wr_atomic_write(qp, wr_atomic_write);
	set_wr_flush(qp, wr_flush);
	qp->wr_bind_mw = wr_bind_mw;
	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data = wr_set_inline_data;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
}

void qprnic_set_send_checks(struct ibv_qp_ex *qp, bool checked)
{
	if (from_ex(qp)->verbs.comp_mask & VERBS_QP_EX)
		qp->wr_complete = checked ? checked_wr_complete : wr_complete;
}
