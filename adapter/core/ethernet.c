// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/ethernet.h"

#include <netinet/tcp.h>

enum {
	FRAMES_PER_TURN = 16,
	MAX_ETH_DEPTH = 1 << 12
};

/* A frame as the transmit ring has it. */
struct outgoing {
	struct qprnic_eth_desc first;
	uint32_t descs;
	struct pieces data;
};

static bool read_desc(const struct ring *ring, uint32_t ahead, struct qprnic_eth_desc *desc)
{
	const void *entry =
		ahead < ring_posted(ring) ? ring_entry(ring, ring->index + ahead) : NULL;

	if (!entry)
		return false;
	memcpy(desc, entry, sizeof(*desc));
	return true;
}

static bool gather(const struct nic *nic, struct outgoing *outgoing)
{
	struct qprnic_eth_desc desc;

	outgoing->descs = 0;
	pieces_clear(&outgoing->data);
	do {
		void *data;

		if (outgoing->descs == QPRNIC_MAX_ETH_DESCS ||
		    !read_desc(&nic->ethernet.tx, outgoing->descs, &desc))
			return false;
		if (!outgoing->descs++)
			outgoing->first = desc;
		data = dma_translate(&nic->dma, desc.addr, desc.length);
		if (!data || !pieces_add(&outgoing->data, data, desc.length))
			return false;
	} while (desc.flags & QPRNIC_ETH_MORE);
	return outgoing->data.length >= ETH_HLEN &&
	       outgoing->data.length <=
		       (outgoing->first.segment_size ? QPRNIC_MAX_OFFLOAD_FRAME : MAX_FRAME);
}

/* A program can make a frame with bad headers, so such a frame does not stop the adapter. */
static void discard(struct nic *nic, const struct frame *frame, const struct qprnic_eth_desc *desc)
{
	count(&port_counters(nic)->eth_tx_errors, 1);
	nic_observe(nic, NOTE_ETHERNET_NOT_SENT,
		    { frame_length(frame), desc->transport, desc->segment_size });
}

/* Returns how many frames of a wire it was: none if the link holds it back. */
static uint32_t send_frame(struct nic *nic, const struct outgoing *outgoing)
{
	const struct qprnic_eth_desc *desc = &outgoing->first;
	uint8_t head[QPRNIC_MAX_OFFLOAD_HEADERS];
	size_t head_length = MIN(outgoing->data.length, sizeof(head));
	struct pieces payload;
	struct frame frame = { .head = head, .head_length = head_length, .payload = &payload };
	struct offload offload = {
		.transport = desc->transport,
		.checksum_offset = desc->flags & QPRNIC_ETH_TCP_CHECKSUM ?
					   offsetof(struct tcphdr, check) :
					   offsetof(struct udphdr, check),
		.segment_size = desc->segment_size,
	};
	bool unfinished = desc->flags & (QPRNIC_ETH_TCP_CHECKSUM | QPRNIC_ETH_UDP_CHECKSUM);

	pieces_cut(&payload, &outgoing->data, 0, head_length);
	pieces_gather(head, &payload);
	if (link_in_use(&nic->port) && !link_admits(&nic->port, head, &nic->ethernet.waiter))
		return 0;
	pieces_cut(&payload, &outgoing->data, head_length, outgoing->data.length - head_length);
	if (unfinished ? !offload_attach(&frame, &offload) : desc->segment_size) {
		discard(nic, &frame, desc);
		return 1;
	}
	switch_forward(&nic->port, &frame);
	return offload_segments(&frame);
}

static bool transmit(struct task *task)
{
	struct nic *nic = container_of(task, struct nic, ethernet.task);
	struct ring *tx = &nic->ethernet.tx;
	bool sound = ring_refresh(tx);
	struct outgoing outgoing;
	uint32_t frames = 0;

	while (sound && ring_posted(tx) && frames < FRAMES_PER_TURN) {
		uint32_t sent;

		sound = gather(nic, &outgoing);
		sent = sound ? send_frame(nic, &outgoing) : 0;
		if (!sent)
			break;
		tx->index += outgoing.descs;
		frames += sent;
	}
	if (!sound)
		nic->fault(nic, QPRNIC_FAULT_RING);
	else if (frames)
		nic_publish(nic, tx, QPRNIC_CONTROL_VECTOR);
	return frames != 0;
}

static bool rest(struct task *task)
{
	return ring_rest(&container_of(task, struct ethernet, task)->tx);
}

void ethernet_doorbell(struct nic *nic)
{
	if (!nic->ethernet.started)
		return;
	ring_watch(&nic->ethernet.tx);
	task_watch(&nic->ethernet.task);
}

static bool addressed_to(const struct nic *nic, const struct frame *frame)
{
	return nic->promiscuous || mac_is_group(frame->head) ||
	       memcmp(frame->head, nic->port.address, ETH_ALEN) == 0;
}

