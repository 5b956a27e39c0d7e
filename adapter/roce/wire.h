/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Checks RoCEv2 frames that come whole: from a tap, or from a guest's own Ethernet queue. */
#ifndef QPRNIC_ROCE_WIRE_H
#define QPRNIC_ROCE_WIRE_H

#include "switch/frame.h"

enum wire_verdict {
	WIRE_SOUND,
	WIRE_MALFORMED,
	WIRE_BAD_ICRC,
};

/* @frame is in the form that another adapter of this process would have sent. */
struct checked_frame {
	struct frame frame;
	struct pieces payload;
	uint8_t copy[MAX_FRAME];
};

/* Whether it is UDP to RoCE's port, however ill-formed otherwise. */
bool wire_is_roce(const struct frame *frame);

/* Checks lengths, the IP checksum and the ICRC. The result may point into @frame. */
enum wire_verdict wire_check(const struct frame *frame, struct checked_frame *checked);

#endif
