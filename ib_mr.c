// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory regions and windows. */
#include <linux/string_choices.h>

#include "ib_explain.h"
#include "ib_odp.h"
#include "ib_unmap.h"

static void free_mr(struct qprnic_dev *dev, struct qprnic_mr *mr)
{
	qprnic_odp_free(mr);
	qprnic_unmap_watch_free(&dev->hw, mr->watch);
	qplib_buffer_free(dev->hw.dev, &mr->lists);
	qplib_pages_free(dev->hw.dev, &mr->pages);
	qprnic_unpin(mr->umem);
	kfree(mr);
}

static int create_key(struct qprnic_dev *dev, const char *verb,
		      const struct qprnic_cmd_create_mr *request, u32 *key)
{
	return qprnic_explain_exhaustion(qplib_mr_create(&dev->hw, request, key), verb,
					 qplib_numbers_count(&dev->hw.keys), "MRs and windows");
}

/* Creates the MR in the adapter. On failure, frees @mr. */
static struct ib_mr *create_mr(struct ib_pd *ibpd, struct qprnic_mr *mr,
			       struct qprnic_cmd_create_mr *request)
{
	struct qprnic_dev *dev = to_qprnic(ibpd->device);
	int err;

	request->pd = cpu_to_le32(to_qprnic_pd(ibpd)->number);
	request->owner = qprnic_owner_of(ibpd);
	err = create_key(dev, "reg_mr", request, &mr->key);
	if (err)
		goto free;
	err = qprnic_odp_publish(mr);
	if (err)
		goto destroy;
	mr->type = request->type;
	mr->ibmr.lkey = mr->key;
	mr->ibmr.rkey = mr->key | (request->flags & QPRNIC_MR_OWN_RKEY ? QPRNIC_RKEY_BIT : 0);
	atomic64_inc(&dev->counters.driver.active_mrs);
	return &mr->ibmr;

destroy:
	qplib_mr_destroy(&dev->hw, mr->key);
free:
	free_mr(dev, mr);
	return ERR_PTR(err);
}

struct ib_mr *qprnic_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct qprnic_cmd_create_mr request = {
		.type = QPRNIC_MR_DMA,
		.access = cpu_to_le32(qprnic_access(access)),
	};
	struct qprnic_mr *mr = kzalloc_obj(*mr);

	return mr ? create_mr(ibpd, mr, &request) : ERR_PTR(-ENOMEM);
}

static struct qprnic_cmd_create_mr build_request(struct ib_pd *ibpd, enum qprnic_mr_type type,
						 struct qprnic_page_list pages, u64 iova,
						 u64 length, int access)
{
	u8 flags = QPRNIC_MR_OWN_RKEY |
		   (access & IB_ACCESS_RELAXED_ORDERING ? QPRNIC_MR_RELAXED : 0);

	return (struct qprnic_cmd_create_mr){
		.type = type,
		.flags = qplib_is_strict(&to_qprnic(ibpd->device)->hw) ? flags : 0,
		.pages = pages,
		.iova = cpu_to_le64(iova),
		.length = cpu_to_le64(length),
		.pd = cpu_to_le32(to_qprnic_pd(ibpd)->number),
		.access = cpu_to_le32(qprnic_access(access)),
	};
}

static int pin_memory(struct qprnic_dev *dev, struct ib_pd *ibpd, struct qprnic_mr *mr)
{
	struct qprnic_unmap_watch *watch;
	struct ib_umem *umem;

	umem = qprnic_pin(ibpd->device, mr->start, mr->ibmr.length, mr->ibmr.iova, mr->access,
			  &mr->pages);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	mr->umem = umem;
	mr->mm = umem->owning_mm;
	watch = qprnic_watch_unmaps(&dev->hw, umem);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	mr->watch = watch;
	return 0;
}

static struct ib_mr *register_memory(struct ib_pd *ibpd, u64 start, u64 length, u64 iova,
				     int access)
{
	struct qprnic_dev *dev = to_qprnic(ibpd->device);
	bool on_demand = access & IB_ACCESS_ON_DEMAND;
	struct qprnic_mr *mr = kzalloc_obj(*mr);
	struct qprnic_cmd_create_mr request;
	int err;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->start = start;
	mr->ibmr.length = length;
	mr->ibmr.iova = iova;
	mr->access = access;
	err = on_demand ? qprnic_odp_create(ibpd, mr, &mr->pages.desc) : pin_memory(dev, ibpd, mr);
	if (err) {
		free_mr(dev, mr);
		return ERR_PTR(err);
	}
	request = build_request(ibpd, on_demand ? QPRNIC_MR_ON_DEMAND : QPRNIC_MR_PAGED,
				mr->pages.desc, iova, length, access);
	request.unmapped = qprnic_unmap_watch_bus(mr->watch);
	return create_mr(ibpd, mr, &request);
}

