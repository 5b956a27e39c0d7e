// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "frames.h"

#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In one piece, because each write to a virtio port costs an exit from the guest. */
void frame_send(enum frame_kind kind, uint32_t number, const void *payload, size_t length)
{
	static struct __attribute__((packed)) {
		struct frame_header header;
		char payload[MAX_PAYLOAD];
	} whole;
	const char *next = (const char *)&whole;

	whole.header = (struct frame_header){ kind, htole32(number), htole32(length) };
	memcpy(whole.payload, payload, length);
	for (size_t left = sizeof(whole.header) + length; left;) {
		ssize_t written = write(STDIN_FILENO, next, left);

		if (written < 0)
			err(EXIT_FAILURE, "cannot write to the lab");
		next += written;
		left -= written;
	}
}

void frame_send_decimal(enum frame_kind kind, uint32_t number, long value)
{
	char digits[32];

	frame_send(kind, number, digits, snprintf(digits, sizeof(digits), "%ld", value));
}

static void read_exactly(void *bytes, size_t length)
{
	for (ssize_t got; length; bytes = (char *)bytes + got, length -= got) {
		got = read(STDIN_FILENO, bytes, length);
		if (got < 0)
			err(EXIT_FAILURE, "cannot read from the lab");
		if (!got)
			exit(EXIT_SUCCESS);
	}
}

struct frame *frame_receive(void)
{
	struct frame_header header;
	struct frame *frame;
	size_t length;

	read_exactly(&header, sizeof(header));
	length = le32toh(header.length);
	frame = malloc(sizeof(*frame) + length + 1);
	if (!frame)
		err(EXIT_FAILURE, "cannot take %zu bytes from the lab", length);
	*frame = (struct frame){ header.kind, le32toh(header.number), length, NULL };
	read_exactly(frame->payload, length);
	frame->payload[length] = '\0';
	return frame;
}
