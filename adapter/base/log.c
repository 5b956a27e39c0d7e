// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

enum {
	MESSAGES_PER_SECOND = 50,
	/* The number of lost messages is written once no message has come for this long. */
	QUIET_MS = 1000,
	FLUSH_SECONDS = 1,
};

bool log_verbose;

/* Protects the rate limit, which the handshake threads share with the data thread. */
static pthread_mutex_t limit_lock = PTHREAD_MUTEX_INITIALIZER;
static time_t limit_second;
static unsigned int limit_used;

/* The queue is a pair of sockets, so the kernel bounds it, locks it and wakes the writer. */
static int queue_in = -1;
static int queue_out;
static pthread_t writer;
static _Atomic uint64_t lost;

uint64_t log_lost(void)
{
	return lost;
}

/* It avoids stdio, since exit() would wait for a writer that is blocked with its lock. */
static bool write_line(const char *text)
{
	char line[sizeof("qprnicd: \n") + MAX_TEXT];
	int length = snprintf(line, sizeof(line), "qprnicd: %s\n", text);

	return write(STDERR_FILENO, line, length) == length;
}

static void write_lost_count(void)
{
	static uint64_t reported;
	uint64_t total = lost;
	struct text text;

	snprintf(text.bytes, sizeof(text.bytes), "messages lost: %" PRIu64, total - reported);
	if (total != reported && write_line(text.bytes))
		reported = total;
}

static void *write_lines(void *unused)
{
	struct pollfd queue = { queue_out, POLLIN, 0 };
	struct text text;

	while (recv(queue_out, &text, sizeof(text), 0) > 0) {
		if (!write_line(text.bytes))
			lost++;
		if (!poll(&queue, 1, QUIET_MS))
			write_lost_count();
	}
	write_lost_count();
	return NULL;
}

bool log_start(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	queue_out = ends[0];
	errno = pthread_create(&writer, NULL, write_lines, NULL);
	if (errno)
		return false;
	pthread_setname_np(writer, "log");
	queue_in = ends[1];
	return true;
}

void log_stop(void)
{
	struct timespec deadline;

	if (queue_in < 0)
		return;
	shutdown(queue_in, SHUT_WR);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += FLUSH_SECONDS;
	pthread_timedjoin_np(writer, NULL, &deadline);
}

static bool submit(const char *text)
{
	if (queue_in < 0)
		return write_line(text);
	return send(queue_in, text, strlen(text) + 1, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* Returns how many messages this second has had, with this one. */
static unsigned int count_message(void)
{
	time_t second = time(NULL);
	unsigned int used;

	pthread_mutex_lock(&limit_lock);
	if (second != limit_second) {
		limit_second = second;
		limit_used = 0;
	}
	used = ++limit_used;
	pthread_mutex_unlock(&limit_lock);
	return used;
}

static void __attribute__((format(printf, 1, 0))) emit(const char *format, va_list arguments)
{
	unsigned int used = count_message();

	if (used > MESSAGES_PER_SECOND || !submit(text_format(format, arguments).bytes))
		lost++;
	if (used == MESSAGES_PER_SECOND + 1)
		submit("too many messages; leaving some out");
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

	if (!log_verbose)
		return;
	va_start(arguments, format);
	emit(format, arguments);
	va_end(arguments);
}
