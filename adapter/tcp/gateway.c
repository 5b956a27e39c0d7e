// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/gateway.h"

#include <errno.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/log.h"
#include "tcp/socket.h"
#include "tcp/stack.h"

enum {
	/* Reading from the tun device yields to other work at either of these limits. */
	PACKETS_PER_TURN = 64,
	BYTES_PER_TURN = 512 << 10,
};

static struct stack stack = { .failure = "the TCP stack was not started" };

static uint16_t own_mss(const struct flow *flow)
{
	return endpoint_mss(&flow->route.local, flow->host->nic->mtu);
}

static size_t longest_segment(const struct datagram *datagram)
{
	return datagram->segment_size ? datagram_header_length(datagram) + datagram->segment_size :
					datagram->length;
}

/* TCP_INFO counts retransmissions too, but it would cost a system call and lag behind. */
static void detect_retransmission(struct flow *flow, const struct datagram *datagram)
{
	struct tcphdr header = datagram_header(datagram);
	uint32_t span =
		datagram->length - datagram_header_length(datagram) + header.syn + header.fin;
	uint32_t start = ntohl(header.seq);
	uint32_t again = MIN(flow->sent_up_to - start, span - header.fin);

	if (!span)
		return;
	if (flow->has_sent && (int32_t)(start - flow->sent_up_to) < 0 && flow->user)
		flow->user->retransmitted(
			flow->user,
			datagram->segment_size ? howmany(again, datagram->segment_size) : 1, again);
	if (!flow->has_sent || (int32_t)(start + span - flow->sent_up_to) > 0)
		flow->sent_up_to = start + span;
	flow->has_sent = true;
}

static void send_to_wire(struct flow *flow, struct datagram *datagram)
{
	struct switch_port *port = &flow->host->nic->port;
	struct offload offload;
	struct frame frame;

	detect_retransmission(flow, datagram);
	/* The MTU may have been lowered since the connection began. */
	if (longest_segment(datagram) > own_mss(flow) + sizeof(struct tcphdr))
		return;
	if (datagram_header(datagram).syn)
		datagram_limit_mss(datagram, own_mss(flow));
	datagram->source = flow->route.local;
	datagram->destination = flow->route.remote;
	datagram->vlan = flow->route.vlan;
	/* Only the DSCP comes from the route. The stack has set the ECN bits. */
	datagram->tos |= IPTOS_DSCP(flow->route.tos);
	if (!datagram_frame(datagram, port->address, flow->route.next_hop, &frame, &offload))
		return;
	if (memcmp(flow->route.next_hop, port->address, ETH_ALEN) == 0)
		switch_loop_back(port, &frame);
	else
		switch_forward(port, &frame);
}

static void device_ready(struct watch *watch)
{
	uint8_t buffer[DATAGRAM_HEADROOM + IP_MAXPACKET];
	uint8_t *packet = buffer + DATAGRAM_HEADROOM;
	struct virtio_net_hdr header;

	for (size_t packets = 0, bytes = 0; packets < PACKETS_PER_TURN && bytes < BYTES_PER_TURN;
	     packets++) {
		ssize_t length =
			read(stack.device, packet - sizeof(header), sizeof(header) + IP_MAXPACKET);
		struct datagram datagram;
		struct flow *flow;

		if (length < 0) {
			if (errno == EAGAIN)
				return;
			log_error("iWARP has lost its tun device (%s); restart qprnicd",
				  strerror(errno));
			loop_unwatch(stack.device);
			return;
		}
		bytes += length;
		memcpy(&header, packet - sizeof(header), sizeof(header));
		if (datagram_parse_v4(packet, length - sizeof(header), &datagram) != DATAGRAM_WHOLE)
			continue;
		datagram.segment_size = offload_from_virtio(&header).segment_size;
		flow = flow_by_alias(ntohl(endpoint_v4_address(&datagram.destination)));
		if (flow)
			send_to_wire(flow, &datagram);
	}
}

static bool send_to_stack(struct flow *flow, struct datagram *datagram)
{
	const uint8_t *address = flow->host->nic->port.address;
	struct virtio_net_hdr header;
	struct offload offload;
	struct frame frame;
	uint8_t *start;

	if (datagram_header(datagram).syn) {
		uint16_t mss = datagram_limit_mss(datagram, own_mss(flow));

		if (!flow->mss)
			flow->mss = mss;
	}
	datagram->source = endpoint_from_v4(htonl(flow->alias), htons(ALIAS_PORT));
	datagram->destination = endpoint_from_v4(htonl(STACK_ADDRESS), flow->stack_port);
	datagram->vlan = 0;
	if (!datagram_frame(datagram, address, address, &frame, &offload))
		return false;
	/* A tun device takes a virtio header in place of the Ethernet header. */
	header = offload_to_virtio(&offload, ETH_HLEN);
	start = memcpy((uint8_t *)frame.head + ETH_HLEN - sizeof(header), &header, sizeof(header));
	return write(stack.device, start, datagram->segment + datagram->length - start) > 0;
}

