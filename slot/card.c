// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The life of a card: it is plugged, may lose its daemon and get another, and is unplugged.
 *
 * A driver's probe and removal wait for the daemon, so they run in a workqueue and not in the
 * daemon's system calls. That workqueue is ordered, so a card has left before its successor comes.
 */
#include "slot.h"

#include <linux/ctype.h>
#include <linux/log2.h>

struct workqueue_struct *slot_urgent_wq;
static struct workqueue_struct *plug_wq;

/* Protects @cards, which has every card that is not leaving, and which daemon has which card. */
static DEFINE_MUTEX(cards_lock);
static LIST_HEAD(cards);

static bool name_is_valid(const char *name)
{
	size_t length = strnlen(name, QPRNIC_SLOT_NAME_SIZE), i;

	for (i = 0; i < length; i++)
		if (!isascii(name[i]) || !isgraph(name[i]))
			return false;
	return length && length < QPRNIC_SLOT_NAME_SIZE;
}

static bool bars_are_valid(const struct qprnic_slot_card *card)
{
	int bar;

	for (bar = 0; bar < QPRNIC_SLOT_BARS; bar++) {
		u32 size = card->bar_sizes[bar];

		if (size && (bar % 2 || !is_power_of_2(size) || size < PAGE_SIZE))
			return false;
		if ((!bar || bar == card->memory_bar) && (!size || size > QPRNIC_SLOT_MAX_MEMORY))
			return false;
	}
	return card->memory_bar < QPRNIC_SLOT_BARS;
}

static bool fits_bar_0(const struct qprnic_slot_card *card, u32 offset, u64 size)
{
	return IS_ALIGNED(offset, sizeof(u64)) && offset + size <= card->bar_sizes[0];
}

static bool card_is_valid(const struct qprnic_slot_card *card)
{
	/* The PCI core takes the first two vendors for an empty slot, and the third for a retry. */
	if (!card->vendor || card->vendor == U16_MAX || card->vendor == PCI_VENDOR_ID_PCI_SIG)
		return false;
	return card->class_code >> 24 == 0 && card->class_code >> 16 != PCI_BASE_CLASS_BRIDGE &&
	       bars_are_valid(card) && card->vectors && card->vectors <= QPRNIC_SLOT_MAX_VECTORS &&
	       fits_bar_0(card, card->msix_table, card->vectors * PCI_MSIX_ENTRY_SIZE) &&
	       fits_bar_0(card, card->msix_pba, BITS_TO_U64(card->vectors) * sizeof(u64));
}

static void free_slot(struct kref *kref)
{
	struct slot *slot = container_of(kref, struct slot, kref);

	slot_msi_cleanup(slot);
	slot_window_cleanup(slot);
	slot_bus_cleanup(slot);
	slot_requests_cleanup(slot);
	kvfree(slot);
}

static void plug_work(struct work_struct *work)
{
	struct slot *slot = container_of(work, struct slot, plug_work);
	int err = 0;

	if (slot->bridge)
		slot_bus_probe(slot);
	else
		err = slot_bus_add(slot);

	guard(mutex)(&cards_lock);

	/* A daemon that takes the card over meanwhile must hear only of its own probe. */
	if (rcu_access_pointer(slot->daemon) && !work_pending(work))
		slot_notify(slot, QPRNIC_SLOT_PLUGGED, err);
}

static void probe_work(struct work_struct *work)
{
	slot_bus_probe(container_of(work, struct slot, probe_work));
}

static void unplug_work(struct work_struct *work)
{
	struct slot *slot = container_of(work, struct slot, unplug_work);

	slot_bus_remove(slot);
	slot_notify(slot, QPRNIC_SLOT_UNPLUGGED, 0);
	kref_put(&slot->kref, free_slot);
}

static struct slot *create_slot(const struct qprnic_slot_plug *plug)
{
	struct slot *slot = kvzalloc(sizeof(*slot), GFP_KERNEL);
	int err;

	if (!slot)
		return ERR_PTR(-ENOMEM);
	kref_init(&slot->kref);
	strscpy(slot->name, plug->name);
	slot->card = plug->card;
	slot->keep = plug->flags & QPRNIC_SLOT_KEEP;
	slot->io.version = QPRNIC_SLOT_IO_VERSION;
	INIT_WORK(&slot->plug_work, plug_work);
	INIT_WORK(&slot->probe_work, probe_work);
	INIT_WORK(&slot->unplug_work, unplug_work);
	slot_window_init(slot);

