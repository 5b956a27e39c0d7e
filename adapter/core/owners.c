// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/owners.h"

#include <stdlib.h>
#include <string.h>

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
