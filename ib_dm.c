// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Device memory: whole pages of the card's BAR, which a process maps and registers. */
#include "ib_explain.h"
#include "ib_verbs.h"

#define UVERBS_MODULE_NAME qprnic
#include <rdma/uverbs_named_ioctl.h>

struct qprnic_dm {
	struct ib_dm ibdm;
	struct qprnic_mapping *mapping;
};

static struct qprnic_dm *to_qprnic_dm(struct ib_dm *ibdm)
{
	return container_of(ibdm, struct qprnic_dm, ibdm);
}

u64 qprnic_dm_offset(struct ib_dm *ibdm)
{
	return (u64)to_qprnic_dm(ibdm)->mapping->host_page << PAGE_SHIFT;
}

u64 qprnic_max_dm_size(const struct qplib *hw)
{
	return min_t(u64, pci_resource_len(hw->pdev, QPRNIC_BAR_MEMORY) & PAGE_MASK,
		     QPRNIC_MAX_DM_PAGES * PAGE_SIZE);
}

static void return_shares(struct qprnic_dev *dev, u32 first, u32 count)
{
	while (count--)
		qplib_share_return(&dev->dm_shares, first + count);
}

static int take_shares(struct qprnic_dev *dev, u32 first, u32 count)
{
	u32 taken;
	int err;

	for (taken = 0; taken < count; taken++) {
		err = qplib_share_take(&dev->dm_shares, first + taken);
		if (err) {
			return_shares(dev, first, taken);
			return err;
		}
	}
	return 0;
}

static int alloc_pages_on_card(struct qprnic_dev *dev, u32 count, u32 align_shift)
{
	unsigned long size = PFN_DOWN(qprnic_max_dm_size(&dev->hw));
	unsigned long first;
	int err;

	guard(mutex)(&dev->dm_lock);

	first = bitmap_find_next_zero_area(dev->dm_pages, size, 0, count,
					   PFN_UP(BIT(align_shift)) - 1);
	if (first + count > size)
		return qprnic_refuse(-ENOMEM, QPRNIC_REASON_OVER_LIMIT, "alloc_dm",
				     "it needs %u pages in a row, and %u of the card's %lu are used",
				     count, bitmap_weight(dev->dm_pages, size), size);
	err = take_shares(dev, first, count);
	if (err)
		return qprnic_explain_exhaustion(err, "alloc_dm", size, "pages of device memory");
	bitmap_set(dev->dm_pages, first, count);
	return first;
}

void qprnic_dm_free_pages(struct qprnic_dev *dev, u32 first, u32 count)
{
	guard(mutex)(&dev->dm_lock);

	return_shares(dev, first, count);
	bitmap_clear(dev->dm_pages, first, count);
}

/* Erases the last owner's data. memset_io() might write a byte at a time, which is slower. */
static void clear_pages_on_card(struct qprnic_dev *dev, u32 first, u32 count)
{
	void __iomem *start = dev->hw.memory + first * PAGE_SIZE;
	size_t done;

	for (done = 0; done < count * PAGE_SIZE; done += sizeof(u32)) {
		writel(0, start + done);
		cond_resched();
	}
	/* The writes are posted, and a read waits for them. */
	readl(start);
}

static int open_mapping(struct ib_ucontext *context, struct qprnic_mapping *mapping,
			const struct ib_dm_alloc_attr *attr)
{
	struct qprnic_dev *dev = to_qprnic(context->device);
	u32 count = PFN_UP(attr->length);
	int first, err;

	first = alloc_pages_on_card(dev, count, attr->alignment);
	if (first < 0)
		return first;
	mapping->bar = QPRNIC_BAR_MEMORY;
	mapping->host_page = first;
	clear_pages_on_card(dev, first, count);
	err = rdma_user_mmap_entry_insert(context, &mapping->entry, count * PAGE_SIZE);
	if (err)
		qprnic_dm_free_pages(dev, first, count);
	return err;
}

struct ib_dm *qprnic_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
			      struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	u64 size = qprnic_max_dm_size(&to_qprnic(ibdev)->hw);
	struct qprnic_mapping *mapping;
	struct qprnic_dm *dm;
	int err;

	err = qprnic_check_limit("alloc_dm", "length", attr->length, 1, size) ?:
	      qprnic_check_limit("alloc_dm", "log_align_req", attr->alignment, 0, ilog2(size));
	if (err)
		return ERR_PTR(err);
	dm = kzalloc_obj(*dm);
	mapping = kzalloc_obj(*mapping);
	err = dm && mapping ? open_mapping(context, mapping, attr) : -ENOMEM;
	if (err) {
		kfree(mapping);
		kfree(dm);
		return ERR_PTR(err);
	}
	dm->mapping = mapping;
	return &dm->ibdm;
}

int qprnic_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct qprnic_dm *dm = to_qprnic_dm(ibdm);

	rdma_user_mmap_entry_remove(&dm->mapping->entry);
	kfree(dm);
	return 0;
}

static int UVERBS_HANDLER(QPRNIC_METHOD_QUERY_DM)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, QPRNIC_ATTR_QUERY_DM_HANDLE);
	struct qprnic_query_dm_resp resp = {
		.mmap_offset = rdma_user_mmap_get_offset(&to_qprnic_dm(ibdm)->mapping->entry),
		.length = ibdm->length,
	};

	return uverbs_copy_to_struct_or_zero(attrs, QPRNIC_ATTR_QUERY_DM_RESP, &resp, sizeof(resp));
}

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_QUERY_DM,
			    UVERBS_ATTR_IDR(QPRNIC_ATTR_QUERY_DM_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(QPRNIC_ATTR_QUERY_DM_RESP,
						UVERBS_ATTR_STRUCT(struct qprnic_query_dm_resp,
								   length),
						UA_MANDATORY));

ADD_UVERBS_METHODS(qprnic_dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(QPRNIC_METHOD_QUERY_DM));

const struct uapi_definition qprnic_dm_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &qprnic_dm_methods),
	{}
};
