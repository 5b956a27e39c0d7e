/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The netdev's transmit and receive rings. */
#ifndef QPRNIC_CORE_ETHERNET_H
#define QPRNIC_CORE_ETHERNET_H

#include "core/nic.h"

enum qprnic_cmd_status ethernet_start(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status ethernet_stop(struct nic *nic, struct qprnic_cmd *cmd);
void ethernet_doorbell(struct nic *nic);
void ethernet_receive(struct switch_port *port, const struct frame *frame);

#endif
