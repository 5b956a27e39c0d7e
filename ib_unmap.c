// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * An unmap always loses its pages. But the notifier reports madvise() and a file's truncation
 * just as it does the kernel's attempts to move or reclaim a page, which leave a pinned page where
 * it is. So a work item looks at those pages afterwards.
 */
#include <linux/mmu_notifier.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/wait_bit.h>

#include "compat.h"
#include "ib_unmap.h"

struct qprnic_unmap_watch {
	struct mmu_interval_notifier notifier;
	struct qplib_buffer bitmap;
	struct ib_umem *umem;
	/* The MR's range, in pages of the adapter's smallest size. */
	unsigned long first;
	unsigned long end;
	bool exiting;
	/* Protects the range of addresses that @work is to look at. An end of zero means none. */
	spinlock_t lock;
	unsigned long suspect_start;
	unsigned long suspect_end;
	struct work_struct work;
};

/* The work items of all watches that are queued or running. */
static atomic_t pending_looks;

static void mark_lost(struct qprnic_unmap_watch *watch, unsigned long start, unsigned long end)
{
	unsigned long page = max(start >> QPRNIC_MIN_PAGE_SHIFT, watch->first);

	for (; page < min(end >> QPRNIC_MIN_PAGE_SHIFT, watch->end); page++)
		set_bit_le(page - watch->first, watch->bitmap.cpu);
}

/* This must not fault a page in, which the process could notice. */
static bool is_still_mapped(struct mm_struct *mm, unsigned long addr, struct page *pinned)
{
	struct page *page = NULL;

	mmap_read_lock(mm);
	/* Migration and reclaim hold this lock for as long as they leave the page unmapped. */
	folio_lock(page_folio(pinned));
	if (get_user_pages_remote(mm, addr, 1, FOLL_NOFAULT | FOLL_FORCE, &page, NULL) == 1)
		put_page(page);
	folio_unlock(page_folio(pinned));
	mmap_read_unlock(mm);
	return page == pinned;
}

/* A truncation unmaps pages before it drops them, and holds the inode's lock throughout. */
static void await_truncation(struct folio *folio)
{
	struct inode *inode;

	folio_lock(folio);
	inode = folio->mapping ? igrab(folio->mapping->host) : NULL;
	folio_unlock(folio);
	if (!inode)
		return;
	inode_lock_shared(inode);
	inode_unlock_shared(inode);
	iput(inode);
}

/* A file's page that is merely unmapped comes back at the next access. */
static bool is_lost(struct mm_struct *mm, unsigned long addr, struct page *page)
{
	struct folio *folio = page_folio(page);

	if (folio_test_anon(folio))
		return !is_still_mapped(mm, addr, page);
	/* The pages that a driver maps are in no file, and never up to date. */
	if (!folio_test_uptodate(folio))
		return false;
	await_truncation(folio);
	return !READ_ONCE(folio->mapping);
}

static void look_at(struct qprnic_unmap_watch *watch, unsigned long start, unsigned long end)
{
	unsigned long base = watch->umem->address & PAGE_MASK;
	unsigned long addr = max(start & PAGE_MASK, base);
	struct sg_page_iter iter;

	for_each_sgtable_page(&watch->umem->sgt_append.sgt, &iter, PHYS_PFN(addr - base)) {
		if (addr >= end)
			break;
		if (is_lost(watch->notifier.mm, addr, sg_page_iter_page(&iter)))
			mark_lost(watch, addr, addr + PAGE_SIZE);
		addr += PAGE_SIZE;
		cond_resched();
	}
}

static void end_look(void)
{
	if (atomic_dec_and_test(&pending_looks))
		wake_up_var(&pending_looks);
}

static void look_work(struct work_struct *work)
{
	struct qprnic_unmap_watch *watch = container_of(work, typeof(*watch), work);
	unsigned long start, end;

	scoped_guard(spinlock, &watch->lock) {
		start = watch->suspect_start;
		end = watch->suspect_end;
		watch->suspect_end = 0;
	}
	if (end && mmget_not_zero(watch->notifier.mm)) {
		/* The notifier is called before the change. This waits until that is made. */
		mmu_interval_read_begin(&watch->notifier);
		look_at(watch, start, end);
		mmput_async(watch->notifier.mm);
	}
	end_look();
}

static void suspect(struct qprnic_unmap_watch *watch, unsigned long start, unsigned long end)
{
	scoped_guard(spinlock, &watch->lock) {
		if (!watch->suspect_end || start < watch->suspect_start)
			watch->suspect_start = start;
		watch->suspect_end = max(watch->suspect_end, end);
	}
	atomic_inc(&pending_looks);
	if (!queue_work(system_highpri_wq, &watch->work))
		end_look();
}

void qprnic_sync_unmaps(void)
{
	/* A look may wait for another process's lock, and then a finding is better missed. */
	wait_var_event_timeout(&pending_looks, !atomic_read(&pending_looks), HZ);
}

/* This only sets bits for the adapter to read, so it never sleeps and needs no live adapter. */
static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct qprnic_unmap_watch *watch = container_of(notifier, typeof(*watch), notifier);

	mmu_interval_set_seq(notifier, sequence);
	/* An exiting process loses its memory before its QPs, which is no mistake of its own. */
	if (range->event == MMU_NOTIFY_RELEASE)
		WRITE_ONCE(watch->exiting, true);
	if (READ_ONCE(watch->exiting))
		return true;
	if (range->event == MMU_NOTIFY_UNMAP)
		mark_lost(watch, range->start, range->end);
	else if (range->event == MMU_NOTIFY_CLEAR)
		suspect(watch, range->start, range->end);
	return true;
}

static const struct mmu_interval_notifier_ops unmap_ops = {
	.invalidate = invalidate,
};

struct qprnic_unmap_watch *qprnic_watch_unmaps(struct qplib *hw, struct ib_umem *umem)
{
	struct qprnic_unmap_watch *watch;
	int err;

	if (!qplib_is_strict(hw))
		return NULL;
	watch = kzalloc_obj(*watch);
	if (!watch)
		return ERR_PTR(-ENOMEM);
	spin_lock_init(&watch->lock);
	INIT_WORK(&watch->work, look_work);
	watch->umem = umem;
	watch->first = umem->address >> QPRNIC_MIN_PAGE_SHIFT;
	watch->end = DIV_ROUND_UP(umem->address + umem->length, BIT(QPRNIC_MIN_PAGE_SHIFT));

	err = qplib_buffer_alloc(hw->dev, &watch->bitmap,
				 BITS_TO_LONGS(watch->end - watch->first) * sizeof(long));
	if (err)
		goto free_watch;
	err = mmu_interval_notifier_insert(&watch->notifier, current->mm, umem->address,
					   umem->length, &unmap_ops);
	if (err)
		goto free_bitmap;
	return watch;

free_bitmap:
	qplib_buffer_free(hw->dev, &watch->bitmap);
free_watch:
	kfree(watch);
	return ERR_PTR(err);
}

__le64 qprnic_unmap_watch_bus(const struct qprnic_unmap_watch *watch)
{
	return cpu_to_le64(watch ? watch->bitmap.bus : 0);
}

void qprnic_unmap_watch_free(struct qplib *hw, struct qprnic_unmap_watch *watch)
{
	if (!watch)
		return;
	/* The work uses the notifier, which queues no more of it once it is disabled. */
	if (disable_work_sync(&watch->work))
		end_look();
	mmu_interval_notifier_remove(&watch->notifier);
	qplib_buffer_free(hw->dev, &watch->bitmap);
	kfree(watch);
}
