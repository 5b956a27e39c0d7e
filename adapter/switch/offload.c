// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/offload.h"

#include <netinet/tcp.h>

/* The headers of Linux have this from 6.2 on. */
#ifndef VIRTIO_NET_HDR_GSO_UDP_L4
#define VIRTIO_NET_HDR_GSO_UDP_L4 5
#endif

enum {
	TCP_DATA_OFFSET = 12,
	TCP_FLAGS = 13,
	TCP_CWR = 0x80,
};

static bool has_tcp_checksum(const struct offload *offload)
{
	return offload->checksum_offset == offsetof(struct tcphdr, check);
}

/* A frame that is only passed on may have more tags than the card itself understands. */
static size_t tags_of(const struct frame *frame)
{
	const uint8_t *type = frame->head + offsetof(struct ether_header, ether_type);
	size_t tags = 0;

	while (ETH_HLEN + tags + VLAN_TAG_LENGTH <= frame->head_length &&
	       (get16(type + tags) == ETH_P_8021Q || get16(type + tags) == ETH_P_8021AD))
		tags += VLAN_TAG_LENGTH;
	return tags;
}

bool frame_fits_mtu(const struct frame *frame, uint32_t mtu)
{
	return offload_longest_segment(frame) <=
	       mtu + ETH_HLEN + MAX(tags_of(frame), (size_t)VLAN_TAG_LENGTH);
}

static size_t transport_header_length(const struct frame *frame, const struct offload *offload)
{
	size_t length;

	if (offload->checksum_offset == offsetof(struct udphdr, check))
		return sizeof(struct udphdr);
	if (!has_tcp_checksum(offload) ||
	    offload->transport + sizeof(struct tcphdr) > frame->head_length)
		return 0;
	length = (size_t)(frame->head[offload->transport + TCP_DATA_OFFSET] >> 4) * 4;
	return length < sizeof(struct tcphdr) ? 0 : length;
}

static bool find_headers(const struct frame *frame, struct offload *offload)
{
	size_t tags = tags_of(frame), length = transport_header_length(frame, offload);
	size_t end = offload->transport + length;
	struct headers headers;

	if (!length || end > MIN(frame->head_length, (size_t)QPRNIC_MAX_OFFLOAD_HEADERS) ||
	    !headers_parse(&headers, frame->head + tags, frame->head_length - tags) ||
	    !headers_are_well_formed(&headers) || tags + headers.transport > offload->transport ||
	    frame_length(frame) - tags - headers.ip > UINT16_MAX)
		return false;
	offload->is_tcp = has_tcp_checksum(offload) && headers_lead_to(&headers, IPPROTO_TCP) &&
			  tags + headers.transport == offload->transport;
	offload->ipv4 = headers.ipv4;
	offload->ip = tags + headers.ip;
	offload->header_length = end;
	return true;
}

bool offload_attach(struct frame *frame, struct offload *offload)
{
	size_t length = frame_length(frame);

	if (length > QPRNIC_MAX_OFFLOAD_FRAME || offload->transport < ETH_HLEN ||
	    offload->transport + offload->checksum_offset + sizeof(uint16_t) > length ||
	    (!find_headers(frame, offload) && offload->segment_size))
		return false;
	if (length - offload->header_length <= offload->segment_size)
		offload->segment_size = 0;
	offload->segments = offload->segment_size ? howmany(length - offload->header_length,
							    offload->segment_size) :
						    1;
	frame->offload = offload;
	return offload->segments <= QPRNIC_MAX_SEGMENTS &&
	       offload_longest_segment(frame) <= MAX_FRAME;
}

static void put_checksum(uint8_t *bytes, size_t length, const struct offload *offload)
{
	uint8_t *transport = bytes + offload->transport;
	uint16_t sum = checksum_fold(checksum_add(0, transport, length - offload->transport));

	/* In UDP, a checksum of zero would mean that there is no checksum. */
	if (!sum && !has_tcp_checksum(offload))
		sum = UINT16_MAX;
	memcpy(transport + offload->checksum_offset, &sum, sizeof(sum));
}

static void number_tcp(uint8_t *tcp, const struct offload *offload, uint32_t index)
{
	uint32_t sequence;

	memcpy(&sequence, tcp + offsetof(struct tcphdr, seq), sizeof(sequence));
	sequence = htonl(ntohl(sequence) + index * offload->segment_size);
	memcpy(tcp + offsetof(struct tcphdr, seq), &sequence, sizeof(sequence));
	if (index)
		tcp[TCP_FLAGS] &= ~TCP_CWR;
	if (index + 1 < offload->segments)
		tcp[TCP_FLAGS] &= ~(TH_FIN | TH_PUSH);
}

