// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/admission.h"

#include "core/translate.h"

static bool must_wait(const struct qp *qp, struct sq_position at,
		      const struct send_request *request)
{
	/* An earlier request may need the key again: to be resent, or for its response. */
	if (request->wqe.opcode == QPRNIC_WQE_LOCAL_INV && at.index != qp->sq.index)
		return true;
	if (!at.awaited)
		return false;
	return (request->wqe.flags & QPRNIC_WQE_FENCE) ||
	       (needs_own_response(request->wqe.opcode) && at.awaited >= qp->ord);
}

static struct result __attribute__((noinline)) run_local(struct qp *qp,
							 const struct qprnic_send_wqe *wqe)
{
	if (wqe->opcode == QPRNIC_WQE_LOCAL_INV)
		return sq_invalidate(qp, wqe->key);
	if (wqe->opcode == QPRNIC_WQE_BIND)
		return window_bind(qp_key_user(qp, 0), wqe->key, &wqe->bind);
	/* A fast registration names bus addresses, which only the kernel may do. */
	if (!(qp->flags & QPRNIC_QP_PRIVILEGED))
		return failed(QPRNIC_WC_LOCAL_OPERATION, qp_observe(qp, WHY_KERNEL_ONLY));
	return key_fast_register(qp_key_user(qp, 0), wqe->key, &wqe->fast_reg);
}

/* All keys are checked before the first packet, so that a bad request sends nothing. */
static struct result check_keys(struct qp *qp, const struct send_request *request)
{
	uint32_t access = request_in(request, QPRNIC_WQES_FETCHING) ? QPRNIC_ACCESS_LOCAL_WRITE : 0;
	struct key_user user = qp_key_user(qp, access);

	/* One capability covers both ends of a write, and a UC target cannot be on-demand. */
	user.pinned_only = qp->type == QPRNIC_QP_UC &&
			   request_in(request, 1 << QPRNIC_WQE_WRITE | 1 << QPRNIC_WQE_WRITE_IMM);
	if (request->wqe.flags & QPRNIC_WQE_INLINE)
		return done();
	return translate_sgl(user, &request->sgl, 0, request->length, NULL);
}

static always_inline struct result start(struct qp *qp, const struct send_request *request)
{
	enum qprnic_wc_status status;
	struct reason injection;

	/* RoCE takes a depth of zero to mean one. An iWARP peer would end the connection. */
	if (request_is_read(request) && !qp->ord && !nic_is_roce(qp->nic))
		return failed(QPRNIC_WC_LOCAL_OPERATION, qp_observe(qp, WHY_NO_READS_ALLOWED));
	status = injected(qp->nic, fail_work_request, qp, request->wqe.opcode, &injection);
	if (status)
		return failed(status, injection);
	return request_is_local(request) ? run_local(qp, &request->wqe) : check_keys(qp, request);
}

/* Completions come in order, so a WQE that fails is looked at again until it is the oldest. */
static struct result fail_in_turn(const struct qp *qp, struct sq_position at, struct result failure)
{
	return at.index == qp->sq.index ? failure : not_yet();
}

struct result sq_readmit(struct qp *qp, struct sq_position at, struct send_request *request)
{
	struct result result = sq_fetch(qp, at.index, request);

	if (result.outcome)
		return fail_in_turn(qp, at, result);
	return must_wait(qp, at, request) ? not_yet() : done();
}

struct result sq_admit(struct qp *qp, struct sq_position at, struct send_request *request)
{
	struct result result =
		ask_strict(qp, holds_request, at.index) ? not_yet() : sq_readmit(qp, at, request);

	if (result.outcome)
		return result;
	result = start(qp, request);
	if (result.outcome)
		return fail_in_turn(qp, at, result);
	tell_strict(qp, start_request, request);
	if (clock_now() >= qp->activity.next_timing)
		activity_start_timing(&qp->activity, at.index);
	tell_trace(request_starts, qp, request);
	return done();
}
