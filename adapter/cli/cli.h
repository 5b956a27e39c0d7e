/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The parts of qprnicctl. Each ends the program, with the cause, if it cannot go on. */
#ifndef QPRNIC_CLI_CLI_H
#define QPRNIC_CLI_CLI_H

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdio.h>

enum {
	EXIT_USAGE = 2,
	EXIT_INCOMPLETE = 3,
	TIMEOUT_SECONDS = 30,
};

/* qprnicctl.c: as errx(), for a message that may hold the user's text or qprnicd's. */
void fail(int status, const char *format, ...) __attribute__((noreturn, format(printf, 2, 3)));

/* connection.c */
int connection_open(const char *path);
/* Ends the program if qprnicd refuses. */
json_object *connection_ask(int fd, const char *line);

/* The array under that key, which a sound answer has. */
json_object *rows_of(json_object *answer, const char *key);

static inline uint64_t number_at(json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

/* show.c: @rows is an array of objects. */
void show_table(FILE *out, json_object *rows);
void show_blocks(json_object *rows);

/* record.c: copies a capture to a file, or for "-" to stdout. Returns the exit status. */
int record_capture(int fd, const char *path);

/* top.c: @line holds the command and its words, and is used up. Returns the exit status. */
int top_run(const char *socket, char *line, bool json);

/* why.c: the first two take a whole answer. */
void why_show(json_object *answer);
void qps_show(json_object *answer);
void why_follow(const char *socket, const char *line, bool json) __attribute__((noreturn));

/* metrics.c: as top_run(). */
int metrics_run(const char *socket, char *line, bool json);

/* http.c: serves /metrics at [ADDRESS:]PORT until a signal. @fetch gives text on the heap. */
void http_serve(const char *where, char *(*fetch)(void)) __attribute__((noreturn));

/* rates.c: from the rows of two answers to "stats", an object of arrays for show_table(). */
json_object *rates_between(json_object *before, json_object *after);

/* screen.c: stdout as a terminal that can be redrawn. */
bool screen_exists(void);
void screen_open(void);
/* SIGINT and SIGTERM end the program with success, whether or not the screen is open. */
void screen_quit_on_signals(void);
/* Shows as much of @text as fits. Its lines all end with a newline. */
void screen_draw(const char *text);
/* Whether it was resized, or the program suspended, since it was drawn. */
bool screen_is_stale(void);
/* Waits until it is stale, the time is up, or a key can be read from stdin. Says whether one can. */
bool screen_wait(double seconds);

#endif
