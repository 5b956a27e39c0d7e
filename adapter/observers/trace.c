// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A trace as a whole, and what it records of the ports. */
#include "observers/trace.h"

#include <stdio.h>
#include <stdlib.h>

#include "observers/drops.h"
#include "observers/wording.h"
#include "pci/function.h"

#define FIRST_INTERVAL (1 * MILLISECONDS)

enum {
	/* A queue changes with every frame, so it has an event only for each such part of it. */
	QUEUE_STEPS = 64
};

struct trace *recording;

/* NULL for a tap. */
static struct nic *card_at(struct switch_port *port)
{
	return port->uplink ? NULL : container_of(port, struct nic, port);
}

static struct trace_sample sample_of(struct switch_port *port)
{
	struct traced_port *totals = &recording->header.ports[port->index];
	struct port_state *state = &recording->ports[port->index];
	const struct link *link = &port->link;
	struct trace_sample sample = {
		.time = clock_read(),
		.counts.useful = { port->traffic[QPRNIC_TX].bytes, port->traffic[QPRNIC_RX].bytes },
		.paused_time = link_paused_time(port),
		.queue_drops = link->counters.queue_drops,
		.ecn_marks = link->counters.ecn_marks,
		.pauses_sent = link->counters.pauses_sent,
		.missing_receives = state->missing_receives,
		.queue_peak = state->queue_peak,
	};

	if (card_at(port))
		sample.counts = card_at(port)->payload;
	state->queue_peak = transmitter_depth(&link->egress);
	if (link->is_set) {
		totals->rate = link_settings_rate(&link->settings);
		totals->buffer = link->buffer;
	}
	return sample;
}

/* The first sample stays, since the others count from it. */
static void thin_samples(struct trace *trace)
{
	size_t ports = trace->header.port_count;

	for (size_t kept = 1; kept < MAX_SAMPLES / 2; kept++) {
		for (size_t port = 0; port < ports; port++) {
			struct trace_sample sample = trace->samples[2 * kept * ports + port];
			uint64_t peak = trace->samples[(2 * kept - 1) * ports + port].queue_peak;

			sample.queue_peak = MAX(sample.queue_peak, peak);
			trace->samples[kept * ports + port] = sample;
		}
	}
	for (size_t port = 0; port < ports; port++)
		trace->ports[port].queue_peak =
			MAX(trace->ports[port].queue_peak,
			    trace->samples[(MAX_SAMPLES - 1) * ports + port].queue_peak);
	trace->header.samples = MAX_SAMPLES / 2;
	trace->interval *= 2;
}

static void take_samples(struct timer *timer)
{
	struct trace *trace = container_of(timer, struct trace, sampler);
	struct switch_port *port;
	size_t first;

	if (trace->header.samples == MAX_SAMPLES)
		thin_samples(trace);
	first = (size_t)trace->header.samples++ * trace->header.port_count;
	TAILQ_FOREACH(port, &trace->ethernet->ports, next)
		trace->samples[first + port->index] = sample_of(port);
	timer_start(timer, trace->interval);
}

static void __attribute__((format(printf, 5, 6)))
add_mark(struct switch_port *port, const struct track *track, enum mark_kind kind,
	 enum qprnic_reason reason, const char *format, ...)
{
	struct trace_mark *mark = &recording->marks[recording->header.marks++ % MAX_TRACE_MARKS];
	va_list arguments;

	*mark = (struct trace_mark){ clock_read(), track ? track->serial : 0, port->index, kind,
				     .reason = reason };
	va_start(arguments, format);
	vsnprintf(mark->text, sizeof(mark->text), format, arguments);
	va_end(arguments);
	recording->header.ports[port->index].marks[kind]++;
}

static void add_event(struct switch_port *port, const struct track *track, enum trace_kind kind,
		      uint64_t value)
{
	trace_add((struct trace_event){ .time = trace_time(0),
					.kind = kind,
					.detail = port->index,
					.value = value,
					.track = track ? track->serial : 0 });
}

static void end_downtime(struct switch_port *port)
{
	uint64_t *since = &recording->ports[port->index].down_since;

	if (*since)
		recording->header.ports[port->index].down_time += clock_read() - *since;
	*since = 0;
}

static void mark_link(struct switch_port *port)
{
	struct reason cause;

	if (port->up) {
		end_downtime(port);
		add_mark(port, NULL, MARK_LINK_UP, 0, "%s", "");
		return;
	}
	cause = port->records->cut;
	recording->ports[port->index].down_since = clock_read();
	add_mark(port, NULL, MARK_LINK_DOWN, cause.number, "%s",
		 cause.number ? reason_facts(cause) : "its interface was set down");
}

static void queue_changed(struct switch_port *port, uint64_t depth)
{
	struct port_state *state = &recording->ports[port->index];
	uint64_t shown = depth - depth % (port->link.buffer / QUEUE_STEPS ?: 1);

	state->queue_peak = MAX(state->queue_peak, depth);
	if (shown != state->queue_shown)
		add_event(port, NULL, TRACE_QUEUE, shown);
	state->queue_shown = shown;
}

static void port_event(struct switch_port *port, enum trace_kind kind, uint64_t value)
{
	if (kind == TRACE_QUEUE)
		queue_changed(port, value);
	else if (kind == TRACE_LINK)
		mark_link(port);
	else
		add_event(port, NULL, kind, value);
}

static void congestion(struct switch_port *port, struct switch_port *sender, uint32_t bytes)
{
	recording->header.ports[port->index].congesting_bytes[sender->index] += bytes;
}

