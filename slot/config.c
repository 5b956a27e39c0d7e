// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Configuration space: a PCI Express endpoint with MSI-X and function-level reset. */
#include "slot.h"

#include <linux/bitfield.h>
#include <linux/unaligned.h>

#define EXPRESS		0x40
#define MSIX		0x80

#define EXPRESS_VERSION	2
/* The link is nominal. Tools that choose between cards by topology expect one. */
#define LINK_WIDTH	16

static void set16(struct slot_config *config, int where, u16 value, u16 writable)
{
	put_unaligned_le16(value, config->bytes + where);
	put_unaligned_le16(writable, config->writable + where);
}

static void set32(struct slot_config *config, int where, u32 value)
{
	put_unaligned_le32(value, config->bytes + where);
}

static void describe_header(struct slot_config *config, const struct qprnic_slot_card *card)
{
	set32(config, PCI_VENDOR_ID, (u32)card->device << 16 | card->vendor);
	set32(config, PCI_SUBSYSTEM_VENDOR_ID, (u32)card->device << 16 | card->vendor);
	set32(config, PCI_CLASS_REVISION, card->class_code << 8);
	set16(config, PCI_COMMAND, 0,
	      PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
	set16(config, PCI_STATUS, PCI_STATUS_CAP_LIST, 0);
	config->bytes[PCI_CAPABILITY_LIST] = EXPRESS;
}

static void describe_bar(struct slot_config *config, int bar, const struct resource *ram)
{
	int where = PCI_BASE_ADDRESS_0 + bar * sizeof(u32);

	put_unaligned_le64(ram->start | PCI_BASE_ADDRESS_MEM_TYPE_64, config->bytes + where);
	put_unaligned_le64(-resource_size(ram), config->writable + where);
}

static void describe_express(struct slot_config *config)
{
	set16(config, EXPRESS, MSIX << 8 | PCI_CAP_ID_EXP, 0);
	set16(config, EXPRESS + PCI_EXP_FLAGS,
	      EXPRESS_VERSION | FIELD_PREP(PCI_EXP_FLAGS_TYPE, PCI_EXP_TYPE_ENDPOINT), 0);
	set32(config, EXPRESS + PCI_EXP_DEVCAP, PCI_EXP_DEVCAP_FLR);
	set16(config, EXPRESS + PCI_EXP_DEVCTL, 0, PCI_EXP_DEVCTL_BCR_FLR - 1);
	set32(config, EXPRESS + PCI_EXP_LNKCAP,
	      PCI_EXP_LNKCAP_SLS_16_0GB | FIELD_PREP(PCI_EXP_LNKCAP_MLW, LINK_WIDTH));
	set16(config, EXPRESS + PCI_EXP_LNKSTA,
	      PCI_EXP_LNKSTA_CLS_16_0GB | FIELD_PREP(PCI_EXP_LNKSTA_NLW, LINK_WIDTH), 0);
	set32(config, EXPRESS + PCI_EXP_LNKCAP2,
	      PCI_EXP_LNKCAP2_SLS_2_5GB | PCI_EXP_LNKCAP2_SLS_5_0GB | PCI_EXP_LNKCAP2_SLS_8_0GB |
	      PCI_EXP_LNKCAP2_SLS_16_0GB);
}

static void describe_msix(struct slot_config *config, const struct qprnic_slot_card *card)
{
	set16(config, MSIX, PCI_CAP_ID_MSIX, 0);
	set16(config, MSIX + PCI_MSIX_FLAGS, card->vectors - 1,
	      PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
	set32(config, MSIX + PCI_MSIX_TABLE, card->msix_table);
	set32(config, MSIX + PCI_MSIX_PBA, card->msix_pba);
}

void slot_config_init(struct slot *slot)
{
	struct slot_config *config = &slot->config;
	int bar;

	raw_spin_lock_init(&config->lock);
	describe_header(config, &slot->card);
	for (bar = 0; bar < QPRNIC_SLOT_BARS; bar++)
		if (slot->bars[bar].flags)
			describe_bar(config, bar, &slot->bars[bar]);
	describe_express(config);
	describe_msix(config, &slot->card);
}

static int read_config(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 *value)
{
	struct slot_config *config = &slot_of_bus(bus)->config;
	int i;

	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	*value = 0;
	scoped_guard(raw_spinlock_irqsave, &config->lock)
		for (i = 0; i < size && where + i < PCI_CFG_SPACE_SIZE; i++)
			*value |= (u32)config->bytes[where + i] << BITS_PER_BYTE * i;
	return PCIBIOS_SUCCESSFUL;
}

static void reset_function(struct slot *slot)
{
	struct slot_config *config = &slot->config;

	put_unaligned_le16(0, config->bytes + PCI_COMMAND);
	put_unaligned_le16(slot->card.vectors - 1, config->bytes + MSIX + PCI_MSIX_FLAGS);
	slot_reset_function(slot);
}

static void write_byte(struct slot *slot, int where, u8 value)
{
	struct slot_config *config = &slot->config;
	u8 writable = config->writable[where];

	config->bytes[where] = (config->bytes[where] & ~writable) | (value & writable);
	if (where == PCI_COMMAND)
		slot_set_bus_master(slot, value & PCI_COMMAND_MASTER);
	if (where == EXPRESS + PCI_EXP_DEVCTL + 1 && (value << 8 & PCI_EXP_DEVCTL_BCR_FLR))
		reset_function(slot);
}

static int write_config(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 value)
{
	struct slot *slot = slot_of_bus(bus);
	int i;

	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	scoped_guard(raw_spinlock_irqsave, &slot->config.lock)
		for (i = 0; i < size && where + i < PCI_CFG_SPACE_SIZE; i++)
			write_byte(slot, where + i, value >> BITS_PER_BYTE * i);
	return PCIBIOS_SUCCESSFUL;
}

struct pci_ops slot_config_ops = {
	.read = read_config,
	.write = write_config,
};
