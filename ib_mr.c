// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory regions and windows. */
#include "ib_explain.h"
#include "ib_unmap.h"
#include "ib_verbs.h"

static void free_mr(struct qprnic_dev *dev, struct qprnic_mr *mr)
{
	qprnic_unmap_watch_free(&dev->hw, mr->watch);
	qplib_buffer_free(dev->hw.dev, &mr->lists);
	qplib_pages_free(dev->hw.dev, &mr->pages);
	ib_umem_release(mr->umem);
	kfree(mr);
}

/* Gives the MR its key, or frees it. */
static struct ib_mr *create_mr(struct ib_pd *ibpd, struct qprnic_mr *mr,
			       struct qprnic_cmd_create_mr *request)
{
	struct qprnic_dev *dev = to_qprnic(ibpd->device);
	int err;

	request->pd = cpu_to_le32(to_qprnic_pd(ibpd)->number);
	request->owner = qprnic_owner_in(ibpd);
	err = qplib_mr_create(&dev->hw, request, &mr->key);
	if (err) {
		free_mr(dev, mr);
		return ERR_PTR(err);
	}
	mr->ibmr.lkey = mr->key;
	mr->ibmr.rkey = mr->key | (request->flags & QPRNIC_MR_OWN_RKEY ? QPRNIC_RKEY_BIT : 0);
	atomic64_inc(&dev->counters.driver.active_mrs);
	return &mr->ibmr;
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

static struct qprnic_cmd_create_mr build_paged_mr(struct ib_pd *ibpd,
						  const struct qplib_pages *pages, u64 iova,
						  u64 length, int access)
{
	u8 flags = QPRNIC_MR_OWN_RKEY |
		   (access & IB_ACCESS_RELAXED_ORDERING ? QPRNIC_MR_RELAXED : 0);

	return (struct qprnic_cmd_create_mr){
		.type = QPRNIC_MR_PAGED,
		.flags = qplib_is_strict(&to_qprnic(ibpd->device)->hw) ? flags : 0,
		.pages = pages->desc,
		.iova = cpu_to_le64(iova),
		.length = cpu_to_le64(length),
		.pd = cpu_to_le32(to_qprnic_pd(ibpd)->number),
		.access = cpu_to_le32(qprnic_access(access)),
	};
}

static int check_request(struct ib_device *ibdev, int access, struct ib_udata *udata)
{
	if ((access & IB_ZERO_BASED) && !(qprnic_caps_of(ibdev)->flags & QPRNIC_CAP_ZERO_BASED_MR))
		return -EOPNOTSUPP;
	return ib_no_udata_io(udata);
}

struct ib_mr *qprnic_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
				 QPRNIC_DMAH_PARAM struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibpd->device);
	struct qprnic_cmd_create_mr request;
	struct qprnic_unmap_watch *watch;
	struct qprnic_mr *mr;
	struct ib_umem *umem;
	int err;

	err = QPRNIC_DMAH ? -EOPNOTSUPP : check_request(ibpd->device, access, udata);
	if (err)
		return ERR_PTR(err);
	mr = kzalloc_obj(*mr);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	umem = qprnic_pin(ibpd->device, start, length, iova, access, &mr->pages);
	if (IS_ERR(umem)) {
		kfree(mr);
		return ERR_CAST(umem);
	}
	mr->umem = umem;
	mr->access = access;
	watch = qprnic_watch_unmaps(&dev->hw, umem);
	if (IS_ERR(watch)) {
		free_mr(dev, mr);
		return ERR_CAST(watch);
	}
	mr->watch = watch;
	request = build_paged_mr(ibpd, &mr->pages, iova, length, access);
	request.unmapped = qprnic_unmap_watch_bus(watch);
	return create_mr(ibpd, mr, &request);
}

/* The MR keeps its keys, and stays as it was if this fails. */
struct ib_mr *qprnic_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct qplib *hw = &to_qprnic(ibmr->device)->hw;
	struct qprnic_mr *mr = to_qprnic_mr(ibmr);
	struct qprnic_cmd_create_mr request;
	struct qprnic_unmap_watch *watch = NULL;
	struct qplib_pages pages = {};
	struct ib_umem *umem = NULL;
	bool repin;
	int err;

	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->access;
	err = check_request(ibmr->device, access, udata);
	if (err)
		return ERR_PTR(err);
	/* Pages that were pinned for reading may be shared with other processes. */
	repin = ib_access_writable(access) && !mr->umem->writable;
	if (!(flags & IB_MR_REREG_TRANS)) {
		/* In any other process, the same addresses are other memory. */
		if (repin && mr->umem->owning_mm != current->mm)
			return ERR_PTR(-EPERM);
		start = mr->umem->address;
		length = ibmr->length;
		iova = ibmr->iova;
	}
	if ((flags & IB_MR_REREG_TRANS) || repin) {
		umem = qprnic_pin(ibmr->device, start, length, iova, access, &pages);
		if (IS_ERR(umem))
			return ERR_CAST(umem);
		watch = qprnic_watch_unmaps(hw, umem);
		err = PTR_ERR_OR_ZERO(watch);
		if (err)
			goto unpin;
	}
	request = build_paged_mr(ibpd, umem ? &pages : &mr->pages, iova, length, access);
	request.owner = qprnic_owner_in(ibpd);
	request.unmapped = qprnic_unmap_watch_bus(umem ? watch : mr->watch);
	err = qplib_mr_modify(hw, &request, mr->key);
	if (!err)
		mr->access = access;
	if (!err && umem) {
		swap(mr->pages, pages);
		swap(mr->umem, umem);
		swap(mr->watch, watch);
	}
	qprnic_unmap_watch_free(hw, watch);
unpin:
	qplib_pages_free(hw->dev, &pages);
	ib_umem_release(umem);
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

int qprnic_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibmr->device);
	struct qprnic_mr *mr = to_qprnic_mr(ibmr);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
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
		.owner = qprnic_owner_in(ibmw->pd),
	};
	struct qprnic_dev *dev = to_qprnic(ibmw->device);
	int err = ib_no_udata_io(udata) ?: qplib_mr_create(&dev->hw, &request, &ibmw->rkey);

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
