/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Notes: what a process tells the card about itself, so that the card can explain its mistakes.
 * The provider writes them, and the driver passes them on unread. No note changes any traffic.
 */
#ifndef QPRNIC_NOTE_H
#define QPRNIC_NOTE_H

#include "qprnic_hw.h"

enum {
	QPRNIC_NOTE_TEXT		= 448,
	QPRNIC_NOTE_RANGES		= QPRNIC_NOTE_TEXT / 16,
	QPRNIC_MAX_SITES		= 1 << 14,
};

enum qprnic_note_kind {
	/*
	 * @text is a site: the calls that have led to a verb, the innermost first. Each line is
	 * "OFFSET STAMP PATH", or only the offset within the file of the line before. The card
	 * answers with a number for it in @site, which holds until the context is closed.
	 */
	QPRNIC_NOTE_SITE		= 0,
	/* An object was made at @made_at. The card answers with an @id, unless one is given. */
	QPRNIC_NOTE_MADE		= 1,
	QPRNIC_NOTE_DESTROYED		= 2,	/* the object with that @id */
	QPRNIC_NOTE_CLOSED		= 3,	/* the context, with all of its objects */
	/* A mistake for the journal. @text has two lines: what happened, and the facts. */
	QPRNIC_NOTE_MISTAKE		= 4,
	/* The card answers with @number @ranges that peers have written since it was last asked. */
	QPRNIC_NOTE_ARRIVALS		= 5,
};

enum qprnic_object_kind {
	QPRNIC_OBJECT_CONTEXT		= 0,
	QPRNIC_OBJECT_PD		= 1,
	QPRNIC_OBJECT_CQ		= 2,
	QPRNIC_OBJECT_SRQ		= 3,
	QPRNIC_OBJECT_QP		= 4,
	QPRNIC_OBJECT_MR		= 5,
	QPRNIC_OBJECT_MW		= 6,
	QPRNIC_OBJECT_AH		= 7,
	QPRNIC_OBJECT_DM		= 8,
	QPRNIC_OBJECT_XRCD		= 9,
	QPRNIC_OBJECT_KINDS
};

enum {
	QPRNIC_NOTE_WANTS_ARRIVALS	= 1 << 0,	/* MADE, of an MR */
	QPRNIC_NOTE_FINDING		= 1 << 1,	/* MISTAKE: it is certainly a bug */
};

/* A site or an id of zero is none. */
struct qprnic_note {
	__u8 kind;
	__u8 flags;
	__u8 object;		/* MADE: enum qprnic_object_kind */
	__u8 reason;		/* MISTAKE: enum qprnic_reason */
	__le16 site;		/* MISTAKE: of the call that was wrong */
	__le16 made_at;
	__le32 id;
	__le32 number;		/* MADE: as its process knows it. MISTAKE: a QP's, or zero */
	union {
		__u8 text[QPRNIC_NOTE_TEXT];	/* ends with a zero */
		struct qprnic_sge ranges[QPRNIC_NOTE_RANGES];
	};
};

static_assert(sizeof(struct qprnic_note) == 464);

static inline const char *qprnic_object_name(enum qprnic_object_kind kind)
{
	static const char *const names[QPRNIC_OBJECT_KINDS] = {
		"context", "pd", "cq", "srq", "qp", "mr", "mw", "ah", "dm", "xrcd",
	};

	return names[kind];
}

#endif
