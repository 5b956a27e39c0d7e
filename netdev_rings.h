/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The Ethernet interface's transmit and receive rings. */
#ifndef QPRNIC_NETDEV_RINGS_H
#define QPRNIC_NETDEV_RINGS_H

#include "netdev.h"

struct qprnic_eth_slot {
	void *owner;	/* TX: the skb, in the slot of its last part; RX: the page */
	dma_addr_t bus;
	u32 length;
};

/* Only NAPI advances @done and posts to the RX ring. The TX queue's lock protects posting to TX. */
struct qprnic_eth_ring {
	struct qprnic_ring ring;
	struct qplib_ring_mem mem;
	u32 done;
	struct qprnic_eth_slot slots[QPRNIC_ETH_ENTRIES];
};

struct qprnic_eth {
	struct qprnic_dev *dev;
	struct napi_struct napi;
	struct delayed_work refill_work;
	struct qprnic_eth_ring tx;
	struct qprnic_eth_ring rx;
	bool rings_started;	/* under RTNL */
	struct work_struct timeout_work;
	u64 rdma_sent;		/* tx_pkts, as qprnic_eth_excuse_wait() last saw it */
	/* Held from reading the link's state until the carrier and the log show it. */
	struct mutex link_lock;
	u64 link_downs;		/* link_down_events_phy at the last update, under @link_lock */
	/* Protects changes of @up and @rx_offload, and @port_control. */
	spinlock_t port_lock;
	bool up;
	bool rx_offload;
	u32 port_control;	/* as last written to its register */
};

int qprnic_eth_alloc_rings(struct qprnic_eth *eth);
void qprnic_eth_free_rings(struct qprnic_eth *eth);
int qprnic_eth_start_rings(struct qprnic_eth *eth);
void qprnic_eth_stop_rings(struct qprnic_eth *eth);
void qprnic_eth_excuse_wait(struct qprnic_eth *eth);

netdev_tx_t qprnic_start_xmit(struct sk_buff *skb, struct net_device *netdev);
netdev_features_t qprnic_features_check(struct sk_buff *skb, struct net_device *netdev,
					netdev_features_t features);

#endif
