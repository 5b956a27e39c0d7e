// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The adapter's TCP shares its addresses with the kernel's, and so must share the ports. A socket
 * that is bound, but never listens or connects, holds each port that the adapter uses.
 */
#include <net/inet6_hashtables.h>
#include <net/inet_hashtables.h>
#include <net/ip.h>

#include "cm.h"
#include "compat.h"

/* The state of the kernel's TCP socket that would receive a segment from @remote to @local. */
static int tcp_sock_state(const struct qprnic_cm *cm, const struct qprnic_endpoint *local,
			  const struct qprnic_endpoint *remote)
{
	struct in6_addr to = qprnic_endpoint_address(local), from = qprnic_endpoint_address(remote);
	int index = cm->netdev->ifindex;
	struct sock *sk = NULL;
	int state;

	guard(rcu)();

	if (ipv6_addr_v4mapped(&to))
		sk = qprnic_tcp_lookup(inet_lookup, cm->net, NULL, 0, from.s6_addr32[3],
				       remote->port, to.s6_addr32[3], local->port, index);
	else if (IS_ENABLED(CONFIG_IPV6))
		sk = qprnic_tcp_lookup(inet6_lookup, cm->net, NULL, 0, &from, remote->port, &to,
				       local->port, index);
	if (!sk)
		return TCP_CLOSE;
	state = READ_ONCE(sk->sk_state);
	sock_gen_put(sk);
	return state;
}

static bool kernel_listens(const struct qprnic_cm *cm, const struct qprnic_endpoint *local)
{
	static const struct qprnic_endpoint anyone;

	return tcp_sock_state(cm, local, &anyone) == TCP_LISTEN;
}

static bool masks_listener(const struct qprnic_cm *cm, struct qprnic_endpoint local, bool afonly)
{
	struct in6_addr address = qprnic_endpoint_address(&local);
	const struct in6_addr *own = cm->addresses.cpu;
	bool any_v6 = ipv6_addr_any(&address);
	bool any_v4 = any_v6 ? !afonly : ipv6_addr_v4mapped(&address) && !address.s6_addr32[3];
	u32 i;

	if (kernel_listens(cm, &local))
		return true;
	for (i = 0; i < cm->address_count; i++) {
		memcpy(local.addr, &own[i], sizeof(local.addr));
		if ((ipv6_addr_v4mapped(&own[i]) ? any_v4 : any_v6) && kernel_listens(cm, &local))
			return true;
	}
	return false;
}

static bool masks_connection(const struct qprnic_cm *cm, const struct qprnic_endpoint *local,
			     const struct qprnic_endpoint *remote)
{
	return !(BIT(tcp_sock_state(cm, local, remote)) &
		 (TCPF_CLOSE | TCPF_LISTEN | TCPF_TIME_WAIT));
}

static bool is_ephemeral(const struct net *net, __be16 port)
{
	int low, high;

	inet_get_local_port_range(net, &low, &high);
	return ntohs(port) >= low && ntohs(port) <= high;
}

/* Binds with the lowest sk_reuse that works, so that a later bind() fails wherever it can. */
static int bind_port(struct socket *socket, struct sockaddr_storage *address, int min, int max)
{
	int err = -EADDRINUSE;
	int reuse;

	for (reuse = min; reuse <= max && err == -EADDRINUSE; reuse++) {
		socket->sk->sk_reuse = reuse;
		err = kernel_bind(socket, (void *)address, sizeof(*address));
	}
	socket->sk->sk_reuse = min;
	return err;
}

static bool held_by_iwpmd(const struct iw_cm_id *cm_id, const struct qprnic_endpoint *local)
{
	struct qprnic_endpoint asked;

	return cm_id->mapped && !qprnic_to_endpoint(&cm_id->local_addr, &asked) &&
	       asked.port != local->port;
}

/* @remote is NULL for a listener. No socket is needed, or returned, if iwpmd holds the port. */
int qprnic_hold_port(struct qprnic_cm *cm, const struct iw_cm_id *cm_id,
		     const struct qprnic_endpoint *remote, struct socket **held)
{
	struct sockaddr_storage address;
	struct qprnic_endpoint local;
	struct socket *socket;
	int err;

	lockdep_assert_held(&cm->lock);

	err = qprnic_to_endpoint(&cm_id->m_local_addr, &local);
	if (err || held_by_iwpmd(cm_id, &local))
		return err;
	if (!cm->net)
		return -ENODEV;
	qprnic_from_endpoint(&local, cm->netdev, &address);
	err = sock_create_kern(cm->net, address.ss_family, SOCK_STREAM, IPPROTO_TCP, &socket);
	if (err)
		return err;
	/* rdma_cm repeats a wildcard listener on every device, and those must not conflict. */
	socket->sk->sk_bound_dev_if = cm->netdev->ifindex;
	socket->sk->sk_ipv6only = address.ss_family == AF_INET6 && cm_id->afonly;
	inet_set_bit(FREEBIND, socket->sk);
	/*
	 * rdma_cm picks an ephemeral port without asking TCP. So that this never fails by chance,
	 * such a port is refused only if the adapter would steal a TCP socket's segments.
	 */
	err = bind_port(socket, &address, remote ? SK_CAN_REUSE : SK_NO_REUSE,
			is_ephemeral(cm->net, local.port) ? SK_FORCE_REUSE : SK_CAN_REUSE);
	if (!err && (remote ? masks_connection(cm, &local, remote) :
			      masks_listener(cm, local, cm_id->afonly)))
		err = -EADDRINUSE;
	if (err)
		sock_release(socket);
	else
		*held = socket;
	return err;
}

void qprnic_release_port(struct socket **held)
{
	if (*held)
		sock_release(*held);
	*held = NULL;
}
