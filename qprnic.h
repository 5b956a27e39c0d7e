/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* One adapter, from probe to removal. Its RDMA device comes and goes with each start. */
#ifndef QPRNIC_H
#define QPRNIC_H

#include <linux/idr.h>
#include <linux/netdevice.h>

#include "cm.h"
#include "hw_counters.h"

#define QPRNIC_PORT		1
/* The link has no rate of its own. Tools need one, so this is what they are told. */
#define QPRNIC_NOMINAL_MBPS	100000

struct qprnic_dev {
	struct qplib hw;
	struct qprnic_counters counters;
	struct qprnic_cm cm;
	struct net_device *netdev;
	struct dentry *debugfs;
	struct ida pds;
	struct ida doorbell_pages;
	char control_irq_name[40];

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
};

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

/* ib_verbs.c */
int qprnic_ib_register(struct qprnic_dev *dev);
/* Holds the device's network namespace until it is registered again, or that is forgotten. */
void qprnic_ib_unregister(struct qprnic_dev *dev);
void qprnic_ib_forget_net(struct qprnic_dev *dev);

/* ib_events.c: both run under hw.event_lock. */
void qprnic_ib_event(struct qprnic_dev *dev, const struct qprnic_event *event);
void qprnic_ib_fatal(struct qprnic_dev *dev);

/* netdev.c */
int qprnic_netdev_register(struct qprnic_dev *dev);
void qprnic_netdev_unregister(struct qprnic_dev *dev);
int qprnic_netdev_attach(struct qprnic_dev *dev);
void qprnic_netdev_detach(struct qprnic_dev *dev);
void qprnic_netdev_interrupt(struct qprnic_dev *dev);
void qprnic_netdev_update_link(struct qprnic_dev *dev);
struct qprnic_dev *qprnic_netdev_owner(const struct net_device *netdev);

/* ethtool.c */
extern const struct ethtool_ops qprnic_ethtool_ops;

/* debugfs.c */
void qprnic_debugfs_init(void);
void qprnic_debugfs_exit(void);
void qprnic_debugfs_add(struct qprnic_dev *dev);
void qprnic_debugfs_remove(struct qprnic_dev *dev);

#endif
