// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/ethtool.h>

#include "netdev.h"

/* One quantity, such as received bytes, as Ethernet and RDMA each count it. */
struct traffic_counter {
	const char *direction;
	const char *unit;
	u16 eth_offset;	/* in struct qprnic_driver_counters */
	u16 rdma_slot;
};

#define TRAFFIC(direction, unit, eth, rdma) \
	{ direction, unit, offsetof(struct qprnic_driver_counters, eth), QPRNIC_SLOT(rdma) }

static const struct traffic_counter traffic_counters[] = {
	TRAFFIC("rx", "packets", eth_rx_packets, rx_pkts),
	TRAFFIC("rx", "bytes", eth_rx_bytes, rx_bytes),
	TRAFFIC("tx", "packets", eth_tx_packets, tx_pkts),
	TRAFFIC("tx", "bytes", eth_tx_bytes, tx_bytes),
};

/* Each quantity has a row for the queue, one for RDMA, and one for the total. */
#define TRAFFIC_ROWS	3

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

static void get_eth_mac_stats(struct net_device *netdev, struct ethtool_eth_mac_stats *stats)
{
	struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->FramesReceivedOK = atomic64_read(&counters->driver.eth_rx_packets) +
				  qprnic_counter_total(counters, QPRNIC_SLOT(rx_pkts));
	stats->OctetsReceivedOK = atomic64_read(&counters->driver.eth_rx_bytes) +
				  qprnic_counter_total(counters, QPRNIC_SLOT(rx_bytes));
	stats->FramesTransmittedOK = atomic64_read(&counters->driver.eth_tx_packets) +
				     qprnic_counter_total(counters, QPRNIC_SLOT(tx_pkts));
	stats->OctetsTransmittedOK = atomic64_read(&counters->driver.eth_tx_bytes) +
				     qprnic_counter_total(counters, QPRNIC_SLOT(tx_bytes));
	stats->FrameTooLongErrors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_too_long));
}

/* Pauses are the link's only control frames. */
static void get_eth_ctrl_stats(struct net_device *netdev, struct ethtool_eth_ctrl_stats *stats)
{
	struct ethtool_pause_stats pauses;

	get_pause_stats(netdev, &pauses);
	stats->MACControlFramesReceived = pauses.rx_pause_frames;
	stats->MACControlFramesTransmitted = pauses.tx_pause_frames;
}

static void get_rmon_stats(struct net_device *netdev, struct ethtool_rmon_stats *stats,
			   const struct ethtool_rmon_hist_range **ranges)
{
	stats->oversize_pkts = qprnic_port_counter(&qprnic_netdev_owner(netdev)->counters,
						   QPRNIC_SLOT(eth_rx_too_long));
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
	       ARRAY_SIZE(traffic_counters) * TRAFFIC_ROWS + dev->hw.nq_count * QPRNIC_NQ_COUNTERS;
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
	for (i = 0; i < ARRAY_SIZE(traffic_counters); i++) {
		const struct traffic_counter *counter = &traffic_counters[i];

		ethtool_sprintf(&data, "%s0_%s", counter->direction, counter->unit);
		ethtool_sprintf(&data, "rdma_%s_%s", counter->direction, counter->unit);
		ethtool_sprintf(&data, "total_%s_%s", counter->direction, counter->unit);
	}
	for (nq = 0; nq < dev->hw.nq_count; nq++)
		for (i = 0; i < QPRNIC_NQ_COUNTERS; i++)
			ethtool_sprintf(&data, "nq%u_%s", dev->hw.nqs[nq].number,
					qprnic_nq_counters[i].name);
}

static u64 driver_value(const struct qprnic_view *view, const u64 *values, u16 offset)
{
	u32 i = 0;

	while (view->row[i].in_adapter || view->row[i].offset != offset)
		i++;
	return values[i];
}

static void get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *stats, u64 *data)
{
	struct qprnic_dev *dev = qprnic_netdev_owner(netdev);
	const struct qprnic_view *view = &dev->counters.views[QPRNIC_VIEW_ETHTOOL];
	const u64 *values = data;
	u32 nq, i;

	qprnic_counters_read(&dev->counters, QPRNIC_VIEW_ETHTOOL, QPRNIC_DEFAULT_COUNTER_SET, data);
	data += view->count;
	for (i = 0; i < ARRAY_SIZE(traffic_counters); i++) {
		/* No counter is read twice, so that the rows add up even under load. */
		u64 eth = driver_value(view, values, traffic_counters[i].eth_offset);
		u64 rdma = qprnic_counter_total(&dev->counters, traffic_counters[i].rdma_slot);

		*data++ = eth;
		*data++ = rdma;
		*data++ = eth + rdma;
	}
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
	.get_eth_mac_stats = get_eth_mac_stats,
	.get_eth_ctrl_stats = get_eth_ctrl_stats,
	.get_rmon_stats = get_rmon_stats,
	.get_ringparam = get_ringparam,
	.get_channels = get_channels,
	.get_ts_info = ethtool_op_get_ts_info,
	.get_sset_count = get_sset_count,
	.get_strings = get_strings,
	.get_ethtool_stats = get_ethtool_stats,
};
