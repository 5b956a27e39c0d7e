// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The adapter's Ethernet interface. */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <linux/string_choices.h>
#include <linux/unaligned.h>
#include <net/netdev_queues.h>

#include "compat.h"
#include "netdev_rings.h"

#define TX_OFFLOADS	(NETIF_F_SG | NETIF_F_IP_CSUM | NETIF_F_IPV6_CSUM | \
			 NETIF_F_TSO | NETIF_F_TSO6)
#define RX_OFFLOADS	(NETIF_F_RXCSUM | NETIF_F_GRO_HW)
/* A peer's link can be so slow that one TSO frame takes 6 s, and no register shows that. */
#define TX_TIMEOUT	(30 * HZ)

struct qprnic_dev *qprnic_netdev_owner(const struct net_device *netdev)
{
	return ((struct qprnic_eth *)netdev_priv(netdev))->dev;
}

void qprnic_netdev_interrupt(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);

	napi_schedule(&eth->napi);
}

void qprnic_netdev_watch(struct qprnic_dev *dev)
{
	qprnic_eth_excuse_wait(netdev_priv(dev->netdev));
	qprnic_netdev_interrupt(dev);
}

static void log_link(const struct qprnic_dev *dev, bool link)
{
	if (link)
		netdev_info(dev->netdev, "Link up, %u Mb/s, pause rx %s tx %s\n",
			    qprnic_link_mbps(dev), str_on_off(dev->link_pause & QPRNIC_PAUSE_RX),
			    str_on_off(dev->link_pause & QPRNIC_PAUSE_TX));
	else
		netdev_info(dev->netdev, "Link down\n");
}

/* Returns whether a setting has changed. */
static bool read_link_settings(struct qprnic_dev *dev)
{
	u32 speed = qplib_read(&dev->hw, QPRNIC_REG_LINK_SPEED);
	u32 pause = qplib_read(&dev->hw, QPRNIC_REG_LINK_PAUSE);
	bool changed = speed != dev->link_speed || pause != dev->link_pause;

	WRITE_ONCE(dev->link_speed, speed);
	WRITE_ONCE(dev->link_pause, pause);
	return changed;
}

static void set_carrier(struct qprnic_dev *dev, bool link)
{
	if (link)
		netif_carrier_on(dev->netdev);
	else
		netif_carrier_off(dev->netdev);
	if (QPRNIC_SENDS_PORT_EVENTS)
		qprnic_dispatch_event(dev, link ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
				      QPRNIC_PORT);
}

void qprnic_netdev_update_link(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);
	bool link, changed;
	u64 downs;

	guard(mutex)(&eth->link_lock);

	/* Read before the status, so that a link which is up has come back from all of these. */
	downs = qprnic_port_counter(&dev->counters, QPRNIC_SLOT(link_down_events_phy));
	changed = !qplib_stopped(&dev->hw) && read_link_settings(dev);
	link = READ_ONCE(eth->up) && !qplib_stopped(&dev->hw) &&
	       (qplib_read(&dev->hw, QPRNIC_REG_STATUS) & QPRNIC_STATUS_LINK_UP);
	if (link != netif_carrier_ok(dev->netdev)) {
		log_link(dev, link);
		set_carrier(dev, link);
	} else if (link && downs != eth->link_downs) {
		/* The outage was over before its event was handled. */
		log_link(dev, false);
		log_link(dev, true);
	} else if (link && changed) {
		log_link(dev, true);
	}
	eth->link_downs = downs;
}

/*
 * Writes only a change, since any user can call this without end by joining and leaving a multicast
 * group. After a reset the port goes down and up, which is a change.
 */
static void qprnic_set_rx_mode(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);
	u32 control;

	spin_lock_bh(&eth->port_lock);
	control = (eth->up ? QPRNIC_PORT_UP : 0) | (eth->rx_offload ? QPRNIC_PORT_RX_OFFLOAD : 0) |
		  (netdev->flags & IFF_PROMISC ? QPRNIC_PORT_PROMISCUOUS : 0);
	if (control != eth->port_control)
		qplib_write(&eth->dev->hw, QPRNIC_REG_PORT_CONTROL, control);
	eth->port_control = control;
	spin_unlock_bh(&eth->port_lock);
}

static void set_port(struct qprnic_eth *eth, bool up)
{
	scoped_guard(spinlock_bh, &eth->port_lock)
		WRITE_ONCE(eth->up, up);
	qprnic_set_rx_mode(eth->dev->netdev);
	qprnic_netdev_update_link(eth->dev);
}