struct ib_mr *qprnic_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
				 QPRNIC_DMAH_PARAM struct ib_udata *udata)
{
	int err = QPRNIC_DMAH ? -EOPNOTSUPP : ib_no_udata_io(udata);

	return err ? ERR_PTR(err) : register_memory(ibpd, start, length, iova, access);
}

struct ib_mr *qprnic_reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova,
					int fd, int access,
					QPRNIC_DMAH_PARAM struct uverbs_attr_bundle *attrs)
{
	struct qprnic_cmd_create_mr request;
	struct qprnic_mr *mr;
	struct ib_umem *umem;
	int err;

	err = QPRNIC_DMAH ? -EOPNOTSUPP : ib_no_udata_io(&attrs->driver_udata);
	if (err)
		return ERR_PTR(err);
	mr = kzalloc_obj(*mr);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	umem = qprnic_pin_dmabuf(ibpd->device, fd, offset, length, iova, access, &mr->pages);
	if (IS_ERR(umem)) {
		kfree(mr);
		return ERR_CAST(umem);
	}
	mr->umem = umem;
	mr->ibmr.length = length;
	mr->ibmr.iova = iova;
	mr->access = access;
	request = build_request(ibpd, QPRNIC_MR_PAGED, mr->pages.desc, iova, length, access);
	return create_mr(ibpd, mr, &request);
}

struct ib_mr *qprnic_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *attrs)
{
	struct qprnic_page_list place = { cpu_to_le64(qprnic_dm_offset(ibdm) + attr->offset) };
	struct qprnic_cmd_create_mr request =
		build_request(ibpd, QPRNIC_MR_DEVICE, place, 0, attr->length, attr->access_flags);
	struct qprnic_mr *mr;

	if (attr->access_flags & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "reg_dm_mr",
					     "device memory cannot be ON_DEMAND"));
	mr = kzalloc_obj(*mr);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->ibmr.length = attr->length;
	mr->access = attr->access_flags;
	return create_mr(ibpd, mr, &request);
}

/* Windows are bound by work requests, so only the adapter knows whether an MR has any. */
static int check_no_windows(struct qprnic_mr *mr, const char *verb)
{
	struct qprnic_cmd cmd;
	u32 windows;
	int err;

	if (!(mr->access & IB_ACCESS_MW_BIND))
		return 0;
	cmd = qplib_cmd_init(QPRNIC_CMD_QUERY_MR, mr->key);
	err = qplib_cmd(&to_qprnic(mr->ibmr.device)->hw, &cmd);
	/* A dead adapter has forgotten its windows. */
	if (err)
		return err == -EIO ? 0 : err;
	windows = le32_to_cpu(cmd.mr_attr.windows);
	if (!windows)
		return 0;
	return qprnic_refuse(-EBUSY, QPRNIC_REASON_IN_USE, verb,
			     "key %#x still has %u bound window%s", mr->key, windows,
			     str_plural(windows));
}

/* The MR stays as it was if this fails. It keeps its keys, unless it is or becomes on-demand. */
struct ib_mr *qprnic_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct qplib *hw = &to_qprnic(ibmr->device)->hw;
	struct qprnic_mr *mr = to_qprnic_mr(ibmr);
	struct qprnic_cmd_create_mr request;
	struct qprnic_unmap_watch *watch = NULL;
	struct qplib_pages pages = {};
	struct ib_umem *umem = NULL;
	bool replace, repin;
	int err;

	if (!mr->mm)
		return ERR_PTR(qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "rereg_mr",
					     "the MR of a dma-buf cannot be changed"));
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->access;
	err = ib_no_udata_io(udata) ?: check_no_windows(mr, "rereg_mr");
	if (err)
		return ERR_PTR(err);
	replace = (access | mr->access) & IB_ACCESS_ON_DEMAND;
	/* Pages that were pinned for reading may be shared with other processes. */
	repin = replace || (ib_access_writable(access) && !mr->umem->writable);
	if (!(flags & IB_MR_REREG_TRANS)) {
		/* Only the process that registered the MR can pin the same memory again. */
		if (repin && mr->mm != current->mm)
			return ERR_PTR(-EPERM);
		start = mr->start;
		length = ibmr->length;
		iova = ibmr->iova;
	}
	if (replace)
		return register_memory(ibpd, start, length, iova, access);
	if ((flags & IB_MR_REREG_TRANS) || repin) {
		umem = qprnic_pin(ibmr->device, start, length, iova, access, &pages);
		if (IS_ERR(umem))
			return ERR_CAST(umem);
		watch = qprnic_watch_unmaps(hw, umem);
		err = PTR_ERR_OR_ZERO(watch);
		if (err)
			goto unpin;
	}
	request = build_request(ibpd, QPRNIC_MR_PAGED, umem ? pages.desc : mr->pages.desc, iova,
				length, access);
	request.owner = qprnic_owner_of(ibpd);
	request.unmapped = qprnic_unmap_watch_bus(umem ? watch : mr->watch);
	err = qplib_mr_modify(hw, &request, mr->key);
	if (!err)
		mr->access = access;
	if (!err && umem) {
		swap(mr->pages, pages);
		swap(mr->umem, umem);
		swap(mr->watch, watch);
		mr->mm = mr->umem->owning_mm;
		mr->start = start;
	}
	qprnic_unmap_watch_free(hw, watch);