static bool opens_connection(const struct datagram *datagram)
{
	struct tcphdr header = datagram_header(datagram);

	return header.syn && !header.ack && !header.rst;
}

static void drop(struct nic *nic, const struct frame *frame, bool sound)
{
	enum fact flaw = frame_fits_mtu(frame, nic->mtu) ? NOTE_TCP_DAMAGED : NOTE_TCP_OVER_MTU;

	count(&port_counters(nic)->rx_drops, offload_segments(frame));
	nic_observe(nic, sound ? NOTE_TCP_NO_ROOM : flaw,
		    { offload_longest_segment(frame), nic->mtu }, .frame = frame);
}

bool gateway_receive(struct tcp_host *host, const struct frame *frame)
{
	union qprnic_counter_set *counters = port_counters(host->nic);
	uint8_t bytes[QPRNIC_MAX_OFFLOAD_FRAME];
	enum datagram_verdict verdict;
	struct datagram datagram;
	struct tcp_route route;
	struct flow *flow;
	bool opens, intact;

	if (gateway_failure() || frame->offloaded ||
	    memcmp(frame->head, host->nic->port.address, ETH_ALEN) != 0)
		return false;
	verdict = datagram_parse(bytes, frame_assemble(frame, bytes), &datagram);
	if (verdict == DATAGRAM_NOT_TCP)
		return false;
	route = (struct tcp_route){ datagram.destination, datagram.source, .vlan = datagram.vlan };
	memcpy(route.next_hop, bytes + ETH_ALEN, ETH_ALEN);

	flow = flow_by_route(host, &route);
	opens = verdict == DATAGRAM_WHOLE && opens_connection(&datagram);
	if (flow && flow->state == FLOW_CLOSED && opens)
		flow = NULL;
	if (!flow && !(opens && host->listens(host, &route)))
		return false;

	if (frame->offload)
		datagram.segment_size = frame->offload->segment_size;
	intact = verdict == DATAGRAM_WHOLE &&
		 (frame->offload || datagram_checksum_holds(&datagram)) &&
		 frame_fits_mtu(frame, host->nic->mtu);
	if (intact && !flow && host->half_open < MAX_HALF_OPEN_FLOWS)
		flow = flow_new(host, &route);
	if (!intact || !flow || !send_to_stack(flow, &datagram))
		drop(host->nic, frame, intact);
	else if (datagram.tos == IPTOS_ECN_CE)
		count(&counters->rx_ecn_marked_tcp_packets, offload_segments(frame));
	return true;
}

static void attach_accepted(int fd, uint32_t alias)
{
	struct flow *flow = flow_by_alias(alias);

	if (!flow || flow->state != FLOW_HALF_OPEN) {
		close(fd);
		return;
	}
	if (tcp_attach(flow, fd) && !flow->user)
		flow->host->accepted(flow->host, flow);
}

static bool accept_one(struct task *task);

static struct task accepting = { .run = accept_one };

static void listener_ready(struct watch *watch)
{
	task_wake(&accepting);
}

static void retry_accepting(struct timer *timer)
{
	task_wake(&accepting);
}

static bool accept_one(struct task *task)
{
	static struct timer retry = { .expired = retry_accepting };
	uint32_t alias;
	int fd = stack_accept(&stack, &alias);

	if (fd >= 0) {
		attach_accepted(fd, alias);
		return true;
	}
	if (errno == ECONNABORTED)
		return true;
	if (errno != EAGAIN) {
		log_error("cannot accept a TCP connection: %s", strerror(errno));
		timer_start(&retry, ACCEPT_RETRY_DELAY);
	}
	return false;
}

void gateway_start(void)
{
	static struct watch device = { device_ready };
	static struct watch listener = { listener_ready };

	stack.failure[0] = '\0';
	if (stack_create(&stack) && !(loop_watch(stack.device, EPOLLIN, &device) &&
				      loop_watch(stack.listener, EPOLLIN | EPOLLET, &listener)))
		snprintf(stack.failure, sizeof(stack.failure), "cannot wait on its sockets: %s",
			 strerror(errno));
}

const char *gateway_failure(void)
{
	return stack.failure[0] ? stack.failure : NULL;
}