static void write_address_and_mtu(struct qprnic_dev *dev)
{
	const u8 *address = dev->netdev->dev_addr;

	qplib_write(&dev->hw, QPRNIC_REG_PORT_MAC_LO, get_unaligned_le32(address));
	qplib_write(&dev->hw, QPRNIC_REG_PORT_MAC_HI, get_unaligned_le16(address + 4));
	qplib_write(&dev->hw, QPRNIC_REG_PORT_MTU, dev->netdev->mtu);
	/* Writes are posted, and a command could overtake them. */
	qplib_read(&dev->hw, QPRNIC_REG_PORT_MTU);
}

static int qprnic_open(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);
	int err;

	write_address_and_mtu(eth->dev);
	err = qprnic_eth_start_rings(eth);
	if (!err)
		set_port(eth, true);
	return err;
}

static int qprnic_stop(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);

	set_port(eth, false);
	qprnic_eth_stop_rings(eth);
	return 0;
}

/* Restarts only the Ethernet rings, so that RDMA's connections go on. */
static void timeout_work(struct work_struct *work)
{
	struct qprnic_eth *eth = container_of(work, struct qprnic_eth, timeout_work);
	int err = 0;

	rtnl_lock();
	if (eth->rings_started) {
		qprnic_eth_stop_rings(eth);
		err = qprnic_eth_start_rings(eth);
	}
	if (err)
		qplib_fail(&eth->dev->hw, "Ethernet does not start after a transmit timeout: %pe",
			   ERR_PTR(err));
	rtnl_unlock();
}

static void qprnic_tx_timeout(struct net_device *netdev, unsigned int queue)
{
	struct qprnic_eth *eth = netdev_priv(netdev);

	atomic64_inc(&eth->dev->counters.driver.eth_tx_timeouts);
	netdev_err(netdev, "restarting the rings: TX has posted %u, sent %u and freed %u\n",
		   READ_ONCE(eth->tx.ring.index), qprnic_ring_adapter_index(&eth->tx.ring),
		   READ_ONCE(eth->tx.done));
	queue_work(eth->dev->recovery_wq, &eth->timeout_work);
}

static int qprnic_change_mtu(struct net_device *netdev, int mtu)
{
	WRITE_ONCE(netdev->mtu, mtu);
	if (netif_running(netdev))
		write_address_and_mtu(qprnic_netdev_owner(netdev));
	return 0;
}

static netdev_features_t qprnic_fix_features(struct net_device *netdev, netdev_features_t features)
{
	/* One bit in the adapter controls both receive offloads. */
	return (features & RX_OFFLOADS) == RX_OFFLOADS ? features : features & ~RX_OFFLOADS;
}

static int qprnic_set_features(struct net_device *netdev, netdev_features_t features)
{
	struct qprnic_eth *eth = netdev_priv(netdev);

	scoped_guard(spinlock_bh, &eth->port_lock)
		eth->rx_offload = features & RX_OFFLOADS;
	if (netif_device_present(netdev))
		qprnic_set_rx_mode(netdev);
	return 0;
}

static void qprnic_get_stats64(struct net_device *netdev, struct rtnl_link_stats64 *stats)
{
	const struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->rx_packets = atomic64_read(&counters->driver.eth_rx_packets);
	stats->rx_bytes = atomic64_read(&counters->driver.eth_rx_bytes);
	stats->rx_missed_errors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_dropped));
	stats->rx_length_errors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_too_long));
	stats->rx_errors = stats->rx_length_errors + atomic64_read(&counters->driver.eth_rx_errors);
	stats->tx_errors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_tx_errors));
	stats->tx_packets = atomic64_read(&counters->driver.eth_tx_packets);
	stats->tx_bytes = atomic64_read(&counters->driver.eth_tx_bytes);
	stats->tx_dropped = atomic64_read(&counters->driver.eth_tx_dropped);
}

static void get_queue_stats_rx(struct net_device *netdev, int queue,
			       struct netdev_queue_stats_rx *stats)
{
	const struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->packets = atomic64_read(&counters->driver.eth_rx_packets);
	stats->bytes = atomic64_read(&counters->driver.eth_rx_bytes);
	stats->alloc_fail = atomic64_read(&counters->driver.eth_rx_alloc_failures);
	stats->hw_drop_overruns = qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_dropped));
	stats->hw_drops = stats->hw_drop_overruns +
			  qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_too_long));
}

static void get_queue_stats_tx(struct net_device *netdev, int queue,
			       struct netdev_queue_stats_tx *stats)
{
	const struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->packets = atomic64_read(&counters->driver.eth_tx_packets);
	stats->bytes = atomic64_read(&counters->driver.eth_tx_bytes);
	stats->hw_drop_errors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_tx_errors));
	stats->hw_drops = stats->hw_drop_errors;
	stats->stop = atomic64_read(&counters->driver.tx0_stopped);
	stats->wake = atomic64_read(&counters->driver.tx0_wake);
}

