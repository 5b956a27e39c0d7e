// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Pinning the memory of processes, and listing its pages for the adapter. */
#include "ib_explain.h"
#include "ib_verbs.h"

static int build_page_list(struct ib_umem *umem, unsigned long page_size, struct qplib_pages *pages)
{
	struct device *dma = to_qprnic(umem->ibdev)->hw.dev;
	struct ib_block_iter block;
	size_t index = 0;
	int err;

	err = qplib_pages_alloc(dma, pages, ib_umem_num_dma_blocks(umem, page_size),
				ilog2(page_size));
	if (err)
		return err;
	rdma_umem_for_each_dma_block(umem, &block, page_size)
		qplib_pages_set(pages, index++, rdma_block_iter_dma_address(&block));
	return 0;
}

/* Releases the umem if it fails. */
static struct ib_umem *list_pages(struct ib_umem *umem, u64 iova, struct qplib_pages *pages)
{
	unsigned long page_size = ib_umem_find_best_pgsz(umem, QPRNIC_PAGE_SIZES, iova);
	int err;

	if (page_size)
		err = build_page_list(umem, page_size, pages);
	else
		err = qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "pinning",
				    "the %zu bytes from the iova %#llx pass the last address",
				    umem->length, iova);
	if (!err)
		return umem;
	ib_umem_release(umem);
	return ERR_PTR(err);
}

struct ib_umem *qprnic_pin(struct ib_device *ibdev, u64 start, u64 length, u64 iova, int access,
			   struct qplib_pages *pages)
{
	struct ib_umem *umem;

	/* Some kernels accept a length of zero within a page, which an MMU notifier does not. */
	if (qprnic_check_limit("reg_mr", "the length", length, 1, QPRNIC_MAX_MR_SIZE))
		return ERR_PTR(-EINVAL);
	umem = ib_umem_get_va(ibdev, start, length, access);
	if (IS_ERR(umem))
		return ERR_PTR(qprnic_refuse_pin(PTR_ERR(umem), start, length, access));
	return list_pages(umem, iova, pages);
}

struct ib_umem *qprnic_pin_dmabuf(struct ib_device *ibdev, int fd, u64 offset, u64 length,
				  u64 iova, int access, struct qplib_pages *pages)
{
	struct ib_umem_dmabuf *dmabuf;

	if (qprnic_check_limit("reg_dmabuf_mr", "the length", length, 1, QPRNIC_MAX_MR_SIZE))
		return ERR_PTR(-EINVAL);
	dmabuf = ib_umem_dmabuf_get_pinned(ibdev, offset, length, fd, access);
	if (!IS_ERR(dmabuf))
		return list_pages(&dmabuf->umem, iova, pages);
	return ERR_PTR(qprnic_refuse_dmabuf(PTR_ERR(dmabuf), fd, offset, length));
}

/* @umem may be NULL. */
void qprnic_unpin(struct ib_umem *umem)
{
	struct qprnic_slot_io *slot = umem ? to_qprnic(umem->ibdev)->hw.slot : NULL;

	ib_umem_release(umem);
	if (slot)
		slot->flush_unmaps(slot);
}

int qprnic_pin_ring(struct ib_device *ibdev, const struct qprnic_user_ring *ring,
		    struct qprnic_ring_shape shape, struct qplib_ring_mem *mem,
		    struct ib_umem **umem)
{
	struct ib_umem *pinned;

	if (!PAGE_ALIGNED(ring->addr) || ring->depth_shift != shape.depth_shift ||
	    ring->stride_shift != shape.stride_shift ||
	    memchr_inv(ring->reserved, 0, sizeof(ring->reserved)))
		return -EINVAL;
	/* With an iova of zero, the ring begins at the start of a page of whatever size. */
	pinned = qprnic_pin(ibdev, ring->addr, qprnic_ring_size(shape), 0, IB_ACCESS_LOCAL_WRITE,
			    &mem->pages);
	if (IS_ERR(pinned))
		return PTR_ERR(pinned);
	mem->shape = shape;
	*umem = pinned;
	return 0;
}

int qprnic_pin_udata_ring(struct ib_device *ibdev, struct ib_udata *udata,
			  struct qprnic_ring_shape shape, struct qplib_ring_mem *mem,
			  struct ib_umem **umem)
{
	struct qprnic_ring_req req;

	return ib_copy_validate_udata_in(udata, req, ring) ?: ib_respond_empty_udata(udata) ?:
	       qprnic_pin_ring(ibdev, &req.ring, shape, mem, umem);
}
