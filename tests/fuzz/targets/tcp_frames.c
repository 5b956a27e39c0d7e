// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Any Ethernet frame is searched for a TCP segment. One that is found can be sent on. */
#include <stdlib.h>

#include "support/input.h"
#include "tcp/datagram.h"

enum {
	PATCH_BYTES = 32
};

static uint8_t finished[MAX_FRAME];
static size_t finished_length;

static void keep(struct switch_port *port, const struct frame *frame)
{
	finished_length = frame_assemble(frame, finished);
}

static struct frame wrap(struct datagram datagram, const uint8_t *segment)
{
	static uint8_t buffer[DATAGRAM_HEADROOM + MAX_FRAME];
	static const uint8_t mac[ETH_ALEN];
	struct offload offload;
	struct frame frame;
	bool fits;

	datagram.segment = memcpy(buffer + DATAGRAM_HEADROOM, segment, datagram.length);
	fits = datagram_frame(&datagram, mac, mac, &frame, &offload);
	assert(fits);
	offload_finish(&frame, keep, NULL);
	return frame_of(finished, finished_length);
}

static void check_whole(const struct datagram *datagram)
{
	struct datagram parsed;
	struct frame frame;

	datagram_checksum_holds(datagram);
	assert(datagram_limit_mss(datagram, TCP_MSS_DEFAULT) <= TCP_MSS_DEFAULT);
	frame = wrap(*datagram, datagram->segment);
	assert(datagram_parse((uint8_t *)frame.head, frame.head_length, &parsed) == DATAGRAM_WHOLE);
	assert(datagram_checksum_holds(&parsed) && parsed.length == datagram->length);
}

/* The input's end is a segment. Its start says how to wrap that, and how to spoil the frame. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, PATCH_BYTES };
	struct datagram datagram = { .length = size - PATCH_BYTES };
	struct frame frame;
	uint8_t *bytes;
	size_t length;

	if (size < PATCH_BYTES + sizeof(struct tcphdr) || size > MAX_FRAME - DATAGRAM_HEADROOM)
		return -1;
	if (input_byte(&input) % 2)
		datagram.source = datagram.destination = endpoint_from_v4(0, 0);
	datagram.vlan = input_byte(&input) % 2;
	frame = wrap(datagram, data + PATCH_BYTES);
	length = frame.head_length - input_byte(&input) % (frame.head_length - ETH_HLEN + 1);
	bytes = malloc(length);
	assert(bytes);
	input_patch(&input, memcpy(bytes, frame.head, length), length);
	if (datagram_parse(bytes, length, &datagram) == DATAGRAM_WHOLE)
		check_whole(&datagram);
	free(bytes);
	return 0;
}
