// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Commands, and what happens to a card as a whole. */
#include "observers/wording.h"
#include "pci/commands.h"

static const char *const refusals[] = {
	[QPRNIC_CMD_UNSUPPORTED] = "not supported",
	[QPRNIC_CMD_BAD_PARAMETER] = "a parameter is out of range",
	[QPRNIC_CMD_BAD_MEMORY] = "an address is not in the guest's memory",
	[QPRNIC_CMD_BAD_STATE] = "not allowed in this state",
	[QPRNIC_CMD_NOT_FOUND] = "no such object",
	[QPRNIC_CMD_EXISTS] = "the number is taken",
	[QPRNIC_CMD_IN_USE] = "the object is in use",
	[QPRNIC_CMD_NO_RESOURCES] = "out of resources",
	[QPRNIC_CMD_ADDRESS_IN_USE] = "the address is in use",
	[QPRNIC_CMD_PEER_GONE] = "the peer has gone",
};

static void start_command(const struct facts *facts)
{
	facts->port->records->in_command = true;
	facts->port->records->exiting_pid = facts->values[0];
}

static void journal_refusal(struct nic *nic, const struct qprnic_cmd *cmd, struct reason reason)
{
	const struct qp *qp = table_get(&nic->qps, command_qpn(cmd));
	struct journal_subject subject = { .topic = (uint32_t)cmd->opcode << 16 | cmd->status };
	const struct named *known = command_names;

	while (known->name && known->value != cmd->opcode)
		known++;
	if (qp) {
		subject.qpn = qp->number;
		subject.owner = qp->process->owner;
		subject.topic |= qp->epoch << 32;
	}
	if (!reason.number)
		reason = reason_new(QPRNIC_REASON_COMMAND_REFUSED, "%s", refusals[cmd->status]);
	journal_add(&nic_records(nic)->journal, subject, reason, "refused the command %s %u",
		    known->name ?: text_of("%#x", cmd->opcode).text, cmd->id);
}

static void end_command(const struct facts *facts)
{
	facts->port->records->in_command = false;
	facts->port->records->exiting_pid = 0;
	if (facts->cmd->status)
		journal_refusal(facts_nic(facts), facts->cmd, facts->reason);
}

static struct reason qp_not_idle(const struct facts *facts)
{
	return reason_new(QPRNIC_REASON_COMMAND_REFUSED,
			  "the QP is in %s%s, and only an idle one can be connected",
			  qprnic_state_name(facts->qp->state),
			  facts->qp->transport ? " and has a connection" : "");
}

static void free_qp(const struct facts *facts)
{
	struct records *records = facts->port->records;
	const struct qp *qp = facts->qp;

	tombstone_add(records, &records->dead_qps,
		      (struct tombstone){ qp->number, .owner = qp->process->owner });
	totals_collect_set(qp->nic, qp->counters);
}

static void free_key(const struct facts *facts)
{
	struct records *records = facts->port->records;
	const struct mr *mr = facts->mr;

	tombstone_add(records, &records->dead_keys,
		      (struct tombstone){ mr->key, mr->pd, .owner = mr->owner,
					  .is_window = mr_is_window(mr) });
}

/* The driver may clear a set that no QP counts into. */
static void change_counter_set(const struct facts *facts)
{
	struct nic *nic = facts_nic(facts);

	totals_collect_set(nic, facts->qp->counters);
	totals_collect_set(nic, &nic->counter_sets[facts->values[0]]);
}

static void start_card(const struct facts *facts)
{
	totals_start(facts_nic(facts));
	facts->port->records->cm_watch.count = 0;
}

static void stop_card(const struct facts *facts)
{
	totals_collect(facts_nic(facts));
	notes_clear(&facts->port->records->notes);
}

/* The value says whether the card has failed. */
static struct reason card_stopping(const struct facts *facts)
{
	if (facts->values[0] && facts->port->records->outage.number)
		return facts->port->records->outage;
	return reason_new(QPRNIC_REASON_PEER_ABORTED,
			  "the card %s was reset, or its guest has gone",
			  nic_label(facts_nic(facts)));
}

static void fail_card(const struct facts *facts)
{
	struct records *records = facts->port->records;

	records->outage = reason_new(QPRNIC_REASON_CARD_FAILED, "the card %s has stopped: %s",
				     records->journal.port_name, facts->text);
	journal_add(&records->journal, (struct journal_subject){ .topic = facts->values[0] },
		    records->outage, "the card failed");
}

/* clang-format off */
const struct wording card_wordings[FACT_KINDS] = {
	[WHY_CQ_TOO_SMALL] = { REASON(COMMAND_REFUSED),
	  "the CQ holds {0} completions, and would have room for {1}" },
	[WHY_SRQ_LIMIT] = { REASON(COMMAND_REFUSED),
	  "srq_limit is {0}, and the SRQ holds {1} receives" },
	[WHY_STATE_CHANGE] = { REASON(COMMAND_REFUSED),
	  "the QP is in {0:state}, and cannot go to {1:state} with those attributes" },
	[WHY_READ_DEPTHS] = { REASON(READ_DEPTH),
	  "max_rd_atomic is {0} and max_dest_rd_atomic {1}, and the card's limit is {2}" },
	[WHY_ATTRIBUTE_RANGE] = { REASON(COMMAND_REFUSED),
	  "an attribute is out of range: timeout is {0} and min_rnr_timer {1} (at most 31), "
	  "retry_cnt {2} and rnr_retry {3} (at most 7), dest_qp_num {4:x} (24 bits), and the MTU "
	  "{5}" },
	[WHY_QP_NOT_IDLE] = { .explain = qp_not_idle },
	[WHY_CARD_STOPPING] = { .explain = card_stopping },
	[NOTE_COMMAND_STARTING] = { .record = start_command },
	[NOTE_COMMAND_ENDED] = { .record = end_command },
	[NOTE_FROM_PROCESS] = { .record = notes_take },
	[NOTE_PEER_WRITES] = { .record = arrivals_add },
	[NOTE_QP_FREED] = { .record = free_qp },
	[NOTE_KEY_FREED] = { .record = free_key },
	[NOTE_COUNTER_SET_CHANGING] = { .record = change_counter_set },
	[NOTE_OPCODE_BLOCK_ADDED] = { .record = totals_skip_block },
	[NOTE_CARD_STARTED] = { .record = start_card },
	[NOTE_CARD_STOPPED] = { .record = stop_card },
	[NOTE_CARD_FAILED] = { .record = fail_card },
	[NOTE_UNKNOWN_DOORBELL] = { REASON(BAD_DOORBELL),
	  "page {0} has no doorbell {1} of kind {2}", .what = "ignored a doorbell" },
};
/* clang-format on */
