// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/paging.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/util.h"
#include "core/qp_journal.h"

static struct phrase phrase_page(const struct nic *nic, const struct qprnic_page_fault *fault)
{
	const struct mr *mr = key_lookup(nic, fault->key);
	const char *verb = fault->flags & QPRNIC_PAGE_FAULT_WRITE ? "write" : "read";

	if (!mr)
		return phrase_of("%s the memory of key %#x", verb, fault->key);
	return phrase_of("%s at %#" PRIx64 " of the on-demand key %#x%s", verb,
			 (uint64_t)(mr->iova + fault->offset - mr->page_offset), fault->key,
			 phrase_owner(&mr->owner).text);
}

struct cause paging_cause(const struct qp *qp)
{
	return cause_new(QPRNIC_REASON_PAGE_FAULT, "%s has waited %s for its guest, to %s",
			 phrase_qp(qp).text, phrase_since(qp->paging->since).text,
			 phrase_page(qp->nic, &qp->paging->fault).text);
}

static void describe(struct event_source *source, struct qprnic_event *event)
{
	const struct paging *paging = container_of(source, struct paging, events);

	event->page_fault = paging->fault;
}

static void tell_host(struct timer *timer)
{
	event_raise(&container_of(timer, struct paging, delay)->events, QPRNIC_EVENT_PAGE_FAULT);
}

static void fail(struct qp *qp, struct cause cause)
{
	count(&qp->counters->page_fault_errors, 1);
	qp->paging->failed = qp->paging->fault;
	qp->paging->failure = cause;
}

static bool has_failed(const struct paging *paging, const struct qprnic_page_fault *miss)
{
	return paging->failure.reason && paging->failed.key == miss->key &&
	       paging->failed.flags == miss->flags &&
	       paging->failed.offset >> QPRNIC_MIN_PAGE_SHIFT ==
		       miss->offset >> QPRNIC_MIN_PAGE_SHIFT;
}

static void begin(struct qp *qp, uint64_t ahead)
{
	struct paging *paging = qp->paging;
	struct nic *nic = qp->nic;
	uint64_t delay;

	count(&qp->counters->num_page_faults, 1);
	paging->fault = nic->miss;
	paging->fault.length += ahead;
	paging->fault.token = ++nic->page_fault_tokens;
	paging->since = clock_now();
	if (injected(nic, fail_page_fault, qp)) {
		fail(qp, nic->injection);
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

bool paging_defers(struct qp *qp, uint64_t ahead)
{
	const struct qprnic_page_fault *miss = &qp->nic->miss;

	if (qp->cause.reason != QPRNIC_REASON_PAGE_FAULT)
		return false;
	if (!qp->paging && !prepare(qp)) {
		qp->cause = cause_new(QPRNIC_REASON_OUT_OF_MEMORY,
				      "qprnicd has no room for a page fault");
		return false;
	}
	if (!qp->paging->waits && !has_failed(qp->paging, miss))
		begin(qp, ahead);
	if (!has_failed(qp->paging, miss))
		return true;
	/* It fails one request. By the next, the page may be there. */
	qp->cause = qp->paging->failure;
	qp->paging->failure = (struct cause){};
	return false;
}

enum qprnic_cmd_status paging_resume(struct nic *nic, struct qprnic_cmd *cmd)
{
	static const char *const results[] = {
		[QPRNIC_PAGE_FAULT_UNMAPPED] = "its process has no mapping there that allows it",
		[QPRNIC_PAGE_FAULT_NO_MEMORY] = "the guest has no memory for the page",
		[QPRNIC_PAGE_FAULT_NO_PROCESS] = "its process has exited",
	};
	struct qp *qp = table_get(&nic->qps, cmd->id);
	uint32_t result = cmd->resume_qp.result;

	if (!nic_has(nic, QPRNIC_FEATURE_ON_DEMAND))
		return QPRNIC_CMD_UNSUPPORTED;
	if (result >= ARRAY_SIZE(results))
		return QPRNIC_CMD_BAD_PARAMETER;
	/* The QP may have stopped while the host looked for the page. */
	if (!qp || !paging_waits(qp) || qp->paging->fault.token != cmd->resume_qp.token)
		return QPRNIC_CMD_OK;
	timer_cancel(&qp->paging->delay);
	event_source_cancel(&qp->paging->events);
	qp->paging->waits = false;
	if (result)
		fail(qp,
		     cause_new(QPRNIC_REASON_PAGE_UNAVAILABLE, "%s cannot %s: %s", nic_label(nic),
			       phrase_page(nic, &qp->paging->fault).text, results[result]));
	task_wake(&qp->task);
	return QPRNIC_CMD_OK;
}

void paging_forget(struct qp *qp)
{
	if (!qp->paging)
		return;
	timer_cancel(&qp->paging->delay);
	event_source_cancel(&qp->paging->events);
	free(qp->paging);
	qp->paging = NULL;
}
