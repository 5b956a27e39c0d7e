// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/headers.h"

static bool parse_ip(struct headers *headers, size_t length)
{
	if (length < headers->ip + (headers->ipv4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr)))
		return false;
	headers->transport =
		headers->ip + (headers->ipv4 ? (size_t)(headers->bytes[headers->ip] & 0xf) * 4 :
					       sizeof(struct ip6_hdr));
	return true;
}

bool headers_parse(struct headers *headers, const uint8_t *bytes, size_t length)
{
	uint16_t ethertype = get16(bytes + offsetof(struct ether_header, ether_type));

	*headers = (struct headers){ .bytes = bytes, .ip = ETH_HLEN };
	if (ethertype == ETHERTYPE_VLAN && length >= ETH_HLEN + VLAN_TAG_LENGTH) {
		headers->tagged = true;
		headers->vlan_tag = get16(bytes + ETH_HLEN);
		headers->ip += VLAN_TAG_LENGTH;
		ethertype = get16(bytes + headers->ip - sizeof(ethertype));
	}
	headers->ipv4 = ethertype == ETHERTYPE_IP;
	return (headers->ipv4 || ethertype == ETHERTYPE_IPV6) && parse_ip(headers, length);
}

bool headers_parse_v4(struct headers *headers, const uint8_t *bytes, size_t length)
{
	*headers = (struct headers){ .bytes = bytes, .ipv4 = true };
	return parse_ip(headers, length);
}

bool headers_lead_to(const struct headers *headers, uint8_t protocol)
{
	const uint8_t *ip = headers->bytes + headers->ip;

	if (!headers->ipv4)
		return ip[offsetof(struct ip6_hdr, ip6_nxt)] == protocol;
	return ip[offsetof(struct iphdr, protocol)] == protocol &&
	       !(get16(ip + offsetof(struct iphdr, frag_off)) & IP_OFFMASK);
}

bool headers_are_well_formed(const struct headers *headers)
{
	return headers->bytes[headers->ip] >> 4 == (headers->ipv4 ? IPVERSION : IP6_VERSION) &&
	       headers->transport - headers->ip >= sizeof(struct iphdr);
}

bool headers_are_intact(const struct headers *headers)
{
	const uint8_t *ip = headers->bytes + headers->ip;

	if (!headers_are_well_formed(headers))
		return false;
	return !headers->ipv4 ||
	       (!(get16(ip + offsetof(struct iphdr, frag_off)) & (IP_MF | IP_OFFMASK)) &&
		!checksum_fold(checksum_add(0, ip, headers->transport - headers->ip)));
}

size_t headers_packet_end(const struct headers *headers)
{
	const uint8_t *ip = headers->bytes + headers->ip;

	if (headers->ipv4)
		return headers->ip + get16(ip + offsetof(struct iphdr, tot_len));
	return headers->transport + get16(ip + offsetof(struct ip6_hdr, ip6_plen));
}

static void map_v4(void *mapped, const uint8_t *address)
{
	static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };

	memcpy(mempcpy(mapped, prefix, sizeof(prefix)), address, sizeof(in_addr_t));
}

void headers_addresses(const struct headers *headers, void *source, void *destination)
{
	const uint8_t *ip = headers->bytes + headers->ip;

	if (headers->ipv4) {
		map_v4(source, ip + offsetof(struct iphdr, saddr));
		map_v4(destination, ip + offsetof(struct iphdr, daddr));
	} else {
		memcpy(source, ip + offsetof(struct ip6_hdr, ip6_src), sizeof(struct in6_addr));
		memcpy(destination, ip + offsetof(struct ip6_hdr, ip6_dst),
		       sizeof(struct in6_addr));
	}
}

/* The checksum is adjusted and not made anew, so that a wrong one stays wrong. */
static void replace_v4_word(uint8_t *ip, size_t offset, uint16_t value)
{
	uint8_t *check = ip + offsetof(struct iphdr, check);

	put16(check,
	      checksum_fold((uint16_t)~get16(check) + (uint16_t)~get16(ip + offset) + value));
	put16(ip + offset, value);
}

void headers_set_length(uint8_t *ip, bool ipv4, size_t length)
{
	if (ipv4)
		replace_v4_word(ip, offsetof(struct iphdr, tot_len), length);
	else
		put16(ip + offsetof(struct ip6_hdr, ip6_plen), length - sizeof(struct ip6_hdr));
}

void headers_advance_id(uint8_t *ip, uint16_t steps)
{
	replace_v4_word(ip, offsetof(struct iphdr, id),
			get16(ip + offsetof(struct iphdr, id)) + steps);
}

uint16_t headers_pseudo_sum(const uint8_t *ip, bool ipv4, uint8_t protocol, size_t length)
{
	size_t source = ipv4 ? offsetof(struct iphdr, saddr) : offsetof(struct ip6_hdr, ip6_src);
	size_t each = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);

	return ~checksum_fold(checksum_add(htons(protocol) + htons(length), ip + source, 2 * each));
}

bool headers_mark_congestion(uint8_t *bytes, size_t length)
{
	struct headers headers;
	uint8_t *ip, ecn;

	if (!headers_parse(&headers, bytes, length))
		return false;
	ip = bytes + headers.ip;
	ecn = ip_ecn(ip, headers.ipv4);
	if (ecn == IPTOS_ECN_NOT_ECT || ecn == IPTOS_ECN_CE)
		return false;
	if (headers.ipv4)
		replace_v4_word(ip, 0, get16(ip) | IPTOS_ECN_CE);
	else
		ip[1] |= IPTOS_ECN_CE << 4;
	return true;
}

uint64_t checksum_add(uint64_t sum, const void *data, size_t length)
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

uint16_t checksum_fold(uint64_t sum)
{
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return ~sum;
}
