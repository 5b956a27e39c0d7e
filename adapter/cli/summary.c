// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A run in figures, as JSON. Unlike the timeline, it covers all of the run however long that is. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "cli/trace.h"
#include "qprnic_reasons.h"

enum {
	/* For each measure. */
	LISTED_QPS = 20
};

struct text record_losses(const struct record *record)
{
	const struct trace_header *header = &record->header;
	struct text text = {};
	FILE *out = fmemopen(text.bytes, sizeof(text.bytes), "w");
	const char *joint = "";

	if (!out)
		fail(EXIT_FAILURE, "cannot describe the trace: %m");
	if (header->events > record->event_count) {
		const struct trace_event *first = event_at(record, 0);

		fprintf(out,
			"the first %" PRIu64
			" events were dropped, so requests are shown from %.3f s on",
			header->events - record->event_count,
			seconds_into(record, first->time + (first->kind == TRACE_RNR_WAIT ?
								    0 :
								    first->duration)));
		joint = "; ";
	}
	if (header->marks > record->mark_count) {
		fprintf(out,
			"%sthe first %" PRIu64 " faults, reasons and changes of state were dropped",
			joint, header->marks - record->mark_count);
		joint = "; ";
	}
	if (header->replaced_tracks) {
		fprintf(out, "%s%" PRIu64 " QPs that had ended have made room for later ones",
			joint, header->replaced_tracks);
		joint = "; ";
	}
	if (header->untracked_events)
		fprintf(out, "%sthere was no room for %" PRIu64 " events of QPs", joint,
			header->untracked_events);
	fclose(out);
	return text;
}

#define SAMPLED(key, field) { key, offsetof(struct trace_sample, field) }

/* Each number is for the interval that ends at the same place of "sample_times_ns". */
static void put_series(json_object *row, const struct record *record, size_t port)
{
	static const struct {
		const char *key;
		size_t offset;
	} totals[] = {
		SAMPLED("rx_useful_bytes", counts.useful[QPRNIC_RX]),
		SAMPLED("tx_useful_bytes", counts.useful[QPRNIC_TX]),
		SAMPLED("resent_bytes", counts.resent_bytes),
		SAMPLED("resent_packets", counts.resent_packets),
		SAMPLED("paused_ns", paused_time),
		SAMPLED("queue_drops", queue_drops),
		SAMPLED("ecn_marks", ecn_marks),
		SAMPLED("pauses_sent", pauses_sent),
		SAMPLED("missing_receives", missing_receives),
	};
	json_object *series = put(row, "series", json_object_new_object()), *numbers;

	for (size_t each = 0; each < sizeof(totals) / sizeof(totals[0]); each++) {
		size_t offset = totals[each].offset;

		numbers = put(series, totals[each].key, json_object_new_array());
		for (size_t i = 1; i < record->header.samples; i++)
			json_object_array_add(
				numbers, json_object_new_uint64(
						 field_at(sample_at(record, i, port), offset) -
						 field_at(sample_at(record, i - 1, port), offset)));
	}
	numbers = put(series, "queue_peak_bytes", json_object_new_array());
	for (size_t i = 1; i < record->header.samples; i++)
		json_object_array_add(
			numbers, json_object_new_uint64(sample_at(record, i, port)->queue_peak));
}

/* An object of the numbers that are not zero, under their names in @list. */
static json_object *named_numbers(const struct record *record, const char *list,
				  const uint64_t *numbers, size_t count)
{
	json_object *object = json_object_new_object();

	for (size_t i = 0; i < count; i++)
		if (numbers[i])
			put_number(object, record_name(record, list, i), numbers[i]);
	return object;
}

static void describe_port(json_object *row, const struct record *record, size_t index)
{
	const struct traced_port *port = &record->header.ports[index];

	put_text(row, "name", record_name(record, "ports", index));
	put_text(row, "kind", record_name(record, "kinds", index));
	put_number(row, "link_bytes_per_s", port->rate / 8);
	put_number(row, "buffer_bytes", port->buffer);
	put_number(row, "link_downs", port->marks[MARK_LINK_DOWN]);
	put_number(row, "down_ns", port->down_time);
	put_number(row, "card_failures", port->marks[MARK_CARD_FAILED]);
	put_number(row, "card_resets", port->marks[MARK_CARD_RESET]);
	put(row, "congesting_bytes_from",
	    named_numbers(record, "ports", port->congesting_bytes, SWITCH_PORTS));
	put(row, "paused_ns_by",
	    named_numbers(record, "ports", port->paused_time_by, SWITCH_PORTS));
	put(row, "counters",
	    named_numbers(record, "counters", port->counters, QPRNIC_COUNTER_SLOTS));
	put_series(row, record, index);
}

static void describe_mark(json_object *row, const struct record *record,
			  const struct trace_mark *mark)
{
	put_number(row, "time_ns", mark->time - record->header.start);
	put_text(row, "port", record_name(record, "ports", mark->port));
	put_text(row, "kind", mark_names[mark->kind]);
	put_text(row, "text", mark->text);
}

static uint64_t percentile(const struct traced_opcode *opcode, uint64_t requests, uint64_t percent)
{
	uint64_t seen = 0;
	unsigned int bucket = 0;

	while ((seen += opcode->latencies[bucket]) * 100 < requests * percent)
		bucket++;
	return MIN(latency_of_bucket(bucket), opcode->latency_max);
}

