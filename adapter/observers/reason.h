/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Makes reasons. Their sentences are in one ring, where each outlasts the next few thousand. */
#ifndef QPRNIC_OBSERVERS_REASON_H
#define QPRNIC_OBSERVERS_REASON_H

#include <stdbool.h>
#include <stddef.h>

#include "base/facts.h"
#include "qprnic_reasons.h"

enum {
	MAX_FACTS = 400
};

struct reason reason_new(enum qprnic_reason number, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));
/* The same reason, with these words before its facts. */
struct reason reason_within(struct reason reason, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));
/* Another reason, whose facts are these words, and then the name and the facts of @earlier. */
struct reason reason_after(struct reason earlier, enum qprnic_reason number, const char *format,
			   ...) __attribute__((cold, format(printf, 3, 4)));

/*
 * The same reason, marked as being about this fault, key, QP or address, besides what it was about.
 * The journal takes no reason for a repeat of one that is about something else.
 */
struct reason reason_about(struct reason reason, uint32_t number);
struct reason reason_about_bytes(struct reason reason, const void *bytes, size_t length);

bool reason_has_facts(struct reason reason);
const char *reason_facts(struct reason reason);

/* The QP has stopped because a program asked for that, which is no failure. */
static inline bool reason_is_orderly(struct reason reason)
{
	return reason.number == QPRNIC_REASON_MOVED_TO_ERROR ||
	       reason.number == QPRNIC_REASON_DISCONNECTED;
}

#endif
