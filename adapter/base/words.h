/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Reads a line that a person typed, word by word. Pure: it touches nothing but its arguments. */
#ifndef QPRNIC_BASE_WORDS_H
#define QPRNIC_BASE_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLANKS " \t\r"

struct errmsg {
	char text[512];
};

struct words {
	char *rest;
	struct errmsg *errmsg;
};

/* A table of these ends with a NULL name. */
struct named {
	const char *name;
	uint32_t value;
};

/* Writes the message and returns false, so that a caller can fail in one statement. */
bool errmsg_set(struct errmsg *errmsg, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* A comma between two words becomes a blank. One that may be part of a number stays. */
struct words words_of(char *line, struct errmsg *errmsg);
/* Returns NULL at the end of the line. */
char *words_next(struct words *words);
bool words_expect_end(struct words *words);
/* Finds the value of a setting given as "key=value", "key value", or either after dashes. */
bool words_setting(struct words *words, char *word, const char **key, char **value);

/* Ignores case, and takes '_' for '-'. */
bool same_name(const char *typed, const char *name);

/* If one of these fails, its message names @what. */
bool read_name(struct errmsg *errmsg, const char *what, const char *text, const struct named *table,
	       uint32_t *value);
bool read_number(struct errmsg *errmsg, const char *what, const char *text, uint64_t least,
		 uint64_t most, uint64_t *value);

bool read_switch(struct errmsg *errmsg, const char *what, const char *text, bool *on);
/* As read_name(), for a table of bits. It refuses one that is in @given, and adds it there. */
bool read_setting(struct errmsg *errmsg, const char *key, const struct named *table,
		  uint32_t *given, uint32_t *setting);

#endif
