// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/answers.h"

#include "base/log.h"
#include "base/values.h"
#include "control/json.h"

struct counter counters_by_slot[QPRNIC_COUNTER_SLOTS];

static void __attribute__((constructor)) list_counters(void)
{
#define ADAPTER_COUNTER(name, flags) \
	(counters_by_slot[QPRNIC_SLOT(name)] = (struct counter){ #name, flags })
#include "qprnic_counter_list.h"
}

static json_object *answer_ports(struct ports ports,
				 void (*fill)(json_object *row, const struct port *port))
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "ports", json_object_new_array());
	const struct port *port;

	ports_for_each(ports, port)
		fill(add_row(rows, port), port);
	return answer;
}

static const char *state_of(const struct function *function)
{
	if (function->vanished)
		return "vanished";
	if (function->running)
		return "running";
	return function_has_failed(function) ? "failed" : "idle";
}

static void put_condition(json_object *row, const struct port *port)
{
	put_text(row, "kind", port_kind(port));
	put_text(row, "link", port_on_switch(port)->up ? "up" : "down");
	if (!port->tap)
		put_text(row, "state", state_of(port->function));
}

static void describe(json_object *row, const struct port *port)
{
	put_condition(row, port);
	if (port->tap)
		return;
	put_text(row, "mac", mac_text(port_on_switch(port)->address).text);
	put_number(row, "mtu", port->function->nic.mtu);
	if (port->pci_address)
		put_text(row, "pci", port->pci_address);
	else
		put_text(row, "socket", port->function->nic.name);
}

json_object *answer_list(struct ports ports)
{
	return answer_ports(ports, describe);
}

static void describe_link(json_object *row, const struct port *port)
{
	const struct link *link = &port_on_switch(port)->link;
	const struct link_settings *settings = &link->settings;

	put_text(row, "rate", settings->rate ? rate_text(settings->rate).text : "off");
	put_text(row, "delay", settings->delay ? time_text(settings->delay).text : "off");
	put_text(row, "jitter", settings->jitter ? time_text(settings->jitter).text : "off");
	put_text(row, "buffer", settings->buffer ? size_text(settings->buffer).text : "auto");
	put_text(row, "ecn", settings->ecn ? "on" : "off");
	put_text(row, "pfc", settings->pfc ? "on" : "off");
	put_text(row, "room", link->is_set ? size_text(link->buffer).text : NULL);
}

json_object *answer_links(struct ports ports)
{
	return answer_ports(ports, describe_link);
}

static void put_opcodes(json_object *row, const char *key, const struct nic *nic,
			const struct qprnic_opcode_count *sums)
{
	json_object *opcodes = put(row, key, json_object_new_object());

	for (unsigned int opcode = 0; opcode < QPRNIC_OPCODES; opcode++) {
		json_object *sum;

		if (!sums[opcode].packets)
			continue;
		sum = put(opcodes, text_of("0x%02x", opcode).text, json_object_new_object());
		put_number(sum, "packets", sums[opcode].packets);
		put_number(sum, "bytes", sums[opcode].bytes);
		put_text(sum, "name", opcode_name(nic_is_roce(nic), opcode).text);
	}
}

static void put_error(json_object *errors, const char *name, uint64_t total)
{
	if (total)
		put_number(errors, name, total);
}

/* From the totals, so that a counter set which the guest has released still counts. */
static uint64_t total_of(const struct nic *nic, size_t slot)
{
	return nic_records(nic)->totals.counters.slot[slot];
}

