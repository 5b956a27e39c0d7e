// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/journal.h"

#include <stdio.h>

#include "base/log.h"
#include "observers/trace.h"

static uint64_t last_id;

uint64_t journal_last_id(void)
{
	return last_id;
}

struct short_text subject_text(const struct journal *journal, struct journal_subject subject)
{
	if (!subject.qpn)
		return text_of("%s", journal->port_name);
	return text_of("%s QP %u%s", journal->port_name, subject.qpn,
		       owner_text(&subject.owner).text);
}

static struct journal_entry *find_earlier(struct journal *journal, struct journal_subject subject,
					  struct reason reason, const char *format)
{
	for (uint64_t index = journal->added; index > journal_lost(journal); index--) {
		struct journal_entry *entry = journal_at(journal, index - 1);

		if (entry->reason == reason.number && entry->reason_topic == reason.topic &&
		    entry->format == format && entry->subject.qpn == subject.qpn &&
		    entry->subject.topic == subject.topic)
			return entry;
	}
	return NULL;
}

struct journal_entry *journal_add_from(struct journal *journal, struct journal_subject subject,
				       struct reason reason, const char *format, va_list arguments)
{
	struct journal_entry *entry = find_earlier(journal, subject, reason, format);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!entry) {
		entry = journal_at(journal, journal->added++);
		*entry = (struct journal_entry){
			.id = last_id + 1,
			.first = now,
			.reason = reason.number,
			.reason_topic = reason.topic,
			.subject = subject,
			.format = format,
			.what = text_from(format, arguments),
		};
		snprintf(entry->facts, sizeof(entry->facts), "%s", reason_facts(reason));
	}
	log_guest("%s: %s; %s: %s", subject_text(journal, subject).text, entry->what.text,
		  qprnic_reason_name(entry->reason), reason_facts(reason));
	entry->updated = ++last_id;
	entry->last = now;
	entry->count++;
	entry->expected = journal->expects[reason.number];
	journal->counts[reason.number]++;
	if (recording)
		trace_entry(journal, entry, reason);
	return entry;
}

struct journal_entry *journal_add(struct journal *journal, struct journal_subject subject,
				  struct reason reason, const char *format, ...)
{
	struct journal_entry *entry;
	va_list arguments;

	va_start(arguments, format);
	entry = journal_add_from(journal, subject, reason, format, arguments);
	va_end(arguments);
	return entry;
}
