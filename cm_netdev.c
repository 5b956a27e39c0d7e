// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Follows the interface's addresses and its network namespace. The adapter needs the addresses
 * to tell a request for one of its listeners from one that the host only routes.
 */
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>

#include "cm.h"

#define RETRY_DELAY		HZ

/* rdma_cm uses an iWARP device only for its own interface, and for VLANs on top of that. */
static bool is_ours(const struct qprnic_cm *cm, const struct net_device *netdev)
{
	return (rdma_vlan_dev_real_dev(netdev) ?: netdev) == cm->netdev;
}

static void add_address(struct qprnic_cm *cm, const struct in6_addr *address)
{
	struct in6_addr *addresses = cm->addresses.cpu;

	if (cm->address_count < QPRNIC_MAX_ADDRESSES)
		addresses[cm->address_count++] = *address;
	else
		netdev_warn_once(cm->netdev, "iWARP listens on only its first %d addresses\n",
				 QPRNIC_MAX_ADDRESSES);
}

static void add_addresses_of(struct qprnic_cm *cm, const struct net_device *netdev)
{
	const struct in_device *v4 = __in_dev_get_rcu(netdev);
	const struct inet6_dev *v6 = IS_ENABLED(CONFIG_IPV6) ? __in6_dev_get(netdev) : NULL;
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	struct in6_addr mapped;

	if (v4) {
		in_dev_for_each_ifa_rcu(ifa, v4) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &mapped);
			add_address(cm, &mapped);
		}
	}
	if (v6) {
		/* The notifier for a deleted address may run before it leaves the list. */
		list_for_each_entry_rcu(ifa6, &v6->addr_list, if_list)
			if (READ_ONCE(ifa6->state) != INET6_IFADDR_STATE_DEAD)
				add_address(cm, &ifa6->addr);
	}
}

static void collect_addresses(struct qprnic_cm *cm)
{
	struct net_device *netdev;

	guard(rcu)();

	cm->address_count = 0;
	for_each_netdev_rcu(dev_net(cm->netdev), netdev)
		if (is_ours(cm, netdev))
			add_addresses_of(cm, netdev);
}

/* Sends the interface's addresses to the adapter, if they have changed. */
int qprnic_send_addresses(struct qprnic_cm *cm)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_SET_ADDRESSES, 0);
	int err;

	lockdep_assert_held(&cm->lock);

	if (!atomic_xchg(&cm->addresses_changed, false))
		return 0;
	collect_addresses(cm);
	cmd.set_addresses.addr = cpu_to_le64(cm->addresses.bus);
	cmd.set_addresses.count = cpu_to_le32(cm->address_count);
	err = qplib_cmd(cm->hw, &cmd);
	if (err) {
		atomic_set(&cm->addresses_changed, true);
		schedule_delayed_work(&cm->address_work, RETRY_DELAY);
	}
	return err;
}

static void address_work(struct work_struct *work)
{
	struct qprnic_cm *cm = container_of(work, struct qprnic_cm, address_work.work);

	guard(mutex)(&cm->lock);

	if (!xa_empty(&cm->listeners.objects))
		qprnic_send_addresses(cm);
}

static int address_changed(struct qprnic_cm *cm, const struct net_device *netdev)
{
	if (is_ours(cm, netdev)) {
		/* Pairs with qprnic_send_addresses(), which must see the changed list. */
		atomic_set_release(&cm->addresses_changed, true);
		schedule_delayed_work(&cm->address_work, 0);
	}
	return NOTIFY_DONE;
}

static int v4_event(struct notifier_block *block, unsigned long event, void *ifa)
{
	return address_changed(container_of(block, struct qprnic_cm, v4_notifier),
			       ((struct in_ifaddr *)ifa)->ifa_dev->dev);
}

static int v6_event(struct notifier_block *block, unsigned long event, void *ifa)
{
	return address_changed(container_of(block, struct qprnic_cm, v6_notifier),
			       ((struct inet6_ifaddr *)ifa)->idev->dev);
}

/* An interface that changes its namespace is unregistered, and then registered again. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct qprnic_cm *cm = container_of(block, struct qprnic_cm, netdev_notifier);

	if (netdev_notifier_info_to_dev(info) != cm->netdev)
		return NOTIFY_DONE;
	if (event == NETDEV_UNREGISTER)
		qprnic_cm_leave_net(cm);
	else if (event == NETDEV_REGISTER)
		qprnic_cm_enter_net(cm, dev_net(cm->netdev));
	return NOTIFY_DONE;
}

int qprnic_cm_follow_netdev(struct qprnic_cm *cm, struct net_device *netdev)
{
	int err;

	if (qplib_is_roce(cm->hw))
		return 0;
	err = qplib_buffer_alloc(cm->hw->dev, &cm->addresses,
				 QPRNIC_MAX_ADDRESSES * sizeof(struct in6_addr));
	if (err)
		return err;
	cm->netdev = netdev;
	cm->address_count = 0;
	atomic_set(&cm->addresses_changed, true);
	INIT_DELAYED_WORK(&cm->address_work, address_work);
	cm->netdev_notifier.notifier_call = netdev_event;
	cm->v4_notifier.notifier_call = v4_event;
	cm->v6_notifier.notifier_call = v6_event;
	err = register_netdevice_notifier(&cm->netdev_notifier);
	if (err) {
		qplib_buffer_free(cm->hw->dev, &cm->addresses);
		return err;
	}
	/* These fail only for a block that is registered already. */
	register_inetaddr_notifier(&cm->v4_notifier);
	register_inet6addr_notifier(&cm->v6_notifier);
	return 0;
}

void qprnic_cm_unfollow_netdev(struct qprnic_cm *cm)
{
	if (qplib_is_roce(cm->hw))
		return;
	unregister_inet6addr_notifier(&cm->v6_notifier);
	unregister_inetaddr_notifier(&cm->v4_notifier);
	unregister_netdevice_notifier(&cm->netdev_notifier);
	cancel_delayed_work_sync(&cm->address_work);
	qplib_buffer_free(cm->hw->dev, &cm->addresses);
}
