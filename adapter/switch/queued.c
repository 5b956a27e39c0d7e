// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/queued.h"

#include <stdlib.h>
#include <string.h>

uint32_t frame_link_bytes(const struct frame *frame)
{
	return frame_packets(frame) * (MAX(frame_wire_length(frame), ETH_ZLEN) + FRAMING_BYTES);
}

static void *allocate(struct queued_frames *all, size_t size)
{
	void *memory = all->memory + size <= MAX_QUEUED_MEMORY ? malloc(size) : NULL;

	if (memory)
		all->memory += size;
	return memory;
}

static uint8_t *head_of(struct queued_frame *queued)
{
	return (uint8_t *)&queued->piece[queued->piece_count];
}

static struct queued_frame *make(struct queued_frames *all, unsigned int piece_count, size_t bytes)
{
	size_t size = sizeof(struct queued_frame) + piece_count * sizeof(struct piece) + bytes;
	struct queued_frame *queued = allocate(all, size);

	if (queued)
		*queued = (struct queued_frame){ .all = all,
						 .memory = size,
						 .piece_count = piece_count };
	return queued;
}

struct queued_frame *queued_new(struct queued_frames *all, const struct frame *frame)
{
	const struct pieces *payload = frame->payload;
	/* Only an offloaded frame keeps its payload apart from its headers. */
	unsigned int piece_count = frame->lends_payload ? payload->count : frame->offloaded != 0;
	struct queued_frame *queued =
		make(all, piece_count,
		     frame->head_length + (frame->lends_payload ? 0 : payload->length));
	uint8_t *after_head;

	if (!queued)
		return NULL;
	queued->bytes = frame_link_bytes(frame);
	queued->frame = *frame;
	queued->frame.head = head_of(queued);
	queued->frame.payload = NULL;
	after_head = mempcpy(head_of(queued), frame->head, frame->head_length);
	if (frame->lends_payload) {
		memcpy(queued->piece, payload->piece, piece_count * sizeof(struct piece));
		LIST_INSERT_HEAD(&all->borrowing, queued, borrowing);
		return queued;
	}
	pieces_gather(after_head, payload);
	queued->placeholder = pieces_are_lost(payload);
	if (frame->offloaded)
		queued->piece[0] = (struct piece){ after_head, payload->length };
	else
		queued->frame.head_length += payload->length;
	return queued;
}

struct queued_frame *queued_new_placeholder(struct queued_frames *all, uint32_t bytes)
{
	struct queued_frame *queued = make(all, 0, 0);

	if (queued) {
		queued->bytes = bytes;
		queued->placeholder = true;
	}
	return queued;
}

void queued_free(struct queued_frame *queued)
{
	if (queued->frame.lends_payload)
		LIST_REMOVE(queued, borrowing);
	queued->all->memory -= queued->memory;
	free(queued->copy);
	free(queued);
}

struct frame queued_view(const struct queued_frame *queued, struct pieces *payload)
{
	struct frame frame = queued->frame;

	pieces_clear(payload);
	for (unsigned int i = 0; i < queued->piece_count; i++)
		pieces_add(payload, queued->piece[i].data, queued->piece[i].length);
	frame.payload = payload;
	return frame;
}

bool queued_return_payload(struct queued_frame *queued)
{
	struct pieces payload;

	LIST_REMOVE(queued, borrowing);
	queued->frame.lends_payload = false;
	queued_view(queued, &payload);
	queued->copy = allocate(queued->all, payload.length);
	queued->placeholder = !queued->copy;
	if (queued->placeholder)
		return false;
	pieces_gather(queued->copy, &payload);
	queued->placeholder = pieces_are_lost(&payload);
	queued->memory += payload.length;
	queued->piece[0] = (struct piece){ queued->copy, payload.length };
	queued->piece_count = 1;
	return true;
}
