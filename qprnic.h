/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One adapter, from probe to removal. Its RDMA device comes and goes with each start. */
#ifndef QPRNIC_H
#define QPRNIC_H

#include <linux/idr.h>
#include <linux/netdevice.h>
#include <rdma/iw_cm.h>

#include "hw_counters.h"

#define QPRNIC_PORT		1
/* Tools need a rate, so this is what they are told of a link that has none. */
#define QPRNIC_NOMINAL_MBPS	100000
#define QPRNIC_MAX_DM_PAGES	4096

/* iWARP listeners and connections. */
struct qprnic_cm {
	const struct task_struct *registrar;	/* while it registers the RDMA device */
	struct qplib *hw;
	struct qprnic_counters *counters;
	/*
	 * Protects every listener and connection. It is held across commands, so
	 * that an event cannot overtake the answer that names its connection.
	 */
	struct mutex lock;
	struct qplib_numbers listeners;
	struct xarray connections;

	struct net_device *netdev;
	struct net *net;		/* where ports are held; NULL while @netdev moves */
	struct qplib_buffer addresses;	/* those of @netdev, as of the last SET_ADDRESSES */
	u32 address_count;
	atomic_t addresses_changed;	/* set without the lock */
	struct delayed_work address_work;
	struct notifier_block netdev_notifier;
	struct notifier_block v4_notifier;
	struct notifier_block v6_notifier;
};

struct qprnic_listener {
	struct iw_cm_id *cm_id;
	struct socket *port;
	bool withdrawn;			/* from the adapter, for want of its port */
	u32 number;
	u32 backlog;
	u32 pending_count;
	struct list_head pending;	/* requests that are neither accepted nor rejected */
};

struct qprnic_dev {
	struct qplib hw;
	struct qprnic_counters counters;
	struct qprnic_cm cm;
	struct net_device *netdev;
	/* The adapter's registers as of its last link event, so that reading them never waits. */
	u32 link_speed;
	u32 link_pause;
	struct dentry *debugfs;
	struct ida pds;
	struct ida xrcds;
	struct ida doorbell_pages;
	char control_irq_name[40];

	/* Protects @dm_pages, which are those of the card's memory that are in use. */
	struct mutex dm_lock;
	DECLARE_BITMAP(dm_pages, QPRNIC_MAX_DM_PAGES);
	struct xarray odp_mrs;	/* by key */
	struct workqueue_struct *paging_wq;

	struct workqueue_struct *recovery_wq;

	/* Serialises starting and stopping the function, and protects the next three. */
	struct mutex state_lock;
	bool started;
	bool start_failed;	/* and @restart_work keeps trying */
	bool held;		/* by the PCI core, for a reset, suspend, error or shutdown */
	struct delayed_work restart_work;

	/* Serialises registering and unregistering, so its holder may wait long for consumers. */
	struct mutex rdma_lock;
	struct delayed_work rdma_work;
	struct completion rdma_back;
	/* Set from before it is registered until after it has left. Written under @rdma_lock. */
	struct ib_device __rcu *ibdev;
	/* What an administrator gave the last RDMA device, for the next one. */
	char ib_name[IB_DEVICE_NAME_MAX];
	struct net *ib_net;
	bool ib_use_cq_dim;
	struct rdma_counter_mode ib_counter_mode;
};

static inline u32 qprnic_link_mbps(const struct qprnic_dev *dev)
{
	return READ_ONCE(dev->link_speed) ?: QPRNIC_NOMINAL_MBPS;
}

/* Tells the RDMA device's consumers, if it is registered. Does not sleep. */
static inline void qprnic_dispatch_event(struct qprnic_dev *dev, enum ib_event_type type, u32 port)
{
	struct ib_event event = { .event = type, .element.port_num = port };

	rcu_read_lock();
	event.device = rcu_dereference(dev->ibdev);
	if (event.device && ib_device_try_get(event.device)) {
		ib_dispatch_event(&event);
		ib_device_put(event.device);
	}
	rcu_read_unlock();
}

#endif
