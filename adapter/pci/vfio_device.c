// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/vfio_device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/log.h"
#include "pci/bars.h"

enum {
	PCI_CLASS_NETWORK = 0x02,
	PCI_SUBCLASS_ETHERNET = 0x00,
	BAR_FLAGS = VFU_REGION_FLAG_RW | VFU_REGION_FLAG_MEM | VFU_REGION_FLAG_64_BITS,
	/* QEMU also reports ROMs and other devices' BARs. */
	REPORTED_REGIONS = 16 * MAX_DMA_REGIONS,
};

static const int bars[] = { QPRNIC_BAR_REGISTERS, QPRNIC_BAR_DOORBELLS, QPRNIC_BAR_MEMORY };

static struct vfio_device *device_of(vfu_ctx_t *context)
{
	return vfu_get_private(context);
}

static struct function *function_of(vfu_ctx_t *context)
{
	return &device_of(context)->function;
}

static ssize_t access_bar(vfu_ctx_t *context, struct bar_access access)
{
	/* libvfio-user has checked the range against the BAR's size. */
	bar_access(function_of(context), &access);
	return (ssize_t)access.count;
}

static ssize_t access_registers(vfu_ctx_t *context, char *data, size_t count, loff_t offset,
				bool is_write)
{
	return access_bar(context, (struct bar_access){ QPRNIC_BAR_REGISTERS, offset, data, count,
							is_write });
}

static ssize_t access_doorbells(vfu_ctx_t *context, char *data, size_t count, loff_t offset,
				bool is_write)
{
	return access_bar(context, (struct bar_access){ QPRNIC_BAR_DOORBELLS, offset, data, count,
							is_write });
}

static ssize_t access_memory(vfu_ctx_t *context, char *data, size_t count, loff_t offset,
			     bool is_write)
{
	return access_bar(context,
			  (struct bar_access){ QPRNIC_BAR_MEMORY, offset, data, count, is_write });
}

static bool is_shared_ram(const vfu_dma_info_t *info)
{
	return info->vaddr && (info->prot & PROT_READ) && (info->prot & PROT_WRITE);
}

static void memory_added(vfu_ctx_t *context, vfu_dma_info_t *info)
{
	struct dma_region region = {
		.start = (uintptr_t)info->iova.iov_base,
		.size = info->iova.iov_len,
		.data = info->vaddr,
	};

	if (is_shared_ram(info))
		guest_ram_add(&device_of(context)->ram, region, info->mapping);
}

static void memory_removed(vfu_ctx_t *context, vfu_dma_info_t *info)
{
	guest_ram_remove(&device_of(context)->ram, (uintptr_t)info->iova.iov_base);
}

static void mapping_lost(struct guest_ram *ram, const struct ram_mapping *mapping)
{
	log_error("%s: the guest's RAM at %#" PRIx64 " has gone: its file was truncated, "
		  "or has run out of space",
		  ram->function->nic.name, mapping->start);
}

static void lease_revoked(struct guest_ram *ram)
{
	log_error("%s: the driver gave the card up while qprnicd did not answer. "
		  "Start QEMU again, with a longer x-msg-timeout",
		  ram->function->nic.name);
}

static int reset(vfu_ctx_t *context, vfu_reset_type_t type)
{
	function_reset(function_of(context));
	/* The next client may be another guest, which must not see this one's device memory. */
	memset(function_of(context)->nic.memory.data, 0, DEVICE_MEMORY_SIZE);
	vfu_pci_get_config_space(context)->hdr.cmd.bme = 0;
	return 0;
}

static void interrupt(struct function *function, unsigned int vector)
{
	/* This fails if the guest has not set the vector up. The interrupt is then dropped. */
	vfu_irq_trigger(container_of(function, struct vfio_device, function)->context, vector);
}

static void library_message(vfu_ctx_t *context, int level, const char *message)
{
	log_guest("%s: libvfio-user: %s", function_of(context)->nic.name, message);
}

static bool add_capabilities(vfu_ctx_t *context)
{
	struct pxcap express = { .hdr.id = PCI_CAP_ID_EXP, .pxcaps.ver = 2, .pxdcap.flrc = 1 };
	struct msixcap msix = {
		.hdr.id = PCI_CAP_ID_MSIX,
		.mxc.ts = MSIX_VECTORS - 1,
		.mtab = { .tbir = QPRNIC_BAR_REGISTERS, .to = QPRNIC_MSIX_TABLE >> 3 },
		.mpba = { .pbir = QPRNIC_BAR_REGISTERS, .pbao = QPRNIC_MSIX_PBA >> 3 },
	};

	return vfu_pci_add_capability(context, 0, 0, &express) >= 0 &&
	       vfu_pci_add_capability(context, 0, 0, &msix) >= 0;
}