/* The buffers that a frame takes, and their descriptors as they will be given back. */
struct buffers {
	uint32_t count;
	struct qprnic_eth_desc desc[QPRNIC_MAX_ETH_DESCS];
	struct pieces data;
};

static bool find_buffers(const struct nic *nic, size_t length, struct buffers *buffers)
{
	pieces_clear(&buffers->data);
	buffers->count = 0;
	do {
		struct qprnic_eth_desc *desc = &buffers->desc[buffers->count];
		void *data;

		if (buffers->count == QPRNIC_MAX_ETH_DESCS ||
		    !read_desc(&nic->ethernet.rx, buffers->count, desc))
			return false;
		*desc = (struct qprnic_eth_desc){
			.addr = desc->addr,
			.length = desc->length,
			.received = MIN(length, desc->length),
			.flags = length > desc->length ? QPRNIC_ETH_MORE : 0,
		};
		data = dma_translate(&nic->dma, desc->addr, desc->received);
		if (!data || !pieces_add(&buffers->data, data, desc->received))
			return false;
		length -= desc->received;
		buffers->count++;
	} while (length);
	return true;
}

static void scatter(const struct pieces *to, const struct frame *frame)
{
	struct pieces part, head;

	pieces_clear(&head);
	pieces_add(&head, (void *)frame->head, frame->head_length);
	pieces_cut(&part, to, 0, head.length);
	pieces_copy(&part, &head);
	pieces_cut(&part, to, head.length, frame->payload->length);
	pieces_copy(&part, frame->payload);
}

/* The frame must not be a RoCE packet whose padding and ICRC are left out. */
static bool place_frame(struct nic *nic, const struct frame *frame)
{
	struct ring *rx = &nic->ethernet.rx;
	struct buffers buffers;

	if (!frame_fits_mtu(frame, nic->mtu) || !ring_refresh(rx) ||
	    !find_buffers(nic, frame_length(frame), &buffers))
		return false;
	scatter(&buffers.data, frame);
	if (pieces_are_lost(frame->payload))
		return false;
	if (frame->offload) {
		buffers.desc[0].flags |= QPRNIC_ETH_TCP_CHECKSUM;
		buffers.desc[0].transport = frame->offload->transport;
		buffers.desc[0].segment_size = frame->offload->segment_size;
	}
	for (uint32_t i = 0; i < buffers.count; i++) {
		void *entry = ring_entry(rx, rx->index++);

		if (entry)
			memcpy(entry, &buffers.desc[i], sizeof(buffers.desc[i]));
	}
	nic_publish(nic, rx, QPRNIC_CONTROL_VECTOR);
	return true;
}

void ethernet_receive(struct switch_port *port, const struct frame *frame)
{
	struct nic *nic = container_of(port, struct nic, port);
	union qprnic_counter_set *counters;
	uint8_t bytes[MAX_FRAME];
	struct frame whole;

	if (!nic->ethernet.started || !addressed_to(nic, frame))
		return;
	if (frame->offloaded) {
		whole = frame_copy(frame, bytes);
		frame = &whole;
	}
	if ((!frame->offload || nic->rx_offload) && place_frame(nic, frame))
		return;
	/* A large TCP frame that finds no room is cut into segments, some of which may. */
	if (frame->offload) {
		offload_finish(frame, ethernet_receive, port);
		return;
	}
	counters = port_counters(nic);
	count(frame_fits_mtu(frame, nic->mtu) ? &counters->eth_rx_dropped :
						&counters->eth_rx_too_long,
	      1);
	nic_observe(nic, NOTE_ETHERNET_DROPPED,
		    { frame_wire_length(frame), nic->mtu, ring_posted(&nic->ethernet.rx) });
}

enum qprnic_cmd_status ethernet_start(struct nic *nic, struct qprnic_cmd *cmd)
{
	struct ring_limits limits = { MAX_ETH_DEPTH, QPRNIC_ETH_DESC_SHIFT, QPRNIC_ETH_DESC_SHIFT };
	struct ethernet *ethernet = &nic->ethernet;
	enum qprnic_cmd_status status;

	if (ethernet->started)
		return QPRNIC_CMD_EXISTS;
	status = ring_open(&ethernet->tx, &nic->dma, &cmd->start_eth.tx, limits);
	if (!status)
		status = ring_open(&ethernet->rx, &nic->dma, &cmd->start_eth.rx, limits);
	if (status)
		return status;
	ethernet->task = (struct task){ .run = transmit, .rest = rest };
	ethernet->waiter.task = &ethernet->task;
	ethernet->started = true;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status ethernet_stop(struct nic *nic, struct qprnic_cmd *cmd)
{
	task_cancel(&nic->ethernet.task);
	link_waiter_cancel(&nic->ethernet.waiter);
	nic->ethernet.started = false;
	return QPRNIC_CMD_OK;
}
