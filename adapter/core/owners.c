// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/owners.h"

#include <stdlib.h>
#include <string.h>

#include "base/journal.h"
#include "base/timer.h"
#include "base/util.h"

struct process *process_get(struct processes *processes, const struct qprnic_owner *owner)
{
	struct process *process;

	LIST_FOREACH(process, processes, link)
		if (memcmp(&process->owner, owner, sizeof(*owner)) == 0)
			break;
	if (!process) {
		process = calloc(1, sizeof(*process));
		if (!process)
			return NULL;
		process->owner = *owner;
		LIST_INSERT_HEAD(processes, process, link);
	}
	process->qps++;
	return process;
}

void process_put(struct process *process)
{
	if (--process->qps)
		return;
	LIST_REMOVE(process, link);
	free(process);
}

void tombstone_add(struct tombstones *tombstones, struct tombstone tombstone)
{
	tombstone.time = clock_now();
	tombstones->latest[tombstones->added++ % KEPT_TOMBSTONES] = tombstone;
}

const struct tombstone *tombstone_find(const struct tombstones *tombstones, uint32_t number)
{
	for (uint64_t age = 1; age <= MIN(tombstones->added, (uint64_t)KEPT_TOMBSTONES); age++) {
		const struct tombstone *tombstone =
			&tombstones->latest[(tombstones->added - age) % KEPT_TOMBSTONES];

		if (tombstone->number == number)
			return tombstone;
	}
	return NULL;
}

struct phrase phrase_end(const struct tombstone *gone, const char *port, const char *verb,
			 const char *object)
{
	struct phrase owner = phrase_owner(&gone->owner), age = phrase_since(gone->time);

	if (gone->with_the_card)
		return phrase_of("%s%s of %s went when the card stopped, %s", object, owner.text,
				 port, age.text);
	if (owner_has_exited(&gone->owner, gone->exiting_pid))
		return phrase_of("%s%s of %s went when process %u exited, %s", object, owner.text,
				 port, gone->exiting_pid, age.text);
	return phrase_of("%s %s %s%s %s", port, verb, object, owner.text, age.text);
}
