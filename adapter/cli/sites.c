// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Turns the sites in an answer, which are offsets in a program's files, into source lines. */
#include <fcntl.h>
#include <inttypes.h>
#include <json-c/linkhash.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"

enum {
	MAX_FRAMES = 6,
	MAX_OFFSETS = 16,
};

/* Consecutive calls in one file. */
struct calls {
	const char *stamp;
	const char *path;
	char *offsets[MAX_OFFSETS];
	int count;
};

/* The file must be the one that the process ran, or its lines would be another program's. */
static bool has_stamp(const char *path, const char *stamp)
{
	struct stat status;
	char its[64];

	if (*path != '/' || stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	snprintf(its, sizeof(its), "%jx.%jx", (uintmax_t)status.st_size,
		 (uintmax_t)status.st_mtime);
	return strcmp(its, stamp) == 0;
}

static bool find_file(char found[PATH_MAX], const struct calls *calls, uint64_t pid)
{
	char its_root[sizeof("/proc/18446744073709551615/root")];
	const char *roots[] = { "", its_root, getenv("QPRNIC_SYSROOT") ?: "" };

	snprintf(its_root, sizeof(its_root), "/proc/%" PRIu64 "/root", pid);
	for (size_t i = 0; i < sizeof(roots) / sizeof(roots[0]); i++) {
		snprintf(found, PATH_MAX, "%s%s", roots[i], calls->path);
		if (has_stamp(found, calls->stamp))
			return true;
	}
	return false;
}

/* Its output has each offset, and then two lines for each function that the code there is in. */
static FILE *start_addr2line(char *file, const struct calls *calls, pid_t *child)
{
	char *words[3 + MAX_OFFSETS + 1] = { "addr2line", "-aCfie", file };
	posix_spawn_file_actions_t actions;
	int ends[2], error;

	memcpy(&words[3], calls->offsets, calls->count * sizeof(words[0]));
	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	error = posix_spawnp(child, words[0], &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!error)
		return fdopen(ends[0], "r");
	close(ends[0]);
	return NULL;
}

static void add_frame(json_object *frames, const char *frame)
{
	if (json_object_array_length(frames) < MAX_FRAMES)
		json_object_array_add(frames, json_object_new_string(frame));
}

static void add_offset(json_object *frames, const struct calls *calls, const char *offset)
{
	char frame[NAME_MAX + 32];

	snprintf(frame, sizeof(frame), "%s+%#llx", basename(calls->path),
		 strtoull(offset, NULL, 16));
	add_frame(frames, frame);
}

/* Without a line, the function is only the nearest symbol, which may well be another's. */
static void add_line(json_object *frames, const struct calls *calls, const char *offset,
		     const char *function, char *place)
{
	char *line = strrchr(place, ':'), frame[2 * PATH_MAX + 32];

	if (!line || *place == '?' || !strtoul(line + 1, NULL, 10)) {
		add_offset(frames, calls, offset);
		return;
	}
	line[strcspn(line, " ")] = '\0';
	snprintf(frame, sizeof(frame), "%s (%s)", function, place);
	/* The verbs' inline functions are no part of the program. */
	if (!strstr(place, "infiniband/verbs.h:") && !strstr(place, "rdma/rdma_verbs.h:"))
		add_frame(frames, frame);
}

static bool read_line(FILE *from, char line[PATH_MAX])
{
	if (!fgets(line, PATH_MAX, from))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static void add_calls(json_object *frames, const struct calls *calls, uint64_t pid)
{
	char file[PATH_MAX], function[PATH_MAX], place[PATH_MAX];
	int answered = 0;
	FILE *lines;
	pid_t child;

	if (!calls->count || json_object_array_length(frames) == MAX_FRAMES)
		return;
	lines = find_file(file, calls, pid) ? start_addr2line(file, calls, &child) : NULL;
	while (lines && read_line(lines, function)) {
		if (strncmp(function, "0x", 2) == 0 && answered < calls->count)
			answered++;
		else if (answered && read_line(lines, place))
			add_line(frames, calls, calls->offsets[answered - 1], function, place);
		else
			break;
	}
	if (lines) {
		fclose(lines);
		waitpid(child, NULL, 0);
	}
	for (; answered < calls->count; answered++)
		add_offset(frames, calls, calls->offsets[answered]);
}

/* Any process can have written the site, so only digits become addr2line's arguments. */
static json_object *frames_of(const char *site, uint64_t pid)
{
	json_object *frames = json_object_new_array();
	char *copy = strdup(site), *rest = copy, *line;
	struct calls calls = {};

	while ((line = strsep(&rest, "\n"))) {
		char *offset = strsep(&line, " "), *stamp = strsep(&line, " ");

		if (line) {
			add_calls(frames, &calls, pid);
			calls = (struct calls){ .stamp = stamp, .path = line };
		}
		if (calls.path && calls.count < MAX_OFFSETS && *offset &&
		    !offset[strspn(offset, "0123456789abcdef")])
			calls.offsets[calls.count++] = offset;
	}
	add_calls(frames, &calls, pid);
	free(copy);
	return frames;
}

void resolve_sites(json_object *rows, const char *key)
{
	json_object *known = json_object_new_object();

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *row = json_object_array_get_idx(rows, i), *frames;
		const char *site = string_at(row, key) ?: "";

		if (!json_object_object_get_ex(known, site, &frames)) {
			frames = frames_of(site, number_at(row, "pid"));
			json_object_object_add(known, site, frames);
		}
		json_object_object_add(row, key, json_object_get(frames));
	}
	json_object_put(known);
}
