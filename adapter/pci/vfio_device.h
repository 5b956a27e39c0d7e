/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Describes a function to libvfio-user: configuration space, BARs, MSI-X and DMA. */
#ifndef QPRNIC_PCI_VFIO_DEVICE_H
#define QPRNIC_PCI_VFIO_DEVICE_H

#include <vfio-user/libvfio-user.h>

#include "pci/guest_ram.h"

struct vfio_device {
	struct function function;
	struct guest_ram ram;
	vfu_ctx_t *context;
};

/* The first bytes of a vfio-user message: enough to recognise a write to one register. */
struct message_start {
	struct vfio_user_header header;
	uint64_t offset;
	uint32_t region;
	uint32_t count;
	uint32_t value;
};

/* Creates the listening socket. False, with errno, if that fails. */
bool vfio_device_create(struct vfio_device *device, const char *socket_path);
void vfio_device_destroy(struct vfio_device *device);
/* Handles one message, which has arrived whole and has this @start. False once the client has gone. */
bool vfio_device_serve(struct vfio_device *device, const struct message_start *start);

#endif