/* These live in the guest's memory, so only a running adapter has them. */
static void count_rdma(json_object *row, struct nic *nic)
{
	const union qprnic_counter_set *set = port_counters(nic);
	struct qprnic_opcode_block opcodes;
	json_object *errors;

	totals_collect(nic);
	sum_contexts(nic, &opcodes);
	put_number(row, "qps", nic->qps.used);
	put_number(row, "cqs", nic->cqs.used);
	put_number(row, "srqs", nic->srqs.used);
	put_number(row, "keys", nic->mrs.used);
	put_number(row, "eth_rx_dropped", set->eth_rx_dropped);
	put_number(row, "rx_drops", set->rx_drops);
	if (nic_is_roce(nic))
		put_number(row, "rx_icrc_encapsulated", set->rx_icrc_encapsulated);
	put_opcodes(row, "rx_opcodes", nic, opcodes.count[QPRNIC_RX]);
	put_opcodes(row, "tx_opcodes", nic, opcodes.count[QPRNIC_TX]);
	errors = put(row, "errors", json_object_new_object());
	for (size_t slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		if (counters_by_slot[slot].flags & COUNTER_ERROR)
			put_error(errors, counters_by_slot[slot].name, total_of(nic, slot));
	put_processes(row, nic);
	put_card_activity(row, nic);
}

static void count_tap(json_object *row, const struct tap *tap)
{
	json_object *errors;

	put_number(row, "rx_bad_length", tap->bad_lengths);
	put_number(row, "tx_refused", tap->refused);
	errors = put(row, "errors", json_object_new_object());
	put_error(errors, "rx_bad_length", tap->bad_lengths);
	put_error(errors, "tx_refused", tap->refused);
}

static void count_link(json_object *row, const struct port *port)
{
	struct switch_port *on_switch = port_on_switch(port);
	const struct link *link = &on_switch->link;
	json_object *group;

	put_number(row, "link_downs", link->counters.downs);
	put_number(row, "tx_discards", link->counters.tx_discards);
	put_pausers(row, on_switch);
	group = put(row, "congestion", json_object_new_object());
	put_number(group, "buffer_bytes", link->is_set ? link->buffer : 0);
	put_number(group, "queue_bytes", transmitter_depth(&link->egress));
	put_number(group, "queue_peak_bytes", link->counters.queue_peak);
	put_number(group, "queue_drops", link->counters.queue_drops);
	put_number(group, "ecn_marks", link->counters.ecn_marks);
	put_number(group, "pauses_sent", link->counters.pauses_sent);
	put_number(group, "pauses_received", link->counters.pauses_received);
	put_number(group, "paused_us", link_paused_time(on_switch) / MICROSECONDS);
	if (!port->function || !port->function->running)
		return;
	for (size_t slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		if (has_counter(&port->function->nic, slot, COUNTER_CONGESTION))
			put_number(group, counters_by_slot[slot].name,
				   total_of(&port->function->nic, slot));
}

static void count_traffic(json_object *row, const struct port *port)
{
	const struct port_traffic *rx = port_traffic(port, QPRNIC_RX);
	const struct port_traffic *tx = port_traffic(port, QPRNIC_TX);

	put_condition(row, port);
	put_number(row, "clock_us", clock_now() / MICROSECONDS);
	put_number(row, "log_lost", log_lost());
	if (!port->tap && port->function->nic.strict)
		put_number(row, "findings", port_on_switch(port)->records->journal.findings);
	put_number(row, "rx_frames", rx->frames);
	put_number(row, "rx_frame_bytes", rx->bytes);
	put_number(row, "tx_frames", tx->frames);
	put_number(row, "tx_frame_bytes", tx->bytes);
	if (port->tap)
		count_tap(row, port->tap);
	else if (port->function->running)
		count_rdma(row, &port->function->nic);
	count_link(row, port);
}

json_object *answer_stats(struct ports ports)
{
	return answer_ports(ports, count_traffic);
}

static void describe_fault(json_object *row, const struct fault *fault)
{
	put_number(row, "id", fault->id);
	put_text(row, "fault", fault_kind_name(fault->spec.kind));
	put_text(row, "state",
		 fault_is_waiting(fault) ? "waiting" :
		 fault_is_over(fault)	 ? "spent" :
					   "active");
	put_number(row, "seen", fault->seen);
	put_number(row, "hits", fault->hits);
	put_text(row, "settings", fault->spec.text[0] ? fault->spec.text : NULL);
	if (fault->struck_pid)
		put_number(row, "pid", fault->struck_pid);
}

json_object *answer_faults(struct ports ports, uint64_t id)
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "faults", json_object_new_array());
	const struct fault *fault;
	const struct port *port;

	ports_for_each(ports, port) {
		if (!port->faults)
			continue;
		TAILQ_FOREACH(fault, &port->faults->all, link)
			if (id == ALL_FAULTS || id == fault->id)
				describe_fault(add_row(rows, port), fault);
	}
	return answer;
}

static void add_events(json_object *rows, const struct port *port, const struct fault *fault)
{
	for (unsigned int i = 0; i < fault->tally.used; i++) {
		const struct event_kind *kind = &fault->tally.kinds[i];
		json_object *row = add_row(rows, port);

		put_number(row, "id", fault->id);
		put_text(row, "opcode", kind->opcode);
		put_text(row, "type", kind->type);
		put_text(row, "state", kind->state);
		put_number(row, "count", kind->count);
	}
}

json_object *answer_events(struct ports ports)
{
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "events", json_object_new_array());
	const struct fault *fault;
	const struct port *port;

	ports_for_each(ports, port) {
		if (!port->faults)
			continue;
		TAILQ_FOREACH(fault, &port->faults->all, link)
			add_events(rows, port, fault);
	}
	return answer;
}

json_object *answer_refusal(const struct errmsg *errmsg, bool usage)
{
	json_object *answer = json_object_new_object();

	put_text(answer, "error", errmsg->text);
	if (usage)
		put(answer, "usage", json_object_new_boolean(true));
	return answer;
}
