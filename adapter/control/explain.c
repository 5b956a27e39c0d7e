// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The answers to "why", "expect" and "qps". */
#include "control/answers.h"
#include "control/json.h"
#include "observers/qps.h"

/* The data thread builds an answer in one turn, so each has a limit. */
enum {
	MAX_ROWS = 1024,
	MAX_PROCESSES = 128,
};

static void put_time(json_object *row, const char *key, struct timespec time)
{
	put_number(row, key, (time.tv_sec * SECONDS + time.tv_nsec) / MICROSECONDS);
}

static void describe_entry(json_object *row, const struct journal *journal,
			   const struct journal_entry *entry)
{
	put_number(row, "id", entry->id);
	put(row, "qp", entry->subject.qpn ? json_object_new_uint64(entry->subject.qpn) : NULL);
	put_owner(row, &entry->subject.owner);
	put_short_text(row, "who", subject_text(journal, entry->subject));
	put_short_text(row, "what", entry->what);
	put_text(row, "reason", qprnic_reason_name(entry->reason));
	put_number(row, "number", entry->reason);
	put_text(row, "facts", entry->facts);
	put_text(row, "cure", qprnic_reason_cure(entry->reason));
	put(row, "finding", json_object_new_boolean(entry->finding));
	put(row, "expected", json_object_new_boolean(entry->expected));
	put_text(row, "called_at", entry->called_at);
	put_text(row, "made_at", entry->made_at);
	put_number(row, "count", entry->count);
	put_time(row, "first_us", entry->first);
	put_time(row, "last_us", entry->last);
}

static int by_id(const void *one, const void *other)
{
	uint64_t ids[] = {
		json_object_get_uint64(json_object_object_get(*(json_object *const *)one, "id")),
		json_object_get_uint64(json_object_object_get(*(json_object *const *)other, "id")),
	};

	return (ids[0] > ids[1]) - (ids[0] < ids[1]);
}

json_object *answer_reasons(struct ports ports, struct selection selection)
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "reasons", json_object_new_array());
	uint64_t omitted = 0, lost = 0;
	const struct port *port;

	ports_for_each(ports, port) {
		struct journal *journal = &port_on_switch(port)->records->journal;

		lost += journal_lost(journal);
		for (uint64_t index = journal_lost(journal); index < journal->added; index++) {
			const struct journal_entry *entry = journal_at(journal, index);

			if (entry->updated <= selection.after ||
			    (selection.qpn && entry->subject.qpn != selection.qpn))
				continue;
			if (json_object_array_length(rows) < MAX_ROWS)
				describe_entry(add_row(rows, port), journal, entry);
			else
				omitted++;
		}
	}
	json_object_array_sort(rows, by_id);
	put_number(answer, "omitted", omitted);
	put_number(answer, "lost", lost);
	put_number(answer, "last", journal_last_id());
	return answer;
}

json_object *handle_expect(const struct expectation *change, struct ports all)
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "expected", json_object_new_array());

	for (enum qprnic_reason reason = 0; reason < QPRNIC_REASON_LIMIT; reason++) {
		const struct port *port;
		json_object *row;
		bool expected = false;

		ports_for_each(all, port) {
			bool *expects = &port_on_switch(port)->records->journal.expects[reason];

			expected = *expects =
				(*expects && !change->forgets) || change->adds[reason];
		}
		if (!expected)
			continue;
		row = append_object(rows);
		put_text(row, "reason", qprnic_reason_name(reason));
		put_number(row, "number", reason);
	}
	return answer;
}

static void add_cq(json_object *rows, const struct cq *cq)
{
	static const char *const armings[CQ_ARMED_FOR_SOLICITED + 1] = {
		[CQ_ARMED] = "any", [CQ_ARMED_FOR_SOLICITED] = "solicited"
	};
	json_object *row = append_object(rows);

	put_number(row, "cq", cq->number);
	put_number(row, "unpolled", ring_untaken(&cq->ring));
	put_text(row, "armed", armings[cq_arming(cq)]);
}

