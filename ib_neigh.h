/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Replays neighbour updates that the RDMA core may have missed. */
#ifndef QPRNIC_IB_NEIGH_H
#define QPRNIC_IB_NEIGH_H

#include <linux/netdevice.h>

struct qprnic_neigh_replay {
	struct net_device *netdev;
	struct notifier_block notifier;
	struct delayed_work work;
	/* Protects @latest and @count. */
	spinlock_t lock;
	struct neighbour *latest;
	unsigned int count;
};

/* For the neighbours of @netdev, and of the interfaces on top of it. */
void qprnic_neigh_replay_start(struct qprnic_neigh_replay *replay, struct net_device *netdev);
void qprnic_neigh_replay_stop(struct qprnic_neigh_replay *replay);

#endif
