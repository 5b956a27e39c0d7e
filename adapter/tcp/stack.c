// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tcp/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/util.h"
#include "qprnic_hw.h"

#define TUN_DEVICE "/dev/net/tun"
#define INTERFACE "offload"

enum {
	/* A tun device drops what does not fit, and every connection's window lands in this one. */
	QUEUE_PACKETS = INT16_MAX,
	/* TCP's timers run on while qprnicd is stopped, and a connection must outlive a minute. */
	SILENCE_SECONDS = 120,
	PROBE_SECONDS = 5,
};

struct number_attribute {
	struct rtattr header;
	uint32_t value;
};

static struct number_attribute attribute(uint16_t type, uint32_t value)
{
	return (struct number_attribute){ { sizeof(struct number_attribute), type }, value };
}

/* Runs one rtnetlink request. Linux has queued the answer by the time that send() returns. */
static bool netlink_request(struct nlmsghdr *request, uint16_t type, size_t length)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr verdict;
	} answer;
	int error;

	if (fd < 0)
		return false;
	request->nlmsg_len = length;
	request->nlmsg_type = type;
	request->nlmsg_flags |= NLM_F_REQUEST | NLM_F_ACK;
	if (send(fd, request, length, 0) < 0 || recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		error = errno;
	else
		error = -answer.verdict.error;
	close(fd);
	errno = error;
	return !error;
}

/* With an IPv6 address the interface would solicit routers, and wake us for ever. */
static void disable_ipv6_addresses(int index)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
		struct rtattr families;
		struct rtattr ipv6;
		struct number_attribute mode;
	} request = {
		.link.ifi_index = index,
		.families = { RTA_LENGTH(RTA_LENGTH(sizeof(request.mode))), IFLA_AF_SPEC },
		.ipv6 = { RTA_LENGTH(sizeof(request.mode)), AF_INET6 },
		.mode = attribute(IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE),
	};

	/* This fails only on a kernel without IPv6, where no address would be made anyway. */
	netlink_request(&request.header, RTM_SETLINK, sizeof(request));
}

static bool bring_interface_up(int index)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
		struct number_attribute mtu, queue;
	} up = {
		.link = { .ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP },
		.mtu = attribute(IFLA_MTU, QPRNIC_MAX_MTU),
		.queue = attribute(IFLA_TXQLEN, QUEUE_PACKETS),
	};
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg address;
		struct number_attribute local;
	} add = {
		.address = { AF_INET, STACK_PREFIX_LENGTH, .ifa_index = index },
		.local = attribute(IFA_LOCAL, htonl(STACK_ADDRESS)),
	};

	disable_ipv6_addresses(index);
	return netlink_request(&up.header, RTM_SETLINK, sizeof(up)) &&
	       netlink_request(&add.header, RTM_NEWADDR, sizeof(add));
}

/* Enables ECN on the route to the aliases, because the sysctl may not be writable. */
static bool enable_ecn(int index)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct number_attribute destination, interface;
		struct rtattr metrics;
		struct number_attribute features;
	} request = {
		.header.nlmsg_flags = NLM_F_CREATE,
		.route = { .rtm_family = AF_INET,
			   .rtm_dst_len = ALIAS_PREFIX_LENGTH,
			   .rtm_table = RT_TABLE_MAIN,
			   .rtm_protocol = RTPROT_STATIC,
			   .rtm_scope = RT_SCOPE_LINK,
			   .rtm_type = RTN_UNICAST },
		.destination = attribute(RTA_DST, htonl(FIRST_ALIAS)),
		.interface = attribute(RTA_OIF, index),
		.metrics = { RTA_LENGTH(sizeof(request.features)), RTA_METRICS },
		.features = attribute(RTAX_FEATURES, RTAX_FEATURE_ECN),
	};

	return netlink_request(&request.header, RTM_NEWROUTE, sizeof(request));
}

static int close_keeping_errno(int fd)
{
	int error = errno;

	close(fd);
	errno = error;
	return -1;
}

/* Accepted sockets inherit the options. */
static int new_socket(void)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ SOL_TCP, TCP_NODELAY, 1 },
		{ SOL_TCP, TCP_KEEPIDLE, SILENCE_SECONDS / 2 },
		{ SOL_TCP, TCP_KEEPINTVL, PROBE_SECONDS },
		{ SOL_TCP, TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000 },
	};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	for (size_t i = 0; fd >= 0 && i < ARRAY_SIZE(options); i++)
		if (setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof(int)))
			return close_keeping_errno(fd);
	/* Every Linux has Reno and allows it, so connections behave alike on all hosts. */
	if (fd >= 0 && setsockopt(fd, SOL_TCP, TCP_CONGESTION, "reno", strlen("reno")))
		return close_keeping_errno(fd);
	return fd;
}

static struct sockaddr_in socket_address(uint32_t address, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(address) }, {} };
}

static bool fail(struct stack *stack, const char *step, const char *advice)
{
	snprintf(stack->failure, sizeof(stack->failure), "cannot %s: %s%s", step, strerror(errno),
		 advice);
	return false;
}

bool stack_create(struct stack *stack)
{
	struct ifreq request = { .ifr_name = INTERFACE,
				 .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };
	struct sockaddr_in address = socket_address(STACK_ADDRESS, STACK_PORT);

	if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		return fail(stack, "create a network namespace",
			    "; allow unprivileged user namespaces, or run qprnicd as root");
	stack->device = open(TUN_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (stack->device < 0)
		return fail(stack, "open " TUN_DEVICE,
			    "; this user must be able to read and write it");
	if (ioctl(stack->device, TUNSETIFF, &request) ||
	    ioctl(stack->device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) ||
	    !bring_interface_up(if_nametoindex(INTERFACE)) ||
	    !enable_ecn(if_nametoindex(INTERFACE)))
		return fail(stack, "set up a tun device", "");
	stack->listener = new_socket();
	if (stack->listener < 0 || bind(stack->listener, &address, sizeof(address)) ||
	    listen(stack->listener, SOMAXCONN))
		return fail(stack, "listen in its own network namespace", "");
	return true;
}

int stack_connect(uint32_t alias, in_port_t *port)
{
	struct sockaddr_in address = socket_address(alias, ALIAS_PORT);
	socklen_t length = sizeof(address);
	int fd = new_socket();

	if (fd < 0)
		return -1;
	if ((connect(fd, &address, length) && errno != EINPROGRESS) ||
	    getsockname(fd, &address, &length))
		return close_keeping_errno(fd);
	*port = address.sin_port;
	return fd;
}

int stack_accept(const struct stack *stack, uint32_t *alias)
{
	struct sockaddr_in address = {};
	socklen_t length = sizeof(address);
	int fd = accept4(stack->listener, &address, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);

	*alias = ntohl(address.sin_addr.s_addr);
	return fd;
}