static void put_opcodes(json_object *rows, const struct record *record)
{
	for (size_t i = 0; i < QPRNIC_WQE_OPCODES; i++) {
		const struct traced_opcode *opcode = &record->header.opcodes[i];
		uint64_t requests = 0;
		json_object *row;

		for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
			requests += opcode->latencies[bucket];
		if (!requests && !opcode->failures)
			continue;
		row = append_object(rows);
		put_text(row, "opcode", record_name(record, "opcodes", i));
		put_number(row, "requests", requests);
		put_number(row, "failures", opcode->failures);
		put_number(row, "bytes", opcode->bytes);
		put_number(row, "median_ns", percentile(opcode, requests, 50));
		put_number(row, "p99_ns", percentile(opcode, requests, 99));
		put_number(row, "longest_ns", opcode->latency_max);
	}
}

static void put_port_name(json_object *row, const char *key, const struct record *record,
			  uint8_t port)
{
	put_text(row, key, port == NO_PORT ? NULL : record_name(record, "ports", port));
}

static void describe_qp(json_object *row, const struct record *record, const struct track *track)
{
	put_text(row, "who", track_text(record, track).bytes);
	put_port_name(row, "port", record, track->port);
	put_number(row, "qp", track->qpn);
	put_text(row, "type", qprnic_type_name(track->type));
	put_text(row, "peer", *track->peer ? track->peer : NULL);
	put_port_name(row, "peer_port", record, track->peer_port);
	put_number(row, "rx_useful_bytes", track->counts.useful[QPRNIC_RX]);
	put_number(row, "tx_useful_bytes", track->counts.useful[QPRNIC_TX]);
	put_number(row, "resent_packets", track->counts.resent_packets);
	put_number(row, "resent_bytes", track->counts.resent_bytes);
	put_number(row, "requests", track->requests);
	put_number(row, "failures", track->failures);
	put_number(row, "unfinished", track->unfinished);
	put_number(row, "mean_ns", track->latency_sum / (track->requests ?: 1));
	put_number(row, "longest_ns", track->latency_max);
	put_number(row, "paused_ns", track->paused_time);
	put_number(row, "lowest_limit_bytes_per_s", track->lowest_rate / 8);
	put_port_name(row, "held_by", record, track->held_by);
	put_number(row, "missing_receives", track->missing_receives);
	put_number(row, "starved_ns", track->starved_time);
}

/* Adds the QPs that have the most of the field at that offset. */
static void choose_qps(const struct record *record, size_t offset, bool *chosen)
{
	const struct track *best[LISTED_QPS + 1];
	size_t count = 0;

	for (size_t i = 0; i < record->header.tracks; i++) {
		const struct track *track = &record->tracks[i];
		size_t at = count;

		if (!field_at(track, offset))
			continue;
		for (; at && field_at(track, offset) > field_at(best[at - 1], offset); at--)
			best[at] = best[at - 1];
		best[at] = track;
		count += count < LISTED_QPS;
	}
	while (count)
		chosen[best[--count] - record->tracks] = true;
}

static void put_qps(json_object *rows, const struct record *record)
{
	static const size_t measures[] = {
		offsetof(struct track, counts.useful[QPRNIC_RX]),
		offsetof(struct track, counts.useful[QPRNIC_TX]),
		offsetof(struct track, counts.resent_packets),
		offsetof(struct track, failures),
		offsetof(struct track, latency_max),
		offsetof(struct track, paused_time),
		offsetof(struct track, missing_receives),
		offsetof(struct track, starved_time),
	};
	static bool chosen[MAX_TRACKS];

	for (size_t i = 0; i < sizeof(measures) / sizeof(measures[0]); i++)
		choose_qps(record, measures[i], chosen);
	for (size_t i = 0; i < record->header.tracks; i++)
		if (chosen[i])
			describe_qp(append_object(rows), record, &record->tracks[i]);
}

json_object *record_summary(const struct record *record)
{
	const struct trace_header *header = &record->header;
	json_object *summary = json_object_new_object(), *rows;

	put_number(summary, "start_us", header->start_since_epoch / MICROSECONDS);
	put_number(summary, "duration_ns", header->end - header->start);
	put_number(summary, "qp_count", header->tracks + header->replaced_tracks);
	put_number(summary, "dropped_marks", header->marks - record->mark_count);
	rows = put(summary, "sample_times_ns", json_object_new_array());
	for (size_t i = 1; i < header->samples; i++)
		json_object_array_add(rows, json_object_new_uint64(sample_at(record, i, 0)->time -
								   header->start));
	rows = put(summary, "ports", json_object_new_array());
	for (size_t i = 0; i < header->port_count; i++)
		describe_port(append_object(rows), record, i);
	rows = put(summary, "marks", json_object_new_array());
	for (size_t i = 0; i < record->mark_count; i++)
		if (mark_at(record, i)->kind != MARK_REASON)
			describe_mark(append_object(rows), record, mark_at(record, i));
	put_opcodes(put(summary, "opcodes", json_object_new_array()), record);
	put_qps(put(summary, "qps", json_object_new_array()), record);
	return summary;
}
