// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "wqe.h"

#include <inttypes.h>

enum {
	/* The XRC header has 24 bits for it. */
	MAX_SRQ_NUMBER = 0xffffff
};

void qprnic_batch_refuse(struct qprnic_qp *qp, int error, enum qprnic_reason reason,
			 const char *format, ...)
{
	va_list arguments;

	qp->batch.wqe = &qp->batch.dummy_wqe;
	if (qp->batch.error)
		return;
	va_start(arguments, format);
	qp->batch.error = qprnic_refuse_from(error, reason, "post_send", format, arguments);
	va_end(arguments);
}

void qprnic_batch_refuse_wqe(struct qprnic_qp *qp, enum qprnic_wqe_opcode opcode,
			     unsigned int flags)
{
	const struct qprnic_wq *sq = &qp->sq.queue;
	uint32_t qpn = qp->verbs.qp.qp_num;

	cpu_relax();
	if (!qprnic_opcode_in(opcode, qp->opcodes))
		qprnic_batch_refuse(qp, EINVAL, QPRNIC_REASON_NOT_SUPPORTED,
				    "QP %u, of its type and on %s, has no such opcode", qpn,
				    is_roce(qp->verbs.qp.context) ? "RoCE" : "iWARP");
	else if (flags & ~KNOWN_SEND_FLAGS)
		qprnic_batch_refuse(qp, EINVAL, QPRNIC_REASON_NOT_SUPPORTED,
				    "the card has no send flag %#x", flags & ~KNOWN_SEND_FLAGS);
	else if (qprnic_wq_too_early(sq))
		qprnic_batch_refuse(qp, EINVAL, QPRNIC_REASON_WRONG_STATE, "QP %u is in %s", qpn,
				    qprnic_state_name(qprnic_wq_state(sq)));
	else
		qprnic_batch_refuse(qp, ENOMEM, QPRNIC_REASON_SEND_QUEUE_FULL, QPRNIC_SQ_FULL_FACTS,
				    qpn, qprnic_wq_outstanding(sq), qprnic_wq_unfinished(sq));
}

/* Each of these three checks fails the batch when it returns false. */
static bool check(struct qprnic_qp *qp, bool condition, const char *facts)
{
	if (!condition)
		qprnic_batch_refuse(qp, EINVAL, QPRNIC_REASON_BAD_REQUEST, "%s", facts);
	return condition;
}

static bool has_wqe(struct qprnic_qp *qp)
{
	return check(qp, qp->batch.wqe != &qp->batch.dummy_wqe,
		     "data or an address was set before any request");
}

static bool is_within(struct qprnic_qp *qp, const char *name, uint64_t value, uint64_t max)
{
	if (value > max)
		qprnic_batch_refuse(qp, EINVAL, QPRNIC_REASON_OVER_LIMIT,
				    "%s is %" PRIu64 ", and QP %u allows %" PRIu64, name, value,
				    qp->verbs.qp.qp_num, max);
	return value <= max;
}

static void set_request_length(struct qprnic_qp *qp, uint32_t length)
{
	qprnic_wq_request(&qp->sq.queue, qp->sq.queue.ring.index - 1)->length = length;
}

void qprnic_wqe_set_sges(struct qprnic_qp *qp, const struct ibv_sge *list, size_t count)
{
	uint64_t length = 0;

	if (!has_wqe(qp) || !is_within(qp, "num_sge", count, qp->sq.queue.max_sges))
		return;
	for (size_t i = 0; i < count; i++)
		length += list[i].length;
	if (!is_within(qp, "the length", length, QPRNIC_MAX_MESSAGE))
		return;
	qp->batch.wqe->sge_count = count;
	copy_sges(qprnic_send_wqe_payload(qp->batch.wqe), list, count);
	set_request_length(qp, length);
}

void qprnic_wqe_append_inline(struct qprnic_qp *qp, const void *data, size_t length)
{
	struct qprnic_send_wqe *wqe = qp->batch.wqe;
	uint32_t used = le16toh(wqe->inline_length);

	if (!has_wqe(qp) ||
	    !is_within(qp, "the inline length", length > UINT32_MAX ? length : used + length,
		       qp->sq.queue.max_inline) ||
	    !check(qp, !qprnic_opcode_in(wqe->opcode, QPRNIC_WQES_FETCHING),
		   "a read or an atomic cannot be inline"))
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
	if (!has_wqe(qp) ||
	    !check(qp, qp->verbs.qp.qp_type == IBV_QPT_UD, "only a datagram has an address") ||
	    !check(qp, ah, "the datagram has no address handle"))
		return;
	qp->batch.wqe->datagram = (struct qprnic_wqe_datagram){
		.address = to_ah(ah)->address,
		.qpn = htole32(qpn),
		.qkey = htole32(qkey),
	};
}

void qprnic_wqe_set_srq(struct qprnic_qp *qp, uint32_t number)
{
	if (has_wqe(qp) &&
	    check(qp, qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND, "only XRC names the peer's SRQ") &&
	    is_within(qp, "remote_srqn", number, MAX_SRQ_NUMBER))
		qp->batch.wqe->srq = htole32(number);
}

void qprnic_wqe_set_bind(struct qprnic_qp *qp, const struct ibv_mw *mw, enum ibv_mw_type type,
			 uint32_t key, const struct ibv_mw_bind_info *info)
{
	uint32_t variant_mask = (1U << QPRNIC_KEY_INDEX_SHIFT) - 1;
	struct qprnic_send_wqe *wqe = qp->batch.wqe;

	if (!has_wqe(qp) ||
	    !check(qp, mw && mw->type == type,
		   "ibv_bind_mw() binds a window of type 1, and a request one of type 2"))
		return;
	wqe->key = htole32((mw->rkey & ~variant_mask) | (key & variant_mask));
	wqe->bind = (struct qprnic_wqe_bind){
		.addr = htole64(info->addr),
		.length = htole64(info->length),
		.mr_key = htole32(info->mr ? info->mr->lkey : 0),
		/* Programs often reuse the MR's flags, but a window has no local access. */
		.access = htole32(info->mw_access_flags & ~IBV_ACCESS_LOCAL_WRITE),
	};
}
