/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Assertions that end the program, and the running of cases. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false (errno: %m)", #condition))
#define CHECK_EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, actual, expected)

/* Defines a case. test_cases.py finds its name here, and run_cases() runs it. */
#define CASE(name)                                                \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_case(#name, name);                            \
	}                                                         \
	static void name(void)

enum {
	/* Bounds every wait. */
	TIMEOUT_MS = 30000
};

__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line,
							     const char *format, ...);

static inline void check_equal(const char *file, int line, const char *what, int64_t actual,
			       int64_t expected)
{
	if (actual != expected)
		fail_at(file, line, "%s is %ld, not %ld (errno: %m)", what, actual, expected);
}

/* Names the step of a loop, for the message of a failure. */
__attribute__((format(printf, 1, 2))) void note_step(const char *format, ...);

void add_case(const char *name, void (*run)(void));
/* Runs the cases that the arguments name, or all, and prints "ok NAME" for each. */
int run_cases(int argc, char **argv);

const char *lab_variable(const char *name);
uint32_t parse_number(const char *text);
int64_t now_ms(void);
/* Pauses between two looks at something, and fails once @since is too long ago. */
void keep_waiting(int64_t since, const char *what);
bool readable_within(int fd, int milliseconds);
/* Each case starts from the same seed. */
uint32_t random_below(uint32_t limit);

#endif
