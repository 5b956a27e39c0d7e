// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Explains why the RDMA core has refused an address, which it resolves before the driver runs. */
#include <stdio.h>
#include <string.h>

#include "provider.h"

enum {
	ADVICE_SIZE = 32 + INET6_ADDRSTRLEN
};

struct gid_table {
	struct ibv_gid_entry entries[QPRNIC_MAX_GIDS];
	ssize_t count;
};

struct advice {
	char text[ADVICE_SIZE];
};

static bool is_ipv4(const union ibv_gid *gid)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid);
}

static const char *ip_version(const union ibv_gid *gid)
{
	return is_ipv4(gid) ? "IPv4" : "IPv6";
}

struct gid_text qprnic_gid_text(const union ibv_gid *gid)
{
	struct gid_text result;

	inet_ntop(AF_INET6, gid, result.text, sizeof(result.text));
	return result;
}

bool qprnic_is_multicast(const union ibv_gid *gid)
{
	return is_ipv4(gid) ? gid->raw[12] >> 4 == 0xe : gid->raw[0] == 0xff;
}

static int common_prefix(const union ibv_gid *one, const union ibv_gid *other)
{
	int bits = 0;

	while (bits < 128 && !((one->raw[bits / 8] ^ other->raw[bits / 8]) & 0x80 >> bits % 8))
		bits++;
	return bits;
}

/* Suggests the GID of @dgid's IP version that shares the longest prefix with @dgid. */
static struct advice advise(const struct gid_table *table, const union ibv_gid *dgid)
{
	const struct ibv_gid_entry *best = NULL;
	struct advice advice;

	for (ssize_t i = 0; i < table->count; i++) {
		const struct ibv_gid_entry *entry = &table->entries[i];

		if (is_ipv4(&entry->gid) == is_ipv4(dgid) &&
		    (!best || common_prefix(&entry->gid, dgid) > common_prefix(&best->gid, dgid)))
			best = entry;
	}
	if (best)
		snprintf(advice.text, sizeof(advice.text), "index %u has %s", best->gid_index,
			 qprnic_gid_text(&best->gid).text);
	else
		snprintf(advice.text, sizeof(advice.text), "the card has no %s GID",
			 ip_version(dgid));
	return advice;
}

static const union ibv_gid *gid_at(const struct gid_table *table, uint32_t index)
{
	for (ssize_t i = 0; i < table->count; i++)
		if (table->entries[i].gid_index == index)
			return &table->entries[i].gid;
	return NULL;
}

static bool port_is_down(struct ibv_context *context)
{
	struct ibv_port_attr port;

	return !ibv_query_port(context, 1, &port) && port.state != IBV_PORT_ACTIVE;
}

static int explain_resolution(int error, const struct address_use *use,
			      const struct gid_table *table, const union ibv_gid *sgid)
{
	const struct ibv_global_route *grh = &use->attr->grh;

	if (!grh->dgid.global.subnet_prefix && !grh->dgid.global.interface_id)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, use->verb,
				     "%sgrh.dgid is all zeros, and must be the peer's GID",
				     use->prefix);
	if (is_ipv4(sgid) != is_ipv4(&grh->dgid))
		return qprnic_refuse(
			error, QPRNIC_REASON_BAD_GID_INDEX, use->verb,
			"%sgrh.sgid_index is %u, whose GID %s is %s, and grh.dgid %s is %s; %s",
			use->prefix, grh->sgid_index, qprnic_gid_text(sgid).text, ip_version(sgid),
			qprnic_gid_text(&grh->dgid).text, ip_version(&grh->dgid),
			advise(table, &grh->dgid).text);
	if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
		return 0;
	if (port_is_down(use->context))
		return qprnic_refuse(error, QPRNIC_REASON_LINK_DOWN, use->verb,
				     "port 1 is down, so the dgid %s cannot be resolved",
				     qprnic_gid_text(&grh->dgid).text);
	return qprnic_refuse(
		error, QPRNIC_REASON_UNREACHABLE, use->verb,
		"the kernel found no %s for the dgid %s from sgid_index %u, which is %s",
		error == ETIMEDOUT ? "neighbour" : "route", qprnic_gid_text(&grh->dgid).text,
		grh->sgid_index, qprnic_gid_text(sgid).text);
}

static int explain_grh(int error, const struct address_use *use)
{
	const struct ibv_global_route *grh = &use->attr->grh;
	bool roce = is_roce(use->context);
	const union ibv_gid *sgid;
	struct gid_table table;

	table.count = ibv_query_gid_table(use->context, table.entries, QPRNIC_MAX_GIDS, 0);
	/* A failed card has lost its GIDs and its link, so the address is not at fault. */
	if (qprnic_card_has_failed(use->context))
		return qprnic_refuse_dead(error, use->verb);
	if (table.count < 0)
		return 0;
	sgid = gid_at(&table, grh->sgid_index);
	if (!sgid)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_GID_INDEX, use->verb,
				     "there is no GID at %sgrh.sgid_index %u; %s", use->prefix,
				     grh->sgid_index,
				     roce ? advise(&table, &grh->dgid).text : "iWARP has only 0");
	if (!roce || !use->is_resolved || qprnic_is_multicast(&grh->dgid))
		return 0;
	return explain_resolution(error, use, &table, sgid);
}

int qprnic_explain_address(int error, const struct address_use *use)
{
	int saved_errno = errno;

	/* Finding the reason takes system calls, so skip it unless it will be shown. */
	if (!qprnic_explains())
		return 0;
	if (use->attr->port_num != 1)
		return qprnic_refuse_port(error, use->verb, use->prefix, use->attr->port_num);
	if (use->attr->is_global)
		error = explain_grh(error, use);
	else if (is_roce(use->context))
		qprnic_refuse(error, QPRNIC_REASON_NO_GRH, use->verb,
			      "%sis_global is 0, and RoCE has no LIDs to address by", use->prefix);
	else
		error = 0;
	errno = saved_errno;
	return error;
}
