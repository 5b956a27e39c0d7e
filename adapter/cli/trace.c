// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "trace": has qprnicd record a run, and fetches the record. */
#include "cli/trace.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/values.h"
#include "control/protocol.h"

#define LONGEST_TRACE (24 * 3600 * SECONDS)

const char *const mark_names[MARK_KINDS] = {
	[MARK_REASON] = "reason",
	[MARK_FAULT] = "fault",
	[MARK_LINK_DOWN] = "link down",
	[MARK_LINK_UP] = "link up",
	[MARK_CARD_FAILED] = "card failed",
	[MARK_CARD_RESET] = "card reset",
	[MARK_CARD_STARTED] = "card started",
};

struct settings {
	uint64_t time; /* zero: until a signal */
	uint64_t events;
};

const char *record_name(const struct record *record, const char *list, size_t number)
{
	json_object *name = json_object_array_get_idx(rows_of(record->names, list), number);

	return json_object_get_string(name) ?: "unknown";
}

struct text track_text(const struct record *record, const struct track *track)
{
	return text_for_json(text_of("%s QP %u%s", record_name(record, "ports", track->port),
				     track->qpn, owner_text(&track->owner).text)
				     .text);
}

static bool read_word(struct settings *settings, struct words *words, char *word, uint32_t *given)
{
	enum {
		TIME = 1,
		EVENTS = 2
	};
	static const struct named known[] = { { "time", TIME }, { "events", EVENTS }, {} };
	uint32_t setting;
	const char *key;
	char *value;

	if (word[0] != '-' && !strchr(word, '=') && !same_name(word, "time") &&
	    !same_name(word, "events"))
		return errmsg_set(words->errmsg,
				  "unexpected word '%.40s'; a trace is of all ports, and its file "
				  "follows -w",
				  word);
	if (!words_setting(words, word, &key, &value) ||
	    !read_setting(words->errmsg, key, known, given, &setting))
		return false;
	if (setting == TIME)
		return read_time(words->errmsg, "time", value, LONGEST_TRACE, &settings->time);
	return read_number(words->errmsg, "events", value, 1, MAX_TRACE_EVENTS, &settings->events);
}

static struct settings read_settings(char *line, bool has_timeline)
{
	/* A summary needs no events, and a short ring stays in the cache. */
	struct settings settings = { .events = has_timeline ? DEFAULT_TRACE_EVENTS : 1 };
	struct errmsg errmsg;
	struct words words;
	uint32_t given = 0;
	char *word;

	join_units(line);
	words = words_of(line, &errmsg);
	words_next(&words);
	while ((word = words_next(&words)))
		if (!read_word(&settings, &words, word, &given))
			fail(EXIT_USAGE, "%s", errmsg.text);
	return settings;
}

/* For no items it returns NULL. */
static void *receive_array(int fd, size_t count, size_t size)
{
	char *array = count ? calloc(count, size) : NULL;

	if (count && !array)
		fail(EXIT_FAILURE, "there is no memory for the trace; ask for fewer events");
	for (size_t done = 0; done < count * size;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(fd, array + done, count * size - done, 0));

		if (got <= 0)
			fail(EXIT_FAILURE, "qprnicd broke off, so the trace is lost");
		done += got;
	}
	return array;
}

static void receive(struct record *record, int fd)
{
	struct trace_header *header = receive_array(fd, 1, sizeof(*header));

	record->header = *header;
	record->event_count = MIN(header->events, header->event_room);
	record->mark_count = MIN(header->marks, (uint64_t)MAX_TRACE_MARKS);
	record->tracks = receive_array(fd, header->tracks, sizeof(*record->tracks));
	record->events = receive_array(fd, record->event_count, sizeof(*record->events));
	record->marks = receive_array(fd, record->mark_count, sizeof(*record->marks));
	record->samples = receive_array(fd, (size_t)header->samples * header->port_count,
					sizeof(*record->samples));
	free(header);
}

static void record_run(struct record *record, const char *socket, struct settings settings,
		       FILE **file, const char *path)
{
	struct pollfd sources[] = { { -1, POLLIN, 0 }, { catch_signals(), POLLIN, 0 } };
	struct timespec time = timespec_of(settings.time);
	int *fd = &sources[0].fd;

	record->names =
		ask(socket, text_of("trace events=%" PRIu64 "\n", settings.events).text, fd);
	if (number_at(record->names, "header_bytes") != sizeof(record->header))
		fail(EXIT_FAILURE, "qprnicd is of another release than qprnicctl %s",
		     QPRNIC_RELEASE);
	/* Only now, so that a trace which is refused leaves an earlier file as it is. */
	*file = path ? open_output(path) : NULL;
	warnx("tracing");
	TEMP_FAILURE_RETRY(ppoll(sources, 2, settings.time ? &time : NULL, NULL));
	send(*fd, "stop\n", strlen("stop\n"), MSG_NOSIGNAL);
	receive(record, *fd);
	close(*fd);
}

static void print_summary(const struct record *record)
{
	json_object *summary = record_summary(record);

	puts(json_object_to_json_string_ext(summary, JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(summary);
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the summary");
}

int trace_run(const char *socket, char *line, const char *path, bool json)
{
	static struct record record;
	struct text losses;
	FILE *file;

	record_run(&record, socket, read_settings(line, path), &file, path);
	if (json)
		print_summary(&record);
	if (!file)
		return EXIT_SUCCESS;
	timeline_write(&record, file);
	if (fflush(file) || ferror(file))
		fail(EXIT_FAILURE, "cannot write to %s: %m", path);
	losses = record_losses(&record);
	warnx("%" PRIu64 " events traced in %.3f s%s%s", record.header.events + record.header.marks,
	      seconds_into(&record, record.header.end), *losses.bytes ? "; " : "", losses.bytes);
	return EXIT_SUCCESS;
}
