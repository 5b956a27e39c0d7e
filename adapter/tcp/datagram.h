/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The IP and Ethernet headers around a TCP segment. */
#ifndef QPRNIC_TCP_DATAGRAM_H
#define QPRNIC_TCP_DATAGRAM_H

#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "qprnic_cmd.h"
#include "switch/offload.h"

enum {
	/* What datagram_frame() may write in front of a segment. */
	DATAGRAM_HEADROOM = ETH_HLEN + VLAN_TAG_LENGTH + sizeof(struct ip6_hdr),
};

struct datagram {
	struct qprnic_endpoint source;
	struct qprnic_endpoint destination;
	uint16_t vlan; /* zero: untagged */
	uint8_t tos;   /* parsing keeps only the ECN bits */
	uint8_t *segment;
	size_t length;
	uint16_t segment_size; /* the payload of each segment, if this stands for several */
};

enum datagram_verdict {
	DATAGRAM_NOT_TCP,
	DATAGRAM_BROKEN, /* only its endpoints and VLAN are known */
	DATAGRAM_WHOLE,
};

bool endpoint_is_v4(const struct qprnic_endpoint *endpoint);
bool endpoints_equal(const struct qprnic_endpoint *one, const struct qprnic_endpoint *other);
struct qprnic_endpoint endpoint_from_v4(in_addr_t address, in_port_t port);
in_addr_t endpoint_v4_address(const struct qprnic_endpoint *endpoint);
/* The most that a segment without options can carry at this MTU. */
uint16_t endpoint_mss(const struct qprnic_endpoint *endpoint, uint32_t mtu);

/* Parses an Ethernet frame of at least ETH_HLEN bytes. */
enum datagram_verdict datagram_parse(uint8_t *bytes, size_t length, struct datagram *datagram);
/* Parses an IPv4 packet that has no Ethernet header. */
enum datagram_verdict datagram_parse_v4(uint8_t *bytes, size_t length, struct datagram *datagram);

/* The functions below need a datagram that parsed as DATAGRAM_WHOLE. */
bool datagram_checksum_holds(const struct datagram *datagram);
struct tcphdr datagram_header(const struct datagram *datagram);
/* The length of the TCP header, with its options. */
size_t datagram_header_length(const struct datagram *datagram);
/* Lowers the MSS that a SYN announces to @limit, and returns what it then announces. */
uint16_t datagram_limit_mss(const struct datagram *datagram, uint16_t limit);

/*
 * Gives the segment the datagram's ports, and IP and Ethernet headers. The checksum is left to
 * @offload. False if a segment would be too long for any link.
 */
bool datagram_frame(const struct datagram *datagram, const uint8_t *from, const uint8_t *to,
		    struct frame *frame, struct offload *offload);

#endif