void trace_entry(struct journal *journal, struct journal_entry *entry, struct reason reason)
{
	struct switch_port *port = container_of(journal, struct records, journal)->port;
	struct track *track = trace_track_of(port, entry->subject.qpn);

	if (entry->trace == recording->number)
		add_event(port, track, TRACE_REASON, reason.number);
	else if (entry->subject.is_fault)
		add_mark(port, NULL, MARK_FAULT, reason.number, "%s", reason_facts(reason));
	else
		add_mark(port, track, MARK_REASON, reason.number, "%s: %s", entry->what.text,
			 reason_facts(reason));
	entry->trace = recording->number;
}

static void trace_cm_message(const struct facts *facts)
{
	uint8_t mad[MAD_LENGTH];
	enum cm_message message = cm_message_of(facts->packet, mad);

	if (message != CM_NONE)
		add_event(facts->port, NULL, TRACE_CM_MESSAGE, message);
}

void trace_facts(const struct facts *facts)
{
	struct switch_port *port = facts->port;

	switch (facts->kind) {
	case NOTE_COMMAND_ENDED:
		add_event(port, trace_track_of(port, command_qpn(facts->cmd)), TRACE_COMMAND,
			  facts->cmd->opcode);
		break;
	case NOTE_MAD_SENT:
		trace_cm_message(facts);
		break;
	case NOTE_QP_FREED:
		trace_end_qp(facts->qp);
		break;
	case WHY_CARD_STOPPING:
		end_downtime(port);
		add_mark(port, NULL, facts->values[0] ? MARK_CARD_FAILED : MARK_CARD_RESET,
			 facts->reason.number, "%s", reason_facts(facts->reason));
		break;
	case NOTE_CARD_STARTED:
		add_mark(port, NULL, MARK_CARD_STARTED, 0, "%s", "");
		break;
	default:
		break;
	}
}

/* At the start this stores the port's totals, and at the end what they have gained. */
static void take_totals(struct switch_port *port)
{
	struct traced_port *traced = &recording->header.ports[port->index];
	struct nic *nic = card_at(port);
	struct switch_port *by;

	if (nic && container_of(nic, struct function, nic)->running)
		totals_collect(nic);
	for (size_t slot = 0; slot < QPRNIC_COUNTER_SLOTS; slot++)
		traced->counters[slot] =
			port->records->totals.counters.slot[slot] - traced->counters[slot];
	TAILQ_FOREACH(by, &port->owner->ports, next)
		traced->paused_time_by[by->index] =
			link_paused_time_by(port, by) - traced->paused_time_by[by->index];
}

struct trace *trace_start(struct ethernet_switch *ethernet, uint32_t events)
{
	static const struct trace_hooks hooks = {
		trace_request_starts, trace_request_ends, trace_arrival,
		trace_qp_event,	      port_event,	  congestion,
	};
	static uint32_t last_number;
	struct trace *trace = calloc(1, sizeof(*trace));
	struct switch_port *port;
	struct timespec now;

	if (!trace)
		return NULL;
	trace->tracks = calloc(MAX_TRACKS, sizeof(*trace->tracks));
	trace->events = calloc(events, sizeof(*trace->events));
	trace->marks = calloc(MAX_TRACE_MARKS, sizeof(*trace->marks));
	trace->samples = calloc(MAX_SAMPLES, ethernet->port_count * sizeof(*trace->samples));
	if (!trace->tracks || !trace->events || !trace->marks || !trace->samples) {
		trace_free(trace);
		return NULL;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	trace->header.start = clock_read();
	trace->header.start_since_epoch = now.tv_sec * SECONDS + now.tv_nsec;
	trace->header.event_room = events;
	trace->header.port_count = ethernet->port_count;
	trace->ethernet = ethernet;
	trace->number = ++last_number;
	trace->interval = FIRST_INTERVAL;
	trace->sampler.expired = take_samples;
	recording = trace;
	trace_hooks = &hooks;
	TAILQ_FOREACH(port, &ethernet->ports, next)
		take_totals(port);
	take_samples(&trace->sampler);
	return trace;
}

static void stop_recording(struct trace *trace)
{
	struct switch_port *port;

	trace_end_all_qps();
	take_samples(&trace->sampler);
	timer_cancel(&trace->sampler);
	TAILQ_FOREACH(port, &trace->ethernet->ports, next) {
		take_totals(port);
		end_downtime(port);
	}
	trace->header.end = clock_read();
	trace_hooks = NULL;
	recording = NULL;
}

void trace_stop(struct trace *trace, struct iovec parts[TRACE_PARTS])
{
	struct trace_header *header = &trace->header;

	stop_recording(trace);
	parts[0] = (struct iovec){ header, sizeof(*header) };
	parts[1] = (struct iovec){ trace->tracks, header->tracks * sizeof(*trace->tracks) };
	parts[2] = (struct iovec){ trace->events, MIN(header->events, header->event_room) *
							  sizeof(*trace->events) };
	parts[3] = (struct iovec){ trace->marks, MIN(header->marks, (uint64_t)MAX_TRACE_MARKS) *
							 sizeof(*trace->marks) };
	parts[4] = (struct iovec){ trace->samples,
				   sizeof(*trace->samples) * header->samples * header->port_count };
}

void trace_free(struct trace *trace)
{
	if (trace == recording)
		stop_recording(trace);
	free(trace->tracks);
	free(trace->events);
	free(trace->marks);
	free(trace->samples);
	free(trace);
}
