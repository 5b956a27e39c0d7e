// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Any frame with any offloads is refused, or becomes just the segments that it is counted as. */
#include <stdlib.h>

#include "support/input.h"
#include "tcp/datagram.h"

enum {
	PAYLOAD_AT = DATAGRAM_HEADROOM + sizeof(struct tcphdr)
};

static size_t segments, bytes;
static bool sound;

static void take(struct switch_port *port, const struct frame *frame)
{
	uint8_t copy[MAX_FRAME];
	struct datagram datagram;

	segments++;
	bytes += frame_assemble(frame, copy);
	if (!sound)
		return;
	assert(datagram_parse(copy, frame_length(frame), &datagram) == DATAGRAM_WHOLE);
	assert(datagram_checksum_holds(&datagram));
}

static void finish(struct frame frame, struct offload offload)
{
	uint8_t *exact = malloc(frame.head_length);

	assert(exact);
	frame = frame_of(memcpy(exact, frame.head, frame.head_length), frame.head_length);
	if (offload_attach(&frame, &offload)) {
		segments = bytes = 0;
		offload_finish_in_place(exact, frame.head_length, &offload, take, NULL);
		assert(segments == offload_segments(&frame) && bytes == offload_wire_bytes(&frame));
	}
	free(exact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t buffer[PAYLOAD_AT + UINT16_MAX];
	static const uint8_t mac[ETH_ALEN];
	struct tcphdr header = { .doff = sizeof(header) / 4 };
	struct datagram datagram = { .segment = buffer + DATAGRAM_HEADROOM };
	struct input input = { data, size };
	struct offload offload;
	struct frame frame;

	memcpy(datagram.segment, &header, sizeof(header));
	if (input_byte(&input) % 2)
		datagram.source = datagram.destination = endpoint_from_v4(0, 0);
	datagram.vlan = input_byte(&input) % 2;
	datagram.length = sizeof(header) + input_length(&input, UINT16_MAX - PAYLOAD_AT);
	datagram.segment_size = input_length(&input, UINT16_MAX);
	sound = datagram_frame(&datagram, mac, mac, &frame, &offload);
	offload = (struct offload){ .transport = offload.transport,
				    .checksum_offset = offload.checksum_offset,
				    .segment_size = datagram.segment_size };
	finish(frame, offload);

	sound = false;
	input_patch(&input, (uint8_t *)frame.head, buffer + PAYLOAD_AT - frame.head);
	input_patch_rarely(&input, &offload, offsetof(struct offload, is_tcp));
	frame.head_length -= input_byte(&input) % (frame.head_length - ETH_HLEN + 1);
	finish(frame, offload);
	return 0;
}
