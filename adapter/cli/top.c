// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "top": asks for the counters again and again, and shows how they move. */
#include <err.h>
#include <json-c/linkhash.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/words.h"
#include "cli/cli.h"
#include "control/protocol.h"

#define SHORTEST_INTERVAL 0.01
#define LONGEST_INTERVAL 3600.0

struct top {
	const char *socket;
	const char *port;
	double interval;
	uint64_t count;
	bool json;
	bool on_screen;
};

static bool read_interval(struct errmsg *errmsg, const char *text, double *seconds)
{
	char *end;

	*seconds = strtod(text, &end);
	if (!*end && *seconds >= SHORTEST_INTERVAL && *seconds <= LONGEST_INTERVAL)
		return true;
	return errmsg_set(errmsg, "interval must be a number of seconds from %g to %g, not '%.40s'",
			  SHORTEST_INTERVAL, LONGEST_INTERVAL, text);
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
	if (!words_setting(words, word, &key, &value))
		return false;
	if (!read_setting(words->errmsg, key, settings, given, &setting))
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

/* The rows of "stats". */
static json_object *take_sample(const struct top *top)
{
	int fd = connection_open(top->socket);
	char request[MAX_REQUEST + sizeof("stats")];
	json_object *answer, *ports;

	snprintf(request, sizeof(request), "stats %s\n", top->port ?: "");
	answer = connection_ask(fd, request);
	close(fd);
	ports = json_object_get(rows_of(answer, "ports"));
	json_object_put(answer);
	return ports;
}

/* The caller frees it. */
static char *as_text(const struct top *top, json_object *tables)
{
	char clock[sizeof("00:00:00")], *text;
	struct json_object_iter table;
	time_t now = time(NULL);
	size_t length;
	FILE *page = open_memstream(&text, &length);

	if (!page)
		err(EXIT_FAILURE, "cannot lay out the tables");
	strftime(clock, sizeof(clock), "%T", localtime(&now));
	fprintf(page, "qprnicctl top at %s, every %g s%s\n", clock, top->interval,
		top->on_screen ? "; q quits" : "");
	json_object_object_foreachC(tables, table) {
		if (json_object_array_length(table.val))
			fputc('\n', page);
		show_table(page, table.val);
	}
	if (fclose(page))
		err(EXIT_FAILURE, "cannot lay out the tables");
	return text;
}

static void present(const struct top *top, json_object *tables)
{
	char *text = top->json ? NULL : as_text(top, tables);

	if (top->json)
		puts(json_object_to_json_string_ext(tables, JSON_C_TO_STRING_NOSLASHESCAPE));
	else if (top->on_screen)
		screen_draw(text);
	else
		puts(text);
	free(text);
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the tables");
}

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool asks_to_quit(void)
{
	char key;

	return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q';
}

/* Keeps @tables on the screen for one interval. False if the user has had enough. */
static bool pause_on(const struct top *top, json_object *tables)
{
	double end = seconds_now() + top->interval, left;

	while ((left = end - seconds_now()) > 0) {
		if (screen_is_stale())
			present(top, tables);
		if (screen_wait(left) && asks_to_quit())
			return false;
	}
	return true;
}

int top_run(const char *socket, char *line, bool json)
{
	struct top top = { socket, NULL, 1, UINT64_MAX, json, !json && screen_exists() };
	json_object *sample, *tables;

	read_words(&top, line);
	screen_quit_on_signals();
	sample = take_sample(&top);
	tables = rates_between(sample, sample);
	if (top.on_screen) {
		/* A picture that goes out line by line flickers. */
		static char whole_picture[1 << 16];

		setvbuf(stdout, whole_picture, _IOFBF, sizeof(whole_picture));
		screen_open();
		present(&top, tables);
	}
	for (uint64_t shown = 0; shown < top.count && pause_on(&top, tables); shown++) {
		json_object *previous = sample;

		json_object_put(tables);
		sample = take_sample(&top);
		tables = rates_between(previous, sample);
		json_object_put(previous);
		present(&top, tables);
	}
	json_object_put(tables);
	json_object_put(sample);
	return EXIT_SUCCESS;
}
