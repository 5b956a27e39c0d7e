/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Frames that the switch cannot deliver, and why. */
#ifndef QPRNIC_SWITCH_DROPS_H
#define QPRNIC_SWITCH_DROPS_H

#include "switch/switch.h"

/* Enters the frame in the port's journal, and among the losses for its sender to find. */
void switch_drop(struct switch_port *port, const struct frame *frame, struct cause cause);

struct cause switch_down_cause(const struct switch_port *port);

/* For a frame that meets a link that is down, or that no port is known to want. */
void switch_drop_if_undeliverable(struct switch_port *from, const struct frame *frame);

/*
 * What stands between a port and that address now: a link that is down, the lack of any such port,
 * or an uplink, beyond which nothing is known. No cause if it is an adapter's, whose link is up.
 */
struct cause switch_path_cause(struct switch_port *from, const uint8_t *address);

#endif
