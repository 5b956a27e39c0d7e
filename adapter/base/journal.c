// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/journal.h"

#include <stdio.h>

#include "base/log.h"

static uint64_t last_id;

uint64_t journal_last_id(void)
{
	return last_id;
}

struct phrase phrase_owner(const struct qprnic_owner *owner)
{
	const char *name = (const char *)owner->name;
	int most = sizeof(owner->name);

	if (owner->pid)
		return phrase_of(" (%.*s, pid %u)", most, name, owner->pid);
	return *name ? phrase_of(" (%.*s, kernel)", most, name) : (struct phrase){};
}

struct phrase phrase_subject(const struct journal *journal, struct journal_subject subject)
{
	if (!subject.qpn)
		return phrase_of("%s", journal->port_name);
	return phrase_of("%s QP %u%s", journal->port_name, subject.qpn,
			 phrase_owner(&subject.owner).text);
}

static struct journal_entry *find_earlier(struct journal *journal, struct journal_subject subject,
					  struct cause cause, const char *format)
{
	for (uint64_t index = journal->added; index > journal_lost(journal); index--) {
		struct journal_entry *entry = journal_at(journal, index - 1);

		if (entry->reason == cause.reason && entry->cause_topic == cause.topic &&
		    entry->format == format && entry->subject.qpn == subject.qpn &&
		    entry->subject.topic == subject.topic)
			return entry;
	}
	return NULL;
}

struct journal_entry *journal_add_from(struct journal *journal, struct journal_subject subject,
				       struct cause cause, const char *format, va_list arguments)
{
	struct journal_entry *entry = find_earlier(journal, subject, cause, format);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!entry) {
		entry = journal_at(journal, journal->added++);
		*entry = (struct journal_entry){
			.id = last_id + 1,
			.first = now,
			.reason = cause.reason,
			.cause_topic = cause.topic,
			.subject = subject,
			.format = format,
			.what = phrase_from(format, arguments),
		};
		snprintf(entry->facts, sizeof(entry->facts), "%s", cause_facts(cause));
	}
	log_guest("%s: %s; %s: %s", phrase_subject(journal, subject).text, entry->what.text,
		  qprnic_reason_name(entry->reason), cause_facts(cause));
	entry->updated = ++last_id;
	entry->last = now;
	entry->count++;
	journal->counts[cause.reason]++;
	return entry;
}

struct journal_entry *journal_add(struct journal *journal, struct journal_subject subject,
				  struct cause cause, const char *format, ...)
{
	struct journal_entry *entry;
	va_list arguments;

	va_start(arguments, format);
	entry = journal_add_from(journal, subject, cause, format, arguments);
	va_end(arguments);
	return entry;
}
