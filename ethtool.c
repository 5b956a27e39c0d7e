// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/ethtool.h>

#include "netdev.h"

static void get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct qplib *hw = &qprnic_netdev_owner(netdev)->hw;

	strscpy(info->driver, KBUILD_MODNAME);
	strscpy(info->bus_info, pci_name(hw->pdev));
	qplib_format_version(hw, info->fw_version, sizeof(info->fw_version));
}

static int get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	bool link = netif_carrier_ok(netdev);

	settings->base.speed = link ? QPRNIC_NOMINAL_MBPS : SPEED_UNKNOWN;
	settings->base.duplex = link ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	settings->base.port = PORT_OTHER;
	return 0;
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
	.get_ts_info = ethtool_op_get_ts_info,
	.get_sset_count = get_sset_count,
	.get_strings = get_strings,
	.get_ethtool_stats = get_ethtool_stats,
};
