/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The Ethernet interface. */
#ifndef QPRNIC_NETDEV_H
#define QPRNIC_NETDEV_H

#include "qprnic.h"

#define QPRNIC_ETH_ENTRIES	1024

int qprnic_netdev_register(struct qprnic_dev *dev);
void qprnic_netdev_unregister(struct qprnic_dev *dev);
int qprnic_netdev_attach(struct qprnic_dev *dev);
void qprnic_netdev_detach(struct qprnic_dev *dev);
void qprnic_netdev_interrupt(struct qprnic_dev *dev);
/* Call once a second, with softirqs off. */
void qprnic_netdev_watch(struct qprnic_dev *dev);
void qprnic_netdev_update_link(struct qprnic_dev *dev);
struct qprnic_dev *qprnic_netdev_owner(const struct net_device *netdev);

/* ethtool.c */
extern const struct ethtool_ops qprnic_ethtool_ops;

#endif
