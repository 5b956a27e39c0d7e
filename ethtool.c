// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/ethtool.h>

#include "netdev.h"

static void get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct qplib *hw = &qprnic_netdev_owner(netdev)->hw;

	strscpy(info->driver, KBUILD_MODNAME);
#ifdef QPRNIC_RELEASE
	strscpy(info->version, QPRNIC_RELEASE);
#endif
	strscpy(info->bus_info, pci_name(hw->pdev));
	strscpy(info->fw_version, QPLIB_FW_VERSION);
}

static int get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	bool link = netif_carrier_ok(netdev);

	settings->base.speed = link ? qprnic_link_mbps(qprnic_netdev_owner(netdev)) : SPEED_UNKNOWN;
	settings->base.duplex = link ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	settings->base.port = PORT_OTHER;
	return 0;
}

static void get_link_ext_stats(struct net_device *netdev, struct ethtool_link_ext_stats *stats)
{
	stats->link_down_events = qprnic_port_counter(&qprnic_netdev_owner(netdev)->counters,
						      QPRNIC_SLOT(link_down_events_phy));
}

static void get_pauseparam(struct net_device *netdev, struct ethtool_pauseparam *pause)
{
	u32 directions = READ_ONCE(qprnic_netdev_owner(netdev)->link_pause);

	pause->rx_pause = !!(directions & QPRNIC_PAUSE_RX);
	pause->tx_pause = !!(directions & QPRNIC_PAUSE_TX);
}

static void get_pause_stats(struct net_device *netdev, struct ethtool_pause_stats *stats)
{
	const struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->rx_pause_frames = qprnic_port_counter(counters, QPRNIC_SLOT(rx_pause_ctrl_phy));
	stats->tx_pause_frames = qprnic_port_counter(counters, QPRNIC_SLOT(tx_pause_ctrl_phy));
}

static void get_ringparam(struct net_device *netdev, struct ethtool_ringparam *rings,
			  struct kernel_ethtool_ringparam *kernel_rings,
			  struct netlink_ext_ack *extack)
{
	rings->rx_max_pending = QPRNIC_ETH_ENTRIES;
	rings->rx_pending = QPRNIC_ETH_ENTRIES;
	rings->tx_max_pending = QPRNIC_ETH_ENTRIES;
	rings->tx_pending = QPRNIC_ETH_ENTRIES;
}

/* Ethernet uses the control vector. Each NQ's vector counts as an "other" channel. */
static void get_channels(struct net_device *netdev, struct ethtool_channels *channels)
{
	channels->max_combined = 1;
	channels->combined_count = 1;
	channels->max_other = qprnic_netdev_owner(netdev)->hw.nq_count;
	channels->other_count = channels->max_other;
}

static int get_sset_count(struct net_device *netdev, int sset)
{
	const struct qprnic_dev *dev = qprnic_netdev_owner(netdev);

	if (sset != ETH_SS_STATS)
		return -EOPNOTSUPP;
	return dev->counters.views[QPRNIC_VIEW_ETHTOOL].count +
	       dev->hw.nq_count * QPRNIC_NQ_COUNTERS;
}

static void get_strings(struct net_device *netdev, u32 sset, u8 *data)
{
	const struct qprnic_dev *dev = qprnic_netdev_owner(netdev);
	const struct qprnic_view *view = &dev->counters.views[QPRNIC_VIEW_ETHTOOL];
	u32 nq, i;

	if (sset != ETH_SS_STATS)
		return;
	for (i = 0; i < view->count; i++)
		ethtool_puts(&data, view->desc[i].name);
	for (nq = 0; nq < dev->hw.nq_count; nq++)
		for (i = 0; i < QPRNIC_NQ_COUNTERS; i++)
			ethtool_sprintf(&data, "nq%u_%s", dev->hw.nqs[nq].number,
					qprnic_nq_counters[i].name);
}

static void get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *stats, u64 *data)
{
	struct qprnic_dev *dev = qprnic_netdev_owner(netdev);
	u32 nq, i;

	qprnic_counters_read(&dev->counters, QPRNIC_VIEW_ETHTOOL, QPRNIC_DEFAULT_COUNTER_SET, data);
	data += dev->counters.views[QPRNIC_VIEW_ETHTOOL].count;
	for (nq = 0; nq < dev->hw.nq_count; nq++)
		for (i = 0; i < QPRNIC_NQ_COUNTERS; i++)
			*data++ = qprnic_nq_counter_read(&dev->hw.nqs[nq], &qprnic_nq_counters[i]);
}

const struct ethtool_ops qprnic_ethtool_ops = {
	.get_drvinfo = get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = get_link_ksettings,
	.get_link_ext_stats = get_link_ext_stats,
	.get_pauseparam = get_pauseparam,
	.get_pause_stats = get_pause_stats,
	.get_ringparam = get_ringparam,
	.get_channels = get_channels,
	.get_ts_info = ethtool_op_get_ts_info,
	.get_sset_count = get_sset_count,
	.get_strings = get_strings,
	.get_ethtool_stats = get_ethtool_stats,
};
