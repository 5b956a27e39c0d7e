// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/admission.h"

#include "core/strict.h"
#include "core/window.h"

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

static enum qprnic_wc_status run_local(struct qp *qp, const struct qprnic_send_wqe *wqe)
{
	struct cause cause;

	if (wqe->opcode == QPRNIC_WQE_LOCAL_INV)
		return sq_invalidate(qp, wqe->key);
	/* A fast registration names bus addresses, which only the kernel may do. */
	if (wqe->opcode == QPRNIC_WQE_FAST_REG && !(qp->flags & QPRNIC_QP_PRIVILEGED))
		return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
				cause_new(QPRNIC_REASON_BAD_WQE, "only the kernel may post that"));
	cause = wqe->opcode == QPRNIC_WQE_BIND ?
			window_bind(qp_key_user(qp, 0), wqe->key, &wqe->bind) :
			key_fast_register(qp_key_user(qp, 0), wqe->key, &wqe->fast_reg);
	return cause.reason ? qp_blame(qp, QPRNIC_WC_MEMORY_MANAGEMENT, cause) : QPRNIC_WC_SUCCESS;
}

/* Every key at once, so that a bad request sends nothing. */
static enum qprnic_wc_status check_keys(struct qp *qp, const struct send_request *request)
{
	uint32_t access = request_in(request, QPRNIC_WQES_FETCHING) ? QPRNIC_ACCESS_LOCAL_WRITE : 0;
	struct key_user user = qp_key_user(qp, access);

	/* The verbs have one bit for both ends of an on-demand write, and UC's other end cannot. */
	user.pinned_only = qp->type == QPRNIC_QP_UC &&
			   request_in(request, 1 << QPRNIC_WQE_WRITE | 1 << QPRNIC_WQE_WRITE_IMM);
	if ((request->wqe.flags & QPRNIC_WQE_INLINE) ||
	    sgl_map(&request->sgl, user, 0, request->length, NULL, &qp->cause))
		return QPRNIC_WC_SUCCESS;
	return QPRNIC_WC_LOCAL_PROTECTION;
}

static enum qprnic_wc_status start(struct qp *qp, const struct send_request *request)
{
	enum qprnic_wc_status status;

	/* RoCE takes a depth of zero to mean one. An iWARP peer would end the connection. */
	if (request_is_read(request) && !qp->ord && !nic_is_roce(qp->nic))
		return qp_blame(qp, QPRNIC_WC_LOCAL_OPERATION,
				cause_new(QPRNIC_REASON_READ_DEPTH,
					  "the connection allows no reads: its initiator_depth, or "
					  "the peer's responder_resources, is 0"));
	status = injected(qp->nic, fail_work_request, qp, request->wqe.opcode);
	if (status)
		return qp_blame(qp, status, qp->nic->injection);
	return request_is_local(request) ? run_local(qp, &request->wqe) : check_keys(qp, request);
}

/* Completions come in order, so a WQE that fails is looked at again until it is the oldest. */
static enum admission fail_in_turn(const struct qp *qp, struct sq_position at)
{
	return at.index == qp->sq.index ? ADMIT_FAILED : ADMIT_LATER;
}

enum admission sq_readmit(struct qp *qp, struct sq_position at, struct send_request *request,
			  enum qprnic_wc_status *status)
{
	*status = sq_fetch(qp, at.index, request);
	if (*status)
		return fail_in_turn(qp, at);
	if (must_wait(qp, at, request))
		return ADMIT_LATER;
	return request_is_local(request) ? ADMIT_DONE : ADMIT_SEND;
}

enum admission sq_admit(struct qp *qp, struct sq_position at, struct send_request *request,
			enum qprnic_wc_status *status)
{
	enum admission admission =
		strict_holds(qp, at.index) ? ADMIT_LATER : sq_readmit(qp, at, request, status);

	if (admission == ADMIT_LATER || admission == ADMIT_FAILED)
		return admission;
	*status = start(qp, request);
	if (*status)
		return fail_in_turn(qp, at);
	if (qp->strict)
		strict_check_buffer(qp, at.index, request);
	return admission;
}
