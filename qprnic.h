/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The state of one adapter, from probe to removal. Its RDMA device is replaced after each reset.
 *
 * Lock order. A task that holds one of these may take only those on later lines. The locks in
 * parentheses are not the driver's. Each of the driver's says what it protects where it is defined.
 *
 *	(the PCI device's lock)
 *	(the devlink instance's lock), or qprnic_dev.rdma_lock, but never both
 *	qprnic_dev.state_lock
 *	(locks under which the RDMA core and its consumers call verbs; RTNL, then the GID table's)
 *	qplib.event_lock
 *	qprnic_cm.lock, qprnic_cq.resize_lock, qprnic_srq.resize_lock, qprnic_odp.lock
 *	(a socket's lock, mmap_lock and memory reclaim, then ib_umem_odp.umem_mutex)
 *	qplib.cmd_lock
 *	qplib.reset_lock, qprnic_dev.dm_lock, qprnic_eth.link_lock
 *	qplib_shares.lock
 *
 * The MMU notifier of an on-demand MR can reset the adapter, so no memory may be allocated under
 * reset_lock. Consumers' event handlers run under event_lock, so they must not destroy a QP, a CQ
 * or an SRQ. The spinlocks follow all of the above:
 *
 *	the xa_lock of qplib_nq.cqs, under which consumers' completion handlers run
 *	qplib_cq.lock
 *	qplib_wq.lock
 *
 * No lock of the driver's is taken under its other spinlocks. probes_lock, in ib_explain_cm.c,
 * nests with no other lock of the driver's.
 */
#ifndef QPRNIC_H
#define QPRNIC_H

#include <linux/idr.h>
#include <linux/netdevice.h>
#include <rdma/iw_cm.h>

#include "hw_counters.h"

#define QPRNIC_PORT		1
/* The rate to show for a link that has no rate limit. */
#define QPRNIC_NOMINAL_MBPS	100000
#define QPRNIC_MAX_DM_PAGES	4096

/* iWARP's listeners and connections. */
struct qprnic_cm {
	const struct task_struct *registrar;	/* the task that is in ib_register_device() */
	struct qplib *hw;
	struct qprnic_counters *counters;
	/*
	 * Protects the listeners, the connections, @net and @addresses. It is held across commands,
	 * so that a connection's first event waits for the answer that gives the connection its
	 * number.
	 */
	struct mutex lock;
	struct qplib_numbers listeners;
	struct xarray connections;

	struct net_device *netdev;
	struct net *net;		/* where ports are held; NULL while @netdev moves */
	struct qplib_buffer addresses;	/* @netdev's IP addresses, as last sent to the adapter */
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
	bool disabled;			/* in the adapter, because it has lost its TCP port */
	u32 number;
	u32 backlog;
	u32 pending_count;
	struct list_head pending;	/* requests that are neither accepted nor rejected */
};

/* The numbers of objects that only the driver keeps. */
struct qprnic_ids {
	struct ida ida;
	struct qplib_shares shares;
};

struct qprnic_devlink;

struct qprnic_dev {
	struct qplib hw;
	struct qprnic_counters counters;
	struct qprnic_cm cm;
	struct net_device *netdev;
	/* Copies of two registers as of the last link event, since a read of the card can stall. */
	u32 link_speed;
	u32 link_pause;
	struct dentry *debugfs;
	struct qprnic_devlink *devlink;
	struct qprnic_ids pds;
	struct qprnic_ids xrcds;
	struct qprnic_ids doorbell_pages;
	struct qplib_shares membership_shares;
	struct qplib_shares dm_shares;	/* by page */
	char control_irq_name[40];

	/* Protects @dm_pages, which marks the pages of device memory that are in use. */
	struct mutex dm_lock;
	DECLARE_BITMAP(dm_pages, QPRNIC_MAX_DM_PAGES);
	struct xarray odp_mrs;	/* by key */
	struct workqueue_struct *paging_wq;

	struct workqueue_struct *recovery_wq;
	/* Lets the function start again after a failure. Takes @state_lock. */
	int (*recover)(struct qprnic_dev *dev);

	/* Serialises starting and stopping the function, and protects the flags and @failure. */
	struct mutex state_lock;
	bool started;
	bool start_failed;	/* the last start failed, and @restart_work keeps trying */
	bool held;		/* for a PCI reset, a suspend, an error, a shutdown or removal */
	bool parked;		/* from a failure until devlink or the PCI core ends it */
	bool unreported;	/* devlink has yet to hear of @failure */
	struct qplib_snapshot failure;	/* the last one that has stopped the function */
	struct delayed_work restart_work;

	/* Serialises (un)registering the RDMA device, and protects @ibdev and the ib_ fields. */
	struct mutex rdma_lock;
	struct delayed_work rdma_work;
	struct completion rdma_back;
	/* Set from before the device is registered until after it is unregistered. */
	struct ib_device __rcu *ibdev;
	/* An administrator's settings of the last RDMA device, which the next one inherits. */
	char ib_name[IB_DEVICE_NAME_MAX];
	struct net *ib_net;
	bool ib_use_cq_dim;
	struct rdma_counter_mode ib_counter_mode;
};

static inline u32 qprnic_link_mbps(const struct qprnic_dev *dev)
{
	return READ_ONCE(dev->link_speed) ?: QPRNIC_NOMINAL_MBPS;
}

/* Sends an event to the RDMA device's consumers, if the device is registered. Does not sleep. */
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
