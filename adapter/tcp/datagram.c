// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/datagram.h"

#include <netinet/ip.h>

#include "base/util.h"

enum {
	V4_OFFSET = sizeof(struct in6_addr) - sizeof(struct in_addr),
	PORTS_LENGTH = 2 * sizeof(in_port_t),
	IP6_VERSION = 6,
	HOP_LIMIT = 64,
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

/* The Internet checksum comes out in the byte order of its input, so none is converted. */
static uint64_t add_words(uint64_t sum, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint32_t word;

	for (; length >= sizeof(word); length -= sizeof(word), bytes += sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sum += word;
	}
	word = 0;
	memcpy(&word, bytes, length);
	return sum + word;
}

static uint16_t fold(uint64_t sum)
{
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return ~sum;
}

/* The 0xffff that marks a mapped IPv4 address adds nothing, so one sum serves both versions. */
static uint16_t segment_checksum(const struct datagram *datagram)
{
	uint64_t sum = htons(IPPROTO_TCP) + htons(datagram->length);

	sum = add_words(sum, datagram->source.addr, sizeof(datagram->source.addr));
	sum = add_words(sum, datagram->destination.addr, sizeof(datagram->destination.addr));
	return fold(add_words(sum, datagram->segment, datagram->length));
}

bool datagram_checksum_holds(const struct datagram *datagram)
{
	return segment_checksum(datagram) == 0;
}

struct tcphdr datagram_header(const struct datagram *datagram)
{
	struct tcphdr header;

	memcpy(&header, datagram->segment, sizeof(header));
	return header;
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
	header_length = datagram_header(datagram).doff * 4;
	if (header_length < sizeof(struct tcphdr) || header_length > datagram->length)
		return DATAGRAM_BROKEN;
	return DATAGRAM_WHOLE;
}

enum datagram_verdict datagram_parse_v4(uint8_t *bytes, size_t length, struct datagram *datagram)
{
	enum datagram_verdict verdict;
	size_t header_length;
	struct iphdr ip;

	if (length < sizeof(ip))
		return DATAGRAM_NOT_TCP;
	memcpy(&ip, bytes, sizeof(ip));
	header_length = ip.ihl * 4;
	if (ip.version != IPVERSION || header_length < sizeof(ip) || ip.protocol != IPPROTO_TCP ||
	    (ntohs(ip.frag_off) & IP_OFFMASK))
		return DATAGRAM_NOT_TCP;
	datagram->source = endpoint_from_v4(ip.saddr, 0);
	datagram->destination = endpoint_from_v4(ip.daddr, 0);
	verdict = find_segment(bytes, length, header_length, ntohs(ip.tot_len), datagram);
	if (verdict == DATAGRAM_WHOLE &&
	    ((ntohs(ip.frag_off) & IP_MF) || fold(add_words(0, bytes, header_length))))
		return DATAGRAM_BROKEN;
	return verdict;
}

static enum datagram_verdict parse_v6(uint8_t *bytes, size_t length, struct datagram *datagram)
{
	struct ip6_hdr ip;

	if (length < sizeof(ip))
		return DATAGRAM_NOT_TCP;
	memcpy(&ip, bytes, sizeof(ip));
	if (ip.ip6_vfc >> 4 != IP6_VERSION || ip.ip6_nxt != IPPROTO_TCP ||
	    IN6_IS_ADDR_V4MAPPED(&ip.ip6_src) || IN6_IS_ADDR_V4MAPPED(&ip.ip6_dst))
		return DATAGRAM_NOT_TCP;
	memcpy(datagram->source.addr, &ip.ip6_src, sizeof(ip.ip6_src));
	memcpy(datagram->destination.addr, &ip.ip6_dst, sizeof(ip.ip6_dst));
	return find_segment(bytes, length, sizeof(ip), sizeof(ip) + ntohs(ip.ip6_plen), datagram);
}

enum datagram_verdict datagram_parse(uint8_t *bytes, size_t length, struct datagram *datagram)
{
	size_t link = link_header_length(bytes);

	if (length < link)
		return DATAGRAM_NOT_TCP;
	*datagram = (struct datagram){
		.vlan = link > ETH_HLEN ? get16(bytes + ETH_HLEN) & VLAN_ID_MASK : 0,
	};
	switch (get16(bytes + link - sizeof(uint16_t))) {
	case ETHERTYPE_IP:
		return datagram_parse_v4(bytes + link, length - link, datagram);
	case ETHERTYPE_IPV6:
		return parse_v6(bytes + link, length - link, datagram);
	default:
		return DATAGRAM_NOT_TCP;
	}
}

uint16_t datagram_limit_mss(const struct datagram *datagram, uint16_t limit)
{
	const uint8_t *end = datagram->segment + datagram_header(datagram).doff * 4;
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

static void put_v4(uint8_t *at, const struct datagram *datagram)
{
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = sizeof(ip) / 4,
		.tot_len = htons(sizeof(ip) + datagram->length),
		.frag_off = htons(IP_DF),
		.ttl = HOP_LIMIT,
		.protocol = IPPROTO_TCP,
		.saddr = endpoint_v4_address(&datagram->source),
		.daddr = endpoint_v4_address(&datagram->destination),
	};

	ip.check = fold(add_words(0, &ip, sizeof(ip)));
	memcpy(at, &ip, sizeof(ip));
}

static void put_v6(uint8_t *at, const struct datagram *datagram)
{
	struct ip6_hdr ip = {};

	ip.ip6_vfc = IP6_VERSION << 4;
	ip.ip6_plen = htons(datagram->length);
	ip.ip6_nxt = IPPROTO_TCP;
	ip.ip6_hlim = HOP_LIMIT;
	memcpy(&ip.ip6_src, datagram->source.addr, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, datagram->destination.addr, sizeof(ip.ip6_dst));
	memcpy(at, &ip, sizeof(ip));
}

uint8_t *datagram_wrap(const struct datagram *datagram)
{
	uint8_t *ip = datagram->segment - ip_header_length(&datagram->source);
	struct tcphdr header = datagram_header(datagram);

	header.source = datagram->source.port;
	header.dest = datagram->destination.port;
	header.check = 0;
	memcpy(datagram->segment, &header, sizeof(header));
	header.check = segment_checksum(datagram);
	memcpy(datagram->segment, &header, sizeof(header));
	if (endpoint_is_v4(&datagram->source))
		put_v4(ip, datagram);
	else
		put_v6(ip, datagram);
	return ip;
}

struct frame datagram_frame(const struct datagram *datagram, const uint8_t *from, const uint8_t *to)
{
	uint8_t *start =
		datagram_wrap(datagram) - ETH_HLEN - (datagram->vlan ? VLAN_TAG_LENGTH : 0);
	uint8_t *at = mempcpy(mempcpy(start, to, ETH_ALEN), from, ETH_ALEN);

	if (datagram->vlan)
		at = put16(put16(at, ETHERTYPE_VLAN), datagram->vlan);
	put16(at, endpoint_is_v4(&datagram->source) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	return frame_of(start, datagram->segment + datagram->length - start);
}
