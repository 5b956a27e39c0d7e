/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The messages of InfiniBand's connection manager, by their attribute. */
#ifndef QPRNIC_OBSERVERS_CM_MESSAGE_H
#define QPRNIC_OBSERVERS_CM_MESSAGE_H

enum cm_message {
	CM_NONE = 0,
	CM_REQUEST = 0x0010,
	CM_REJECT = 0x0012,
	CM_REPLY = 0x0013,
	CM_READY_TO_USE = 0x0014,
	/* UD has no connections, and only asks for the QP behind a service. */
	CM_SIDR_REQUEST = 0x0017,
	CM_SIDR_REPLY = 0x0018,
};

#endif
