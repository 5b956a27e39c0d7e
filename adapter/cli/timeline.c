// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * A run as Trace Event JSON. That format has only "processes" and their "threads". Each port is
 * such a process, and so is each real process or module at a port. Its QPs are the threads.
 *
 * A file has hundreds of thousands of events, so they are printed and not built with json-c.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "cli/trace.h"
#include "observers/cm_message.h"
#include "qprnic_reasons.h"

/* The slices of one thread may not overlap, so a track has as many threads as it needs. */
struct lanes {
	struct lane {
		uint64_t busy_until;
		uint32_t tid;
	} *lane;
	uint32_t count;
	uint32_t last_used;
};

struct qp_threads {
	uint32_t pid;
	struct lanes requests;
	struct lanes events;
};

struct port_threads {
	struct lanes card;
	struct lanes interrupts;
	struct lanes pauses;
	uint64_t paused_since[SWITCH_PORTS];
	unsigned int pausers;
};

/* A request and its arrival get an arrow only if the record has both. */
struct messages {
	uint64_t *sorted;
	size_t count;
};

struct timeline {
	const struct record *record;
	FILE *out;
	json_object *pids; /* by the name of the process */
	uint32_t last_id;  /* of a process or a thread */
	struct qp_threads *qps;
	struct port_threads ports[SWITCH_PORTS];
	struct messages sent;
	struct messages arrived;
};

/* Where an event is shown. */
struct place {
	uint32_t pid;
	uint32_t tid;
};

static void *allocated(void *memory)
{
	if (!memory)
		fail(EXIT_FAILURE, "there is no memory for the timeline; ask for fewer events");
	return memory;
}

static void print_string(struct timeline *timeline, const char *text)
{
	json_object *string = json_object_new_string(text_for_json(text).bytes);

	fputs(json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE),
	      timeline->out);
	json_object_put(string);
}

static void print_microseconds(struct timeline *timeline, const char *key, uint64_t nanoseconds)
{
	fprintf(timeline->out, ",\"%s\":%" PRIu64 ".%03u", key, nanoseconds / MICROSECONDS,
		(unsigned int)(nanoseconds % MICROSECONDS));
}

/* Leaves the event's object open. @name is one of ours, and needs no escape. */
static void begin_event(struct timeline *timeline, char phase, struct place place, uint64_t time,
			const char *name)
{
	fprintf(timeline->out, ",\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"name\":\"%s\"", phase,
		place.pid, place.tid, name);
	print_microseconds(timeline, "ts", time - timeline->record->header.start);
}

static void print_name(struct timeline *timeline, const char *what, struct place place,
		       const char *name, uint64_t order)
{
	uint64_t start = timeline->record->header.start;

	begin_event(timeline, 'M', place, start, text_of("%s_name", what).text);
	fputs(",\"args\":{\"name\":", timeline->out);
	print_string(timeline, name);
	fputs("}}", timeline->out);
	begin_event(timeline, 'M', place, start, text_of("%s_sort_index", what).text);
	fprintf(timeline->out, ",\"args\":{\"sort_index\":%" PRIu64 "}}", order);
}

static void print_counter(struct timeline *timeline, uint32_t pid, uint64_t time, const char *name,
			  const char *unit, double value)
{
	begin_event(timeline, 'C', (struct place){ .pid = pid }, time, name);
	fprintf(timeline->out, ",\"args\":{\"%s\":%.9g}}", unit, value);
}

static uint32_t port_pid(size_t port)
{
	return port + 1;
}

static uint32_t process_pid(struct timeline *timeline, const struct track *track)
{
	struct short_text name = text_of(
		"%s%s", record_name(timeline->record, "ports", track->port),
		*owner_text(&track->owner).text ? owner_text(&track->owner).text : " (kernel)");
	uint32_t pid = number_at(timeline->pids, name.text);

	if (pid)
		return pid;
	pid = ++timeline->last_id;
	put_number(timeline->pids, name.text, pid);
	print_name(timeline, "process", (struct place){ .pid = pid }, name.text,
		   2 * track->port + 1);
	return pid;
}

/* Requests end in the order in which they start, so the lane after the last one is mostly free. */
static struct lane *free_lane(const struct lanes *lanes, uint64_t time)
{
	if (lanes->count && lanes->lane[0].busy_until <= time)
		return lanes->lane;
	for (uint32_t step = 1; step <= lanes->count; step++) {
		struct lane *lane = &lanes->lane[(lanes->last_used + step) % lanes->count];

		if (lane->busy_until <= time)
			return lane;
	}
	return NULL;
}

