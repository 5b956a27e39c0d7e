// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Serves the metrics. Each scrape has a thread, so that a slow one holds up no other. */
#include <err.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/words.h"
#include "cli/cli.h"

#define LOOPBACK "127.0.0.1"

enum {
	MAX_SCRAPES = 32
};

static struct addrinfo *resolve(const char *where)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	const char *colon = strrchr(where, ':'), *port = colon ? colon + 1 : where;
	int bracketed = colon && where[0] == '[' && colon[-1] == ']', error;
	char host[NI_MAXHOST] = LOOPBACK;
	struct errmsg errmsg;
	uint64_t number;

	if (port[strspn(port, "0123456789")] ||
	    !read_number(&errmsg, "", port, 0, UINT16_MAX, &number) ||
	    (!bracketed && colon != strchr(where, ':')))
		fail(EXIT_USAGE, "listen '%.60s' is not like 9477, 0.0.0.0:9477 or [::1]:9477",
		     where);
	/* Prometheus' exporters take this for every address, which is not our default. */
	if (colon == where)
		fail(EXIT_USAGE,
		     "listen '%s' is ambiguous; write %s for loopback, or 0.0.0.0%s for all", where,
		     port, where);
	if (colon)
		snprintf(host, sizeof(host), "%.*s", (int)(colon - where) - 2 * bracketed,
			 where + bracketed);
	error = getaddrinfo(host, port, &hints, &found);
	if (error)
		fail(EXIT_FAILURE, "cannot listen on %s: %s", where, gai_strerror(error));
	return found;
}

static int open_listener(const char *where)
{
	struct addrinfo *address = resolve(where);
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	/* Only getsockname() can tell which port Linux chose for port 0. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, address->ai_addr, &address->ai_addrlen) ||
	    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof(host), port,
			sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV))
		fail(EXIT_FAILURE, "cannot listen on %s: %m", where);
	warnx(address->ai_family == AF_INET6 ? "serving http://[%s]:%s/metrics" :
					       "serving http://%s:%s/metrics",
	      host, port);
	freeaddrinfo(address);
	return fd;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned int status,
			       const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type",
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, "Allow", "GET, HEAD");
	MHD_add_response_header(response, "Connection", "close");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result serve(void *fetch, struct MHD_Connection *connection, const char *path,
			     const char *method, const char *version, const char *body,
			     size_t *body_length, void **state)
{
	enum MHD_Result result;
	char *text;

	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
	if (strcmp(path, "/metrics") != 0)
		return respond(connection, MHD_HTTP_NOT_FOUND, "the metrics are at /metrics\n");
	text = ((char *(*)(void))fetch)();
	result = respond(connection, text ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
			 text ?: "qprnicd did not give its metrics\n");
	free(text);
	return result;
}

static void cut_off(union sigval fd)
{
	shutdown(fd.sival_int, SHUT_RDWR);
}

/* libmicrohttpd's own timeout starts again with each byte, so it cannot end a slow client. */
static void limit_time(void *unused, struct MHD_Connection *connection, timer_t *timer,
		       enum MHD_ConnectionNotificationCode event)
{
	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct sigevent expiry = {
		.sigev_notify = SIGEV_THREAD,
		.sigev_notify_function = cut_off,
		.sigev_value.sival_int = fd,
	};

	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		if (*timer)
			timer_delete(*timer);
	} else if (timer_create(CLOCK_MONOTONIC, &expiry, timer) ||
		   timer_settime(*timer, 0,
				 &(struct itimerspec){ .it_value.tv_sec = SCRAPE_SECONDS }, NULL)) {
		cut_off(expiry.sigev_value);
	}
}

void http_serve(const char *where, char *(*fetch)(void))
{
	/* With MHD_USE_ITC, a client beyond the limit waits for its turn and is not turned away. */
	unsigned int flags =
		MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;

	quit_on_signals();
	if (!MHD_start_daemon(flags, 0, NULL, NULL, serve, fetch, MHD_OPTION_LISTEN_SOCKET,
			      open_listener(where), MHD_OPTION_CONNECTION_LIMIT, MAX_SCRAPES,
			      MHD_OPTION_NOTIFY_CONNECTION, limit_time, NULL, MHD_OPTION_END))
		err(EXIT_FAILURE, "cannot start the HTTP server");
	for (;;)
		pause();
}
