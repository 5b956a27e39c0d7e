// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Turns two answers to "stats" into the tables of "top". */
#include <json-c/linkhash.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* One port, or one part of its counters, in both answers. What an answer lacks is NULL. */
struct change {
	json_object *before;
	json_object *after;
	double seconds; /* zero if the two cannot be compared */
};

static const struct direction {
	const char *name;
	const char *opcodes, *frames, *frame_bytes; /* keys of "stats" */
	const char *packet_rate, *byte_rate;
	const char *packets, *bytes; /* keys of a process */
} directions[] = {
	{ "rx", "rx_opcodes", "rx_frames", "rx_frame_bytes", "rx_pkt/s", "rx_byte/s", "rx_packets",
	  "rx_bytes" },
	{ "tx", "tx_opcodes", "tx_frames", "tx_frame_bytes", "tx_pkt/s", "tx_byte/s", "tx_packets",
	  "tx_bytes" },
	{},
};

static bool has_value(json_object *object, const char *key, const char *wanted)
{
	const char *text = string_at(object, key);

	return text && strcmp(text, wanted) == 0;
}

static void copy(json_object *row, const char *key, json_object *object, const char *from)
{
	json_object_object_add(row, key, json_object_get(json_object_object_get(object, from)));
}

static struct change part_of(struct change whole, const char *key)
{
	return (struct change){ json_object_object_get(whole.before, key),
				json_object_object_get(whole.after, key), whole.seconds };
}

/* NULL if the rate is not known, as when a new driver has started the counter from zero. */
static json_object *rate(uint64_t before, uint64_t after, double seconds)
{
	if (seconds <= 0 || after < before)
		return NULL;
	return json_object_new_double((double)(after - before) / seconds);
}

static json_object *rate_at(struct change change, const char *key)
{
	return rate(number_at(change.before, key), number_at(change.after, key), change.seconds);
}

static uint64_t sum_of(json_object *opcodes, const char *key)
{
	struct json_object_iter opcode;
	uint64_t sum = 0;

	if (json_object_is_type(opcodes, json_type_object))
		json_object_object_foreachC(opcodes, opcode)
			sum += number_at(opcode.val, key);
	return sum;
}

static json_object *summed_rate(struct change opcodes, const char *key)
{
	return rate(sum_of(opcodes.before, key), sum_of(opcodes.after, key), opcodes.seconds);
}

static bool has_counters(json_object *port)
{
	return has_value(port, "kind", "tap") || has_value(port, "state", "running");
}

/*
 * A driver that recovers its card hands the old totals back, and only then raises the link. Until
 * it has, they are missing, and their return would look like a burst.
 */
static bool can_compare(json_object *before, json_object *after)
{
	return has_counters(before) && has_counters(after) &&
	       (has_value(before, "link", "up") || has_value(after, "link", "down"));
}

static struct change change_of(json_object *before, json_object *after)
{
	uint64_t microseconds = number_at(after, "clock_us") - number_at(before, "clock_us");

	return (struct change){ before, after,
				can_compare(before, after) ? (double)microseconds / 1e6 : 0 };
}

static json_object *add_row(json_object *rows, json_object *port)
{
	const char *label = string_at(port, "name") ?: string_at(port, "port");
	json_object *row = json_object_new_object();

	json_object_array_add(rows, row);
	json_object_object_add(row, "port", json_object_new_string(label));
	return row;
}

static void add_traffic(json_object *rows, struct change port)
{
	json_object *row = add_row(rows, port.after);
	bool tap = has_value(port.after, "kind", "tap");

	copy(row, "kind", port.after, "kind");
	copy(row, "state", port.after, has_counters(port.after) ? "link" : "state");
	copy(row, "qps", port.after, "qps");
	for (const struct direction *direction = directions; direction->name; direction++) {
		struct change opcodes = part_of(port, direction->opcodes);

		json_object_object_add(row, direction->packet_rate,
				       tap ? rate_at(port, direction->frames) :
					     summed_rate(opcodes, "packets"));
		json_object_object_add(row, direction->byte_rate,
				       tap ? rate_at(port, direction->frame_bytes) :
					     summed_rate(opcodes, "bytes"));
	}
}

static void add_errors(json_object *rows, struct change port)
{
	struct change errors = part_of(port, "errors");
	struct json_object_iter error;

	if (!json_object_is_type(errors.after, json_type_object))
		return;
	json_object_object_foreachC(errors.after, error) {
		json_object *row = add_row(rows, port.after);

		json_object_object_add(row, "error", json_object_new_string(error.key));
		json_object_object_add(row, "per_s", rate_at(errors, error.key));
		copy(row, "total", errors.after, error.key);
	}
}

static void add_opcodes(json_object *rows, struct change port, const struct direction *direction)
{
	struct change opcodes = part_of(port, direction->opcodes);
	struct json_object_iter each;

	if (!json_object_is_type(opcodes.after, json_type_object))
		return;
	json_object_object_foreachC(opcodes.after, each) {
		struct change opcode = part_of(opcodes, each.key);
		json_object *row = add_row(rows, port.after);

		json_object_object_add(row, "way", json_object_new_string(direction->name));
		copy(row, "opcode", opcode.after, "name");
		json_object_object_add(row, "pkt/s", rate_at(opcode, "packets"));
		json_object_object_add(row, "byte/s", rate_at(opcode, "bytes"));
		copy(row, "packets", opcode.after, "packets");
	}
}

