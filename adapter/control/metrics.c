// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The answer to "metrics". */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "control/answers.h"
#include "observers/congestion.h"

static const char *const directions[] = { [QPRNIC_RX] = "rx", [QPRNIC_TX] = "tx" };

/* All the series of one name must stand together, so each name goes through all ports. */
struct page {
	FILE *out;
	struct ports ports;
	const char *name;
	const char *suffix;
	const struct port *port;
};

#define for_each_port(page) ports_for_each((page)->ports, (page)->port)
#define for_each_adapter(page) for_each_port(page) if ((page)->port->function)

static void begin(struct page *page, const char *name, bool counter, const char *help)
{
	page->name = name;
	page->suffix = counter ? "_total" : "";
	fprintf(page->out, "# HELP qprnic_%s%s %s\n# TYPE qprnic_%s%s %s\n", name, page->suffix,
		help, name, page->suffix, counter ? "counter" : "gauge");
}

/* A port's name needs no escape, since it is checked as it is given. */
static void put_series(struct page *page, const char *labels)
{
	const struct port *port = page->port;

	fprintf(page->out, "qprnic_%s%s{port=\"%u\",name=\"%s\",kind=\"%s\"%s} ", page->name,
		page->suffix, port->number, port->name ?: "", port_kind(port), labels);
}

static void put(struct page *page, const char *labels, uint64_t value)
{
	put_series(page, labels);
	fprintf(page->out, "%" PRIu64 "\n", value);
}

static void put_labelled(struct page *page, const char *label, const char *text, uint64_t value)
{
	put(page, text_of(",%s=\"%s\"", label, text).text, value);
}

static void put_seconds(struct page *page, const char *labels, uint64_t nanoseconds)
{
	put_series(page, labels);
	fprintf(page->out, "%" PRIu64 ".%09" PRIu64 "\n", nanoseconds / SECONDS,
		nanoseconds % SECONDS);
}

static const struct link *link_of(const struct page *page)
{
	return &port_on_switch(page->port)->link;
}

static const struct nic *nic_of(const struct page *page)
{
	return &page->port->function->nic;
}

static struct timespec start_time;

static void __attribute__((constructor)) note_start_time(void)
{
	clock_gettime(CLOCK_REALTIME, &start_time);
}

/* A restart can fall between two scrapes, and this is then its only trace. */
static void put_start_time(struct page *page)
{
	begin(page, "start_time_seconds", false, "When qprnicd started, since the Unix epoch.");
	fprintf(page->out, "qprnic_%s %lld.%09ld\n", page->name, (long long)start_time.tv_sec,
		start_time.tv_nsec);
}

static void put_state(struct page *page)
{
	begin(page, "link_up", false, "Whether the link is up.");
	for_each_port(page) put(page, "", port_on_switch(page->port)->up);
	begin(page, "adapter_running", false, "Whether a driver runs the adapter.");
	for_each_adapter(page) put(page, "", page->port->function->running);
	begin(page, "adapter_failed", false, "Whether the adapter has failed or vanished.");
	for_each_adapter(page)
		put(page, "",
		    page->port->function->vanished || function_has_failed(page->port->function));
	begin(page, "objects", false, "The objects that exist in the adapter.");
	for_each_adapter(page)
	{
		put_labelled(page, "type", "qp", nic_of(page)->qps.used);
		put_labelled(page, "type", "cq", nic_of(page)->cqs.used);
		put_labelled(page, "type", "srq", nic_of(page)->srqs.used);
		put_labelled(page, "type", "key", nic_of(page)->mrs.used);
	}
}

static void put_links(struct page *page)
{
	begin(page, "link_rate_bytes_per_second", false,
	      "The link's rate each way; 0 if it has none.");
	for_each_port(page) put(page, "", link_of(page)->settings.rate / 8);
	begin(page, "link_delay_seconds", false, "The link's delay each way.");
	for_each_port(page) put_seconds(page, "", link_of(page)->settings.delay);
	begin(page, "buffer_bytes", false,
	      "The room in the port's egress queue; 0 if it has none.");
	for_each_port(page) put(page, "", link_of(page)->is_set ? link_of(page)->buffer : 0);
	begin(page, "queue_bytes", false, "What waits in the port's egress queue.");
	for_each_port(page) put(page, "", transmitter_depth(&link_of(page)->egress));
	begin(page, "paused_seconds", true, "The time for which the port was paused.");
	for_each_port(page) put_seconds(page, "", link_paused_time(port_on_switch(page->port)));
	begin(page, "link_downed", true, "Times that the link went down.");
	for_each_port(page) put(page, "", link_of(page)->counters.downs);
	begin(page, "tx_discards", true, "Packets sent that did not reach the switch.");
	for_each_port(page) put(page, "", link_of(page)->counters.tx_discards);
	begin(page, "queue_drops", true, "Packets lost in the port's egress queue.");
	for_each_port(page) put(page, "", link_of(page)->counters.queue_drops);
	begin(page, "ecn_marks", true, "Packets marked in the port's egress queue.");
	for_each_port(page) put(page, "", link_of(page)->counters.ecn_marks);
	begin(page, "pauses_sent", true, "Times that the port's queue paused a sender.");
	for_each_port(page) put(page, "", link_of(page)->counters.pauses_sent);
	begin(page, "pauses_received", true, "Times that a queue paused the port.");
	for_each_port(page) put(page, "", link_of(page)->counters.pauses_received);
}