/* A new lane is named by @label and, unless that is zero, the QP's number. */
static struct place take_lane(struct timeline *timeline, struct lanes *lanes, uint32_t pid,
			      uint32_t qpn, const char *label, const struct trace_event *event)
{
	struct lane *lane = free_lane(lanes, event->time);

	if (!lane) {
		struct short_text name =
			qpn ? text_of("QP %u%s", qpn, label) : text_of("%s", label);

		lanes->lane = allocated(reallocarray(lanes->lane, ++lanes->count, sizeof(*lane)));
		lane = &lanes->lane[lanes->count - 1];
		lane->tid = ++timeline->last_id;
		if (lanes->count > 1)
			name = text_of("%s #%u", name.text, lanes->count);
		print_name(timeline, "thread", (struct place){ pid, lane->tid }, name.text,
			   qpn * UINT64_C(2) + (*label != '\0'));
	}
	/* An arrow leads to whichever slice covers its end, so no two may touch. */
	lane->busy_until = event->time + event->duration + (event->kind == TRACE_REQUEST);
	lanes->last_used = lane - lanes->lane;
	return (struct place){ pid, lane->tid };
}

static struct qp_threads *threads_of(struct timeline *timeline, const struct track *track)
{
	struct qp_threads *threads = &timeline->qps[track - timeline->record->tracks];

	if (!threads->pid)
		threads->pid = process_pid(timeline, track);
	return threads;
}

/* The QP's track of events or, without a QP, the card's. */
static struct place place_of(struct timeline *timeline, const struct track *track, size_t port,
			     const struct trace_event *event)
{
	struct qp_threads *threads = track ? threads_of(timeline, track) : NULL;

	if (threads)
		return take_lane(timeline, &threads->events, threads->pid, track->qpn, " events",
				 event);
	return take_lane(timeline, &timeline->ports[port].card, port_pid(port), 0, "card", event);
}

static void begin_slice(struct timeline *timeline, struct place place,
			const struct trace_event *event, const char *category, const char *name)
{
	begin_event(timeline, 'X', place, event->time, name);
	print_microseconds(timeline, "dur", event->duration);
	fprintf(timeline->out, ",\"cat\":\"%s\"", category);
}

static int by_value(const void *one, const void *other)
{
	const uint64_t *first = one, *second = other;

	return (*first > *second) - (*first < *second);
}

static struct messages messages_of(const struct record *record, enum trace_kind kind)
{
	struct messages messages = { .sorted = allocated(
					     calloc(record->event_count + 1, sizeof(uint64_t))) };

	for (size_t i = 0; i < record->event_count; i++) {
		const struct trace_event *event = &record->events[i];

		if (event->kind == kind && event->message && track_at(record, event->track))
			messages.sorted[messages.count++] = event->message;
	}
	qsort(messages.sorted, messages.count, sizeof(uint64_t), by_value);
	return messages;
}

static void print_arrow(struct timeline *timeline, const struct trace_event *event,
			const struct messages *other_ends, const char *end)
{
	uint64_t message = event->message;

	if (bsearch(&message, other_ends->sorted, other_ends->count, sizeof(message), by_value))
		fprintf(timeline->out, ",\"bind_id\":\"%#" PRIx64 "\",\"%s\":true", message, end);
}

static void print_request(struct timeline *timeline, const struct track *track,
			  const struct trace_event *event)
{
	struct qp_threads *threads = threads_of(timeline, track);
	const struct record *record = timeline->record;

	begin_slice(timeline,
		    take_lane(timeline, &threads->requests, threads->pid, track->qpn, "", event),
		    event, "request", record_name(record, "opcodes", event->detail));
	print_arrow(timeline, event, &timeline->arrived, "flow_out");
	fprintf(timeline->out, ",\"args\":{\"bytes\":%u", event->bytes);
	/* As text, since JavaScript would round a pointer. */
	if (track->owner.pid || event->value)
		fprintf(timeline->out,
			event->value > UINT32_MAX ? ",\"wr_id\":\"%#" PRIx64 "\"" :
						    ",\"wr_id\":\"%" PRIu64 "\"",
			event->value);
	if (event->status)
		fprintf(timeline->out, ",\"status\":\"%s\"",
			event->status == STATUS_UNFINISHED ?
				"unfinished" :
				record_name(record, "statuses", event->status));
	fputs("}}", timeline->out);
}

