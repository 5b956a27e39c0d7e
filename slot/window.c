// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The DMA window: the daemon's view of RAM, with only the pages that the driver has mapped.
 *
 * A bus address is a physical address. Each page has a word that counts its mappings, and says
 * whether the daemon's page tables may have it. A fault gives the daemon a page only while that
 * count is not zero. Taking a page away sleeps, which an unmap may not do, so it happens a little
 * later, as with an IOMMU in lazy mode. A page that is soon mapped again then costs no new fault.
 */
#include "slot.h"

#include <linux/ioport.h>
#include <linux/mm.h>
#include <linux/sizes.h>

#define PAGE_GIVEN	1
#define PAGE_MAPPING	2

/* The words are in leaves of one page, which are made on first use and kept. */
#define LEAF_PAGES	(PAGE_SIZE / sizeof(atomic_t))
/* On a leaf that may have a page which the daemon was given and the driver has unmapped. */
#define LEAF_STALE	XA_MARK_0

#define FLUSH_DELAY_MS	10
/* A fault costs much more than a page does, so it gives the daemon the neighbours too. */
#define FAULT_AROUND	SZ_256K

struct fault {
	struct vm_fault *vmf;
	struct slot *slot;
	bool served;
};

static atomic_t *find_word(struct slot_window *window, unsigned long pfn)
{
	atomic_t *leaf = xa_load(&window->leaves, pfn / LEAF_PAGES);

	return leaf ? leaf + pfn % LEAF_PAGES : NULL;
}

static atomic_t *make_word(struct slot_window *window, unsigned long pfn, gfp_t gfp)
{
	atomic_t *leaf = kzalloc(PAGE_SIZE, gfp | __GFP_NOWARN);
	unsigned long flags;
	void *earlier;

	if (!leaf)
		return NULL;
	xa_lock_irqsave(&window->leaves, flags);
	earlier = __xa_cmpxchg(&window->leaves, pfn / LEAF_PAGES, NULL, leaf,
			       GFP_ATOMIC | __GFP_NOWARN);
	xa_unlock_irqrestore(&window->leaves, flags);
	if (earlier)
		kfree(leaf);
	return find_word(window, pfn);
}

static void schedule_flush(struct slot_window *window)
{
	queue_delayed_work(slot_urgent_wq, &window->flush_work, msecs_to_jiffies(FLUSH_DELAY_MS));
}

static void mark_stale(struct slot_window *window, unsigned long index)
{
	unsigned long flags;

	if (xa_get_mark(&window->leaves, index, LEAF_STALE))
		return;
	xa_lock_irqsave(&window->leaves, flags);
	__xa_set_mark(&window->leaves, index, LEAF_STALE);
	xa_unlock_irqrestore(&window->leaves, flags);
	schedule_flush(window);
}

static void remove_pages(struct slot_window *window, unsigned long pfn, unsigned long end)
{
	for (; pfn < end; pfn++) {
		atomic_t *word = find_word(window, pfn);

		if (WARN_ONCE(!word || atomic_read(word) < PAGE_MAPPING,
			      "the driver unmaps page %#lx, which it has not mapped\n", pfn))
			return;
		if (atomic_sub_return(PAGE_MAPPING, word) == PAGE_GIVEN)
			mark_stale(window, pfn / LEAF_PAGES);
	}
}

int slot_window_add(struct slot *slot, phys_addr_t start, size_t size, gfp_t gfp)
{
	struct slot_window *window = &slot->window;
	unsigned long pfn;

	if (start + size > window->size)
		return -EIO;
	for (pfn = PFN_DOWN(start); pfn < PFN_UP(start + size); pfn++) {
		atomic_t *word = find_word(window, pfn) ?: make_word(window, pfn, gfp);

		/* The zero page can be mapped any number of times, so a count could overflow. */
		if (!word || atomic_read(word) > INT_MAX / 2) {
			remove_pages(window, PFN_DOWN(start), pfn);
			return -ENOMEM;
		}
		atomic_add(PAGE_MAPPING, word);
	}
	return 0;
}

void slot_window_remove(struct slot *slot, phys_addr_t start, size_t size)
{
	remove_pages(&slot->window, PFN_DOWN(start), PFN_UP(start + size));
}

/*
 * For memory from alloc_pages_exact() that has left the window. Nobody else may get it before the
 * daemon has lost it. A ring is freed page by page, and a flush for each would take far too long.
 */
void slot_window_free_later(struct slot *slot, void *memory, size_t size)
{
	struct slot_window *window = &slot->window;
	unsigned long flags;
	size_t offset;

	xa_lock_irqsave(&window->leaves, flags);
	for (offset = 0; offset < size; offset += PAGE_SIZE)
		list_add(&virt_to_page(memory + offset)->lru, &window->doomed);
	xa_unlock_irqrestore(&window->leaves, flags);
	schedule_flush(window);
}

static void take_pages(struct slot *slot, unsigned long pfn, unsigned long count)
{
	struct slot_daemon *daemon =
		rcu_dereference_protected(slot->daemon, lockdep_is_held(&slot->window.lock));

	if (daemon && count)
		unmap_mapping_range(&daemon->mapping, PFN_PHYS(pfn), PFN_PHYS(count), true);
}

/* Each run costs a flush of the daemon's TLB, so only a page that it still uses ends a run. */
static void flush_leaf(struct slot *slot, atomic_t *leaf, unsigned long first_pfn)
{
	unsigned long index, start = 0, count = 0;

	for (index = 0; index < LEAF_PAGES; index++) {
		int word = atomic_read(&leaf[index]);

		if (word == PAGE_GIVEN && atomic_try_cmpxchg(&leaf[index], &word, 0)) {
			if (!count)
				start = index;
			count = index + 1 - start;
		} else if (count && (word & PAGE_GIVEN)) {
			take_pages(slot, first_pfn + start, count);
			count = 0;
		}
	}
	take_pages(slot, first_pfn + start, count);
}