static bool add_bar(vfu_ctx_t *context, int bar, vfu_region_access_cb_t *access)
{
	return vfu_setup_region(context, VFU_PCI_DEV_BAR0_REGION_IDX + bar, bar_size(bar), access,
				BAR_FLAGS, NULL, 0, -1, 0) == 0;
}

/* With any mappable BAR, QEMU would wait for a reply to every write, doorbells included. */
static bool add_memory(struct vfio_device *device)
{
	device->function.nic.memory =
		(struct device_memory){ calloc(1, DEVICE_MEMORY_SIZE), DEVICE_MEMORY_SIZE };
	return device->function.nic.memory.data &&
	       add_bar(device->context, QPRNIC_BAR_MEMORY, access_memory);
}

static void destroy_context(struct vfio_device *device)
{
	vfu_destroy_ctx(device->context);
	free(device->function.nic.memory.data);
}

static int setup_dma(vfu_ctx_t *context)
{
	/* libvfio-user gained this macro together with the argument for the limit. */
#ifdef LIBVFIO_USER_MAX_DMA_REGIONS
	return vfu_setup_device_dma(context, REPORTED_REGIONS, memory_added, memory_removed);
#else
	return vfu_setup_device_dma(context, memory_added, memory_removed);
#endif
}

static bool describe(vfu_ctx_t *context)
{
	if (vfu_setup_log(context, library_message, LOG_ERR) ||
	    vfu_pci_init(context, VFU_PCI_TYPE_EXPRESS, PCI_HEADER_TYPE_NORMAL, 0))
		return false;
	vfu_pci_set_id(context, QPRNIC_PCI_VENDOR, QPRNIC_PCI_DEVICE, QPRNIC_PCI_VENDOR,
		       QPRNIC_PCI_DEVICE);
	vfu_pci_set_class(context, PCI_CLASS_NETWORK, PCI_SUBCLASS_ETHERNET, 0);
	return add_bar(context, QPRNIC_BAR_REGISTERS, access_registers) &&
	       add_bar(context, QPRNIC_BAR_DOORBELLS, access_doorbells) &&
	       add_memory(device_of(context)) && add_capabilities(context) &&
	       !vfu_setup_device_nr_irqs(context, VFU_DEV_MSIX_IRQ, MSIX_VECTORS) &&
	       !setup_dma(context) && !vfu_setup_device_reset_cb(context, reset) &&
	       !vfu_realize_ctx(context);
}

/* libvfio-user marks the upper half of each 64-bit BAR as an I/O BAR. */
static void clear_upper_halves(vfu_ctx_t *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(bars); i++)
		vfu_pci_get_config_space(context)->hdr.bars[bars[i] + 1].raw = 0;
}

bool vfio_device_create(struct vfio_device *device, const char *socket_path)
{
	device->function.interrupt = interrupt;
	device->context = vfu_create_ctx(VFU_TRANS_SOCK, socket_path, LIBVFIO_USER_FLAG_ATTACH_NB,
					 device, VFU_DEV_TYPE_PCI);
	if (!device->context)
		return false;
	if (!describe(device->context)) {
		int error = errno;

		destroy_context(device);
		errno = error;
		return false;
	}
	clear_upper_halves(device->context);
	device->ram.mapping_lost = mapping_lost;
	device->ram.lease_revoked = lease_revoked;
	guest_ram_open(&device->ram, &device->function);
	return true;
}

void vfio_device_destroy(struct vfio_device *device)
{
	function_reset(&device->function);
	destroy_context(device);
	guest_ram_close(&device->ram);
}

/* For a 64-bit BAR below 4 GiB, the library would let no bit of the upper half be set. */
static void write_upper_half(vfu_ctx_t *context, const struct message_start *start)
{
	if (start->header.cmd != VFIO_USER_REGION_WRITE ||
	    start->region != VFU_PCI_DEV_CFG_REGION_IDX || start->count != sizeof(start->value))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(bars); i++)
		if (start->offset ==
		    offsetof(vfu_pci_hdr_t, bars) + (bars[i] + 1) * sizeof(vfu_bar_t))
			vfu_pci_get_config_space(context)->hdr.bars[bars[i] + 1].raw = start->value;
}

bool vfio_device_serve(struct vfio_device *device, const struct message_start *start)
{
	bool connected = vfu_run_ctx(device->context) >= 0 || errno != ENOTCONN;

	write_upper_half(device->context, start);
	/* libvfio-user has no callback for the bus master bit, so look after each message. */
	function_set_bus_master(&device->function,
				vfu_pci_get_config_space(device->context)->hdr.cmd.bme);
	return connected;
}