static void print_pause(struct timeline *timeline, size_t port, size_t by, uint64_t end)
{
	struct port_threads *threads = &timeline->ports[port];
	uint64_t since = threads->paused_since[by];
	struct trace_event pause = { .time = since, .duration = end - since, .kind = TRACE_PAUSE };

	/* The record may begin in the middle of a pause. */
	if (!since)
		return;
	threads->paused_since[by] = 0;
	begin_slice(timeline,
		    take_lane(timeline, &threads->pauses, port_pid(port), 0, "pauses", &pause),
		    &pause, "pause",
		    text_of("paused by %s", record_name(timeline->record, "ports", by)).text);
	fputc('}', timeline->out);
	print_counter(timeline, port_pid(port), end, "paused by", "ports", --threads->pausers);
}

static const char *cm_message_name(enum cm_message message)
{
	static const char *const names[] = {
		"REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP",
	};
	size_t index = message - CM_REQUEST;

	return index < sizeof(names) / sizeof(names[0]) ? names[index] : "message";
}

/* Prints an event that is a slice with nothing but a name, and perhaps one number. */
static void print_plain(struct timeline *timeline, const struct track *track,
			const struct trace_event *event)
{
	const char *category = "wait", *key = NULL;
	struct short_text name;

	switch (event->kind) {
	case TRACE_ARRIVAL:
		category = "arrival";
		name = text_of("arrival");
		break;
	case TRACE_STATE:
		category = "connection";
		name = text_of("state %s", qprnic_state_name(event->value));
		break;
	case TRACE_CM_MESSAGE:
		category = "connection";
		name = text_of("CM %s", cm_message_name(event->value));
		break;
	case TRACE_COMMAND:
		category = "command";
		name = text_of("%s", record_name(timeline->record, "commands", event->value));
		break;
	case TRACE_RETRY:
	case TRACE_RESENT:
		category = "retry";
		name = text_of("retry");
		key = event->kind == TRACE_RETRY ? "from_psn" : "segments";
		break;
	case TRACE_REASON:
		category = "reason";
		name = text_of("%s", qprnic_reason_name(event->value) ?: "reason");
		break;
	case TRACE_RNR_WAIT:
		name = text_of("RNR wait");
		break;
	default:
		name = text_of(event->kind == TRACE_PAGE_FAULT ? "page fault" : "no receive");
	}
	begin_slice(timeline, place_of(timeline, track, event->detail, event), event, category,
		    name.text);
	if (event->kind == TRACE_ARRIVAL)
		print_arrow(timeline, event, &timeline->sent, "flow_in");
	if (key)
		fprintf(timeline->out, ",\"args\":{\"%s\":%" PRIu64 "}", key, event->value);
	fputc('}', timeline->out);
}

static void print_port_event(struct timeline *timeline, const struct trace_event *event)
{
	struct port_threads *threads = &timeline->ports[event->detail];
	uint32_t pid = port_pid(event->detail);

	switch (event->kind) {
	case TRACE_QUEUE:
		print_counter(timeline, pid, event->time, "queue", "bytes", (double)event->value);
		break;
	case TRACE_PAUSE:
		threads->paused_since[event->value] = event->time;
		print_counter(timeline, pid, event->time, "paused by", "ports", ++threads->pausers);
		break;
	case TRACE_RESUME:
		print_pause(timeline, event->detail, event->value, event->time);
		break;
	case TRACE_INTERRUPT:
		begin_slice(timeline,
			    take_lane(timeline, &threads->interrupts, pid, 0, "interrupts", event),
			    event, "interrupt", text_of("vector %" PRIu64, event->value).text);
		fputc('}', timeline->out);
		break;
	default:
		print_plain(timeline, NULL, event);
	}
}

static void print_event(struct timeline *timeline, const struct trace_event *event)
{
	const struct track *track = track_at(timeline->record, event->track);

	if (!event->track)
		print_port_event(timeline, event);
	else if (track && event->kind == TRACE_REQUEST)
		print_request(timeline, track, event);
	else if (track && event->kind == TRACE_RATE_LIMIT)
		print_counter(timeline, threads_of(timeline, track)->pid, event->time,
			      text_of("QP %u DCQCN rate", track->qpn).text, "Gbit/s",
			      (double)event->value / 1e9);
	else if (track)
		print_plain(timeline, track, event);
}

