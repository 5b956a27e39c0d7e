// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
	MESSAGES_PER_SECOND = 50
};

static bool show_guest_mistakes;

/* Protects the rate limit, which the handshake threads share with the data thread. */
static pthread_mutex_t limit_lock = PTHREAD_MUTEX_INITIALIZER;
static time_t limit_second;
static unsigned int limit_used;

void log_set_verbose(bool verbose)
{
	show_guest_mistakes = verbose;
}

static void __attribute__((format(printf, 1, 0))) emit(const char *format, va_list arguments)
{
	time_t second = time(NULL);
	char text[512];

	pthread_mutex_lock(&limit_lock);
	if (second != limit_second) {
		limit_second = second;
		limit_used = 0;
	}
	limit_used++;
	if (limit_used <= MESSAGES_PER_SECOND) {
		vsnprintf(text, sizeof(text), format, arguments);
		fprintf(stderr, "qprnicd: %s\n", text);
	} else if (limit_used == MESSAGES_PER_SECOND + 1) {
		fprintf(stderr, "qprnicd: too many messages; leaving some out\n");
	}
	pthread_mutex_unlock(&limit_lock);
}

void log_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	emit(format, arguments);
	va_end(arguments);
}

void log_guest(const char *format, ...)
{
	va_list arguments;

	if (!show_guest_mistakes)
		return;
	va_start(arguments, format);
	emit(format, arguments);
	va_end(arguments);
}
