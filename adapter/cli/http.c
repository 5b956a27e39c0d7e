// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* As much HTTP as a scrape needs. Each has a process, so a slow or failed one harms no other. */
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/words.h"
#include "cli/cli.h"

#define LOOPBACK "127.0.0.1"

enum {
	MAX_SCRAPES = 32,
	MAX_HEAD = 8192,
	SCRAPE_SECONDS = 10,
};

static int client = -1;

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

static void announce(int fd)
{
	struct sockaddr_storage address = {};
	socklen_t length = sizeof(address);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getsockname(fd, (struct sockaddr *)&address, &length) ||
	    getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		errx(EXIT_FAILURE, "cannot tell the address that it listens on");
	warnx(address.ss_family == AF_INET6 ? "serving http://[%s]:%s/metrics" :
					      "serving http://%s:%s/metrics",
	      host, port);
}

static int open_listener(const char *where)
{
	struct addrinfo *address = resolve(where);
	int fd = socket(address->ai_family, SOCK_STREAM, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN))
		fail(EXIT_FAILURE, "cannot listen on %s: %s", where, strerror(errno));
	freeaddrinfo(address);
	announce(fd);
	return fd;
}

static void respond(const char *status, const char *body, bool with_body)
{
	dprintf(client,
		"HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
		"Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
		status, strlen(body), with_body ? body : "");
	shutdown(client, SHUT_WR);
	/* To close with input unread would reset the connection, and lose the response. */
	while (read(client, (char[MAX_HEAD]){}, MAX_HEAD) > 0)
		;
}

/* Fetching has ended the process, and has told the cause on stderr. */
static void report_failure(void)
{
	respond("503 Service Unavailable", "qprnicd did not give its metrics\n", true);
}

static bool read_head(char *head)
{
	size_t used = 0;

	while (!strstr(head, "\n\r\n") && !strstr(head, "\n\n")) {
		ssize_t got = read(client, head + used, MAX_HEAD - used);

		if (got <= 0)
			return false;
		used += got;
	}
	return true;
}

static void answer(char *(*fetch)(void))
{
	char head[MAX_HEAD + 1] = {}, *rest = head;
	bool whole = read_head(head);
	const char *method = strsep(&rest, " "), *path = strsep(&rest, " ?");
	bool with_body = strcmp(method, "HEAD") != 0;
	char *text;

	if (!whole || !path) {
		respond("400 Bad Request", "a request is HTTP, of at most 8 KiB\n", true);
	} else if (with_body && strcmp(method, "GET") != 0) {
		respond("405 Method Not Allowed", "use GET\n", true);
	} else if (strcmp(path, "/metrics") != 0) {
		respond("404 Not Found", "the metrics are at /metrics\n", with_body);
	} else {
		atexit(report_failure);
		text = fetch();
		respond("200 OK", text, with_body);
		free(text);
	}
}

static void quit(int number)
{
	_exit(EXIT_SUCCESS);
}

void http_serve(const char *where, char *(*fetch)(void))
{
	unsigned int scrapes = 0;
	int listener;

	signal(SIGINT, quit);
	signal(SIGTERM, quit);
	listener = open_listener(where);
	for (;;) {
		pid_t child;

		client = accept(listener, NULL, NULL);
		if (client < 0 && errno != ECONNABORTED)
			err(EXIT_FAILURE, "cannot accept a connection");
		if (client < 0)
			continue;
		while (scrapes && waitpid(-1, NULL, scrapes < MAX_SCRAPES ? WNOHANG : 0) > 0)
			scrapes--;
		child = fork();
		if (!child) {
			close(listener);
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			alarm(SCRAPE_SECONDS);
			answer(fetch);
			_exit(EXIT_SUCCESS);
		}
		if (child < 0)
			warn("cannot serve a connection");
		scrapes += child > 0;
		close(client);
	}
}