static void add_processes(json_object *rows, struct change port)
{
	struct change processes = part_of(port, "processes");
	struct json_object_iter each;

	if (!json_object_is_type(processes.after, json_type_object))
		return;
	json_object_object_foreachC(processes.after, each) {
		struct change process = part_of(processes, each.key);
		json_object *row = add_row(rows, port.after);

		copy(row, "process", process.after, "process");
		copy(row, "pid", process.after, "pid");
		copy(row, "qps", process.after, "qps");
		for (const struct direction *direction = directions; direction->name; direction++) {
			json_object_object_add(row, direction->packet_rate,
					       rate_at(process, direction->packets));
			json_object_object_add(row, direction->byte_rate,
					       rate_at(process, direction->bytes));
		}
	}
}

static uint64_t useful_bytes(json_object *qp)
{
	return number_at(qp, "rx_useful_bytes") + number_at(qp, "tx_useful_bytes");
}

static json_object *paused_percent(struct change change)
{
	/* Ten thousand microseconds a second are one per cent. */
	change.seconds *= 1e4;
	return rate_at(change, "paused_us");
}

/* A port has a row once its link has settings, or has met another's congestion. */
static void add_congestion(json_object *rows, struct change port)
{
	struct change link = part_of(port, "congestion");
	json_object *row;

	if (!number_at(link.after, "buffer_bytes") && !number_at(link.after, "pauses_received") &&
	    !number_at(link.after, "rp_cnp_handled"))
		return;
	row = add_row(rows, port.after);
	copy(row, "queue", link.after, "queue_bytes");
	copy(row, "buffer", link.after, "buffer_bytes");
	json_object_object_add(row, "drops/s", rate_at(link, "queue_drops"));
	json_object_object_add(row, "marks/s", rate_at(link, "ecn_marks"));
	json_object_object_add(row, "rx_cnp/s", rate_at(link, "rp_cnp_handled"));
	json_object_object_add(row, "tx_pause/s", rate_at(link, "pauses_sent"));
	json_object_object_add(row, "rx_pause/s", rate_at(link, "pauses_received"));
	json_object_object_add(row, "paused%", paused_percent(link));
}

static json_object *scaled(json_object *object, const char *key, double factor)
{
	json_object *value = json_object_object_get(object, key);

	return value ? json_object_new_double(json_object_get_double(value) * factor) : NULL;
}

static void add_qps(json_object *rows, struct change port)
{
	struct change qps = part_of(port, "busiest_qps");
	struct json_object_iter each;

	if (!json_object_is_type(qps.after, json_type_object))
		return;
	json_object_object_foreachC(qps.after, each) {
		struct change qp = part_of(qps, each.key);
		json_object *row;

		/* A QP may have been there before, though not among the busiest. */
		if (!qp.before)
			qp.seconds = 0;
		if (!number_at(qp.after, "bytes_per_s") && !string_at(qp.after, "held_by") &&
		    number_at(qp.after, "resent_packets") == number_at(qp.before, "resent_packets"))
			continue;
		row = add_row(rows, port.after);
		json_object_object_add(row, "qp",
				       json_object_new_uint64(strtoul(each.key, NULL, 10)));
		copy(row, "process", qp.after, "process");
		json_object_object_add(row, "useful/s",
				       qp.before ? rate(useful_bytes(qp.before),
							useful_bytes(qp.after), qp.seconds) :
						   scaled(qp.after, "bytes_per_s", 1));
		json_object_object_add(row, "resent/s", rate_at(qp, "resent_packets"));
		json_object_object_add(row, "paused%", paused_percent(qp));
		json_object_object_add(row, "limit/s", scaled(qp.after, "limit_bytes_per_s", 1));
		copy(row, "held_by", qp.after, "held_by");
		json_object_object_add(row, "lat_us", scaled(qp.after, "latency_ns", 1e-3));
	}
}

bool row_is_moving(json_object *row)
{
	struct json_object_iter field;

	json_object_object_foreachC(row, field)
		if (json_object_is_type(field.val, json_type_double) &&
		    json_object_get_double(field.val) > 0)
			return true;
	return number_at(row, "queue");
}

/* Puts the moving rows first, so that a short screen shows them. Frees @rows. */
static json_object *moving_first(json_object *rows)
{
	json_object *sorted = json_object_new_array();

	for (int moving = 1; moving >= 0; moving--) {
		for (size_t i = 0; i < json_object_array_length(rows); i++) {
			json_object *row = json_object_array_get_idx(rows, i);

			if (row_is_moving(row) == moving)
				json_object_array_add(sorted, json_object_get(row));
		}
	}
	json_object_put(rows);
	return sorted;
}

json_object *rates_between(json_object *before, json_object *after)
{
	json_object *tables = json_object_new_object(), *ports = json_object_new_array();
	json_object *errors = json_object_new_array(), *opcodes = json_object_new_array();
	json_object *processes = json_object_new_array();
	json_object *congestion = json_object_new_array(), *qps = json_object_new_array();

	for (size_t i = 0; i < json_object_array_length(after); i++) {
		struct change port = change_of(json_object_array_get_idx(before, i),
					       json_object_array_get_idx(after, i));

		add_traffic(ports, port);
		add_congestion(congestion, port);
		add_errors(errors, port);
		add_processes(processes, port);
		add_qps(qps, port);
		for (const struct direction *direction = directions; direction->name; direction++)
			add_opcodes(opcodes, port, direction);
	}
	json_object_object_add(tables, "ports", ports);
	json_object_object_add(tables, "congestion", congestion);
	json_object_object_add(tables, "errors", moving_first(errors));
	json_object_object_add(tables, "processes", moving_first(processes));
	json_object_object_add(tables, "qps", qps);
	json_object_object_add(tables, "opcodes", moving_first(opcodes));
	return tables;
}