static void put_cqs(json_object *row, const struct qp *qp)
{
	json_object *rows = put(row, "cqs", json_object_new_array());

	if (qp->send_cq)
		add_cq(rows, qp->send_cq);
	if (qp->recv_cq && qp->recv_cq != qp->send_cq)
		add_cq(rows, qp->recv_cq);
}

static uint32_t unpolled(const struct qp *qp)
{
	return (qp->send_cq ? ring_untaken(&qp->send_cq->ring) : 0) +
	       (qp->recv_cq == qp->send_cq ? 0 : ring_untaken(&qp->recv_cq->ring));
}

static void describe_qp(json_object *row, const struct qp *qp)
{
	struct qp_view view = qp_view(qp);
	struct short_text oldest = {};
	size_t length;

	if (ring_outstanding(&qp->sq))
		oldest = request_text(qp, qp->sq.index);
	length = strlen(oldest.text);
	if (length && oldest.text[length - 1] == ',')
		oldest.text[length - 1] = '\0';

	put_number(row, "qp", qp->number);
	put_text(row, "type", qprnic_type_name(qp->type));
	put_owner(row, &qp->process->owner);
	put_text(row, "state", qprnic_state_name(qp->state));
	put_short_text(row, "peer", qp_peer(qp).text);
	put_number(row, "sends", ring_outstanding(&qp->sq));
	put_number(row, "receives", ring_outstanding(qp->srq ? &qp->srq->ring : &qp->rq));
	put_number(row, "unpolled", unpolled(qp));
	put_short_text(row, "oldest", oldest);
	put_short_text(row, "waits_for", view.waits_for);
	put_text(row, "reason", qprnic_reason_name(view.reason.number));
	put_text(row, "facts", view.reason.number ? reason_facts(view.reason) : NULL);
	put_text(row, "cure", qprnic_reason_cure(view.reason.number));
	put_number(row, "unsignalled", qp_unsignalled(qp));
	put_cqs(row, qp);
	put_activity(row, qp);
}

/* Returns how many found no room. */
static uint64_t add_qps(json_object *rows, struct ports ports, uint32_t qpn, bool busy)
{
	const struct port *port;
	uint64_t omitted = 0;
	const struct qp *qp;

	ports_for_each(ports, port) {
		if (port->tap)
			continue;
		table_for_each(&port->function->nic.qps, qp) {
			if ((qpn && qp->number != qpn) || busy != (ring_posted(&qp->sq) != 0))
				continue;
			if (json_object_array_length(rows) < MAX_ROWS)
				describe_qp(add_row(rows, port), qp);
			else
				omitted++;
		}
	}
	return omitted;
}

json_object *answer_qps(struct ports ports, struct selection selection)
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "qps", json_object_new_array());
	/* Those with requests first, so that the limit cuts off what is idle. */
	uint64_t omitted = add_qps(rows, ports, selection.qpn, true);

	put_number(answer, "omitted", omitted + add_qps(rows, ports, selection.qpn, false));
	return answer;
}

void put_processes(json_object *row, const struct nic *nic)
{
	json_object *processes = put(row, "processes", json_object_new_object());
	const struct process *process = LIST_FIRST(&nic->processes);

	for (int i = 0; process && i < MAX_PROCESSES; i++, process = LIST_NEXT(process, link)) {
		const struct qprnic_owner *owner = &process->owner;
		struct short_text key =
			text_of("%u/%.*s", owner->pid, (int)sizeof(owner->name), owner->name);
		json_object *entry;

		if (!owner->pid && !*owner->name)
			continue;
		entry = put(processes, text_for_terminal(key.text).bytes, json_object_new_object());
		put_owner(entry, owner);
		put_number(entry, "qps", process->qps);
		put_number(entry, "rx_packets", process->traffic[QPRNIC_RX].packets);
		put_number(entry, "rx_bytes", process->traffic[QPRNIC_RX].bytes);
		put_number(entry, "tx_packets", process->traffic[QPRNIC_TX].packets);
		put_number(entry, "tx_bytes", process->traffic[QPRNIC_TX].bytes);
	}
}
