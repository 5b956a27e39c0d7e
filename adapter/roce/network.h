/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What lies below the BTH: the GID table, and Ethernet, IP and UDP headers. */
#ifndef QPRNIC_ROCE_NETWORK_H
#define QPRNIC_ROCE_NETWORK_H

#include <netinet/in.h>

#include "core/nic.h"
#include "roce/packet.h"

enum {
	MAX_NETWORK_HEADERS = 66,
	GRH_LENGTH = 40,
	/* The class selector that fabrics give their CNPs. */
	CNP_TRAFFIC_CLASS = IPTOS_CLASS_CS6,
};

struct gid_entry {
	bool valid;
	uint8_t mac[ETH_ALEN];
	uint16_t vlan;
	struct in6_addr gid;
};

struct gid_table {
	struct gid_entry entries[QPRNIC_MAX_GIDS];
	unsigned int end; /* none from here on was ever valid, which keeps searches short */
};

/* The two ends of a packet. */
struct route {
	struct in6_addr source;
	struct in6_addr destination;
	uint16_t vlan;
};

/* Headers that are made once, with room for each packet's own. */
struct path {
	struct route route;
	uint8_t ip_offset;
	uint8_t length;
	uint8_t head[MAX_NETWORK_HEADERS + MAX_TRANSPORT_HEADERS];
};

struct arrival {
	struct route route;
	uint16_t vlan_tag;
	bool ipv4;
	const uint8_t *ip_header;
	size_t length; /* of each packet, from the BTH through the ICRC */
	struct packet packet;
};

static inline bool gid_is_v4(const struct in6_addr *gid)
{
	return IN6_IS_ADDR_V4MAPPED(gid);
}

static inline bool gid_is_group(const struct in6_addr *gid)
{
	return gid_is_v4(gid) ? IN_MULTICAST(ntohl(gid->s6_addr32[3])) : IN6_IS_ADDR_MULTICAST(gid);
}

enum qprnic_cmd_status gid_add(struct gid_table *table, const struct qprnic_cmd *cmd);
enum qprnic_cmd_status gid_delete(struct gid_table *table, const struct qprnic_cmd *cmd);
/* Without a @gid, any on that VLAN will do. */
bool gid_table_has(const struct gid_table *table, const struct in6_addr *gid, uint16_t vlan);
bool gid_table_has_mac(const struct gid_table *table, const uint8_t *mac);

/* False if the source GID is not there, or is of the other IP version. */
bool path_build(struct path *path, const struct gid_table *table,
		const struct qprnic_address *address, uint32_t qpn, uint32_t peer_qpn);
void path_set_traffic_class(struct path *path, uint8_t traffic_class);
/* Completes the path's headers for this packet. Returns one packet's length from the BTH on. */
size_t path_frame(struct path *path, const struct packet *packet, struct frame *frame);
/* Delivers to the switch, to the adapter itself, or for a group to both. */
void path_send(struct nic *nic, const struct path *path, const struct frame *frame);

/* False unless the frame carries IP. */
bool frame_route(const struct frame *frame, struct route *route);
/* False if it is ill-formed, or longer than @mtu allows. */
bool frame_parse(const struct frame *frame, uint32_t mtu, struct arrival *arrival);

/* The 40 bytes that a datagram's receive starts with. */
void arrival_grh(const struct arrival *arrival, uint8_t grh[GRH_LENGTH]);

#endif
