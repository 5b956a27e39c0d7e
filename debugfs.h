/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef QPRNIC_DEBUGFS_H
#define QPRNIC_DEBUGFS_H

#include "qprnic.h"

void qprnic_debugfs_init(void);
void qprnic_debugfs_exit(void);
void qprnic_debugfs_add(struct qprnic_dev *dev);
void qprnic_debugfs_remove(struct qprnic_dev *dev);

#endif