unpin:
	qplib_pages_free(hw->dev, &pages);
	qprnic_unpin(umem);
	return err ? ERR_PTR(err) : NULL;
}

struct ib_mr *qprnic_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct qprnic_cmd_create_mr request = {
		.type = QPRNIC_MR_FAST_REG,
		.max_pages = cpu_to_le32(max_pages),
	};
	size_t list_size = max_pages * sizeof(__le64);
	struct qprnic_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "alloc_mr",
					     "the card has only IB_MR_TYPE_MEM_REG"));
	if (qprnic_check_limit("alloc_mr", "max_num_sg", max_pages, 1, QPRNIC_MAX_FAST_REG_PAGES))
		return ERR_PTR(-EINVAL);
	mr = kzalloc_obj(*mr);
	if (!mr || qplib_buffer_alloc(to_qprnic(ibpd->device)->hw.dev, &mr->lists, 2 * list_size)) {
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}
	mr->max_pages = max_pages;
	request.pages.addr = cpu_to_le64(mr->lists.bus + list_size);
	return create_mr(ibpd, mr, &request);
}

static int set_page(struct ib_mr *ibmr, u64 bus)
{
	struct qprnic_mr *mr = to_qprnic_mr(ibmr);
	__le64 *staged = mr->lists.cpu;

	if (mr->staged_pages == mr->max_pages)
		return -ENOMEM;
	staged[mr->staged_pages++] = cpu_to_le64(bus);
	return 0;
}

int qprnic_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int entries, unsigned int *offset)
{
	to_qprnic_mr(ibmr)->staged_pages = 0;
	return ib_sg_to_pages(ibmr, sg, entries, offset, set_page);
}

/* False while the core cleans up a context, where it may destroy an MR before its windows. */
static bool is_user_command(struct ib_udata *udata)
{
	const struct uverbs_attr_bundle *attrs;

	if (!udata)
		return false;
	attrs = rdma_udata_to_uverbs_attr_bundle(udata);
	return !bitmap_empty(attrs->attr_present, UVERBS_API_ATTR_BKEY_LEN) || attrs->ucore.inlen;
}

int qprnic_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibmr->device);
	struct qprnic_mr *mr = to_qprnic_mr(ibmr);
	int err = ib_no_udata_io(udata);

	/* An MR on no list is a registration that the core is undoing, which must not fail. */
	if (!err && is_user_command(udata) && !list_empty(&ibmr->uobject->list))
		err = check_no_windows(mr, "dereg_mr");
	if (err)
		return err;
	qprnic_odp_withdraw(mr);
	qplib_mr_destroy(&dev->hw, mr->key);
	free_mr(dev, mr);
	atomic64_dec(&dev->counters.driver.active_mrs);
	return 0;
}

int qprnic_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct qprnic_cmd_create_mr request = {
		.type = ibmw->type == IB_MW_TYPE_1 ? QPRNIC_MR_WINDOW_1 : QPRNIC_MR_WINDOW_2,
		.pd = cpu_to_le32(to_qprnic_pd(ibmw->pd)->number),
		.owner = qprnic_owner_of(ibmw->pd),
	};
	struct qprnic_dev *dev = to_qprnic(ibmw->device);
	int err = ib_no_udata_io(udata) ?: create_key(dev, "alloc_mw", &request, &ibmw->rkey);

	if (!err)
		atomic64_inc(&dev->counters.driver.active_mws);
	return err;
}

int qprnic_dealloc_mw(struct ib_mw *ibmw)
{
	struct qprnic_dev *dev = to_qprnic(ibmw->device);

	qplib_mr_destroy(&dev->hw, ibmw->rkey);
	atomic64_dec(&dev->counters.driver.active_mws);
	return 0;
}
