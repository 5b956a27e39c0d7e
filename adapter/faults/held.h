/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Copies of frames that pass a port late. */
#ifndef QPRNIC_FAULTS_HELD_H
#define QPRNIC_FAULTS_HELD_H

#include "switch/switch.h"

enum {
	MAX_HELD_FRAMES = 8192
};

struct held_frames {
	struct switch_port *port;
	TAILQ_HEAD(held_queue, held_frame) by_deadline;
	struct held_frame *overtakable[PORT_LOOPBACK + 1];
	struct timer timer;
	uint32_t count;
};

void held_init(struct held_frames *held, struct switch_port *port);

/* These two return false if the frame had to be dropped, for want of room. */
bool held_pass(struct held_frames *held, enum port_direction dir, const struct frame *frame,
	       uint64_t delay);
/* Only one frame in each direction may be waiting to be overtaken. */
bool held_await_overtaking(struct held_frames *held, enum port_direction dir,
			   const struct frame *frame, uint64_t longest);
/* The frame that was waiting has been overtaken, by one with this delay. */
void held_follow(struct held_frames *held, enum port_direction dir, uint64_t delay);

#endif