	err = slot_requests_init(slot);
	if (err)
		goto free;
	err = slot_bus_init(slot);
	if (err)
		goto cleanup_requests;
	err = slot_msi_init(slot);
	if (err)
		goto cleanup_bus;
	list_add_tail(&slot->link, &cards);
	return slot;

cleanup_bus:
	slot_bus_cleanup(slot);
cleanup_requests:
	slot_requests_cleanup(slot);
free:
	kvfree(slot);
	return ERR_PTR(err);
}

static void begin_leaving(struct slot *slot)
{
	lockdep_assert_held(&cards_lock);

	if (list_empty(&slot->link))
		return;
	list_del_init(&slot->link);
	queue_work(plug_wq, &slot->unplug_work);
}

static struct slot *find_kept(const char *name)
{
	struct slot *slot;

	list_for_each_entry(slot, &cards, link)
		if (slot->keep && !strcmp(slot->name, name))
			return slot;
	return NULL;
}

static struct slot *find_or_create_slot(struct qprnic_slot_plug *plug)
{
	struct slot *kept = plug->flags & QPRNIC_SLOT_KEEP ? find_kept(plug->name) : NULL;

	if (kept && rcu_access_pointer(kept->daemon))
		return ERR_PTR(-EEXIST);
	plug->taken_over = kept && !memcmp(&kept->card, &plug->card, sizeof(plug->card));
	if (plug->taken_over)
		return kept;
	if (kept)
		begin_leaving(kept);
	return create_slot(plug);
}

static void set_daemon(struct slot *slot, struct slot_daemon *daemon)
{
	lockdep_assert_held(&cards_lock);

	guard(mutex)(&slot->window.lock);

	rcu_assign_pointer(slot->daemon, daemon);
}

int slot_plug(struct slot_daemon *daemon, struct qprnic_slot_plug *plug)
{
	struct slot *slot;

	if (plug->version != QPRNIC_SLOT_VERSION)
		return -EPROTO;
	if ((plug->flags & ~QPRNIC_SLOT_KEEP) || !name_is_valid(plug->name) ||
	    !card_is_valid(&plug->card))
		return -EINVAL;

	guard(mutex)(&cards_lock);

	if (daemon->slot)
		return -EBUSY;
	slot = find_or_create_slot(plug);
	if (IS_ERR(slot))
		return PTR_ERR(slot);
	kref_get(&slot->kref);
	set_daemon(slot, daemon);
	slot_connect(slot);
	/* Pairs with slot_of_file(). */
	smp_store_release(&daemon->slot, slot);
	queue_work(plug_wq, &slot->plug_work);
	plug->window_size = slot->window.size;
	plug->domain = slot->sysdata.domain;
	return 0;
}

int slot_reconnect(struct slot *slot)
{
	int err;

	guard(mutex)(&cards_lock);

	err = slot_connect(slot);
	if (!err && !list_empty(&slot->link))
		queue_work(plug_wq, &slot->probe_work);
	return err;
}

void slot_unplug(struct slot *slot)
{
	guard(mutex)(&cards_lock);

	begin_leaving(slot);
}

/* Waits for no driver, so a daemon that is killed ends at once. */
void slot_lose_daemon(struct slot *slot)
{
	scoped_guard(mutex, &cards_lock) {
		slot_disconnect(slot);
		set_daemon(slot, NULL);
		if (!slot->keep)
			begin_leaving(slot);
		else if (!list_empty(&slot->link))
			pr_warn("%s has lost its daemon, and waits for another\n", slot->name);
	}
	kref_put(&slot->kref, free_slot);
}

int slot_cards_init(void)
{
	int err = -ENOMEM;

	slot_urgent_wq = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM,
					 0);
	if (!slot_urgent_wq)
		return err;
	plug_wq = alloc_ordered_workqueue(KBUILD_MODNAME "_plug", 0);
	if (!plug_wq)
		goto destroy_urgent_wq;
	err = bus_register_notifier(&pci_bus_type, &slot_bus_notifier);
	if (err)
		goto destroy_plug_wq;
	return 0;

destroy_plug_wq:
	destroy_workqueue(plug_wq);
destroy_urgent_wq:
	destroy_workqueue(slot_urgent_wq);
	return err;
}

/* An open file holds the module, so the cards that remain are kept ones without a daemon. */
void slot_cards_exit(void)
{
	struct slot *slot, *next;

	scoped_guard(mutex, &cards_lock)
		list_for_each_entry_safe(slot, next, &cards, link)
			begin_leaving(slot);
	destroy_workqueue(plug_wq);
	bus_unregister_notifier(&pci_bus_type, &slot_bus_notifier);
	destroy_workqueue(slot_urgent_wq);
}
