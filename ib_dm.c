// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Device memory: whole pages of the card's BAR, which a process maps and registers. */
#include "ib_explain.h"
#include "ib_verbs.h"

#define UVERBS_MODULE_NAME qprnic
#include <rdma/uverbs_named_ioctl.h>

/* Small enough that the page allocator does not fail. */
#define BOUNCE_SIZE	SZ_16K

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

/* Erases the last owner's data. */
static int clear_pages_on_card(struct qplib *hw, u32 first, u32 count)
{
	struct qplib_buffer zeros;
	int err = qplib_buffer_alloc(hw->dev, &zeros, PAGE_SIZE);

	while (!err && count--)
		err = qplib_dm_copy(hw, (first + count) * PAGE_SIZE, zeros.bus, PAGE_SIZE, false);
	qplib_buffer_free(hw->dev, &zeros);
	return err;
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
	err = clear_pages_on_card(&dev->hw, first, count) ?:
	      rdma_user_mmap_entry_insert(context, &mapping->entry, count * PAGE_SIZE);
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

static int copy_through(struct ib_dm *ibdm, const struct qprnic_copy_dm_req *req,
			const struct qplib_buffer *bounce)
{
	struct qplib *hw = &to_qprnic(ibdm->device)->hw;
	u32 done, length;
	int err;

	for (done = 0; done < req->length; done += length) {
		void __user *user = u64_to_user_ptr(req->addr + done);

		length = min_t(u32, req->length - done, bounce->size);
		if (!req->to_host && copy_from_user(bounce->cpu, user, length))
			return -EFAULT;
		err = qplib_dm_copy(hw, qprnic_dm_offset(ibdm) + req->offset + done, bounce->bus,
				    length, req->to_host);
		if (err)
			return err;
		if (req->to_host && copy_to_user(user, bounce->cpu, length))
			return -EFAULT;
	}
	return 0;
}

static int UVERBS_HANDLER(QPRNIC_METHOD_COPY_DM)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, QPRNIC_ATTR_COPY_DM_HANDLE);
	struct device *dev = to_qprnic(ibdm->device)->hw.dev;
	struct qprnic_copy_dm_req req;
	struct qplib_buffer bounce;
	int err;

	err = uverbs_copy_from(&req, attrs, QPRNIC_ATTR_COPY_DM_REQ);
	if (err)
		return err;
	if (req.reserved || (u64)req.offset + req.length > ibdm->length)
		return -EINVAL;
	err = qplib_buffer_alloc(dev, &bounce, BOUNCE_SIZE) ?: copy_through(ibdm, &req, &bounce);
	qplib_buffer_free(dev, &bounce);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_QUERY_DM,
			    UVERBS_ATTR_IDR(QPRNIC_ATTR_QUERY_DM_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(QPRNIC_ATTR_QUERY_DM_RESP,
						UVERBS_ATTR_STRUCT(struct qprnic_query_dm_resp,
								   length),
						UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_COPY_DM,
			    UVERBS_ATTR_IDR(QPRNIC_ATTR_COPY_DM_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(QPRNIC_ATTR_COPY_DM_REQ,
					       UVERBS_ATTR_STRUCT(struct qprnic_copy_dm_req,
								  reserved),
					       UA_MANDATORY));

ADD_UVERBS_METHODS(qprnic_dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(QPRNIC_METHOD_QUERY_DM),
		   &UVERBS_METHOD(QPRNIC_METHOD_COPY_DM));

const struct uapi_definition qprnic_dm_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &qprnic_dm_methods),
	{}
};
