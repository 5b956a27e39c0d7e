/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Just enough of a card for the driver to bind, and so to set up vectors and to map pages. */
#ifndef CARD_H
#define CARD_H

#include "../support/check.h"
#include "uapi/qprnic-slot.h"

struct card {
	int fd;
	struct qprnic_slot_plug plug;
	uint8_t *window; /* NULL unless the slot has taken the card */
	uint64_t command_ring;
	uint32_t commands;
	bool running;
	bool plugged;
	bool unplugged;
	bool cut_off;
};

struct tally {
	unsigned long refused, plugged, taken_over, unplugged, cut_offs, requests, commands;
};

extern struct tally tally;

static inline uint32_t below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

static inline bool one_in(uint32_t chances)
{
	return !below(chances);
}

/* Most are small, a power of two, or beside one. */
uint32_t odd_number(void);

struct qprnic_slot_card sound_description(void);
/* Whether reading there raises no SIGBUS. */
bool is_within_reach(const struct card *card, uint64_t addr);
/* Serves the requests that come within a moment. If @lies, some replies are wrong or missing. */
void card_serve(struct card *card, bool lies);

#endif
