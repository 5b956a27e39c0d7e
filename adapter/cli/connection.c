// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A request to qprnicd, and its answer. */
#include <errno.h>
#include <json-c/json_tokener.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "base/words.h"
#include "cli/cli.h"

enum {
	TIMEOUT_SECONDS = 30
};

static bool connect_to(int fd, const char *path, int seconds, struct errmsg *errmsg)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = seconds };

	if (strlen(path) >= sizeof(address.sun_path))
		fail(EXIT_USAGE, "the socket path %s is longer than %zu characters", path,
		     sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) &&
	    !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) &&
	    !connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return true;
	errmsg_set(errmsg, "cannot reach qprnicd at %s: %m; is that its --control socket?", path);
	return false;
}

/* As recv(), but it takes nothing past the newline, where a capture's records begin. */
static ssize_t read_part_of_line(int fd, char *bytes, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(recv(fd, bytes, size, MSG_PEEK));
	const char *newline = got > 0 ? memchr(bytes, '\n', got) : NULL;

	return got > 0 ? recv(fd, bytes, newline ? newline + 1 - bytes : got, 0) : got;
}

static bool read_answer(int fd, int seconds, json_object **answer, struct errmsg *errmsg)
{
	json_tokener *parser = json_tokener_new();
	char bytes[4096];
	ssize_t got;

	do {
		got = read_part_of_line(fd, bytes, sizeof(bytes));
		if (got > 0 && !*answer)
			*answer = json_tokener_parse_ex(parser, bytes, (int)got);
	} while (got > 0 && bytes[got - 1] != '\n');
	json_tokener_free(parser);
	if (got < 0 && errno == EAGAIN)
		return errmsg_set(errmsg, "qprnicd did not answer within %d s", seconds);
	return (got > 0 && json_object_is_type(*answer, json_type_object)) ||
	       errmsg_set(errmsg, "%s; is it a --control socket?",
			  got > 0 ? "the answer makes no sense" :
				    "the connection ended with no answer");
}

json_object *try_to_ask(const char *path, const char *line, int *kept_fd, int seconds)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	json_object *answer = NULL;
	struct errmsg errmsg;
	bool connected = connect_to(fd, path, seconds, &errmsg);

	/* If sending fails, qprnicd has turned us away, and its answer says why. */
	if (connected)
		send(fd, line, strlen(line), MSG_NOSIGNAL);
	if (!connected || !read_answer(fd, seconds, &answer, &errmsg)) {
		json_object_put(answer);
		answer = json_object_new_object();
		json_object_object_add(answer, "error", json_object_new_string(errmsg.text));
	}
	if (kept_fd)
		*kept_fd = fd;
	else if (fd >= 0)
		close(fd);
	return answer;
}

json_object *ask(const char *path, const char *line, int *kept_fd)
{
	json_object *answer = try_to_ask(path, line, kept_fd, TIMEOUT_SECONDS);
	int status = string_at(answer, "usage") ? EXIT_USAGE : EXIT_FAILURE;
	char error[MAX_TEXT];

	if (!string_at(answer, "error"))
		return answer;
	snprintf(error, sizeof(error), "%s", string_at(answer, "error"));
	json_object_put(answer);
	fail(status, "%s", error);
}

json_object *rows_of(json_object *answer, const char *key)
{
	json_object *rows = json_object_object_get(answer, key);

	if (!json_object_is_type(rows, json_type_array))
		fail(EXIT_FAILURE, "the answer has no %s; is it a --control socket?", key);
	return rows;
}
