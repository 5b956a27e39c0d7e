/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A software PCI slot, whose card is played by a process: the daemon.
 *
 * Lock order. A task that holds one of these may take only those on later lines.
 *
 *	cards_lock, in card.c; qprnic_slot_client.lock
 *	slot_window.lock
 *	(the locks of the daemon's page tables)
 *	slot_config.lock
 *	slot_requests.lock
 *
 * A daemon can stall at any point, even in a page fault. So whatever cuts it off must not need a
 * lock that the daemon holds while it allocates memory.
 */
#ifndef QPRNIC_SLOT_H
#define QPRNIC_SLOT_H

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/pci.h>
#include <linux/slab.h>
#include <linux/smp.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "../include/qprnic_slot_io.h"
#include "../include/uapi/qprnic-slot.h"

#if !defined(CONFIG_X86_64) || !defined(CONFIG_PCI_MSI) || !defined(CONFIG_ARCH_HAS_DMA_OPS)
#error "the slot needs a kernel with CONFIG_X86_64, CONFIG_PCI_MSI and CONFIG_ARCH_HAS_DMA_OPS"
#endif

#ifndef kzalloc_obj
#define kzalloc_obj(object)	kzalloc(sizeof(object), GFP_KERNEL)
#endif

#define SLOT_DOORBELL_HASH_BITS	12

/* An open file of the character device. */
struct slot_daemon {
	struct slot *slot;	/* set once, by QPRNIC_SLOT_PLUG */
	/* Of this file alone, so that taking pages from one daemon leaves the others theirs. */
	struct address_space mapping;
	wait_queue_head_t wait;
	struct rcu_head rcu;
};

enum slot_state {
	SLOT_CUT_OFF,
	SLOT_CONNECTED,
	SLOT_CUTTING_OFF,	/* the window is being emptied, and reads wait for that */
};

/* What the driver asks of the daemon. */
struct slot_requests {
	/* Protects all of this. It is raw, since writes to configuration space come under one. */
	raw_spinlock_t lock;
	enum slot_state state;
	const char *cut_off_cause;
	bool bus_master;
	struct qprnic_slot_request *ring;
	u64 added;
	u64 taken;
	/* Where in @ring the last doorbell with each hash was put. */
	u16 doorbells[1 << SLOT_DOORBELL_HASH_BITS];
	struct list_head reads;
	u32 last_read_id;
	/* A bit for each type of request that waits outside @ring, to outlast a cut-off. */
	unsigned long notices;
	int plug_error;

	wait_queue_head_t clients;
	struct irq_work wake_work;
	struct work_struct cut_off_work;
};

/* The pages that the daemon may reach. */
struct slot_window {
	u64 size;
	struct xarray leaves;
	/* Held while pages are taken from the daemon, and while slot.daemon changes. */
	struct mutex lock;
	struct delayed_work flush_work;
	/* Pages that are freed once the daemon has lost them. The lock of @leaves protects this. */
	struct list_head doomed;
};

struct slot_vector {
	struct irq_data __rcu *irq;	/* from request_irq() to free_irq() */
	call_single_data_t call;
	u32 in_flight;	/* it has been raised, and its handler has yet to begin */
};

struct slot_msi {
	struct fwnode_handle *fwnode;
	struct irq_domain *domain;
	struct slot_vector vectors[QPRNIC_SLOT_MAX_VECTORS];
};

/* The daemon has no say in configuration space, whose callers cannot wait for it. */
struct slot_config {
	raw_spinlock_t lock;	/* protects @bytes */
	u8 bytes[PCI_CFG_SPACE_SIZE];
	u8 writable[PCI_CFG_SPACE_SIZE];
};

struct slot {
	struct kref kref;	/* one for the daemon, and one until the card has left the bus */
	char name[QPRNIC_SLOT_NAME_SIZE];
	struct qprnic_slot_card card;
	bool keep;
	/* These two change under cards_lock. */
	struct list_head link;	/* empty once the card is leaving */
	struct slot_daemon __rcu *daemon;
	struct work_struct plug_work;
	struct work_struct probe_work;
	struct work_struct unplug_work;

	struct pci_sysdata sysdata;
	struct pci_host_bridge *bridge;
	struct resource bus_numbers;
	struct resource bus_memory;
	/* The RAM behind BAR 0 and the memory BAR. No other BAR has an address. */
	struct resource bars[QPRNIC_SLOT_BARS];

	struct qprnic_slot_io io;
	struct slot_config config;
	struct slot_msi msi;
	struct slot_window window;
	struct slot_requests requests;
};

/* For work that storage over the card may wait for while memory is short. */
extern struct workqueue_struct *slot_urgent_wq;

static inline struct slot *slot_of_bus(const struct pci_bus *bus)
{
	return container_of(bus->sysdata, struct slot, sysdata);
}

static inline struct slot *slot_of_io(struct qprnic_slot_io *io)
{
	return container_of(io, struct slot, io);
}

static inline bool slot_is_connected(const struct slot *slot)
{
	return READ_ONCE(slot->requests.state) == SLOT_CONNECTED;
}

/* card.c */
int slot_cards_init(void);
void slot_cards_exit(void);
int slot_plug(struct slot_daemon *daemon, struct qprnic_slot_plug *plug);
int slot_reconnect(struct slot *slot);
void slot_unplug(struct slot *slot);
void slot_lose_daemon(struct slot *slot);

/* bus.c */
extern struct notifier_block slot_bus_notifier;
int slot_bus_init(struct slot *slot);
void slot_bus_cleanup(struct slot *slot);
int slot_bus_add(struct slot *slot);
void slot_bus_probe(struct slot *slot);
void slot_bus_remove(struct slot *slot);

/* config.c */
extern struct pci_ops slot_config_ops;
void slot_config_init(struct slot *slot);

/* msi.c */
int slot_msi_init(struct slot *slot);
void slot_msi_cleanup(struct slot *slot);
void slot_msi_raise(struct slot *slot, u32 vector);

/* dma.c */
extern const struct dma_map_ops slot_dma_ops;

/* window.c */
void slot_window_init(struct slot *slot);
void slot_window_cleanup(struct slot *slot);
int slot_window_add(struct slot *slot, phys_addr_t start, size_t size, gfp_t gfp);
void slot_window_remove(struct slot *slot, phys_addr_t start, size_t size);
void slot_window_free_later(struct slot *slot, void *memory, size_t size);
void slot_window_flush(struct slot *slot);
void slot_window_empty(struct slot *slot);
int slot_window_mmap(struct slot *slot, struct vm_area_struct *vma);

/* requests.c */
int slot_requests_init(struct slot *slot);
void slot_requests_cleanup(struct slot *slot);
int slot_connect(struct slot *slot);
void slot_disconnect(struct slot *slot);
void slot_notify(struct slot *slot, enum qprnic_slot_request_type type, int err);
void slot_set_bus_master(struct slot *slot, bool on);
void slot_reset_function(struct slot *slot);
bool slot_has_requests(struct slot *slot);
size_t slot_take_requests(struct slot *slot, struct qprnic_slot_request *to, size_t room);
void slot_reply(struct slot *slot, u32 id, u64 value);

#endif
