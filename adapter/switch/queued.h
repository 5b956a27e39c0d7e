/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A frame or a train that is on its way over a link. Its headers are copied. With lends_payload,
 * its payload stays in the sender's memory, and is copied only if the sender needs that back.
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
	uint32_t bytes;	     /* charged to a link's rate and to a buffer */
	/* It only occupies the link: a hand-over has delivered the data, or the payload was lost. */
	bool placeholder;

	struct frame frame; /* without the payload, which is in @piece */
	struct queued_frames *all;
	size_t memory;
	LIST_ENTRY(queued_frame) borrowing;
	void *copy;
	unsigned int piece_count;
	struct piece piece[];
};

STAILQ_HEAD(frame_queue, queued_frame);

/* The frame's bytes on a link, with the preamble, padding, FCS and gap of each packet. */
uint32_t frame_link_bytes(const struct frame *frame);

/* These two return NULL at MAX_QUEUED_MEMORY, or when out of memory. */
struct queued_frame *queued_new(struct queued_frames *all, const struct frame *frame);
struct queued_frame *queued_new_placeholder(struct queued_frames *all, uint32_t bytes);
void queued_free(struct queued_frame *queued);

/* The returned frame points into @queued and @payload. */
struct frame queued_view(const struct queued_frame *queued, struct pieces *payload);

/* Copies a payload that is borrowed. Out of memory, the frame becomes a placeholder. */
bool queued_return_payload(struct queued_frame *queued);

#endif
