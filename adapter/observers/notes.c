// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A note comes from any process. It can say nothing about another context or another's MR. */
#include <stdlib.h>

#include "observers/wording.h"

const char *site_text(const struct notes *notes, uint16_t site)
{
	return table_get(&notes->sites, site) ?: "";
}

/* A program that runs again names the same sites, and gets the same numbers. */
static uint16_t number_site(struct notes *notes, const char *text)
{
	uint32_t number = 1;
	char *copy;

	for (; number <= notes->sites.used; number++)
		if (strcmp(site_text(notes, number), text) == 0)
			return number;
	copy = number < QPRNIC_MAX_SITES ? strdup(text) : NULL;
	if (copy && table_add(&notes->sites, number, copy))
		return number;
	free(copy);
	return 0;
}

static void free_entry(struct table *table, uint32_t number)
{
	free(table_get(table, number));
	table_remove(table, number);
}

static void free_all(struct table *table)
{
	for (uint32_t number = 0; table_next(table, &number); number++)
		free_entry(table, number);
}

void notes_clear(struct notes *notes)
{
	free_all(&notes->objects);
	free_all(&notes->sites);
	free(notes->arrivals);
	notes->arrivals = NULL;
	notes->arrival_count = 0;
}

static struct object *own_object(const struct notes *notes, const struct qprnic_cmd_note *cmd)
{
	struct object *object = table_get(&notes->objects, cmd->note.id);

	return object && object->doorbell_page == cmd->doorbell_page ? object : NULL;
}

/* Sets the note's id, or leaves it zero for want of room. */
static struct object *new_object(struct notes *notes, struct qprnic_note *note)
{
	struct object *object;

	if (notes->objects.used == TABLE_CAPACITY - 1)
		return NULL;
	do
		notes->last_id = notes->last_id % (TABLE_CAPACITY - 1) + 1;
	while (table_get(&notes->objects, notes->last_id));
	object = nic_store(&notes->objects, notes->last_id, &(struct object){}, sizeof(*object));
	if (object)
		note->id = notes->last_id;
	return object;
}

static void mark_mr(struct nic *nic, const struct qprnic_cmd_note *cmd)
{
	struct mr *mr = key_lookup(nic, cmd->note.number);

	if (!mr || mr->key != cmd->note.number || mr->owner.pid != cmd->owner.pid)
		return;
	mr->made_at = cmd->note.made_at;
	if (cmd->note.flags & QPRNIC_NOTE_WANTS_ARRIVALS) {
		mr->arrivals_page = cmd->doorbell_page;
		mr->ordinary = false;
	}
}

static void add_object(struct nic *nic, struct qprnic_cmd_note *cmd)
{
	struct notes *notes = &nic_records(nic)->notes;
	struct qprnic_note *note = &cmd->note;
	struct object *object;

	if (note->object >= QPRNIC_OBJECT_KINDS)
		return;
	if (note->object == QPRNIC_OBJECT_MR)
		mark_mr(nic, cmd);
	object = note->id ? own_object(notes, cmd) : new_object(notes, note);
	if (object)
		*object = (struct object){ cmd->owner, note->object, note->number, note->made_at,
					   cmd->doorbell_page };
}

static void close_context(struct notes *notes, uint16_t doorbell_page)
{
	const struct object *object;

	for (uint32_t id = 0; (object = table_next(&notes->objects, &id)); id++)
		if (object->doorbell_page == doorbell_page)
			free_entry(&notes->objects, id);
	arrivals_take(notes, doorbell_page, NULL);
	/* A context is itself an object before it names a site, so nobody needs these any more. */
	if (!notes->objects.used)
		notes_clear(notes);
}

static bool is_for_processes_to_find(enum qprnic_reason reason)
{
	return reason == QPRNIC_REASON_FREED_BUFFER || reason == QPRNIC_REASON_DESTROY_FAILED ||
	       reason == QPRNIC_REASON_FORKED;
}

static void add_mistake(struct nic *nic, struct qprnic_cmd_note *cmd)
{
	struct qprnic_note *note = &cmd->note;
	char *facts = (char *)note->text;
	const char *what = strsep(&facts, "\n");
	/* The same call in the same process is a repeat, whatever its addresses are. */
	struct journal_subject subject = {
		.qpn = note->number,
		.owner = cmd->owner,
		.topic =
			(uint64_t)cmd->owner.pid << 32 | (uint32_t)note->site << 16 | note->made_at,
	};
	struct journal_entry *entry;

	if (!facts || !is_for_processes_to_find(note->reason))
		return;
	entry = journal_add(&nic_records(nic)->journal, subject,
			    reason_new(note->reason, "%s", facts), "%s", what);
	entry_set_sites(nic, entry, note->site, note->made_at);
	if (note->flags & QPRNIC_NOTE_FINDING)
		mark_finding(nic, entry);
}

void notes_take(const struct facts *facts)
{
	struct notes *notes = &facts->port->records->notes;
	struct qprnic_cmd_note *cmd = facts->note;

	cmd->note.text[QPRNIC_NOTE_TEXT - 1] = '\0';
	switch (cmd->note.kind) {
	case QPRNIC_NOTE_SITE:
		cmd->note.site = number_site(notes, (const char *)cmd->note.text);
		break;
	case QPRNIC_NOTE_MADE:
		add_object(facts_nic(facts), cmd);
		break;
	case QPRNIC_NOTE_DESTROYED:
		if (own_object(notes, cmd))
			free_entry(&notes->objects, cmd->note.id);
		break;
	case QPRNIC_NOTE_CLOSED:
		close_context(notes, cmd->doorbell_page);
		break;
	case QPRNIC_NOTE_MISTAKE:
		add_mistake(facts_nic(facts), cmd);
		break;
	case QPRNIC_NOTE_ARRIVALS:
		arrivals_take(notes, cmd->doorbell_page, &cmd->note);
		break;
	default:
		break;
	}
}
