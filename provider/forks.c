// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The child of a fork has copies of its parent's queues and memory, which the card never sees. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sanitizer.h"

static struct qprnic_note forked(struct ibv_context *context, uint32_t qpn, uint16_t made_at)
{
	return (struct qprnic_note){
		.flags = QPRNIC_NOTE_FINDING,
		.reason = QPRNIC_REASON_FORKED,
		.site = htole16(qprnic_site(context)),
		.made_at = htole16(made_at),
		.number = htole32(qpn),
	};
}

void qprnic_check_queue_owner(struct ibv_context *context, pid_t *owner, const char *verb,
			      uint32_t qpn)
{
	pid_t maker = *owner;

	if (!maker || maker == qprnic_pid)
		return;
	*owner = qprnic_pid;
	qprnic_report(
		context, forked(context, qpn, 0),
		"%s had no effect\nprocess %d made the queue before a fork, and its child has only a copy, which the card does not see",
		verb, maker);
}

/* <stdlib.h> would bind strtoul() to its C23 version, which Debian 12's glibc does not have. */
unsigned long c99_strtoul(const char *text, char **end, int base) __asm__("strtoul");

static bool is_private(uintptr_t address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char *line = NULL;
	size_t size;

	/* Each line starts as "START-END rwxp". */
	while (maps && !found && getline(&line, &size, maps) > 0) {
		char *at;
		uintptr_t start = c99_strtoul(line, &at, 16), end = c99_strtoul(at + 1, &at, 16);

		found = start <= address && address < end && at[4] == 'p';
	}
	free(line);
	if (maps)
		fclose(maps);
	return found;
}

void qprnic_check_mr_owner(struct ibv_context *context, const struct qprnic_record *mr,
			   uint32_t qpn)
{
	if (mr->maker == qprnic_pid || mr->is_vetted || !mr->region.length ||
	    !is_private((uintptr_t)reveal(mr->region.start)))
		return;
	qprnic_report(
		context, forked(context, qpn, mr->made_at),
		"a request names another process's memory\nprocess %d registered key %#x before a fork, so the card uses that process's pages, and not the child's copies",
		mr->maker, mr->number);
}

/* This is no finding, since a parent may leave the cleaning up to its child. */
void qprnic_check_destroyer(const struct qprnic_record *record, const char *verb)
{
	struct ibv_context *context = reveal(record->context);
	struct qprnic_note note;

	if (record->maker == qprnic_pid || kill(record->maker, 0))
		return;
	note = forked(context, 0, record->made_at);
	note.flags = 0;
	qprnic_report(
		context, note,
		"%s destroyed another process's object\nprocess %d made the %s before a fork, and has now lost it through its child",
		verb, record->maker, qprnic_object_name(record->kind));
}
