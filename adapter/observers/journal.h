/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What has gone wrong at one port, and why. Each port has its own, so that no guest can push out
 * another's entries. Nothing touches it while all goes well, and it outlives resets of the card.
 */
#ifndef QPRNIC_OBSERVERS_JOURNAL_H
#define QPRNIC_OBSERVERS_JOURNAL_H

#include <net/if.h>
#include <time.h>

#include "base/text.h"
#include "observers/reason.h"
#include "qprnic_cmd.h"

enum {
	JOURNAL_ENTRIES = 256
};

/* Whom an entry is about. */
struct journal_subject {
	uint32_t qpn; /* zero for the port as a whole */
	struct qprnic_owner owner;
	/* A repeat has the same format, QP and topic, and a reason of the same number and topic. */
	uint64_t topic;
	bool is_fault; /* the entry says that a fault has struck, and not what came of that */
};

struct journal_entry {
	uint64_t id;	  /* rises from entry to entry, across all ports */
	uint64_t updated; /* drawn from the same numbers at each repeat */
	uint64_t count;
	struct timespec first;
	struct timespec last;
	enum qprnic_reason reason;
	uint32_t reason_topic;
	bool finding;	/* of a strict card */
	bool expected;	/* when it last came up */
	uint32_t trace; /* the number of the last trace that has its text */
	struct journal_subject subject;
	const char *format;
	/* These two are as they were the first time. */
	struct short_text what;
	char facts[MAX_FACTS];
	/* The sites of the call that was wrong and of the object's making. Each may be empty. */
	char called_at[QPRNIC_NOTE_TEXT];
	char made_at[QPRNIC_NOTE_TEXT];
};

struct journal {
	char port_name[IFNAMSIZ];
	uint64_t counts[QPRNIC_REASON_LIMIT]; /* with repeats; they never fall */
	uint64_t findings;		      /* with repeats; it never falls */
	bool expects[QPRNIC_REASON_LIMIT];    /* a test has said so, and these are no findings */
	uint64_t added;
	struct journal_entry entries[JOURNAL_ENTRIES];
};

/* The format says what happened, as in "dropped a packet". */
struct journal_entry *journal_add(struct journal *journal, struct journal_subject subject,
				  struct reason reason, const char *format, ...)
	__attribute__((cold, format(printf, 4, 5)));
struct journal_entry *journal_add_from(struct journal *journal, struct journal_subject subject,
				       struct reason reason, const char *format, va_list arguments)
	__attribute__((cold, format(printf, 4, 0)));

/* Entries that newer ones have replaced. That is also the index of the oldest that is left. */
static inline uint64_t journal_lost(const struct journal *journal)
{
	return journal->added > JOURNAL_ENTRIES ? journal->added - JOURNAL_ENTRIES : 0;
}

static inline struct journal_entry *journal_at(struct journal *journal, uint64_t index)
{
	return &journal->entries[index % JOURNAL_ENTRIES];
}

/* No entry of any port has a higher id, or was updated later. */
uint64_t journal_last_id(void);

/* As "guest2 QP 18 (server, pid 412)". */
struct short_text subject_text(const struct journal *journal, struct journal_subject subject);

#endif
