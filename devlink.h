/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef QPRNIC_DEVLINK_H
#define QPRNIC_DEVLINK_H

#include "qprnic.h"

#ifdef CONFIG_NET_DEVLINK
int qprnic_devlink_register(struct qprnic_dev *dev);
void qprnic_devlink_unregister(struct qprnic_dev *dev);

/*
 * devlink does not lock a reporter's state, so only dev->restart_work may call these two.
 * The first counts a failure, and calls dev->recover unless the reporter's settings forbid it.
 * The second says that the function runs, which counts as a recovery if a failure is still open.
 */
void qprnic_devlink_report(struct qprnic_dev *dev, const char *cause);
void qprnic_devlink_recovered(struct qprnic_dev *dev);
#else
static inline int qprnic_devlink_register(struct qprnic_dev *dev)
{
	return 0;
}

static inline void qprnic_devlink_unregister(struct qprnic_dev *dev) {}

static inline void qprnic_devlink_report(struct qprnic_dev *dev, const char *cause)
{
	dev->recover(dev);
}

static inline void qprnic_devlink_recovered(struct qprnic_dev *dev) {}
#endif

#endif
