/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a card's processes have told it in notes: their objects, and the places in their code. */
#ifndef QPRNIC_OBSERVERS_NOTES_H
#define QPRNIC_OBSERVERS_NOTES_H

#include "base/facts.h"
#include "base/table.h"
#include "qprnic_cmd.h"

struct object {
	struct qprnic_owner owner;
	enum qprnic_object_kind kind;
	uint32_t number;
	uint16_t made_at;
	uint16_t doorbell_page; /* stands for its context */
};

/* A range that a peer has written, and that its process has yet to ask for. */
struct arrival_range {
	uint64_t start;
	uint64_t end;
	uint32_t key;
	uint16_t doorbell_page;
};

struct notes {
	struct table objects; /* by id */
	uint32_t last_id;
	struct table sites; /* strings, from number 1 on and with no gaps */
	struct arrival_range *arrivals;
	uint32_t arrival_count;
};

/* notes.c */
void notes_take(const struct facts *facts);
void notes_clear(struct notes *notes);
/* Empty for a number that is no site's. */
const char *site_text(const struct notes *notes, uint16_t site);

/* arrivals.c */
void arrivals_add(const struct facts *facts);
/* Moves a context's ranges into @note, as many as fit. Without a note, it drops them all. */
void arrivals_take(struct notes *notes, uint16_t doorbell_page, struct qprnic_note *note);

#endif
