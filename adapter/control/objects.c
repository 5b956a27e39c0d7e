// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The answer to "objects": a row for each process, kind of object and place in the code. */
#include <stdlib.h>

#include "control/answers.h"
#include "control/json.h"
#include "observers/records.h"

enum {
	MAX_ROWS = 1024,
	LISTED_NUMBERS = 8,
};

struct group {
	const struct object *first;
	uint64_t count;
	uint32_t numbers[LISTED_NUMBERS];
};

struct groups {
	struct group rows[MAX_ROWS];
	size_t count;
	uint64_t omitted;
};

static uint64_t key_of(const struct object *object)
{
	return (uint64_t)object->owner.pid << 32 | (uint32_t)object->kind << 16 | object->made_at;
}

/* Keeps the rows in order, so that even the fullest table takes little time. */
static struct group *group_for(struct groups *groups, size_t room, const struct object *object)
{
	struct group *low = groups->rows, *end = low + groups->count, *high = end;

	while (low < high) {
		struct group *middle = low + (high - low) / 2;

		if (key_of(middle->first) < key_of(object))
			low = middle + 1;
		else
			high = middle;
	}
	if (low < end && key_of(low->first) == key_of(object))
		return low;
	if (groups->count == room)
		return NULL;
	memmove(low + 1, low, (end - low) * sizeof(*low));
	groups->count++;
	*low = (struct group){ .first = object };
	return low;
}

static void gather(struct groups *groups, size_t room, const struct notes *notes)
{
	const struct object *object;

	groups->count = 0;
	table_for_each(&notes->objects, object) {
		struct group *group = group_for(groups, room, object);

		if (!group)
			groups->omitted++;
		else if (group->count++ < LISTED_NUMBERS)
			group->numbers[group->count - 1] = object->number;
	}
}

static void describe_group(json_object *row, const struct group *group, const struct notes *notes)
{
	json_object *numbers;

	put_owner(row, &group->first->owner);
	put_text(row, "kind", qprnic_object_name(group->first->kind));
	put_number(row, "count", group->count);
	numbers = put(row, "numbers", json_object_new_array());
	for (uint64_t i = 0; i < MIN(group->count, (uint64_t)LISTED_NUMBERS); i++)
		json_object_array_add(numbers, json_object_new_uint64(group->numbers[i]));
	put_text(row, "made_at", site_text(notes, group->first->made_at));
}

json_object *answer_objects(struct ports ports)
{
	static struct groups groups;
	json_object *answer = json_object_new_object();
	json_object *rows = put(answer, "objects", json_object_new_array());
	const struct port *port;

	groups.omitted = 0;
	ports_for_each(ports, port) {
		const struct notes *notes = &port_on_switch(port)->records->notes;

		gather(&groups, MAX_ROWS - json_object_array_length(rows), notes);
		for (size_t i = 0; i < groups.count; i++)
			describe_group(add_row(rows, port), &groups.rows[i], notes);
	}
	put_number(answer, "omitted", groups.omitted);
	return answer;
}
