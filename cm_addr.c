// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Converts between socket addresses and the adapter's endpoints, and finds a peer's next hop. */
#include <linux/delay.h>
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <net/ip6_route.h>
#include <net/neighbour.h>
#include <net/route.h>
#include <rdma/ib_addr.h>

#include "cm.h"

#define NEIGHBOUR_POLL_MS	10
#define NEIGHBOUR_TIMEOUT	(2 * HZ)

struct in6_addr qprnic_endpoint_address(const struct qprnic_endpoint *endpoint)
{
	struct in6_addr address;

	memcpy(&address, endpoint->addr, sizeof(address));
	return address;
}

/* An endpoint's address has the form of a GID. Both IP versions keep the port in sin_port. */
int qprnic_to_endpoint(const struct sockaddr_storage *address, struct qprnic_endpoint *endpoint)
{
	union ib_gid gid;

	if (rdma_ip2gid((struct sockaddr *)address, &gid))
		return -EAFNOSUPPORT;
	memcpy(endpoint->addr, &gid, sizeof(gid));
	endpoint->port = ((const struct sockaddr_in *)address)->sin_port;
	return 0;
}

void qprnic_from_endpoint(const struct qprnic_endpoint *endpoint, const struct net_device *netdev,
			  struct sockaddr_storage *address)
{
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
	union ib_gid gid;

	memcpy(&gid, endpoint->addr, sizeof(gid));
	rdma_gid2ip((struct sockaddr *)address, &gid);
	((struct sockaddr_in *)address)->sin_port = endpoint->port;
	if (address->ss_family == AF_INET6)
		v6->sin6_scope_id = ipv6_iface_scope_id(&v6->sin6_addr, netdev->ifindex);
}

static struct dst_entry *route_v4(struct net_device *netdev, __be32 local, __be32 remote)
{
	struct flowi4 flow = { .saddr = local, .daddr = remote };
	struct rtable *route = ip_route_output_key(dev_net(netdev), &flow);

	return IS_ERR(route) ? ERR_CAST(route) : &route->dst;
}

static struct dst_entry *route_v6(struct net_device *netdev, const struct in6_addr *local,
				  const struct in6_addr *remote)
{
	struct flowi6 flow = {
		.saddr = *local,
		.daddr = *remote,
		.flowi6_oif = ipv6_iface_scope_id(remote, netdev->ifindex),
	};
	struct dst_entry *route;
	int err;

	if (!IS_ENABLED(CONFIG_IPV6))
		return ERR_PTR(-EAFNOSUPPORT);
	route = ip6_route_output(dev_net(netdev), NULL, &flow);
	err = route->error;
	if (!err)
		return route;
	dst_release(route);
	return ERR_PTR(err);
}

/* rdma_cm has just resolved this neighbour, so there is seldom anything to wait for. */
static int resolve(struct dst_entry *route, const void *remote, u8 *next_hop)
{
	unsigned long deadline = jiffies + NEIGHBOUR_TIMEOUT;
	struct neighbour *neighbour;
	char address[MAX_ADDR_LEN];
	bool valid;

	/* The route may lead into a tunnel, whose neighbours are valid but have no MAC address. */
	if (route->dev->addr_len != ETH_ALEN)
		return -EHOSTUNREACH;
	neighbour = dst_neigh_lookup(route, remote);
	if (!neighbour)
		return -EHOSTUNREACH;
	while (!(valid = READ_ONCE(neighbour->nud_state) & NUD_VALID) &&
	       time_before(jiffies, deadline)) {
		neigh_event_send(neighbour, NULL);
		msleep(NEIGHBOUR_POLL_MS);
	}
	neigh_ha_snapshot(address, neighbour, route->dev);
	memcpy(next_hop, address, ETH_ALEN);
	neigh_release(neighbour);
	return valid ? 0 : -EHOSTUNREACH;
}

int qprnic_find_next_hop(struct net_device *netdev, struct qprnic_cmd_connect *connect)
{
	struct in6_addr remote = qprnic_endpoint_address(&connect->remote);
	struct in6_addr local = qprnic_endpoint_address(&connect->local);
	bool v4 = ipv6_addr_v4mapped(&remote);
	struct dst_entry *route;
	bool is_local;
	int err = 0;

	route = v4 ? route_v4(netdev, local.s6_addr32[3], remote.s6_addr32[3]) :
		     route_v6(netdev, &local, &remote);
	if (IS_ERR(route))
		return PTR_ERR(route);
	is_local = v4 ? dst_rtable(route)->rt_flags & RTCF_LOCAL :
			dst_rt6_info(route)->rt6i_flags & RTF_LOCAL;
	if (is_vlan_dev(route->dev))
		connect->vlan = cpu_to_le16(vlan_dev_vlan_id(route->dev));
	if (is_local)
		memcpy(connect->next_hop, netdev->dev_addr, ETH_ALEN);
	else
		err = resolve(route, v4 ? (void *)&remote.s6_addr32[3] : &remote,
			      connect->next_hop);
	dst_release(route);
	return err;
}
