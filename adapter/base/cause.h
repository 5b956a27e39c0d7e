/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Why something failed: a reason, and a sentence with the facts.
 *
 * The code that finds a mistake has the facts, but the failure shows later, and often on another
 * adapter. So a cause is a small value that anyone may copy and nobody frees. The sentences are in
 * one ring, where each outlasts the next few thousand.
 */
#ifndef QPRNIC_BASE_CAUSE_H
#define QPRNIC_BASE_CAUSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "qprnic_reasons.h"

enum {
	MAX_FACTS = 400
};

/* All zero if there is none. */
struct cause {
	uint32_t serial;
	uint32_t topic; /* see cause_about() */
	uint8_t reason;
	uint8_t vendor_err; /* the reason, unless that would give a secret away to a program */
};

struct cause cause_new(enum qprnic_reason reason, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));
/* The same reason, with these words before its facts. */
struct cause cause_within(struct cause cause, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));
/* Another reason, whose facts are these words, and then the name and the facts of @earlier. */
struct cause cause_after(struct cause earlier, enum qprnic_reason reason, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/*
 * The same cause, marked as being about this fault, key, QP or address, besides what it was about.
 * The journal takes no cause for a repeat of one that is about something else.
 */
struct cause cause_about(struct cause cause, uint32_t number);
struct cause cause_about_bytes(struct cause cause, const void *bytes, size_t length);

bool cause_has_facts(struct cause cause);
const char *cause_facts(struct cause cause);

/* A program asked for it, so it is no news. */
static inline bool cause_is_orderly(struct cause cause)
{
	return cause.reason == QPRNIC_REASON_MOVED_TO_ERROR ||
	       cause.reason == QPRNIC_REASON_DISCONNECTED;
}

#endif
