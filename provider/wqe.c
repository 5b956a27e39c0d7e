// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "wqe.h"

/* Fails the batch unless there is a WQE to change, and @acceptable. */
static bool check_last_wqe(struct qprnic_qp *qp, bool acceptable)
{
	if (acceptable && qp->batch.wqe != &qp->batch.dummy_wqe)
		return true;
	batch_fail(qp, EINVAL);
	return false;
}

static void set_request_length(struct qprnic_qp *qp, uint32_t length)
{
	qprnic_wq_request(&qp->sq.queue, qp->sq.queue.ring.index - 1)->length = length;
}

void qprnic_wqe_set_sges(struct qprnic_qp *qp, const struct ibv_sge *list, size_t count)
{
	uint64_t length = 0;

	if (!check_last_wqe(qp, count <= qprnic_sq_max_sges(qp->sq.queue.ring.shape)))
		return;
	for (size_t i = 0; i < count; i++)
		length += list[i].length;
	if (!check_last_wqe(qp, length <= QPRNIC_MAX_MESSAGE))
		return;
	qp->batch.wqe->sge_count = count;
	copy_sges(qprnic_send_wqe_payload(qp->batch.wqe), list, count);
	set_request_length(qp, length);
}

void qprnic_wqe_append_inline(struct qprnic_qp *qp, const void *data, size_t length)
{
	struct qprnic_send_wqe *wqe = qp->batch.wqe;
	uint32_t used = le16toh(wqe->inline_length);

	if (!check_last_wqe(qp, length <= qprnic_sq_max_inline(qp->sq.queue.ring.shape) - used &&
					!qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_FETCHING)))
		return;
	wqe->flags |= QPRNIC_WQE_INLINE;
	wqe->inline_length = htole16(used + length);
	if (length)
		memcpy((uint8_t *)qprnic_send_wqe_payload(wqe) + used, data, length);
	set_request_length(qp, used + length);
}

void qprnic_wqe_set_destination(struct qprnic_qp *qp, struct ibv_ah *ah, uint32_t qpn,
				uint32_t qkey)
{
	if (!check_last_wqe(qp, ah && qp->verbs.qp.qp_type == IBV_QPT_UD))
		return;
	qp->batch.wqe->datagram = (struct qprnic_wqe_datagram){
		.address = to_ah(ah)->address,
		.qpn = htole32(qpn),
		.qkey = htole32(qkey),
	};
}

void qprnic_wqe_set_bind(struct qprnic_qp *qp, const struct ibv_mw *mw, enum ibv_mw_type type,
			 uint32_t key, const struct ibv_mw_bind_info *info)
{
	uint32_t variant_mask = (1U << QPRNIC_KEY_INDEX_SHIFT) - 1;
	struct qprnic_send_wqe *wqe = qp->batch.wqe;

	if (!check_last_wqe(qp, mw && mw->type == type))
		return;
	wqe->key = htole32((mw->rkey & ~variant_mask) | (key & variant_mask));
	wqe->bind = (struct qprnic_wqe_bind){
		.addr = htole64(info->addr),
		.length = htole64(info->length),
		.mr_key = htole32(info->mr ? info->mr->lkey : 0),
		/* Programs often pass the flags of the region, though a window is never local. */
		.access = htole32(info->mw_access_flags & ~IBV_ACCESS_LOCAL_WRITE),
	};
}
