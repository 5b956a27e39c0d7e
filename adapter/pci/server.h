/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Serves one adapter on one socket, to one client after another.
 *
 * libvfio-user blocks on a message that is half sent, and the data thread must never
 * block. So the library is called only for a message that has arrived whole, and the
 * version handshake, which it reads as it accepts, is left to a short-lived thread.
 */
#ifndef QPRNIC_PCI_SERVER_H
#define QPRNIC_PCI_SERVER_H

#include <pthread.h>

#include "pci/vfio_device.h"

enum server_state {
	SERVER_LISTENING,
	SERVER_HANDSHAKE,
	SERVER_CONNECTED
};

struct server {
	struct vfio_device device;
	enum server_state state;
	int fd; /* the listening socket, or the client's */
	struct watch socket_watch;
	struct timer retry;
	struct task task;

	/* While this thread runs, no other may call libvfio-user. */
	pthread_t handshake_thread;
	int handshake_error;
	int handshake_done;
	struct watch handshake_watch;
};

/* The function's name is the path of its socket. Logs the cause if it fails. */
bool server_start(struct server *server, const struct function_config *config,
		  struct ethernet_switch *ethernet);
void server_stop(struct server *server);

#endif
