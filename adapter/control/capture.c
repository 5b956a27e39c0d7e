// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/capture.h"

#include <time.h>

#include "base/util.h"

static void observe(struct port_observer *observer, const struct frame *frame)
{
	struct capture *capture = container_of(observer, struct capture, observer);
	struct capture_record record = { .wire_length = frame_wire_length(frame) };
	uint8_t bytes[MAX_FRAME];
	struct timespec now;

	if (!capture->limits.count)
		return;
	record.length = MIN(record.wire_length, capture->limits.snaplen);
	/* The last record must always fit. */
	if (backlog_room(capture->records) < 2 * sizeof(record) + record.length) {
		capture->lost++;
		return;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	record.seconds = now.tv_sec;
	record.nanoseconds = now.tv_nsec;
	frame_assemble(frame, bytes);
	backlog_add(capture->records, &record, sizeof(record));
	backlog_add(capture->records, bytes, record.length);
	capture->limits.count--;
	task_wake(capture->sender);
}

void capture_start(struct capture *capture, struct switch_port *port, struct capture_limits limits,
		   struct backlog *records, struct task *sender)
{
	*capture = (struct capture){
		.observer.observe = observe,
		.limits = limits,
		.records = records,
		.sender = sender,
		.running = true,
	};
	LIST_INSERT_HEAD(&port->observers, &capture->observer, link);
}

void capture_stop(struct capture *capture)
{
	struct capture_record last = { .wire_length = MIN(capture->lost, UINT32_MAX) };

	if (!capture->running)
		return;
	capture->running = false;
	LIST_REMOVE(&capture->observer, link);
	backlog_add(capture->records, &last, sizeof(last));
}
