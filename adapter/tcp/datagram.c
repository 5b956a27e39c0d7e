// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/datagram.h"

enum {
	V4_OFFSET = sizeof(struct in6_addr) - sizeof(struct in_addr),
	PORTS_LENGTH = 2 * sizeof(in_port_t),
};

struct qprnic_endpoint endpoint_from_v4(in_addr_t address, in_port_t port)
{
	struct qprnic_endpoint endpoint = { .addr = { [10] = 0xff, [11] = 0xff }, .port = port };

	memcpy(endpoint.addr + V4_OFFSET, &address, sizeof(address));
	return endpoint;
}

in_addr_t endpoint_v4_address(const struct qprnic_endpoint *endpoint)
{
	in_addr_t address;

	memcpy(&address, endpoint->addr + V4_OFFSET, sizeof(address));
	return address;
}

bool endpoint_is_v4(const struct qprnic_endpoint *endpoint)
{
	struct qprnic_endpoint mapped = endpoint_from_v4(0, 0);

	return memcmp(endpoint->addr, mapped.addr, V4_OFFSET) == 0;
}

bool endpoints_equal(const struct qprnic_endpoint *one, const struct qprnic_endpoint *other)
{
	return one->port == other->port && memcmp(one->addr, other->addr, sizeof(one->addr)) == 0;
}

static size_t ip_header_length(const struct qprnic_endpoint *endpoint)
{
	return endpoint_is_v4(endpoint) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
}

uint16_t endpoint_mss(const struct qprnic_endpoint *endpoint, uint32_t mtu)
{
	return mtu - ip_header_length(endpoint) - sizeof(struct tcphdr);
}

/* The 0xffff that marks a mapped IPv4 address adds nothing, so one sum serves both versions. */
bool datagram_checksum_holds(const struct datagram *datagram)
{
	uint64_t sum = htons(IPPROTO_TCP) + htons(datagram->length);

	sum = checksum_add(sum, datagram->source.addr, sizeof(datagram->source.addr));
	sum = checksum_add(sum, datagram->destination.addr, sizeof(datagram->destination.addr));
	return checksum_fold(checksum_add(sum, datagram->segment, datagram->length)) == 0;
}

struct tcphdr datagram_header(const struct datagram *datagram)
{
	struct tcphdr header;

	memcpy(&header, datagram->segment, sizeof(header));
	return header;
}

size_t datagram_header_length(const struct datagram *datagram)
{
	return (size_t)datagram_header(datagram).doff * 4;
}

/* IP says that the segment runs from @start to @end. A link may have padded the packet. */
static enum datagram_verdict find_segment(uint8_t *bytes, size_t length, size_t start, size_t end,
					  struct datagram *datagram)
{
	size_t header_length;

	if (length < start + PORTS_LENGTH)
		return DATAGRAM_NOT_TCP;
	memcpy(&datagram->source.port, bytes + start, sizeof(in_port_t));
	memcpy(&datagram->destination.port, bytes + start + sizeof(in_port_t), sizeof(in_port_t));
	if (end > length || end < start + sizeof(struct tcphdr))
		return DATAGRAM_BROKEN;
	datagram->segment = bytes + start;
	datagram->length = end - start;
	header_length = datagram_header_length(datagram);
	if (header_length < sizeof(struct tcphdr) || header_length > datagram->length)
		return DATAGRAM_BROKEN;
	return DATAGRAM_WHOLE;
}

static enum datagram_verdict parse(uint8_t *bytes, size_t length, const struct headers *headers,
				   struct datagram *datagram)
{
	enum datagram_verdict verdict;

	if (!headers_are_well_formed(headers) || !headers_lead_to(headers, IPPROTO_TCP))
		return DATAGRAM_NOT_TCP;
	*datagram = (struct datagram){ .vlan = headers->vlan_tag & VLAN_ID_MASK,
				       .tos = ip_ecn(bytes + headers->ip, headers->ipv4) };
	headers_addresses(headers, datagram->source.addr, datagram->destination.addr);
	/* In an IPv6 header, a mapped address would pass for an IPv4 connection's. */
	if (!headers->ipv4 &&
	    (endpoint_is_v4(&datagram->source) || endpoint_is_v4(&datagram->destination)))
		return DATAGRAM_NOT_TCP;
	verdict = find_segment(bytes, length, headers->transport, headers_packet_end(headers),
			       datagram);
	return verdict == DATAGRAM_WHOLE && !headers_are_intact(headers) ? DATAGRAM_BROKEN :
									   verdict;
}

enum datagram_verdict datagram_parse_v4(uint8_t *bytes, size_t length, struct datagram *datagram)
{
	struct headers headers;

	return headers_parse_v4(&headers, bytes, length) ?
		       parse(bytes, length, &headers, datagram) :
		       DATAGRAM_NOT_TCP;
}

enum datagram_verdict datagram_parse(uint8_t *bytes, size_t length, struct datagram *datagram)
{
	struct headers headers;

	return headers_parse(&headers, bytes, length) ? parse(bytes, length, &headers, datagram) :
							DATAGRAM_NOT_TCP;
}

uint16_t datagram_limit_mss(const struct datagram *datagram, uint16_t limit)
{
	const uint8_t *end = datagram->segment + datagram_header_length(datagram);
	uint8_t *option = datagram->segment + sizeof(struct tcphdr);
	uint16_t mss = MIN(TCP_MSS_DEFAULT, limit);

	while (end - option >= TCPOLEN_MAXSEG && option[0] != TCPOPT_EOL) {
		if (option[0] == TCPOPT_MAXSEG && option[1] == TCPOLEN_MAXSEG) {
			mss = MIN(get16(option + 2), limit);
			put16(option + 2, mss);
		}
		option += option[0] == TCPOPT_NOP ? 1 : MIN(MAX(option[1], 2), end - option);
	}
	return mss;
}

static uint8_t *prepend_ip_header(const struct datagram *datagram)
{
	uint8_t *ip = datagram->segment - ip_header_length(&datagram->source);
	struct tcphdr header = datagram_header(datagram);
	bool ipv4 = endpoint_is_v4(&datagram->source);

	ip_put_header(ip, datagram->source.addr, datagram->destination.addr, ipv4, IPPROTO_TCP,
		      DEFAULT_HOP_LIMIT, 0);
	ip_set_traffic_class(ip, ipv4, datagram->tos);
	ip_finish_header(ip, ipv4, datagram->length);
	header.source = datagram->source.port;
	header.dest = datagram->destination.port;
	header.check = headers_pseudo_sum(ip, ipv4, IPPROTO_TCP, datagram->length);
	memcpy(datagram->segment, &header, sizeof(header));
	return ip;
}

bool datagram_frame(const struct datagram *datagram, const uint8_t *from, const uint8_t *to,
		    struct frame *frame, struct offload *offload)
{
	uint8_t *start =
		prepend_ip_header(datagram) - ETH_HLEN - (datagram->vlan ? VLAN_TAG_LENGTH : 0);
	uint8_t *at = mempcpy(mempcpy(start, to, ETH_ALEN), from, ETH_ALEN);

	if (datagram->vlan)
		at = put16(put16(at, ETHERTYPE_VLAN), datagram->vlan);
	put16(at, endpoint_is_v4(&datagram->source) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	*frame = frame_of(start, datagram->segment + datagram->length - start);
	*offload = (struct offload){
		.transport = datagram->segment - start,
		.checksum_offset = offsetof(struct tcphdr, check),
		.segment_size = datagram->segment_size,
	};
	return offload_attach(frame, offload);
}