/* The two queues keep their counts for the life of the interface, so there is nothing to add. */
static void get_base_stats(struct net_device *netdev, struct netdev_queue_stats_rx *rx,
			   struct netdev_queue_stats_tx *tx)
{
	rx->packets = 0;
	rx->bytes = 0;
	rx->alloc_fail = 0;
	rx->hw_drop_overruns = 0;
	rx->hw_drops = 0;
	tx->packets = 0;
	tx->bytes = 0;
	tx->hw_drop_errors = 0;
	tx->hw_drops = 0;
	tx->stop = 0;
	tx->wake = 0;
}

static const struct netdev_stat_ops qprnic_stat_ops = {
	.get_queue_stats_rx = get_queue_stats_rx,
	.get_queue_stats_tx = get_queue_stats_tx,
	.get_base_stats = get_base_stats,
};

static const struct net_device_ops qprnic_netdev_ops = {
	.ndo_open = qprnic_open,
	.ndo_stop = qprnic_stop,
	.ndo_start_xmit = qprnic_start_xmit,
	.ndo_tx_timeout = qprnic_tx_timeout,
	.ndo_features_check = qprnic_features_check,
	.ndo_fix_features = qprnic_fix_features,
	.ndo_set_features = qprnic_set_features,
	.ndo_set_rx_mode = qprnic_set_rx_mode,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_validate_addr = eth_validate_addr,
	.ndo_change_mtu = qprnic_change_mtu,
	.ndo_get_stats64 = qprnic_get_stats64,
};

int qprnic_netdev_attach(struct qprnic_dev *dev)
{
	int err = 0;

	/* The RDMA port shows the link's rate even while the interface is down. */
	qprnic_netdev_update_link(dev);
	rtnl_lock();
	if (netif_running(dev->netdev))
		err = qprnic_open(dev->netdev);
	if (!err)
		netif_device_attach(dev->netdev);
	rtnl_unlock();
	return err;
}

void qprnic_netdev_detach(struct qprnic_dev *dev)
{
	rtnl_lock();
	netif_device_detach(dev->netdev);
	qprnic_stop(dev->netdev);
	rtnl_unlock();
}

static void describe_netdev(struct qprnic_dev *dev)
{
	struct net_device *netdev = dev->netdev;
	u8 address[ETH_ALEN];

	put_unaligned_le32(qplib_read(&dev->hw, QPRNIC_REG_FACTORY_MAC_LO), address);
	put_unaligned_le16(qplib_read(&dev->hw, QPRNIC_REG_FACTORY_MAC_HI), address + 4);
	eth_hw_addr_set(netdev, address);
	SET_NETDEV_DEV(netdev, dev->hw.dev);
	netdev->netdev_ops = &qprnic_netdev_ops;
	netdev->ethtool_ops = &qprnic_ethtool_ops;
	netdev->stat_ops = &qprnic_stat_ops;
	netdev->watchdog_timeo = TX_TIMEOUT;
	netdev->hw_features = TX_OFFLOADS | RX_OFFLOADS;
	netdev->vlan_features = TX_OFFLOADS | NETIF_F_RXCSUM;
	netdev->features = netdev->hw_features | NETIF_F_HIGHDMA;
	netif_set_tso_max_size(netdev, U16_MAX - VLAN_ETH_HLEN);
	netif_set_tso_max_segs(netdev, QPRNIC_MAX_SEGMENTS);
	netdev->min_mtu = QPRNIC_MIN_MTU;
	netdev->max_mtu = QPRNIC_MAX_MTU;
}

static void free_eth(struct qprnic_dev *dev)
{
	qprnic_eth_free_rings(netdev_priv(dev->netdev));
	free_netdev(dev->netdev);
}

/* The interface cannot be opened until qprnic_netdev_attach(). */
int qprnic_netdev_register(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth;
	int err;

	dev->netdev = alloc_etherdev(sizeof(*eth));
	if (!dev->netdev)
		return -ENOMEM;
	eth = netdev_priv(dev->netdev);
	eth->dev = dev;
	mutex_init(&eth->link_lock);
	spin_lock_init(&eth->port_lock);
	INIT_WORK(&eth->timeout_work, timeout_work);
	describe_netdev(dev);
	/* The core calls ndo_set_features only for a change, and never for the defaults. */
	eth->rx_offload = dev->netdev->features & RX_OFFLOADS;
	netif_carrier_off(dev->netdev);

	rtnl_lock();
	err = qprnic_eth_alloc_rings(eth) ?: register_netdevice(dev->netdev);
	if (!err)
		netif_device_detach(dev->netdev);
	rtnl_unlock();
	if (err)
		free_eth(dev);
	return err;
}

void qprnic_netdev_unregister(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);

	unregister_netdev(dev->netdev);
	cancel_work_sync(&eth->timeout_work);
	free_eth(dev);
}