/* Takes from the daemon every page that the driver has unmapped. */
void slot_window_flush(struct slot *slot)
{
	struct slot_window *window = &slot->window;
	unsigned long index;
	atomic_t *leaf;

	guard(mutex)(&window->lock);

	xa_for_each_marked(&window->leaves, index, leaf, LEAF_STALE) {
		xa_lock_irq(&window->leaves);
		__xa_clear_mark(&window->leaves, index, LEAF_STALE);
		xa_unlock_irq(&window->leaves);
		/* Pairs with remove_pages(): it sees the mark cleared, or this sees its count. */
		smp_mb();
		flush_leaf(slot, leaf, index * LEAF_PAGES);
		cond_resched();
	}
}

static void flush_later(struct work_struct *work)
{
	struct slot *slot = container_of(work, struct slot, window.flush_work.work);
	struct page *page, *next;
	LIST_HEAD(doomed);

	xa_lock_irq(&slot->window.leaves);
	list_splice_init(&slot->window.doomed, &doomed);
	xa_unlock_irq(&slot->window.leaves);
	slot_window_flush(slot);
	list_for_each_entry_safe(page, next, &doomed, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
}

static void io_flush_unmaps(struct qprnic_slot_io *io)
{
	slot_window_flush(slot_of_io(io));
}

/* Takes every page from a daemon that is no longer connected, and so can get no new one. */
void slot_window_empty(struct slot *slot)
{
	guard(mutex)(&slot->window.lock);

	take_pages(slot, 0, PFN_DOWN(slot->window.size));
}

static bool mark_given(atomic_t *word)
{
	int old = atomic_read(word);

	do {
		if (old < PAGE_MAPPING)
			return false;
	} while (!(old & PAGE_GIVEN) && !atomic_try_cmpxchg(word, &old, old | PAGE_GIVEN));
	return true;
}

/*
 * Runs under the lock of the page table, which take_pages() needs too. So a page that is lost
 * after the check here is taken away after it is given, and never the other way round.
 */
static int give_page(pte_t *entry, unsigned long address, void *data)
{
	struct fault *fault = data;
	struct vm_area_struct *vma = fault->vmf->vma;
	unsigned long pfn = vma->vm_pgoff + PFN_DOWN(address - vma->vm_start);
	atomic_t *word = find_word(&fault->slot->window, pfn);

	if (!word || !slot_is_connected(fault->slot) || !mark_given(word))
		return 0;
	if (pte_none(ptep_get(entry)))
		set_pte_at(vma->vm_mm, address, entry,
			   pte_mkspecial(pfn_pte(pfn, vma->vm_page_prot)));
	fault->served |= pfn == fault->vmf->pgoff;
	return 0;
}

static vm_fault_t window_fault(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;
	struct fault fault = { .vmf = vmf, .slot = vma->vm_private_data };
	unsigned long around = ALIGN_DOWN(vmf->address, FAULT_AROUND);
	unsigned long start = max(around, vma->vm_start);
	unsigned long end = min(around + FAULT_AROUND, vma->vm_end);

	if (apply_to_page_range(vma->vm_mm, start, end - start, give_page, &fault))
		return VM_FAULT_OOM;
	if (fault.served)
		return VM_FAULT_NOPAGE;
	if (slot_is_connected(fault.slot))
		pr_warn_ratelimited("%s: refused DMA at %#llx, which the driver has not mapped\n",
				    fault.slot->name, PFN_PHYS(vmf->pgoff));
	return VM_FAULT_SIGBUS;
}

static const struct vm_operations_struct window_ops = {
	.fault = window_fault,
};

int slot_window_mmap(struct slot *slot, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff + vma_pages(vma) > PFN_DOWN(slot->window.size))
		return -EINVAL;
	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_private_data = slot;
	vma->vm_ops = &window_ops;
	return 0;
}

static int note_end(struct resource *ram, void *end)
{
	*(u64 *)end = ram->end + 1;
	return 0;
}

void slot_window_init(struct slot *slot)
{
	struct slot_window *window = &slot->window;
	u64 end = 0;

	walk_iomem_res_desc(IORES_DESC_NONE, IORESOURCE_SYSTEM_RAM, 0, U64_MAX, &end, note_end);
	/* With room for memory that is added later. Only the daemon's address space pays for it. */
	window->size = max_t(u64, SZ_1T, 2 * PAGE_ALIGN(end));
	xa_init_flags(&window->leaves, XA_FLAGS_LOCK_IRQ);
	mutex_init(&window->lock);
	INIT_LIST_HEAD(&window->doomed);
	INIT_DELAYED_WORK(&window->flush_work, flush_later);
	slot->io.flush_unmaps = io_flush_unmaps;
}

void slot_window_cleanup(struct slot *slot)
{
	struct slot_window *window = &slot->window;
	unsigned long index, page, left = 0;
	atomic_t *leaf;

	flush_delayed_work(&window->flush_work);
	xa_for_each(&window->leaves, index, leaf) {
		for (page = 0; page < LEAF_PAGES; page++)
			left += atomic_read(&leaf[page]) >= PAGE_MAPPING;
		kfree(leaf);
		cond_resched();
	}
	xa_destroy(&window->leaves);
	if (left)
		pr_warn("%s: the driver has left %lu pages mapped\n", slot->name, left);
}
