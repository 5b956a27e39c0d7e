// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "top": asks for the counters again and again, and shows how they move. */
#include <err.h>
#include <json-c/linkhash.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/timer.h"
#include "base/values.h"
#include "cli/cli.h"
#include "control/protocol.h"

#define SHORTEST_INTERVAL (10 * MILLISECONDS)
#define LONGEST_INTERVAL (3600 * SECONDS)

struct top {
	const char *socket;
	const char *port;
	uint64_t interval;
	uint64_t count;
	bool json;
	bool on_screen;
};

static bool read_interval(struct errmsg *errmsg, const char *text, uint64_t *interval)
{
	char with_unit[MAX_REQUEST + 1];

	snprintf(with_unit, sizeof(with_unit), "%s%s", text,
		 unit_kind_of(text) == UNIT_NONE ? "s" : "");
	return (read_time(errmsg, "interval", with_unit, LONGEST_INTERVAL, interval) &&
		*interval >= SHORTEST_INTERVAL) ||
	       errmsg_set(errmsg,
			  "interval must be a number of seconds from 0.01 to 3600, not '%.40s'",
			  text);
}

static bool read_word(struct top *top, struct words *words, char *word, uint32_t *given)
{
	enum {
		INTERVAL = 1,
		COUNT = 2
	};
	static const struct named settings[] = { { "interval", INTERVAL }, { "count", COUNT }, {} };
	uint32_t setting;
	const char *key;
	char *value;

	if (word[0] != '-' && !strchr(word, '=')) {
		if (top->port)
			return errmsg_set(words->errmsg, "unexpected word '%.40s'", word);
		top->port = word;
		return true;
	}
	if (!words_setting(words, word, &key, &value) ||
	    !read_setting(words->errmsg, key, settings, given, &setting))
		return false;
	if (setting == INTERVAL)
		return read_interval(words->errmsg, value, &top->interval);
	return read_number(words->errmsg, "count", value, 1, INT64_MAX, &top->count);
}

static void read_words(struct top *top, char *line)
{
	struct errmsg errmsg;
	struct words words = words_of(line, &errmsg);
	uint32_t given = 0;
	char *word;

	words_next(&words);
	while ((word = words_next(&words)))
		if (!read_word(top, &words, word, &given))
			fail(EXIT_USAGE, "%s", errmsg.text);
}

/* Returns the rows of an answer to "stats". */
static json_object *take_sample(const struct top *top)
{
	char request[MAX_REQUEST + sizeof("stats")];
	json_object *answer, *ports;

	snprintf(request, sizeof(request), "stats %s\n", top->port ?: "");
	answer = ask(top->socket, request, NULL);
	ports = json_object_get(rows_of(answer, "ports"));
	json_object_put(answer);
	return ports;
}

static struct short_text title_of(const struct top *top)
{
	char clock[sizeof("00:00:00")];
	time_t now = time(NULL);

	strftime(clock, sizeof(clock), "%T", localtime(&now));
	return text_of("qprnicctl top at %s, every %g s%s", clock, (double)top->interval / SECONDS,
		       top->on_screen ? "; q quits" : "");
}

static void print(const struct top *top, json_object *tables)
{
	struct json_object_iter table;

	if (top->json) {
		puts(json_object_to_json_string_ext(tables, JSON_C_TO_STRING_NOSLASHESCAPE));
	} else {
		puts(title_of(top).text);
		json_object_object_foreachC(tables, table) {
			if (json_object_array_length(table.val))
				putchar('\n');
			show_table(stdout, table.val);
		}
		putchar('\n');
	}
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the tables");
}

/* Shows the rates, and waits for the next sample. False if there is to be none. */
static bool present(const struct top *top, json_object *before, json_object *after, bool last)
{
	json_object *tables = rates_between(before, after);
	uint64_t pause = last ? 0 : top->interval;
	bool goes_on = false;

	if (top->on_screen && screen_show(title_of(top).text, tables, pause) && !last) {
		goes_on = true;
	} else if (top->on_screen) {
		screen_close();
		print(top, tables);
	} else {
		/* The first sample has no rates. Only a screen shows it, in order not to stay blank. */
		if (before != after)
			print(top, tables);
		usleep(pause / MICROSECONDS);
		goes_on = !last;
	}
	json_object_put(tables);
	return goes_on;
}

int top_run(const char *socket, char *line, bool json)
{
	struct top top = {
		.socket = socket, .interval = SECONDS, .count = UINT64_MAX, .json = json
	};
	json_object *before, *after;

	read_words(&top, line);
	quit_on_signals();
	before = take_sample(&top);
	after = json_object_get(before);
	top.on_screen = !json && screen_open();
	for (uint64_t shown = 0; present(&top, before, after, shown == top.count); shown++) {
		json_object_put(before);
		before = after;
		after = take_sample(&top);
	}
	json_object_put(before);
	json_object_put(after);
	return EXIT_SUCCESS;
}