/* Faults, links and cards concern a whole node, so their line crosses all of its tracks. */
static void print_mark(struct timeline *timeline, const struct trace_mark *mark)
{
	const struct track *track = track_at(timeline->record, mark->track);
	struct trace_event event = { .time = mark->time, .kind = TRACE_REASON };
	struct place place = place_of(timeline, track, mark->port, &event);

	if (mark->kind == MARK_REASON) {
		begin_slice(timeline, place, &event, "reason",
			    qprnic_reason_name(mark->reason) ?: "reason");
	} else {
		begin_event(timeline, 'i', place, mark->time, mark_names[mark->kind]);
		fprintf(timeline->out, ",\"s\":\"p\",\"cat\":\"%s\"",
			mark->kind == MARK_FAULT ? "fault" : "card");
	}
	fputs(",\"args\":{\"text\":", timeline->out);
	print_string(timeline, mark->text);
	fputs("}}", timeline->out);
}

static void print_rate(struct timeline *timeline, size_t port, const char *name, size_t offset)
{
	const struct record *record = timeline->record;
	double shown = -1;

	for (size_t i = 1; i < record->header.samples; i++) {
		const struct trace_sample *from = sample_at(record, i - 1, port);
		const struct trace_sample *to = sample_at(record, i, port);
		double gigabits = 8.0 * (double)(field_at(to, offset) - field_at(from, offset)) /
				  (double)(to->time - from->time ?: 1);

		if (gigabits != shown)
			print_counter(timeline, port_pid(port), from->time, name, "Gbit/s",
				      gigabits);
		shown = gigabits;
	}
}

static void print_port(struct timeline *timeline, size_t port)
{
	print_name(timeline, "process", (struct place){ .pid = port_pid(port) },
		   record_name(timeline->record, "ports", port), 2 * port);
	print_rate(timeline, port, "sent", offsetof(struct trace_sample, counts.useful[QPRNIC_TX]));
	print_rate(timeline, port, "received",
		   offsetof(struct trace_sample, counts.useful[QPRNIC_RX]));
	print_rate(timeline, port, "sent again",
		   offsetof(struct trace_sample, counts.resent_bytes));
}

/* What was dropped is said in the timeline itself, where its reader will see it. */
static void print_head(struct timeline *timeline)
{
	const struct trace_header *header = &timeline->record->header;
	struct text losses = record_losses(timeline->record);

	fprintf(timeline->out,
		"{\"displayTimeUnit\":\"ns\",\"otherData\":{\"version\":\"qprnic %s\","
		"\"start_us\":%" PRIu64 ",\"dropped_events\":%" PRIu64 "},\"traceEvents\":[\n"
		"{\"ph\":\"i\",\"s\":\"g\",\"pid\":1,\"tid\":0,\"ts\":0,\"cat\":\"trace\",\"name\":",
		QPRNIC_RELEASE, header->start_since_epoch / MICROSECONDS,
		header->events - timeline->record->event_count + header->untracked_events);
	print_string(timeline, *losses.bytes ? losses.bytes : "the trace starts");
	fputc('}', timeline->out);
}

static void free_timeline(struct timeline *timeline)
{
	for (size_t i = 0; i < timeline->record->header.tracks; i++) {
		free(timeline->qps[i].requests.lane);
		free(timeline->qps[i].events.lane);
	}
	for (size_t i = 0; i < SWITCH_PORTS; i++) {
		free(timeline->ports[i].card.lane);
		free(timeline->ports[i].interrupts.lane);
		free(timeline->ports[i].pauses.lane);
	}
	free(timeline->qps);
	free(timeline->sent.sorted);
	free(timeline->arrived.sorted);
	json_object_put(timeline->pids);
}

void timeline_write(const struct record *record, FILE *out)
{
	size_t ports = record->header.port_count, mark = 0;
	struct timeline timeline = {
		.record = record,
		.out = out,
		.pids = json_object_new_object(),
		.last_id = port_pid(SWITCH_PORTS),
		.qps = allocated(calloc(record->header.tracks + 1, sizeof(*timeline.qps))),
		.sent = messages_of(record, TRACE_REQUEST),
		.arrived = messages_of(record, TRACE_ARRIVAL),
	};

	print_head(&timeline);
	for (size_t port = 0; port < ports; port++)
		print_port(&timeline, port);
	/* Marks and events share lanes, which are given out in the order of time. */
	for (size_t i = 0; i < record->event_count; i++) {
		const struct trace_event *event = event_at(record, i);

		while (mark < record->mark_count && mark_at(record, mark)->time <= event->time)
			print_mark(&timeline, mark_at(record, mark++));
		print_event(&timeline, event);
	}
	while (mark < record->mark_count)
		print_mark(&timeline, mark_at(record, mark++));
	for (size_t port = 0; port < ports; port++)
		for (size_t by = 0; by < ports; by++)
			print_pause(&timeline, port, by, record->header.end);
	fputs("\n]}\n", out);
	free_timeline(&timeline);
}
