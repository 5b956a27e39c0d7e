// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Faults that act on an adapter's queues, its commands and the card as a whole. */
#include "faults/faults.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "core/qp.h"
#include "faults/dissector.h"

/* The properties of an event by which a fault's settings can select it. */
struct subject {
	uint32_t qpn;
	uint32_t opcode;
	uint32_t vector;
	uint32_t type;
	uint32_t state;
	uint32_t pid;
	const uint8_t *peer_mac;
};

static struct subject subject_of_qp(const struct qp *qp, uint32_t opcode)
{
	return (struct subject){
		.qpn = qp->number,
		.opcode = opcode,
		.type = qp->type,
		.pid = qp->process->owner.pid,
		.peer_mac = qp_peer_mac(qp),
	};
}

static struct faults *faults_of(const struct nic *nic)
{
	return container_of(nic->faults, struct faults, hooks);
}

static bool picks(const struct fault *fault, struct subject subject)
{
	const struct fault_spec *spec = &fault->spec;
	bool opcode = spec->trigger == ON_WORK_REQUEST ?
			      qprnic_opcode_in(subject.opcode, spec->opcode) :
			      spec->opcode == subject.opcode;

	/* The kernel's management QP would take what was meant for a program. */
	if (subject.qpn == QPRNIC_GSI_QPN && spec->trigger != ON_COMMAND && spec->qp != subject.qpn)
		return false;
	if (spec->peer && (!subject.peer_mac || switch_port_of(&fault->set->function->nic.port,
							       subject.peer_mac) != spec->peer))
		return false;
	return !fault_excludes(fault, SET_QP, spec->qp == subject.qpn) &&
	       !fault_excludes(fault, SET_OPCODE, opcode) &&
	       !fault_excludes(fault, SET_VECTOR, spec->vector == subject.vector) &&
	       !fault_excludes(fault, SET_TYPE, spec->type == subject.type) &&
	       !fault_excludes(fault, SET_STATE, spec->state == subject.state);
}

static bool strikes(struct fault *fault, struct subject subject)
{
	if (!picks(fault, subject) || !fault_fires(fault))
		return false;
	fault->struck_pid = subject.pid;
	return true;
}

static void count_event(struct fault *fault, enum trigger trigger, struct subject subject)
{
	struct event_kind kind = { .opcode = opcode_setting(trigger, subject.opcode) };

	if (fault_is_waiting(fault) || (trigger != ON_COMMAND && !picks(fault, subject)))
		return;
	if (trigger != ON_COMMAND)
		kind.type = setting_for(qp_types, subject.type);
	else if (subject.opcode == QPRNIC_CMD_MODIFY_QP)
		kind.state = setting_for(qp_states, subject.state);
	fault->seen++;
	tally_add(&fault->tally, kind);
}

/* Shows a fault a command, a work request or a filled receive, and says whether it strikes. */
static bool strikes_at(struct fault *fault, enum trigger trigger, struct subject subject)
{
	if (fault->spec.kind == FAULT_TALLY)
		count_event(fault, trigger, subject);
	return fault->spec.trigger == trigger && strikes(fault, subject);
}

/* Every fault of the kind counts the event. The first that fires sets the optional @reason. */
static struct fault *first_to_fire(const struct nic *nic, enum fault_kind kind,
				   struct subject subject, struct reason *reason)
{
	struct fault *fault, *first = NULL;

	TAILQ_FOREACH(fault, &faults_of(nic)->all, link)
		if (fault->spec.kind == kind && strikes(fault, subject) && !first)
			first = fault;
	if (first && reason)
		*reason = fault_reason(first);
	return first;
}

static void apply_holds(struct faults *faults, enum fault_kind kind)
{
	struct records *records = nic_records(&faults->function->nic);
	const struct fault *fault, *held = NULL;

	TAILQ_FOREACH(fault, &faults->all, link)
		if (fault->spec.kind == kind && fault->holding)
			held = fault;
	if (kind == FAULT_LINK_DOWN)
		records->cut = held ? fault_reason(held) : (struct reason){};
	/* The card returns as from a reset, so its link is down until the driver has started it. */
	if (kind == FAULT_VANISH && held)
		records->outage = fault_reason(held);
	if (kind == FAULT_LINK_DOWN)
		function_cut_link(faults->function, held);
	else if (kind == FAULT_VANISH)
		function_set_vanished(faults->function, held);
	else if (!held)
		commands_resume(&faults->function->commands);
}

