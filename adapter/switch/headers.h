/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Parses Ethernet, VLAN and IP headers, and writes IP headers. What follows is RoCE's or TCP's. */
#ifndef QPRNIC_SWITCH_HEADERS_H
#define QPRNIC_SWITCH_HEADERS_H

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

enum {
	VLAN_TAG_LENGTH = 4,
	VLAN_ID_MASK = 0xfff,
	IP6_VERSION = 6,
	DEFAULT_HOP_LIMIT = 64,
	/* The longest is an IPv4 header with options. */
	MAX_IP_HEADER = 60,
	MAX_HEADERS = ETH_HLEN + VLAN_TAG_LENGTH + MAX_IP_HEADER,
};

/* Offsets count from @bytes. Only the fixed part of the IP header is known to lie within them. */
struct headers {
	const uint8_t *bytes;
	bool tagged;
	uint16_t vlan_tag; /* zero unless it is tagged */
	bool ipv4;
	size_t ip;
	size_t transport;
};

static inline uint16_t get16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static inline uint32_t get32(const uint8_t *at)
{
	return (uint32_t)get16(at) << 16 | get16(at + 2);
}

static inline uint8_t *put16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
	return at + sizeof(value);
}

/* False unless the frame, of at least ETH_HLEN bytes, carries IP. */
bool headers_parse(struct headers *headers, const uint8_t *bytes, size_t length);
/* For an IPv4 packet that has no Ethernet header. */
bool headers_parse_v4(struct headers *headers, const uint8_t *bytes, size_t length);

/* Whether a header of this protocol is at @transport. Of fragments, only the first has one. */
bool headers_lead_to(const struct headers *headers, uint8_t protocol);
/* Whether the IP header has the version that its frame says, and at least its fixed length. */
bool headers_are_well_formed(const struct headers *headers);
/* Whether the packet is unfragmented, with a good IP checksum. Reads up to @transport. */
bool headers_are_intact(const struct headers *headers);
/* Where IP says that the packet ends. A link may have padded it, or cut it short. */
size_t headers_packet_end(const struct headers *headers);
/* Copies out the two IP addresses, 16 bytes each. IPv4 addresses are mapped into IPv6. */
void headers_addresses(const struct headers *headers, void *source, void *destination);

/* Both keep IPv4's checksum right. @length counts from the start of the IP header. */
void headers_set_length(uint8_t *ip, bool ipv4, size_t length);
void headers_advance_id(uint8_t *ip, uint16_t steps);
/* The sum of the pseudo-header, as a checksum's field holds it while the rest is to be added. */
uint16_t headers_pseudo_sum(const uint8_t *ip, bool ipv4, uint8_t protocol, size_t length);

/* The two ECN bits of an IP header, as IPTOS_ECN_CE and the like. */
static inline uint8_t ip_ecn(const uint8_t *ip, bool ipv4)
{
	return IPTOS_ECN(ipv4 ? ip[1] : ip[1] >> 4);
}

/* Sets CE in a frame. False unless it is IP that allows a mark, and has none yet. */
bool headers_mark_congestion(uint8_t *bytes, size_t length);

/* The Internet checksum, in the byte order of its input: add up the parts, and then fold. */
uint64_t checksum_add(uint64_t sum, const void *data, size_t length);
uint16_t checksum_fold(uint64_t sum);

/*
 * Writes an IP header, and returns its end. The addresses are as from headers_addresses().
 * It has no traffic class, length or checksum until the next two functions give it those.
 */
static inline uint8_t *ip_put_header(uint8_t *at, const void *source, const void *destination,
				     bool ipv4, uint8_t protocol, uint8_t hop_limit,
				     uint32_t flow_label)
{
	struct iphdr v4 = {
		.version = IPVERSION,
		.ihl = sizeof(v4) / 4,
		.frag_off = htons(IP_DF),
		.ttl = hop_limit,
		.protocol = protocol,
	};
	struct ip6_hdr v6 = { .ip6_flow = htonl((uint32_t)IP6_VERSION << 28 | flow_label) };

	memcpy(&v6.ip6_src, source, sizeof(v6.ip6_src));
	memcpy(&v6.ip6_dst, destination, sizeof(v6.ip6_dst));
	v4.saddr = v6.ip6_src.s6_addr32[3];
	v4.daddr = v6.ip6_dst.s6_addr32[3];
	v6.ip6_nxt = protocol;
	v6.ip6_hlim = hop_limit;
	return ipv4 ? mempcpy(at, &v4, sizeof(v4)) : mempcpy(at, &v6, sizeof(v6));
}

static inline void ip_set_traffic_class(uint8_t *ip, bool ipv4, uint8_t traffic_class)
{
	if (ipv4)
		ip[offsetof(struct iphdr, tos)] = traffic_class;
	else
		put16(ip, IP6_VERSION << 12 | traffic_class << 4 | (ip[1] & 0xf));
}

static always_inline void ip_finish_header(uint8_t *ip, bool ipv4, uint16_t payload_length)
{
	uint16_t check;

	if (!ipv4) {
		put16(ip + offsetof(struct ip6_hdr, ip6_plen), payload_length);
		return;
	}
	put16(ip + offsetof(struct iphdr, tot_len), sizeof(struct iphdr) + payload_length);
	put16(ip + offsetof(struct iphdr, check), 0);
	check = checksum_fold(checksum_add(0, ip, sizeof(struct iphdr)));
	memcpy(ip + offsetof(struct iphdr, check), &check, sizeof(check));
}

#endif
