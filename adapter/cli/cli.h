/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The parts of qprnicctl. Unless it says otherwise, a function that fails calls fail(). */
#ifndef QPRNIC_CLI_CLI_H
#define QPRNIC_CLI_CLI_H

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdio.h>

enum {
	EXIT_USAGE = 2,
	EXIT_INCOMPLETE = 3,
	SCRAPE_SECONDS = 10,
};

/* qprnicctl.c: as errx(), for a message that may hold the user's text or qprnicd's. */
void fail(int status, const char *format, ...) __attribute__((noreturn, format(printf, 2, 3)));

/* connection.c: sends qprnicd one line. If @kept_fd is given, the connection stays open there. */
json_object *ask(const char *path, const char *line, int *kept_fd);
/* As ask(), but a failure is returned, as an answer with the key "error". */
json_object *try_to_ask(const char *path, const char *line, int *kept_fd, int seconds);
/* The array that an answer must have under @key. */
json_object *rows_of(json_object *answer, const char *key);

static inline uint64_t number_at(json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

/* NULL if the key is missing or its value is null. */
static inline const char *string_at(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

/* show.c: @rows is an array of objects. */
void show_table(FILE *out, json_object *rows);
/* The first @most rows, with the columns that fit into @width. */
void show_table_within(FILE *out, json_object *rows, size_t most, size_t width);
void show_blocks(json_object *rows);

/* record.c: copies a capture to a file, or for "-" to stdout. Returns the exit status. */
int record_capture(int fd, const char *path);
FILE *open_output(const char *path);
/* Returns a descriptor that becomes readable at SIGINT or SIGTERM, which no longer end us. */
int catch_signals(void);

/* trace.c: overwrites @line. The timeline goes to @path, if there is one. */
int trace_run(const char *socket, char *line, const char *path, bool json);

/* top.c and metrics.c: these overwrite @line, the command's words, and return the exit status. */
int top_run(const char *socket, char *line, bool json);
int metrics_run(const char *socket, char *line, bool json);

/* why.c: gives each reason of an answer to "why" the key "text", which why_show() prints. */
void why_add_text(json_object *answer);
void why_show(json_object *answer);
void why_follow(const char *socket, const char *line, bool json) __attribute__((noreturn));
void qps_show(json_object *answer);

/* objects.c */
void objects_show(json_object *answer);

/* sites.c: replaces the site under @key in each row by an array of its calls, the innermost first. */
void resolve_sites(json_object *rows, const char *key);

/*
 * http.c: serves /metrics at [ADDRESS:]PORT until a signal ends the program. Several threads call
 * @fetch at once. It returns text on the heap, or NULL if it has none.
 */
void http_serve(const char *where, char *(*fetch)(void)) __attribute__((noreturn));

/* rates.c: from the rows of two answers to "stats", an object of arrays for show_table(). */
json_object *rates_between(json_object *before, json_object *after);
/* Whether any rate in a row of those tables is above zero, or its queue. */
bool row_is_moving(json_object *row);

/* screen.c: takes over the terminal. False if there is none that can be redrawn. */
bool screen_open(void);
/* Shows the title, and what fits of an object of tables. False if the user quits. */
bool screen_show(const char *title, json_object *tables, uint64_t nanoseconds);
/* Gives the terminal back, if it was taken. Text printed before this would not be seen. */
void screen_close(void);
/* SIGINT and SIGTERM end the program with success, whether or not the screen is open. */
void quit_on_signals(void);

#endif
