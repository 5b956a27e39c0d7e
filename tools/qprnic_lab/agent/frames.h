/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The messages between the lab and a node. in_guest/frames.py says what each kind carries. */
#ifndef QPRNIC_AGENT_FRAMES_H
#define QPRNIC_AGENT_FRAMES_H

#include <stddef.h>
#include <stdint.h>

enum frame_kind {
	FRAME_START = 1,
	FRAME_START_ON_TERMINAL = 2,
	FRAME_INPUT = 3,
	FRAME_SIGNAL = 4,
	FRAME_READY = 5,
	FRAME_STDOUT = 6,
	FRAME_STDERR = 7,
	FRAME_EXIT = 8,
	FRAME_CONNECTED = 9,
	FRAME_DRAINED = 10,
	FRAME_SYNC = 11,
	FRAME_KERNEL_LOG = 12,
	FRAME_HELLO = 13,
	FRAME_WAKE = 14,
};

#define FIRST_CONNECTION (1U << 31)

enum {
	WINDOW = 1 << 20,
	MAX_PAYLOAD = 65536, /* of a frame that frame_send() sends */
};

/* Its numbers are little-endian. */
struct __attribute__((packed)) frame_header {
	uint8_t kind;
	uint32_t number;
	uint32_t length;
};

struct frame {
	enum frame_kind kind;
	uint32_t number;
	size_t length;
	struct frame *next; /* for whoever keeps frames in a queue */
	char payload[];	    /* with a NUL after it */
};

/* These use the standard input in both directions, wait as long as it takes, and exit on errors. */
void frame_send(enum frame_kind kind, uint32_t number, const void *payload, size_t length);
void frame_send_decimal(enum frame_kind kind, uint32_t number, long value);
/* The caller frees the frame. The program exits if the lab has gone. */
struct frame *frame_receive(void);

#endif
