// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "metrics": prints qprnicd's metrics, or serves them. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "cli/cli.h"
#include "control/protocol.h"

#define DEFAULT_LISTEN "9477"

static const char *control_socket;
static char request[MAX_REQUEST + sizeof("metrics")];

static char *fetch(void)
{
	json_object *answer = try_to_ask(control_socket, request, NULL, SCRAPE_SECONDS);
	const char *error = string_at(answer, "error");
	char *text = error ? NULL : strdup(string_at(answer, "metrics") ?: "");

	if (error)
		warnx("%s", text_for_terminal(error).bytes);
	json_object_put(answer);
	return text;
}

/* Returns where to listen, or NULL. A word after a bare --listen is its value. */
static const char *read_words(char *line)
{
	struct errmsg errmsg;
	struct words words = words_of(line, &errmsg);
	const char *port = NULL, *listen = NULL;
	char *word, *value;

	words_next(&words);
	while ((word = words_next(&words))) {
		if (word[0] != '-' && !strchr(word, '=')) {
			if (port)
				fail(EXIT_USAGE, "unexpected word '%.40s'", word);
			port = word;
			continue;
		}
		value = word + strspn(word, "-");
		if (!same_name(strsep(&value, "="), "listen"))
			fail(EXIT_USAGE, "metrics takes no '%.40s', only --listen", word);
		if (listen)
			fail(EXIT_USAGE, "listen is given twice");
		listen = value ?: words_next(&words) ?: DEFAULT_LISTEN;
	}
	snprintf(request, sizeof(request), "metrics %s\n", port ?: "");
	return listen;
}

int metrics_run(const char *socket, char *line, bool json)
{
	const char *listen = read_words(line);
	json_object *answer;

	if (json)
		errx(EXIT_USAGE, "metrics are Prometheus' text; for JSON, use stats");
	control_socket = socket;
	/* A server asks once too, so that whoever starts it learns of a wrong socket or port. */
	answer = ask(socket, request, NULL);
	if (!listen && (fputs(string_at(answer, "metrics") ?: "", stdout) < 0 || fflush(stdout)))
		err(EXIT_FAILURE, "cannot write the metrics");
	json_object_put(answer);
	if (listen)
		http_serve(listen, fetch);
	return EXIT_SUCCESS;
}