static void put_frames(struct page *page, bool bytes)
{
	begin(page, bytes ? "frame_bytes" : "frames", true,
	      bytes ? "The bytes of Ethernet frames, RDMA's included." :
		      "Ethernet frames, RDMA's included.");
	for_each_port(page)
	{
		for (int way = 0; way < QPRNIC_DIRECTIONS; way++) {
			const struct port_traffic *traffic = port_traffic(page->port, way);

			put_labelled(page, "direction", directions[way],
				     bytes ? traffic->bytes : traffic->frames);
		}
	}
}

static void put_opcode(struct page *page, int way, int opcode, bool bytes)
{
	const struct qprnic_opcode_count *total =
		&nic_records(nic_of(page))->totals.opcodes.count[way][opcode];
	char labels[256];

	if (!total->packets)
		return;
	snprintf(labels, sizeof(labels), ",direction=\"%s\",opcode=\"0x%02x\",operation=\"%s\"",
		 directions[way], opcode, opcode_name(nic_is_roce(nic_of(page)), opcode).text);
	put(page, labels, bytes ? total->bytes : total->packets);
}

static void put_opcodes(struct page *page, bool bytes)
{
	begin(page, bytes ? "opcode_bytes" : "opcode_packets", true,
	      bytes ? "The bytes of RDMA packets, by opcode." : "RDMA packets, by opcode.");
	for_each_adapter(page)
	{
		for (int way = 0; way < QPRNIC_DIRECTIONS; way++)
			for (int opcode = 0; opcode < QPRNIC_OPCODES; opcode++)
				put_opcode(page, way, opcode, bytes);
	}
}

/* Those that only ethtool shows are the link's, which has counters of its own above. */
static void put_counter(struct page *page, size_t slot)
{
	unsigned int flags = counters_by_slot[slot].flags;

	if (!(flags & COUNTER_HW_STATS) || (flags & (COUNTER_ERROR | COUNTER_OPTIONAL)))
		return;
	begin(page, counters_by_slot[slot].name, true,
	      "The adapter's counter of that name, over all its counter sets and drivers.");
	for_each_adapter(page)
	{
		if (has_counter(nic_of(page), slot, COUNTER_HW_STATS))
			put(page, "", nic_records(nic_of(page))->totals.counters.slot[slot]);
	}
}