/* Its headers are still those of the whole frame, which was @excess bytes longer. */
static void finish_segment(uint8_t *bytes, size_t length, const struct offload *offload,
			   uint32_t index, size_t excess)
{
	uint8_t *transport = bytes + offload->transport;
	uint8_t *check = transport + offload->checksum_offset;

	headers_set_length(bytes + offload->ip, offload->ipv4, length - offload->ip);
	if (offload->ipv4)
		headers_advance_id(bytes + offload->ip, index);
	if (has_tcp_checksum(offload))
		number_tcp(transport, offload, index);
	else
		put16(transport + offsetof(struct udphdr, len), length - offload->transport);

	/* RoCE packets have no UDP checksum: their ICRC protects them. */
	if (!has_tcp_checksum(offload) &&
	    get16(transport + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT) {
		put16(check, 0);
		return;
	}
	put16(check, ~checksum_fold(get16(check) + (uint16_t)~excess));
	put_checksum(bytes, length, offload);
}

void offload_finish_in_place(uint8_t *bytes, size_t length, const struct offload *offload,
			     frame_sink *sink, struct switch_port *port)
{
	size_t longest = offload->header_length + offload->segment_size;
	uint8_t headers[QPRNIC_MAX_OFFLOAD_HEADERS];
	struct frame frame = frame_of(bytes, length);

	if (!offload->segment_size) {
		put_checksum(bytes, length, offload);
		sink(port, &frame);
		return;
	}
	memcpy(headers, bytes, offload->header_length);
	for (uint32_t i = 0; i < offload->segments; i++) {
		size_t start = (size_t)i * offload->segment_size;

		/* The headers replace the end of the segment before, which has gone. */
		frame = frame_of(memcpy(bytes + start, headers, offload->header_length),
				 MIN(longest, length - start));
		finish_segment(bytes + start, frame.head_length, offload, i,
			       length - frame.head_length);
		sink(port, &frame);
	}
}

void offload_finish(const struct frame *frame, frame_sink *sink, struct switch_port *port)
{
	uint8_t bytes[QPRNIC_MAX_OFFLOAD_FRAME];

	offload_finish_in_place(bytes, frame_assemble(frame, bytes), frame->offload, sink, port);
}

/* Writes the packet so that its headers end at @end, and replace what was before that. */
static void put_packet(const struct frame *train, uint32_t index, uint16_t id, uint8_t *end,
		       const struct offload *offload)
{
	struct packet_parts parts;
	struct frame packet = frame_of_train(train, index, &parts);

	if (offload->ipv4)
		headers_advance_id(parts.head + offload->ip, id);
	frame_assemble(&packet, end - offload->header_length);
}

struct frame offload_join_train(const struct frame *train, uint32_t first, uint32_t count,
				uint8_t *bytes, struct offload *offload)
{
	struct headers headers;
	struct frame datagram;
	uint16_t sum;
	size_t udp_length;

	headers_parse(&headers, train->head, train->head_length);
	*offload = (struct offload){
		.transport = headers.transport,
		.checksum_offset = offsetof(struct udphdr, check),
		.segments = count,
		.ipv4 = headers.ipv4,
		.ip = headers.ip,
		.header_length = headers.transport + sizeof(struct udphdr),
	};
	offload->segment_size = frame_wire_length(train) - offload->header_length;
	/* From the last, so that each packet covers the headers of the next. */
	for (uint32_t i = count; i--;)
		put_packet(train, first + i, i,
			   bytes + offload->header_length + (size_t)i * offload->segment_size,
			   offload);

	datagram = frame_of(bytes, offload->header_length + (size_t)count * offload->segment_size);
	if (count == 1)
		return datagram;
	udp_length = datagram.head_length - headers.transport;
	headers_set_length(bytes + headers.ip, headers.ipv4, datagram.head_length - headers.ip);
	put16(bytes + headers.transport + offsetof(struct udphdr, len), udp_length);
	sum = headers_pseudo_sum(bytes + headers.ip, headers.ipv4, IPPROTO_UDP, udp_length);
	memcpy(bytes + headers.transport + offload->checksum_offset, &sum, sizeof(sum));
	datagram.offload = offload;
	return datagram;
}

struct offload offload_from_virtio(const struct virtio_net_hdr *header)
{
	return (struct offload){
		.transport = header->csum_start,
		.checksum_offset = header->csum_offset,
		.segment_size = header->gso_type ? header->gso_size : 0,
	};
}

struct virtio_net_hdr offload_to_virtio(const struct offload *offload, size_t skip)
{
	uint8_t tcp = offload->ipv4 ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
	uint8_t kind = has_tcp_checksum(offload) ? tcp : VIRTIO_NET_HDR_GSO_UDP_L4;

	return (struct virtio_net_hdr){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.gso_type = offload->segment_size ? kind : VIRTIO_NET_HDR_GSO_NONE,
		.hdr_len = offload->header_length - skip,
		.gso_size = offload->segment_size,
		.csum_start = offload->transport - skip,
		.csum_offset = offload->checksum_offset,
	};
}
