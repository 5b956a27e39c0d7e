// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Each slot is a PCI domain of its own, with a root bus that has one device. */
#include "slot.h"

#include <linux/dma-map-ops.h>
#include <linux/idr.h>
#include <linux/msi.h>
#include <linux/set_memory.h>

/* Far from firmware's numbers, yet of 16 bits: Intel's IOMMU and many tools take no more. */
#define FIRST_DOMAIN	0x7000
#define LAST_DOMAIN	0x7fff

static DEFINE_IDA(domains);

static int alloc_domain(void)
{
	int domain = FIRST_DOMAIN - 1;

	for (;;) {
		domain = ida_alloc_range(&domains, domain + 1, LAST_DOMAIN, GFP_KERNEL);
		if (domain < 0 || !pci_find_bus(domain, 0))
			return domain;
		ida_free(&domains, domain);
	}
}

/* The PCI core maps the MSI-X table with ioremap(), which takes RAM only if it is reserved. */
static int alloc_bar(struct resource *bar, u32 size)
{
	struct page *pages = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL,
					 get_order(size));
	u32 i;

	if (!pages)
		return -ENOMEM;
	for (i = 0; i < PFN_DOWN(size); i++)
		SetPageReserved(pages + i);
	*bar = DEFINE_RES_MEM_NAMED(page_to_phys(pages), size, KBUILD_MODNAME);
	return 0;
}

static void free_bar(const struct resource *bar)
{
	unsigned long count = PFN_DOWN(resource_size(bar)), i;
	struct page *pages = pfn_to_page(PFN_DOWN(bar->start));

	/* ioremap() has made the kernel's own mapping uncached, and iounmap() leaves it so. */
	set_memory_wb((unsigned long)page_address(pages), count);
	for (i = 0; i < count; i++)
		ClearPageReserved(pages + i);
	__free_pages(pages, get_order(resource_size(bar)));
}

void slot_bus_cleanup(struct slot *slot)
{
	int bar;

	for (bar = 0; bar < QPRNIC_SLOT_BARS; bar++)
		if (slot->bars[bar].flags)
			free_bar(&slot->bars[bar]);
	ida_free(&domains, slot->sysdata.domain);
}

int slot_bus_init(struct slot *slot)
{
	u32 memory = slot->card.memory_bar;
	int domain = alloc_domain();
	int err;

	if (domain < 0)
		return domain;
	slot->sysdata.domain = domain;
	slot->sysdata.node = numa_node_id();
	slot->bus_numbers = DEFINE_RES_NAMED(0, 1, KBUILD_MODNAME, IORESOURCE_BUS);
	/* The BARs can be anywhere in RAM. */
	slot->bus_memory = DEFINE_RES_MEM_NAMED(0, slot->window.size, KBUILD_MODNAME);
	err = alloc_bar(&slot->bars[0], slot->card.bar_sizes[0]);
	if (!err && memory)
		err = alloc_bar(&slot->bars[memory], slot->card.bar_sizes[memory]);
	if (err) {
		slot_bus_cleanup(slot);
		return err;
	}
	slot_config_init(slot);
	return 0;
}

/* A notifier does this, so that a device which was removed and found by a rescan gets it too. */
static int prepare_device(struct notifier_block *block, unsigned long event, void *dev)
{
	struct pci_dev *pdev = to_pci_dev((struct device *)dev);
	struct slot *slot;
	int bar;

	if (event != BUS_NOTIFY_ADD_DEVICE || pdev->bus->ops != &slot_config_ops)
		return NOTIFY_DONE;
	slot = slot_of_bus(pdev->bus);
	pdev->dev.platform_data = &slot->io;
	set_dma_ops(&pdev->dev, &slot_dma_ops);
	for (bar = 0; bar < QPRNIC_SLOT_BARS; bar++) {
		if (slot->bars[bar].flags) {
			pdev->resource[bar].flags |= IORESOURCE_PCI_FIXED;
			pci_claim_resource(pdev, bar);
		}
	}
	return NOTIFY_OK;
}

struct notifier_block slot_bus_notifier = {
	.notifier_call = prepare_device,
};

static struct pci_host_bridge *alloc_bridge(struct slot *slot)
{
	struct pci_host_bridge *bridge = pci_alloc_host_bridge(0);

	if (!bridge)
		return NULL;
	bridge->sysdata = &slot->sysdata;
	bridge->ops = &slot_config_ops;
	dev_set_msi_domain(&bridge->dev, slot->msi.domain);
	pci_add_resource(&bridge->windows, &slot->bus_numbers);
	pci_add_resource(&bridge->windows, &slot->bus_memory);
	return bridge;
}

/* Probes the driver, and so waits for the daemon. */
int slot_bus_add(struct slot *slot)
{
	struct pci_host_bridge *bridge = alloc_bridge(slot);
	int err;

	if (!bridge)
		return -ENOMEM;
	pci_lock_rescan_remove();
	err = pci_scan_root_bus_bridge(bridge);
	if (!err)
		pci_bus_add_devices(bridge->bus);
	pci_unlock_rescan_remove();
	if (err)
		pci_free_host_bridge(bridge);
	else
		slot->bridge = bridge;
	return err;
}

/* Gives a driver another chance, since its probe fails if the daemon is lost meanwhile. */
void slot_bus_probe(struct slot *slot)
{
	struct pci_dev *pdev = slot->bridge ? pci_get_slot(slot->bridge->bus, 0) : NULL;

	if (pdev && device_attach(&pdev->dev) < 0)
		pci_warn(pdev, "cannot be probed again\n");
	pci_dev_put(pdev);
}

void slot_bus_remove(struct slot *slot)
{
	if (!slot->bridge)
		return;
	pci_lock_rescan_remove();
	pci_stop_root_bus(slot->bridge->bus);
	pci_remove_root_bus(slot->bridge->bus);
	pci_unlock_rescan_remove();
	pci_free_host_bridge(slot->bridge);
	slot->bridge = NULL;
}
