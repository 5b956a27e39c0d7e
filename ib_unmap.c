// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/mmu_notifier.h>

#include "compat.h"
#include "ib_unmap.h"

struct qprnic_unmap_watch {
	struct mmu_interval_notifier notifier;
	struct qplib_buffer bitmap;
	/* The MR's range, in pages of the adapter's smallest size. */
	unsigned long first;
	unsigned long end;
	bool exiting;
};

/* This only sets bits for the adapter to read, so it never sleeps and needs no live adapter. */
static bool mark_unmapped(struct mmu_interval_notifier *notifier,
			  const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct qprnic_unmap_watch *watch = container_of(notifier, typeof(*watch), notifier);
	unsigned long page = max(range->start >> QPRNIC_MIN_PAGE_SHIFT, watch->first);
	unsigned long end = min(range->end >> QPRNIC_MIN_PAGE_SHIFT, watch->end);

	mmu_interval_set_seq(notifier, sequence);
	/* An exiting process loses its memory before its QPs, which is no mistake of its own. */
	if (range->event == MMU_NOTIFY_RELEASE)
		WRITE_ONCE(watch->exiting, true);
	/* The other events also come for pages that stay, as when the kernel tries to move them. */
	if (range->event != MMU_NOTIFY_UNMAP || READ_ONCE(watch->exiting))
		return true;
	for (; page < end; page++)
		set_bit_le(page - watch->first, watch->bitmap.cpu);
	return true;
}

static const struct mmu_interval_notifier_ops unmap_ops = {
	.invalidate = mark_unmapped,
};

struct qprnic_unmap_watch *qprnic_watch_unmaps(struct qplib *hw, const struct ib_umem *umem)
{
	struct qprnic_unmap_watch *watch;
	int err;

	if (!qplib_is_strict(hw))
		return NULL;
	watch = kzalloc_obj(*watch);
	if (!watch)
		return ERR_PTR(-ENOMEM);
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
	mmu_interval_notifier_remove(&watch->notifier);
	qplib_buffer_free(hw->dev, &watch->bitmap);
	kfree(watch);
}
