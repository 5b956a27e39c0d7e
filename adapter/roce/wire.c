// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/wire.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "roce/network.h"

enum {
	LONGEST_IP_HEADER = 60,
	IPV4_FIRST_BYTE = IPVERSION << 4 | sizeof(struct iphdr) / 4,
};

/* Offsets into a frame. */
struct layers {
	bool ipv4;
	size_t ip;
	size_t udp;
};

static bool find_roce(const uint8_t *bytes, size_t length, struct layers *layers)
{
	size_t link = link_header_length(bytes);
	const uint8_t *ip = bytes + link;
	uint16_t ethertype;
	bool udp;

	if (length < link + sizeof(struct iphdr))
		return false;
	ethertype = get16(ip - sizeof(ethertype));
	layers->ipv4 = ethertype == ETHERTYPE_IP;
	layers->ip = link;
	if (layers->ipv4) {
		layers->udp = link + (ip[0] & 0xf) * 4;
		udp = ip[offsetof(struct iphdr, protocol)] == IPPROTO_UDP &&
		      !(get16(ip + offsetof(struct iphdr, frag_off)) & IP_OFFMASK);
	} else {
		layers->udp = link + sizeof(struct ip6_hdr);
		udp = ethertype == ETHERTYPE_IPV6 &&
		      ip[offsetof(struct ip6_hdr, ip6_nxt)] == IPPROTO_UDP;
	}
	return udp && length >= layers->udp + offsetof(struct udphdr, len) &&
	       get16(bytes + layers->udp + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT;
}

bool wire_is_roce(const struct frame *frame)
{
	uint8_t start[ETH_HLEN + VLAN_TAG_LENGTH + LONGEST_IP_HEADER + sizeof(struct udphdr)];
	struct layers layers;

	return find_roce(start, frame_peek(frame, start, sizeof(start)), &layers);
}

/* The length with the header, or zero. RoCEv2 allows neither options nor fragments. */
static size_t ip_packet_length(const uint8_t *ip, bool ipv4)
{
	if (!ipv4) {
		size_t payload = get16(ip + offsetof(struct ip6_hdr, ip6_plen));

		return ip[0] >> 4 == 6 ? sizeof(struct ip6_hdr) + payload : 0;
	}
	if (ip[0] != IPV4_FIRST_BYTE || (get16(ip + offsetof(struct iphdr, frag_off)) & IP_MF) ||
	    get16(ip + offsetof(struct iphdr, check)) != ip_checksum(ip))
		return 0;
	return get16(ip + offsetof(struct iphdr, tot_len));
}

static enum wire_verdict split(const uint8_t *bytes, size_t bth, size_t end,
			       struct checked_frame *checked)
{
	size_t headers, padding, trailer;

	packet_layout(bytes + bth, &headers, &padding);
	trailer = padding + ICRC_LENGTH;
	if ((end - bth) % 4 || end - bth < headers + trailer)
		return WIRE_MALFORMED;
	pieces_clear(&checked->payload);
	pieces_add(&checked->payload, (uint8_t *)bytes + bth + headers,
		   end - bth - headers - trailer);
	checked->frame = (struct frame){
		.head = bytes,
		.head_length = bth + headers,
		.payload = &checked->payload,
		.offloaded = trailer,
	};
	return WIRE_SOUND;
}

enum wire_verdict wire_check(const struct frame *frame, struct checked_frame *checked)
{
	size_t length = frame_length(frame);
	const uint8_t *bytes = frame->head;
	struct layers layers;
	size_t bth, end;
	uint32_t icrc;

	/* A payload is in guest memory, where it could change after the check. */
	if (frame->payload->length) {
		frame_assemble(frame, checked->copy);
		bytes = checked->copy;
	}
	if (!find_roce(bytes, length, &layers))
		return WIRE_MALFORMED;
	bth = layers.udp + sizeof(struct udphdr);
	/* A link may have padded the frame past this. */
	end = layers.ip + ip_packet_length(bytes + layers.ip, layers.ipv4);
	if (end > length || end < bth + BTH_LENGTH + ICRC_LENGTH ||
	    get16(bytes + layers.udp + offsetof(struct udphdr, len)) != end - layers.udp)
		return WIRE_MALFORMED;

	icrc = icrc_of(bytes + layers.ip, end - ICRC_LENGTH - layers.ip, layers.ipv4);
	if (memcmp(&icrc, bytes + end - ICRC_LENGTH, ICRC_LENGTH) != 0)
		return WIRE_BAD_ICRC;
	return split(bytes, bth, end, checked);
}
