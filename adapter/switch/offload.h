/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Checksum and segmentation offload: what a guest, a tap or the TCP stack leaves undone in a frame.
 *
 * Such a frame of TCP crosses the switch as it is, if nothing on its way needs single frames. In
 * every other case it is finished first. Either way it counts as the frames of a wire.
 */
#ifndef QPRNIC_SWITCH_OFFLOAD_H
#define QPRNIC_SWITCH_OFFLOAD_H

#include <linux/virtio_net.h>

#include "switch/frame.h"

struct offload {
	/* The checksum covers all from @transport on. Its field holds the pseudo-header's sum. */
	uint16_t transport;
	uint16_t checksum_offset;
	uint16_t segment_size; /* the payload of each segment; zero: do not segment */

	/* Set by offload_attach(). The last three are valid only for TCP or with a segment size. */
	bool is_tcp; /* TCP directly follows a valid IP header */
	uint32_t segments;
	bool ipv4;
	uint16_t ip;
	uint16_t header_length;
};

typedef void frame_sink(struct switch_port *port, const struct frame *frame);

/* False if @offload does not fit the frame. To be segmented, a frame's head needs all headers. */
bool offload_attach(struct frame *frame, struct offload *offload);

static inline size_t offload_longest_segment(const struct frame *frame)
{
	const struct offload *offload = frame->offload;

	return offload && offload->segment_size ? offload->header_length + offload->segment_size :
						  frame_length(frame);
}

/* VLAN tags do not count against an MTU, and there is room for one even in an untagged frame. */
bool frame_fits_mtu(const struct frame *frame, uint32_t mtu);

/* The bytes of all segments together. The frame must have an offload. */
static inline size_t offload_wire_bytes(const struct frame *frame)
{
	return frame_length(frame) +
	       (size_t)(frame->offload->segments - 1) * frame->offload->header_length;
}

static inline uint32_t offload_segments(const struct frame *frame)
{
	return frame->offload ? frame->offload->segments : 1;
}

/* Segments the frame, computes the checksums, and gives each resulting frame to @sink. */
void offload_finish(const struct frame *frame, frame_sink *sink, struct switch_port *port);
/* Like offload_finish(), but it overwrites @bytes to save a copy. */
void offload_finish_in_place(uint8_t *bytes, size_t length, const struct offload *offload,
			     frame_sink *sink, struct switch_port *port);

/*
 * Joins @count packets of a RoCE train into one UDP datagram in @bytes, for the host to segment.
 * Each ICRC is made for the IP identification that its segment will get.
 */
struct frame offload_join_train(const struct frame *train, uint32_t first, uint32_t count,
				uint8_t *bytes, struct offload *offload);

/* Convert from and to the header of tun and tap, whose packet starts @skip bytes into the frame. */
struct offload offload_from_virtio(const struct virtio_net_hdr *header);
struct virtio_net_hdr offload_to_virtio(const struct offload *offload, size_t skip);

#endif