static void put_errors(struct page *page)
{
	begin(page, "errors", true, "The port's error counters. Some include others.");
	for_each_port(page)
	{
		const struct tap *tap = page->port->tap;

		if (tap) {
			put_labelled(page, "error", "rx_bad_length", tap->bad_lengths);
			put_labelled(page, "error", "tx_refused", tap->refused);
			continue;
		}
		for (size_t slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
			if (has_counter(nic_of(page), slot, COUNTER_ERROR))
				put_labelled(page, "error", counters_by_slot[slot].name,
					     nic_records(nic_of(page))->totals.counters.slot[slot]);
	}
}

static void put_reasons(struct page *page)
{
	begin(page, "reasons", true,
	      "Failures and drops, by the reason that 'qprnicctl why' gives.");
	for_each_port(page)
	{
		const struct journal *journal = &port_on_switch(page->port)->records->journal;

		for (int reason = 0; reason < QPRNIC_REASON_LIMIT; reason++)
			if (journal->counts[reason] && qprnic_reason_name(reason))
				put_labelled(page, "reason", qprnic_reason_name(reason),
					     journal->counts[reason]);
	}
}

/* Each port that can pause has a series from the start, so that a rate shows its first pauses. */
static void put_pauses_by(struct page *page)
{
	begin(page, "paused_by_seconds", true,
	      "The time for which the port was paused, by the port whose queue asked for it.");
	for_each_port(page)
	{
		struct switch_port *port = port_on_switch(page->port), *by;

		TAILQ_FOREACH(by, &port->owner->ports, next) {
			uint64_t time = link_paused_time_by(port, by);

			if (time || (by != port && by->link.settings.pfc))
				put_seconds(page, text_of(",by=\"%s\"", port_label(by)).text, time);
		}
	}
}

static void put_useful(struct page *page, const char *labels, const struct payload_counts *counts)
{
	for (int way = 0; way < QPRNIC_DIRECTIONS; way++)
		put(page, text_of("%s,direction=\"%s\"", labels, directions[way]).text,
		    counts->useful[way]);
}

static void put_payloads(struct page *page)
{
	begin(page, "useful_bytes", true, "The bytes of RDMA's payload, each counted once.");
	for_each_adapter(page) put_useful(page, "", &nic_of(page)->payload);
	begin(page, "resent_packets", true, "RDMA packets that were sent again.");
	for_each_adapter(page) put(page, "", nic_of(page)->payload.resent_packets);
}

/* A process chooses its own name, so all but plain characters become question marks. */
static struct short_text labels_of(const struct qp *qp)
{
	const struct qprnic_owner *owner = &qp->process->owner;
	struct short_text name = text_of("%.*s", (int)sizeof(owner->name), owner->name);

	for (char *at = name.text; *at; at++)
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			*at = '?';
	return text_of(",qp=\"%u\",process=\"%s\",pid=\"%u\"", qp->number, name.text, owner->pid);
}

struct chosen_qps {
	const struct qp *qps[MAX_BUSIEST_QPS];
	unsigned int count;
};

#define for_each_qp(page, chosen, qp)                                                     \
	for_each_adapter(page) for (unsigned int at_ = 0;                                 \
				    at_ < (chosen)[(page)->port->number - 1].count &&     \
				    ((qp) = (chosen)[(page)->port->number - 1].qps[at_]); \
				    at_++)

static void put_qps(struct page *page)
{
	struct chosen_qps chosen[SWITCH_PORTS];
	const struct qp *qp;

	for_each_adapter(page)
	{
		struct chosen_qps *own = &chosen[page->port->number - 1];

		own->count = busiest_qps(nic_of(page), own->qps);
	}
	begin(page, "qp_useful_bytes", true, "The bytes of a QP's payload, each counted once.");
	for_each_qp(page, chosen, qp) put_useful(page, labels_of(qp).text, &qp->activity.counts);
	begin(page, "qp_resent_packets", true, "The packets that a QP has sent again.");
	for_each_qp(page, chosen, qp)
		put(page, labels_of(qp).text, qp->activity.counts.resent_packets);
	begin(page, "qp_paused_seconds", true, "The time for which a QP had work and was paused.");
	for_each_qp(page, chosen, qp)
		put_seconds(page, labels_of(qp).text, activity_paused_time(qp));
	begin(page, "qp_rate_limit_bytes_per_second", false,
	      "The rate that DCQCN allows a QP; 0 if it is free.");
	for_each_qp(page, chosen, qp)
		put(page, labels_of(qp).text, qp_hindrance(qp).rate_limit / 8);
	begin(page, "qp_latency_seconds", false,
	      "A QP's smoothed time from the fetch of a request to its completion; 0 if unknown.");
	for_each_qp(page, chosen, qp) put_seconds(page, labels_of(qp).text, qp->activity.latency);
}

static void put_all(struct page *page)
{
	for_each_adapter(page)
	{
		if (page->port->function->running)
			totals_collect(&page->port->function->nic);
	}
	put_start_time(page);
	put_state(page);
	put_links(page);
	put_pauses_by(page);
	put_payloads(page);
	put_frames(page, false);
	put_frames(page, true);
	for (size_t slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		put_counter(page, slot);
	put_opcodes(page, false);
	put_opcodes(page, true);
	put_errors(page);
	put_reasons(page);
	put_qps(page);
}

json_object *answer_metrics(struct ports ports)
{
	struct errmsg errmsg = { "qprnicd is out of memory" };
	struct page page = { .ports = ports };
	json_object *answer = NULL;
	char *text = NULL;
	size_t length;

	page.out = open_memstream(&text, &length);
	if (page.out)
		put_all(&page);
	if (page.out && !fclose(page.out)) {
		answer = json_object_new_object();
		json_object_object_add(answer, "metrics", json_object_new_string(text));
	}
	free(text);
	return answer ?: answer_refusal(&errmsg, false);
}
