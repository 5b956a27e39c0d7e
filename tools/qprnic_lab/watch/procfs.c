// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What /proc says of a process or a thread. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "watch.h"

struct path {
	char text[64];
};

/* Below task/, a file describes the one thread and not its whole process. */
static struct path path_of(pid_t tid, const char *file)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/task/%d/%s", tid, tid, file);
	return path;
}

void proc_read(pid_t tid, const char *file, char *text, size_t size)
{
	int fd = open(path_of(tid, file).text, O_RDONLY);
	ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[length < 0 ? 0 : length] = '\0';
	if (fd >= 0)
		close(fd);
}

struct name proc_name(pid_t pid)
{
	struct name name;
	size_t length;

	proc_read(pid, "comm", name.text, sizeof(name.text));
	length = strlen(name.text);
	if (length)
		name.text[length - 1] = '\0';
	/* A process chooses its own name, and must not start a line with it. */
	for (char *letter = name.text; *letter; letter++)
		if (iscntrl((unsigned char)*letter))
			*letter = '?';
	return name;
}

unsigned long long proc_status(pid_t tid, const char *key, int base)
{
	char text[8192], label[32];
	const char *found;

	proc_read(tid, "status", text, sizeof(text));
	snprintf(label, sizeof(label), "\n%s:", key);
	found = strstr(text, label);
	return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

/* A process maps its doorbells from the device's file, which goes when the card fails. */
enum rdma_use proc_rdma_use(pid_t tid)
{
	FILE *maps = fopen(path_of(tid, "maps").text, "r");
	enum rdma_use use = USES_NO_RDMA;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return use;
	while (use != HAS_LOST_DEVICE && getline(&line, &size, maps) > 0) {
		if (strstr(line, "/infiniband/uverbs"))
			use = strstr(line, "(deleted)") ? HAS_LOST_DEVICE : USES_RDMA;
		else if (strstr(line, "/libibverbs"))
			use = USES_RDMA;
	}
	free(line);
	fclose(maps);
	return use;
}

static void for_each_number(const char *path, void (*visit)(pid_t, void *), void *context)
{
	DIR *folder = opendir(path);
	const struct dirent *entry;

	if (!folder)
		return;
	while ((entry = readdir(folder)))
		if (isdigit((unsigned char)entry->d_name[0]))
			visit((pid_t)strtol(entry->d_name, NULL, 10), context);
	closedir(folder);
}

void proc_for_each_process(void (*visit)(pid_t pid, void *context), void *context)
{
	for_each_number("/proc", visit, context);
}

void proc_for_each_thread(pid_t pid, void (*visit)(pid_t tid, void *context), void *context)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/task", pid);
	for_each_number(path.text, visit, context);
}
