// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "why" and "qps": the journal and the QPs, as sentences. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/cli.h"
#include "control/protocol.h"

enum {
	FOLLOW_MICROSECONDS = 200000
};

static struct text text_at(json_object *row, const char *key)
{
	return text_for_terminal(string_at(row, key) ?: "");
}

static void print_site(FILE *out, json_object *row, const char *key, const char *label)
{
	json_object *frames = rows_of(row, key);

	for (size_t i = 0; i < json_object_array_length(frames); i++) {
		const char *frame = json_object_get_string(json_object_array_get_idx(frames, i));

		fprintf(out, "\n  %s %s", i ? "  from" : label, text_for_terminal(frame).bytes);
	}
}

/* The text has no count and no time, since the lab prints it with a count and a time of its own. */
void why_add_text(json_object *answer)
{
	json_object *rows = rows_of(answer, "reasons");

	resolve_sites(rows, "called_at");
	resolve_sites(rows, "made_at");
	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *row = json_object_array_get_idx(rows, i);
		char *text;
		size_t length;
		FILE *out = open_memstream(&text, &length);

		if (!out)
			err(EXIT_FAILURE, "cannot lay out a reason");
		fprintf(out, "%s: %s\n  %s: %s", text_at(row, "who").bytes,
			text_at(row, "what").bytes, text_at(row, "reason").bytes,
			text_at(row, "facts").bytes);
		print_site(out, row, "called_at", "called at");
		print_site(out, row, "made_at", "made at");
		fprintf(out, "\n  cure: %s", text_at(row, "cure").bytes);
		fclose(out);
		json_object_object_add(row, "text", json_object_new_string(text));
		free(text);
	}
}

static void show_reason(json_object *row)
{
	const char *text = string_at(row, "text"), *rest = strchrnul(text, '\n');

	printf("%.*s", (int)(rest - text), text);
	if (number_at(row, "count") > 1)
		printf(" (%" PRIu64 " times)", number_at(row, "count"));
	puts(rest);
}

static void warn_of_omitted(json_object *answer)
{
	fflush(stdout);
	if (number_at(answer, "omitted"))
		warnx("%" PRIu64 " more did not fit; name a port, or give qp=N",
		      number_at(answer, "omitted"));
}

void why_show(json_object *answer)
{
	json_object *rows = rows_of(answer, "reasons");

	if (number_at(answer, "lost"))
		warnx("%" PRIu64 " older entries have made room for newer ones",
		      number_at(answer, "lost"));
	for (size_t i = 0; i < json_object_array_length(rows); i++)
		show_reason(json_object_array_get_idx(rows, i));
	warn_of_omitted(answer);
}

/* Shows the keys of each row that has one of @needed above zero, or of every row. */
static void show_columns(json_object *rows, const char *const *keys, const char *const *needed)
{
	json_object *table = json_object_new_array();

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *row = json_object_array_get_idx(rows, i), *shown;
		const char *const *key = needed;

		while (key && *key && !number_at(row, *key))
			key++;
		if (key && !*key)
			continue;
		shown = append_object(table);
		for (key = keys; *key; key++)
			put(shown, *key, json_object_get(json_object_object_get(row, *key)));
	}
	if (needed && json_object_array_length(table))
		putchar('\n');
	show_table(stdout, table);
	json_object_put(table);
}

void qps_show(json_object *answer)
{
	static const char *const state[] = { "port",	  "name",     "qp",	  "type",
					     "process",	  "pid",      "state",	  "peer",
					     "sends",	  "receives", "unpolled", "oldest",
					     "waits_for", "reason",   NULL };
	static const char *const activity[] = { "port",
						"qp",
						"rx_useful_bytes",
						"tx_useful_bytes",
						"resent_packets",
						"paused_us",
						"bytes_per_s",
						"limit_bytes_per_s",
						"latency_ns",
						"held_by",
						NULL };
	json_object *rows = rows_of(answer, "qps");

	show_columns(rows, state, NULL);
	show_columns(rows, activity, activity + 2);

	/* The facts are too long for a column, so they follow the table. */
	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *row = json_object_array_get_idx(rows, i);

		if (json_object_object_get(row, "facts"))
			printf("\nport %" PRIu64 " QP %" PRIu64 "\n  %s: %s\n",
			       number_at(row, "port"), number_at(row, "qp"),
			       text_at(row, "reason").bytes, text_at(row, "facts").bytes);
	}
	warn_of_omitted(answer);
}

/* An entry is shown again only when its count has grown tenfold. */
static bool should_show(json_object *shown, json_object *row)
{
	struct text id = text_at(row, "id");

	if (number_at(row, "count") < 10 * number_at(shown, id.bytes))
		return false;
	json_object_object_add(shown, id.bytes, json_object_new_uint64(number_at(row, "count")));
	return true;
}

static void show_with_time(json_object *row, bool json)
{
	time_t seconds = (time_t)(number_at(row, "last_us") / 1000000);
	char clock[sizeof("00:00:00")];

	if (json) {
		puts(json_object_to_json_string_ext(row, JSON_C_TO_STRING_NOSLASHESCAPE));
		return;
	}
	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	printf("%s ", clock);
	show_reason(row);
}

/* @line is the request, without "after". */
void why_follow(const char *socket, const char *line, bool json)
{
	json_object *shown = json_object_new_object();
	char request[MAX_REQUEST + sizeof("after=18446744073709551615")];

	quit_on_signals();
	snprintf(request, sizeof(request), "%s\n", line);
	for (uint64_t lost = 0;; usleep(FOLLOW_MICROSECONDS)) {
		json_object *answer = ask(socket, request, NULL);
		json_object *rows = rows_of(answer, "reasons");

		why_add_text(answer);
		if (number_at(answer, "lost") > lost + json_object_array_length(rows))
			warnx("entries come too fast, and some are missing");
		lost = number_at(answer, "lost");
		for (size_t i = 0; i < json_object_array_length(rows); i++)
			if (should_show(shown, json_object_array_get_idx(rows, i)))
				show_with_time(json_object_array_get_idx(rows, i), json);
		warn_of_omitted(answer);
		if (ferror(stdout))
			err(EXIT_FAILURE, "cannot write the reasons");
		snprintf(request, sizeof(request), "%safter=%" PRIu64 "\n", line,
			 number_at(answer, "last"));
		json_object_put(answer);
	}
}
