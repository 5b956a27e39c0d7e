/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The parts of qprnicctl. Each ends the program, with the cause, if it cannot go on. */
#ifndef QPRNIC_CTL_CTL_H
#define QPRNIC_CTL_CTL_H

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	EXIT_USAGE = 2,
	EXIT_INCOMPLETE = 3,
	PATIENCE_SECONDS = 30,
};

/* connection.c */
int connection_open(const char *path);
/* Ends the program if qprnicd refuses. */
json_object *connection_ask(int fd, const char *line);

/* show.c: @rows is an array of objects. */
void show_table(json_object *rows);
void show_blocks(json_object *rows);

/* record.c: copies a capture to a file, or for "-" to stdout. Returns the exit status. */
int record_capture(int fd, const char *path);

#endif