void card_release(struct fault *fault)
{
	if (!fault->holding)
		return;
	fault->holding = false;
	timer_cancel(&fault->hold_timer);
	apply_holds(fault->set, fault->spec.kind);
}

static void hold_ended(struct timer *timer)
{
	card_release(container_of(timer, struct fault, hold_timer));
}

static void hold(struct fault *fault)
{
	fault->holding = true;
	fault->hold_timer.expired = hold_ended;
	if (fault->spec.time != NEVER)
		timer_start(&fault->hold_timer, fault->spec.time);
	apply_holds(fault->set, fault->spec.kind);
}

static void fail_card(const struct fault *fault)
{
	nic_records(&fault->set->function->nic)->outage = fault_reason(fault);
	function_fail(fault->set->function);
}

static void inject_into_card(struct fault *fault)
{
	if (fault->spec.kind == FAULT_FATAL)
		fail_card(fault);
	else
		hold(fault);
}

static void overrun(const struct fault *fault, struct qp *qp)
{
	cq_overrun(qp->send_cq, qp->counters);
	qp_lose_completions(qp, &qp->send_completions, fault_reason(fault));
}

/* This is in the middle of the QP's turn, so whatever stops the QP or the card comes after it. */
static void inject_at_work_request(struct fault *fault, struct qp *qp, struct injected_error *error)
{
	switch (fault->spec.kind) {
	case FAULT_FAIL_WR:
		error->status = fault->spec.status;
		error->reason = fault_reason(fault);
		break;
	case FAULT_QP_ERROR:
		/* A failed request ends an RC QP, but only the send queue of any other. */
		if (qp_is_reliable(qp))
			error->fatal = true;
		else
			qp_mark_broken(qp, fault_reason(fault));
		error->status = QPRNIC_WC_FLUSHED;
		error->reason = fault_reason(fault);
		break;
	case FAULT_CQ_OVERRUN:
		overrun(fault, qp);
		break;
	default:
		inject_into_card(fault);
	}
}

static enum qprnic_wc_status fail_work_request(struct qp *qp, uint8_t opcode, struct reason *reason)
{
	struct subject subject = subject_of_qp(qp, opcode);
	struct faults *faults = faults_of(qp->nic);
	const struct injected_error *earlier = table_get(&faults->injected_errors, qp->number);
	struct injected_error error = {};
	struct fault *fault;

	if (earlier) {
		*reason = earlier->reason;
		return earlier->status;
	}
	TAILQ_FOREACH(fault, &faults->all, link) {
		if (strikes_at(fault, ON_WORK_REQUEST, subject))
			inject_at_work_request(fault, qp, &error);
	}
	if (!error.status)
		return QPRNIC_WC_SUCCESS;
	if (!nic_store(&faults->injected_errors, qp->number, &error, sizeof(error)))
		log_error("%s: out of memory, so a fault may miss its work request", qp->nic->name);
	faults_attach(faults);
	*reason = error.reason;
	return error.status;
}

static void forget_error(struct qp *qp)
{
	struct faults *faults = faults_of(qp->nic);
	struct injected_error *error = table_get(&faults->injected_errors, qp->number);

	if (!error)
		return;
	table_remove(&faults->injected_errors, qp->number);
	free(error);
	faults_attach(faults);
}

static void request_failed(struct qp *qp)
{
	const struct injected_error *error =
		table_get(&faults_of(qp->nic)->injected_errors, qp->number);

	if (error && error->fatal)
		event_raise(&qp->events, QPRNIC_EVENT_QP_FATAL);
	forget_error(qp);
}

static bool withhold_receive(struct qp *qp, struct reason *reason)
{
	return first_to_fire(qp->nic, FAULT_RNR, subject_of_qp(qp, 0), reason);
}

/* Returns the status of the first fault that fails the event, or zero. */
static uint32_t fail_event(struct nic *nic, enum trigger trigger, struct subject subject,
			   struct reason *reason)
{
	struct fault *fault;
	uint32_t status = 0;

	TAILQ_FOREACH(fault, &faults_of(nic)->all, link) {
		enum fault_kind kind = fault->spec.kind;

		if (kind == FAULT_STALL_COMMAND || !strikes_at(fault, trigger, subject))
			continue;
		if (kind != FAULT_FAIL_WR && kind != FAULT_FAIL_COMMAND) {
			inject_into_card(fault);
		} else if (!status) {
			status = fault->spec.status;
			*reason = fault_reason(fault);
		}
	}
	return status;
}

static enum qprnic_wc_status fail_receive(struct qp *qp, struct reason *reason)
{
	return fail_event(qp->nic, ON_RECEIVED, subject_of_qp(qp, 0), reason);
}

