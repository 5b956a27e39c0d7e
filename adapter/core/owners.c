// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/owners.h"

#include <stdlib.h>
#include <string.h>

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

void tombstone_add(struct tombstones *tombstones, uint32_t number, uint32_t pd,
		   const struct qprnic_owner *owner)
{
	tombstones->latest[tombstones->added++ % KEPT_TOMBSTONES] =
		(struct tombstone){ number, pd, clock_now(), *owner };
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
