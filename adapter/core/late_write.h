/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The end of a write to relaxed memory, of which a strict card has placed only the last byte so
 * far. The other bytes follow after a delay, or as soon as anything depends on them: a completion,
 * another access, or the memory's going away. A completion of any adapter counts, since one program
 * can own both ends. So the whole process has at most one late write.
 */
#ifndef QPRNIC_CORE_LATE_WRITE_H
#define QPRNIC_CORE_LATE_WRITE_H

#include "base/pieces.h"
#include "base/timer.h"

/* It is pending while there is a late write. */
extern struct timer late_write_timer;

/* As pieces_place(), for the last fragment of a message. */
void late_write_begin(const struct pieces *to, const struct fragment *fragment, uint64_t delay);

static inline void late_write_finish(void)
{
	if (late_write_timer.pending)
		late_write_timer.expired(&late_write_timer);
}

#endif
