// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP's page faults. struct paging in qp.h describes them. */
#include "core/qp.h"

#include <stdlib.h>

static void describe(struct event_source *source, struct qprnic_event *event)
{
	const struct paging *paging = container_of(source, struct paging, events);

	event->page_fault = paging->fault;
}

static void tell_host(struct timer *timer)
{
	event_raise(&container_of(timer, struct paging, delay)->events, QPRNIC_EVENT_PAGE_FAULT);
}

static void fail(struct qp *qp, struct reason reason)
{
	count(&qp->counters->page_fault_errors, 1);
	qp->paging->has_failed = true;
	qp->paging->failed = qp->paging->fault;
	qp->paging->failure = reason;
}

static bool has_failed(const struct paging *paging, const struct qprnic_page_fault *miss)
{
	return paging->has_failed && paging->failed.key == miss->key &&
	       paging->failed.flags == miss->flags &&
	       paging->failed.offset >> QPRNIC_MIN_PAGE_SHIFT ==
		       miss->offset >> QPRNIC_MIN_PAGE_SHIFT;
}

static void begin(struct qp *qp, struct qprnic_page_fault miss)
{
	struct paging *paging = qp->paging;
	struct nic *nic = qp->nic;
	struct reason injection;
	uint64_t delay;

	count(&qp->counters->num_page_faults, 1);
	paging->fault = miss;
	paging->fault.token = ++nic->page_fault_tokens;
	paging->since = clock_now();
	if (injected(nic, fail_page_fault, qp, &injection)) {
		fail(qp, injection);
		return;
	}
	paging->waits = true;
	delay = injected(nic, delay_page_fault, qp);
	if (delay)
		timer_start(&paging->delay, delay);
	else
		tell_host(&paging->delay);
}

static bool prepare(struct qp *qp)
{
	qp->paging = calloc(1, sizeof(*qp->paging));
	if (!qp->paging)
		return false;
	event_source_init(&qp->paging->events, &qp->nic->eq, qp->number);
	qp->paging->events.describe = describe;
	qp->paging->delay.expired = tell_host;
	return true;
}

struct result paging_wait(struct qp *qp, struct qprnic_page_fault miss)
{
	if (!qp->paging && !prepare(qp))
		return key_refused(KEY_ABSENT, qp_observe(qp, WHY_NO_MEMORY_FOR_FAULT));
	if (!qp->paging->waits && !has_failed(qp->paging, &miss))
		begin(qp, miss);
	if (!has_failed(qp->paging, &miss))
		return not_yet();
	/* A fault that was not served fails one request. By the next, the page may be there. */
	qp->paging->has_failed = false;
	return key_refused(KEY_ABSENT, qp->paging->failure);
}

enum qprnic_cmd_status paging_resume(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct qp *qp = table_get(&nic->qps, cmd->id);
	uint32_t result = cmd->resume_qp.result;

	if (!nic_has(nic, QPRNIC_FEATURE_ON_DEMAND))
		return QPRNIC_CMD_UNSUPPORTED;
	if (result > QPRNIC_PAGE_FAULT_NO_PROCESS)
		return QPRNIC_CMD_BAD_PARAMETER;
	/* The QP may have stopped while the host looked for the page. */
	if (!qp || !paging_waits(qp) || qp->paging->fault.token != cmd->resume_qp.token)
		return QPRNIC_CMD_OK;
	timer_cancel(&qp->paging->delay);
	event_source_cancel(&qp->paging->events);
	qp->paging->waits = false;
	tell_trace(qp_event, qp, TRACE_PAGE_FAULT, clock_now() - qp->paging->since);
	if (result)
		fail(qp, qp_observe(qp, WHY_PAGE_UNAVAILABLE, { result }));
	task_wake(&qp->task);
	return QPRNIC_CMD_OK;
}

void paging_forget(struct qp *qp)
{
	if (!qp->paging)
		return;
	if (qp->paging->waits)
		tell_trace(qp_event, qp, TRACE_PAGE_FAULT, clock_now() - qp->paging->since);
	timer_cancel(&qp->paging->delay);
	event_source_cancel(&qp->paging->events);
	free(qp->paging);
	qp->paging = NULL;
}
