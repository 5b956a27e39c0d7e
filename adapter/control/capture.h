/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Turns a port's frames into pcap records. What does not fit is counted, never waited for. */
#ifndef QPRNIC_CONTROL_CAPTURE_H
#define QPRNIC_CONTROL_CAPTURE_H

#include "base/backlog.h"
#include "base/loop.h"
#include "control/request.h"
#include "switch/switch.h"

enum {
	CAPTURE_BACKLOG = 64 << 20
};

struct capture {
	struct port_observer observer;
	struct capture_limits limits; /* its count goes down */
	struct backlog *records;
	struct task *sender;
	uint64_t lost;
	bool running;
};

void capture_start(struct capture *capture, struct switch_port *port, struct capture_limits limits,
		   struct backlog *records, struct task *sender);
/* Adds the last record, if it is running. */
void capture_stop(struct capture *capture);

#endif
