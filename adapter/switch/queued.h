/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A frame or a train that is on its way over a link. Its headers are copied. Its payload stays in
 * the sender's memory if that lends it, and is copied only if the sender wants it back too soon.
 */
#ifndef QPRNIC_SWITCH_QUEUED_H
#define QPRNIC_SWITCH_QUEUED_H

#include <sys/queue.h>

#include "switch/frame.h"

enum {
	/* The preamble, the FCS and the gap between frames. */
	FRAMING_BYTES = 8 + ETH_FCS_LEN + 12,
	/* The most that the frames of one sender may take of our own memory. */
	MAX_QUEUED_MEMORY = 256 << 20
};

/* The frames of one sender. */
struct queued_frames {
	size_t memory;
	LIST_HEAD(, queued_frame) borrowing;
};

struct queued_frame {
	STAILQ_ENTRY(queued_frame) link;
	uint64_t arrives_at; /* while it is on a cable */
	uint32_t bytes;	     /* that it takes of a link's time, and of a buffer */
	/* It only takes that time: a hand-over has delivered the data, or the payload was lost. */
	bool hollow;

	struct frame frame; /* without the payload, which is in @piece */
	struct queued_frames *all;
	size_t memory;
	LIST_ENTRY(queued_frame) borrowing;
	void *copy;
	unsigned int piece_count;
	struct piece piece[];
};

STAILQ_HEAD(frame_queue, queued_frame);

/* With the preamble, padding, FCS and gap of each packet. */
uint32_t frame_link_bytes(const struct frame *frame);

/* These two give NULL at the limit, or for want of memory. */
struct queued_frame *queued_new(struct queued_frames *all, const struct frame *frame);
struct queued_frame *queued_new_hollow(struct queued_frames *all, uint32_t bytes);
void queued_free(struct queued_frame *queued);

/* The frame is good while @queued and @payload are. */
struct frame queued_view(const struct queued_frame *queued, struct pieces *payload);
/* Sets CE in its IP header. False unless that allows it, and has no mark yet. */
bool queued_mark(struct queued_frame *queued);

/* Copies a payload that is borrowed. Without the memory for that, the frame becomes hollow. */
bool queued_return_payload(struct queued_frame *queued);

#endif
