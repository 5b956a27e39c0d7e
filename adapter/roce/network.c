// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/network.h"

#include <netinet/udp.h>
#include <sys/param.h>

enum {
	VLAN_PRIORITY_SHIFT = 13,
	FLOW_LABEL_MASK = 0xfffff,
	SOURCE_PORT_BASE = 0xc000,
	SOURCE_PORT_BITS = 14,
};

enum qprnic_cmd_status gid_add(struct gid_table *table, const struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd_gid *request = &cmd->gid;
	struct gid_entry *entry;

	if (cmd->id >= QPRNIC_MAX_GIDS || mac_is_group(request->mac) ||
	    (request->vlan > VLAN_ID_MASK && request->vlan != QPRNIC_NO_VLAN))
		return QPRNIC_CMD_BAD_PARAMETER;
	entry = &table->entries[cmd->id];
	if (entry->valid)
		return QPRNIC_CMD_EXISTS;
	table->end = MAX(table->end, cmd->id + 1);
	entry->valid = true;
	entry->vlan = request->vlan;
	memcpy(&entry->gid, request->gid, sizeof(entry->gid));
	memcpy(entry->mac, request->mac, sizeof(entry->mac));
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status gid_delete(struct gid_table *table, const struct qprnic_cmd *cmd)
{
	if (cmd->id >= QPRNIC_MAX_GIDS || !table->entries[cmd->id].valid)
		return QPRNIC_CMD_NOT_FOUND;
	table->entries[cmd->id].valid = false;
	return QPRNIC_CMD_OK;
}

bool gid_table_has(const struct gid_table *table, const struct in6_addr *gid, uint16_t vlan)
{
	for (unsigned int i = 0; i < table->end; i++) {
		const struct gid_entry *entry = &table->entries[i];

		if (entry->valid && entry->vlan == vlan &&
		    (!gid || IN6_ARE_ADDR_EQUAL(&entry->gid, gid)))
			return true;
	}
	return false;
}

bool gid_table_has_mac(const struct gid_table *table, const uint8_t *mac)
{
	for (unsigned int i = 0; i < table->end; i++)
		if (table->entries[i].valid && memcmp(table->entries[i].mac, mac, ETH_ALEN) == 0)
			return true;
	return false;
}

static uint8_t *put_ethernet(uint8_t *at, const struct gid_entry *source,
			     const struct qprnic_address *address)
{
	at = mempcpy(at, address->mac, ETH_ALEN);
	at = mempcpy(at, source->mac, ETH_ALEN);
	if (source->vlan != QPRNIC_NO_VLAN) {
		at = put16(at, ETHERTYPE_VLAN);
		at = put16(at, address->priority << VLAN_PRIORITY_SHIFT | source->vlan);
	}
	return put16(at, gid_is_v4(&source->gid) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
}

/* The same at both ends, and spread out, since routers choose among paths by it. */
static uint16_t source_port(uint32_t flow_label, uint32_t qpn, uint32_t peer_qpn)
{
	uint32_t entropy = flow_label ? flow_label & FLOW_LABEL_MASK : qpn * peer_qpn;

	return SOURCE_PORT_BASE | (uint16_t)(entropy ^ entropy >> SOURCE_PORT_BITS);
}

void path_set_traffic_class(struct path *path, uint8_t traffic_class)
{
	ip_set_traffic_class(path->head + path->ip_offset, gid_is_v4(&path->route.source),
			     traffic_class);
}

bool path_build(struct path *path, const struct gid_table *table,
		const struct qprnic_address *address, uint32_t qpn, uint32_t peer_qpn)
{
	struct udphdr udp = {
		.source = htons(source_port(address->flow_label, qpn, peer_qpn)),
		.dest = htons(ROCE_UDP_PORT),
	};
	const struct gid_entry *source;
	uint8_t *at;

	if (address->source_gid_index >= QPRNIC_MAX_GIDS)
		return false;
	source = &table->entries[address->source_gid_index];
	path->route.source = source->gid;
	path->route.vlan = source->vlan;
	memcpy(&path->route.destination, address->gid, sizeof(address->gid));
	if (!source->valid || gid_is_v4(&source->gid) != gid_is_v4(&path->route.destination))
		return false;

	at = put_ethernet(path->head, source, address);
	path->ip_offset = at - path->head;
	at = ip_put_header(at, &source->gid, &path->route.destination, gid_is_v4(&source->gid),
			   IPPROTO_UDP, address->hop_limit ?: DEFAULT_HOP_LIMIT,
			   address->flow_label & FLOW_LABEL_MASK);
	at = mempcpy(at, &udp, sizeof(udp));
	path->length = at - path->head;
	path_set_traffic_class(path, address->traffic_class);
	return true;
}

size_t path_frame(struct path *path, const struct packet *packet, struct frame *frame)
{
	size_t headers = packet_encode(packet, path->head + path->length);
	size_t trailer = packet_padding(packet) + ICRC_LENGTH;
	size_t length = headers + payload_of_each(packet->payload, packet->extra_packets) + trailer;
	uint16_t udp_length = sizeof(struct udphdr) + length;
	uint8_t *udp = path->head + path->length - sizeof(struct udphdr);

	put16(udp + offsetof(struct udphdr, len), udp_length);
	ip_finish_header(path->head + path->ip_offset, gid_is_v4(&path->route.source), udp_length);
	*frame = (struct frame){
		.head = path->head,
		.head_length = path->length + headers,
		.payload = packet->payload,
		.offloaded = trailer,
		.extra_packets = packet->extra_packets,
	};
	return length;
}

void path_send(struct nic *nic, const struct path *path, const struct frame *frame)
{
	bool to_self = switch_port_owns(&nic->port, frame->head);

	/* The MTU may have been lowered since the path was set up. */
	if (frame_wire_length(frame) - path->ip_offset > nic->mtu) {
		nic_observe(nic, NOTE_PACKET_OVER_MTU,
			    { frame_wire_length(frame) - path->ip_offset }, .frame = frame);
		return;
	}
	if (frame->extra_packets) {
		switch_send_train(&nic->port, switch_route_train(&nic->port, frame->head), frame);
		return;
	}
	if (to_self)
		switch_loop_back(&nic->port, frame);
	else
		switch_forward(&nic->port, frame);
	if (mac_is_group(frame->head))
		switch_hear_own(&nic->port, frame);
}

static void read_route(const struct headers *headers, struct route *route)
{
	headers_addresses(headers, &route->source, &route->destination);
	route->vlan = headers->tagged ? headers->vlan_tag & VLAN_ID_MASK : QPRNIC_NO_VLAN;
}

bool frame_route(const struct frame *frame, struct route *route)
{
	uint8_t start[MAX_HEADERS];
	struct headers headers;

	if (!headers_parse(&headers, start, frame_peek(frame, start, sizeof(start))))
		return false;
	read_route(&headers, route);
	return true;
}

bool frame_parse(const struct frame *frame, uint32_t mtu, struct arrival *arrival)
{
	size_t wire_length = frame_wire_length(frame);
	struct headers headers;
	size_t bth;

	if (!headers_parse(&headers, frame->head, frame->head_length))
		return false;
	bth = headers.transport + sizeof(struct udphdr);
	if (frame->head_length < bth || wire_length - headers.ip > mtu)
		return false;

	read_route(&headers, &arrival->route);
	arrival->vlan_tag = headers.vlan_tag;
	arrival->ipv4 = headers.ipv4;
	arrival->ip_header = frame->head + headers.ip;
	arrival->length = wire_length - bth;
	arrival->packet =
		(struct packet){ .payload = frame->payload, .extra_packets = frame->extra_packets };
	return packet_decode(&arrival->packet, frame->head + bth, frame->head_length - bth);
}

void arrival_grh(const struct arrival *arrival, uint8_t grh[GRH_LENGTH])
{
	size_t length = gid_is_v4(&arrival->route.source) ? sizeof(struct iphdr) : GRH_LENGTH;

	memset(grh, 0, GRH_LENGTH);
	memcpy(grh + GRH_LENGTH - length, arrival->ip_header, length);
}
