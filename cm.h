/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* iWARP listeners and connections. */
#ifndef QPRNIC_CM_H
#define QPRNIC_CM_H

#include "qprnic.h"

void qprnic_cm_init(struct qprnic_cm *cm, struct qplib *hw, struct qprnic_counters *counters);
void qprnic_cm_event(struct qprnic_cm *cm, const struct qprnic_event *event);
/* For a dead adapter: sends iw_cm the events that each connection still has to end with. */
void qprnic_cm_close_all(struct qprnic_cm *cm);
/* The interface moves between network namespaces, and the listeners' ports move with it. */
void qprnic_cm_leave_net(struct qprnic_cm *cm);
void qprnic_cm_enter_net(struct qprnic_cm *cm, struct net *net);

int qprnic_iw_create_listen(struct iw_cm_id *cm_id, int backlog);
int qprnic_iw_destroy_listen(struct iw_cm_id *cm_id);
int qprnic_iw_connect(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int qprnic_iw_accept(struct iw_cm_id *cm_id, struct iw_cm_conn_param *param);
int qprnic_iw_reject(struct iw_cm_id *cm_id, const void *data, u8 length);
struct ib_qp *qprnic_iw_get_qp(struct ib_device *ibdev, int qpn);
void qprnic_iw_add_ref(struct ib_qp *ibqp);
void qprnic_iw_rem_ref(struct ib_qp *ibqp);

/* cm_netdev.c */
int qprnic_cm_follow_netdev(struct qprnic_cm *cm, struct net_device *netdev);
void qprnic_cm_unfollow_netdev(struct qprnic_cm *cm);
int qprnic_send_addresses(struct qprnic_cm *cm);

/* cm_port.c */
int qprnic_hold_port(struct qprnic_cm *cm, const struct iw_cm_id *cm_id,
		     const struct qprnic_endpoint *remote, struct socket **held);
void qprnic_release_port(struct socket **held);

/* cm_addr.c */
struct in6_addr qprnic_endpoint_address(const struct qprnic_endpoint *endpoint);
int qprnic_to_endpoint(const struct sockaddr_storage *address, struct qprnic_endpoint *endpoint);
void qprnic_from_endpoint(const struct qprnic_endpoint *endpoint, const struct net_device *netdev,
			  struct sockaddr_storage *address);
int qprnic_find_next_hop(struct net_device *netdev, struct qprnic_cmd_connect *connect);

#endif
