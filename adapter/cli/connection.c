// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A request to qprnicd, and its answer. */
#include <err.h>
#include <errno.h>
#include <json-c/json_tokener.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/cli.h"

int connection_open(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (strlen(path) >= sizeof(address.sun_path))
		fail(EXIT_USAGE, "the socket path %s is longer than %zu characters", path,
		     sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		fail(EXIT_FAILURE, "cannot reach qprnicd at %s: %s; is that its --control socket?",
		     path, strerror(errno));
	return fd;
}

/* Takes nothing past the newline, where a capture's records begin. */
static size_t read_part_of_line(int fd, char *bytes, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(recv(fd, bytes, size, MSG_PEEK));
	const char *newline;

	if (got < 0 && errno == EAGAIN)
		errx(EXIT_FAILURE, "qprnicd did not answer within %d s", TIMEOUT_SECONDS);
	if (got <= 0)
		errx(EXIT_FAILURE,
		     "the connection ended with no answer; is it a --control socket?");
	newline = memchr(bytes, '\n', got);
	got = recv(fd, bytes, newline ? newline + 1 - bytes : got, 0);
	if (got <= 0)
		err(EXIT_FAILURE, "cannot read the answer");
	return got;
}

static json_object *read_answer(int fd)
{
	json_tokener *parser = json_tokener_new();
	json_object *answer = NULL;
	char bytes[4096];
	size_t length;

	do {
		length = read_part_of_line(fd, bytes, sizeof(bytes));
		if (!answer)
			answer = json_tokener_parse_ex(parser, bytes, (int)length);
	} while (bytes[length - 1] != '\n');
	json_tokener_free(parser);
	if (!json_object_is_type(answer, json_type_object))
		errx(EXIT_FAILURE, "the answer makes no sense; is it a --control socket?");
	return answer;
}

json_object *connection_ask(int fd, const char *line)
{
	json_object *answer, *error;

	/* If this fails, qprnicd has turned us away, and its answer says why. */
	send(fd, line, strlen(line), MSG_NOSIGNAL);
	answer = read_answer(fd);
	if (json_object_object_get_ex(answer, "error", &error))
		fail(json_object_object_get(answer, "usage") ? EXIT_USAGE : EXIT_FAILURE, "%s",
		     json_object_get_string(error));
	return answer;
}

json_object *rows_of(json_object *answer, const char *key)
{
	json_object *rows = json_object_object_get(answer, key);

	if (!json_object_is_type(rows, json_type_array))
		errx(EXIT_FAILURE, "the answer has no %s; is it a --control socket?", key);
	return rows;
}