static bool refuse_connection(struct nic *nic, const uint8_t *peer_mac, struct reason *reason)
{
	return first_to_fire(nic, FAULT_REFUSE_CONNECTION, (struct subject){ .peer_mac = peer_mac },
			     reason);
}

static uint64_t stall_connection(struct nic *nic, const uint8_t *peer_mac, struct reason *reason)
{
	const struct fault *fault = first_to_fire(nic, FAULT_STALL_CONNECTION,
						  (struct subject){ .peer_mac = peer_mac }, reason);

	return fault ? fault->spec.time : 0;
}

static struct subject subject_of(const struct qprnic_cmd *cmd)
{
	bool moves = cmd->qp_attr.mask & QPRNIC_QP_ATTR_STATE;

	return (struct subject){
		.qpn = command_qpn(cmd),
		.opcode = cmd->opcode,
		.state = moves ? cmd->qp_attr.state : SAME_STATE,
		.pid = cmd->pid,
	};
}

static enum qprnic_cmd_status fail_command(struct nic *nic, const struct qprnic_cmd *cmd,
					   struct reason *reason)
{
	return fail_event(nic, ON_COMMAND, subject_of(cmd), reason);
}

static bool stall_command(struct nic *nic, const struct qprnic_cmd *cmd)
{
	struct faults *faults = faults_of(nic);
	struct fault *fault;

	/* A reset has ended any earlier stall, or we would not be asked. */
	TAILQ_FOREACH(fault, &faults->all, link)
		if (fault->spec.kind == FAULT_STALL_COMMAND)
			card_release(fault);
	fault = first_to_fire(nic, FAULT_STALL_COMMAND, subject_of(cmd), NULL);
	if (fault)
		hold(fault);
	faults_attach(faults);
	return fault;
}

static bool fail_page_fault(struct qp *qp, struct reason *reason)
{
	return first_to_fire(qp->nic, FAULT_FAIL_PAGE_FAULT, subject_of_qp(qp, 0), reason);
}

static uint64_t delay_page_fault(struct qp *qp)
{
	const struct fault *fault =
		first_to_fire(qp->nic, FAULT_DELAY_PAGE_FAULT, subject_of_qp(qp, 0), NULL);

	return fault ? fault->spec.time : 0;
}

static bool lose_interrupt(struct nic *nic, unsigned int vector)
{
	return first_to_fire(nic, FAULT_LOSE_INTERRUPT, (struct subject){ .vector = vector }, NULL);
}

const struct fault_hooks card_hooks = {
	.fail_work_request = fail_work_request,
	.request_failed = request_failed,
	.qp_reset = forget_error,
	.withhold_receive = withhold_receive,
	.fail_receive = fail_receive,
	.refuse_connection = refuse_connection,
	.stall_connection = stall_connection,
	.fail_command = fail_command,
	.stall_command = stall_command,
	.fail_page_fault = fail_page_fault,
	.delay_page_fault = delay_page_fault,
	.lose_interrupt = lose_interrupt,
};

static bool inject_into_qps(struct fault *fault, struct errmsg *errmsg)
{
	struct qp *qp;

	table_for_each(&fault->set->function->nic.qps, qp) {
		if (qp->state == QPRNIC_QP_RESET || qp->state == QPRNIC_QP_ERROR ||
		    (fault->spec.kind == FAULT_CQ_OVERRUN && !qp->send_cq) ||
		    !picks(fault, subject_of_qp(qp, 0)))
			continue;
		if (fault->spec.kind == FAULT_CQ_OVERRUN)
			overrun(fault, qp);
		else
			qp_mark_broken(qp, fault_reason(fault));
		fault->seen++;
	}
	if (fault->seen)
		return true;
	if (fault->spec.given & SET_QP)
		return errmsg_set(errmsg, "the adapter has no working QP %" PRIu64, fault->spec.qp);
	return errmsg_set(errmsg, "the adapter has no working QP; nth=1 waits for one");
}

bool card_inject_now(struct fault *fault, struct errmsg *errmsg)
{
	struct function *function = fault->set->function;

	if (fault->spec.kind == FAULT_QP_ERROR || fault->spec.kind == FAULT_CQ_OVERRUN)
		return inject_into_qps(fault, errmsg);
	if (fault->spec.kind != FAULT_FATAL)
		hold(fault);
	else if (function->running)
		fail_card(fault);
	else
		return errmsg_set(errmsg, "the adapter is not running, so it cannot fail");
	fault->seen = 1;
	return true;
}
