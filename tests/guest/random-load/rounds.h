/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Rounds of requests on one connection. */
#ifndef ROUNDS_H
#define ROUNDS_H

#include <stdatomic.h>

#include "plan.h"

/* A mistake that is made on purpose, to show that the peer notices it. */
enum mistake {
	NO_MISTAKE,
	/* One bit of one write's data is wrong. */
	WRONG_BIT,
	/* One byte is written just past a write's target. */
	STRAY_BYTE,
};

struct settings {
	const char *server; /* NULL on the server */
	uint64_t seed;
	int patience_ms; /* for each step of connecting */
	enum mistake mistake;
};

/* Counts of the rounds that have been checked, in memory that is shared with the parent. */
struct tally {
	atomic_ulong rounds;
	atomic_ulong bytes;
	atomic_ulong uses[FEATURES];
};

/* Returns, or ends the process with an enum outcome. */
void run_rounds(const struct settings *settings, struct tally *tally);

#endif
