// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Remembers destroyed keys and QPs, and says what became of one. */
#include "observers/records.h"

void tombstone_add(const struct records *records, struct tombstones *tombstones,
		   struct tombstone tombstone)
{
	tombstone.time = clock_now();
	tombstone.exiting_pid = records->exiting_pid;
	tombstone.with_the_card = !records->in_command;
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

struct short_text tombstone_text(const struct tombstone *gone, const char *port, const char *verb,
				 const char *object)
{
	struct short_text owner = owner_text(&gone->owner), age = age_text(gone->time);

	if (gone->with_the_card)
		return text_of("%s%s of %s went when the card stopped, %s", object, owner.text,
			       port, age.text);
	if (owner_has_exited(&gone->owner, gone->exiting_pid))
		return text_of("%s%s of %s went when process %u exited, %s", object, owner.text,
			       port, gone->exiting_pid, age.text);
	return text_of("%s %s %s%s %s", port, verb, object, owner.text, age.text);
}
