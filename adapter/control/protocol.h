/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What passes over the control socket.
 *
 * A client sends one line of words, and gets one line of JSON. A refusal has the key "error",
 * and also "usage" if the line itself is at fault. After the answer to "capture" come pcap
 * records, until the client sends anything more. The last has no data, and its
 * @wire_length is the number of frames that were lost. Then qprnicd closes the connection.
 *
 * After the answer to "trace", qprnicd records until the client sends anything more. It then sends
 * the record that observers/trace_format.h describes, and closes the connection.
 */
#ifndef QPRNIC_CONTROL_PROTOCOL_H
#define QPRNIC_CONTROL_PROTOCOL_H

#include <stdint.h>

enum {
	MAX_REQUEST = 1024, /* with the newline */
	MAX_SNAPLEN = 65535,
};

struct capture_record {
	uint32_t seconds;
	uint32_t nanoseconds;
	uint32_t length;
	uint32_t wire_length;
};

#endif
