// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/ethernet.h"

#include "base/util.h"

enum {
	FRAMES_PER_TURN = 16,
	MAX_ETH_DEPTH = 1 << 12
};

enum outcome {
	SENT,
	HELD_BACK,
	CORRUPT
};

static enum outcome transmit_frame(struct nic *nic)
{
	struct ring *tx = &nic->ethernet.tx;
	const void *entry = ring_entry(tx, tx->index);
	uint8_t head[ETH_HLEN];
	struct pieces payload;
	struct frame frame = { .head = head, .head_length = sizeof(head), .payload = &payload };
	struct qprnic_eth_desc desc;
	uint8_t *data;

	if (!entry)
		return CORRUPT;
	memcpy(&desc, entry, sizeof(desc));
	if (desc.length < ETH_HLEN || desc.length > QPRNIC_MAX_MTU + QPRNIC_FRAME_OVERHEAD)
		return CORRUPT;
	data = dma_translate(&nic->dma, desc.addr, desc.length);
	if (!data)
		return CORRUPT;

	memcpy(head, data, sizeof(head));
	if (link_in_use(&nic->port) && !link_admits(&nic->port, head, &nic->ethernet.waiter))
		return HELD_BACK;
	pieces_clear(&payload);
	pieces_add(&payload, data + sizeof(head), desc.length - sizeof(head));
	switch_forward(&nic->port, &frame);
	tx->index++;
	return SENT;
}

static bool transmit(struct task *task)
{
	struct nic *nic = container_of(task, struct nic, ethernet.task);
	struct ring *tx = &nic->ethernet.tx;
	enum outcome outcome = ring_refresh(tx) ? SENT : CORRUPT;
	uint32_t frames = 0;

	while (outcome == SENT && ring_posted(tx) && frames < FRAMES_PER_TURN) {
		outcome = transmit_frame(nic);
		frames += outcome == SENT;
	}
	if (outcome == CORRUPT)
		nic_fault(nic, QPRNIC_FAULT_RING);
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

static bool place_frame(struct nic *nic, const struct frame *frame)
{
	struct ring *rx = &nic->ethernet.rx;
	size_t length = frame_wire_length(frame);
	struct qprnic_eth_desc desc;
	uint8_t *entry;
	uint8_t *buffer;

	if (length > nic->mtu + QPRNIC_FRAME_OVERHEAD || !ring_refresh(rx) || !ring_posted(rx))
		return false;
	entry = ring_entry(rx, rx->index);
	if (!entry)
		return false;
	memcpy(&desc, entry, sizeof(desc));
	buffer = dma_translate(&nic->dma, desc.addr, desc.length);
	if (!buffer || length > desc.length)
		return false;

	desc.received = frame_assemble(frame, buffer);
	memcpy(entry, &desc, sizeof(desc));
	rx->index++;
	nic_publish(nic, rx, QPRNIC_CONTROL_VECTOR);
	return true;
}

void ethernet_receive(struct switch_port *port, const struct frame *frame)
{
	struct nic *nic = container_of(port, struct nic, port);

	if (!nic->ethernet.started || !addressed_to(nic, frame) || place_frame(nic, frame))
		return;
	count(&nic->counter_sets[QPRNIC_DEFAULT_COUNTER_SET].eth_rx_dropped, 1);
	journal_add(
		&port->journal, (struct journal_subject){},
		cause_new(QPRNIC_REASON_ETHERNET_DROP,
			  "it has %zu bytes, the interface's MTU is %u, and %u buffers are posted",
			  frame_wire_length(frame), nic->mtu, ring_posted(&nic->ethernet.rx)),
		"dropped an Ethernet frame");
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
