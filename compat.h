/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Every difference between kernel versions. The driver is written to the newest. */
#ifndef QPRNIC_COMPAT_H
#define QPRNIC_COMPAT_H

#include <linux/hmm.h>
#include <linux/pci-p2pdma.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_umem_odp.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_counter.h>
#include <rdma/uverbs_ioctl.h>

/* Kbuild detects the differences that are not macros. */
#ifndef rdma_umem_for_each_dma_block
#include <rdma/iter.h>
#endif

#ifdef QPRNIC_NO_UDATA_HELPERS
/*
 * When a create verb fails late, an older core passes the same udata to the destroy verb, which
 * must not fail. So these helpers zero inlen and outlen, and the destroy finds an empty udata.
 */
static inline int qprnic_copy_udata_in(struct ib_udata *udata, void *req, size_t size, size_t least)
{
	size_t length = udata->inlen;
	int err;

	udata->inlen = 0;
	if (length < least)
		return -EINVAL;
	err = copy_struct_from_user(req, size, udata->inbuf, length);
	return err == -E2BIG ? -EOPNOTSUPP : err;
}

static inline int qprnic_copy_udata_out(struct ib_udata *udata, const void *resp, size_t size)
{
	size_t length = udata->outlen;

	udata->outlen = 0;
	if (length > size && clear_user(udata->outbuf + size, length - size))
		return -EFAULT;
	return ib_copy_to_udata(udata, (void *)resp, min(size, length));
}

static inline int qprnic_udata_in_empty(struct ib_udata *udata)
{
	u8 nothing;

	return udata && udata->inlen ? qprnic_copy_udata_in(udata, &nothing, 0, 0) : 0;
}

static inline int qprnic_respond_empty_udata(struct ib_udata *udata)
{
	return udata && udata->outlen ? qprnic_copy_udata_out(udata, "", 0) : 0;
}

static inline int ib_no_udata_io(struct ib_udata *udata)
{
	return qprnic_udata_in_empty(udata) ?: qprnic_respond_empty_udata(udata);
}

/* Some kernels have only a part of these helpers. */
#undef ib_copy_validate_udata_in
#undef ib_respond_udata
#define ib_copy_validate_udata_in(udata, req, last) \
	qprnic_copy_udata_in(udata, &(req), sizeof(req), offsetofend(typeof(req), last))
#define ib_respond_udata(udata, resp)	qprnic_copy_udata_out(udata, &(resp), sizeof(resp))
#define ib_is_udata_in_empty		qprnic_udata_in_empty
#define ib_respond_empty_udata		qprnic_respond_empty_udata
#endif

#ifndef QPRNIC_NO_ROBUST_UDATA
#define QPRNIC_ROBUST_UDATA		.uverbs_robust_udata = true,
#else
#define QPRNIC_ROBUST_UDATA
#endif

#ifndef kzalloc_obj
#define kzalloc_obj(object)		kzalloc(sizeof(object), GFP_KERNEL)
#endif

#ifdef QPRNIC_NO_UMEM_GET_VA
#define ib_umem_get_va			ib_umem_get
#endif

#ifndef QPRNIC_NO_RESIZE_USER_CQ
#define QPRNIC_CQE_COUNT		unsigned int
#else
#define QPRNIC_CQE_COUNT		int
#define resize_user_cq			resize_cq
#endif

#ifndef QPRNIC_NO_DMAH
#define QPRNIC_DMAH_PARAM		struct ib_dmah *dmah,
#define QPRNIC_DMAH			dmah
#else
#define QPRNIC_DMAH_PARAM
#define QPRNIC_DMAH			NULL
#endif

#ifndef QPRNIC_NO_COUNTER_INIT
#define QPRNIC_AND_PORT(...)		__VA_ARGS__, u32 port

/* The core insists on the operation, though a set needs nothing but its id. */
static inline void qprnic_counter_init(struct rdma_counter *counter)
{
}

#define QPRNIC_COUNTER_INIT_OPS \
	.counter_init = qprnic_counter_init, .size_rdma_counter = sizeof(struct rdma_counter),
#else
#define QPRNIC_AND_PORT(...)		__VA_ARGS__
#define QPRNIC_COUNTER_INIT_OPS
#endif

#ifndef QPRNIC_NO_PRE_DESTROY_CQ
#define QPRNIC_PRE_DESTROY_CQ_OP(op)	.pre_destroy_cq = (op),
#else
#define QPRNIC_PRE_DESTROY_CQ_OP(...)
#endif

#ifndef ib_alloc_device_with_net
static inline struct ib_device *qprnic_alloc_device_in(size_t size, struct net *net)
{
	struct ib_device *ibdev = _ib_alloc_device(size);

	if (ibdev)
		write_pnet(&ibdev->coredev.rdma_net, net);
	return ibdev;
}

#define ib_alloc_device_with_net(type, member, net) \
	container_of(qprnic_alloc_device_in(sizeof(struct type), net), struct type, member)
#endif

/* These bits are in the user ABI. An older core has no names for them, but passes them on. */
#define QPRNIC_ODP_SUPPORT_FLUSH	BIT(6)
#define QPRNIC_ODP_SUPPORT_ATOMIC_WRITE	BIT(7)

#ifndef ODP_WRITE_ALLOWED_BIT
static inline u64 qprnic_odp_access(bool write)
{
	return write ? HMM_PFN_WRITE : 0;
}

/* Call with the umem_mutex held. Returns -ENOENT if the page is not present. */
static inline int qprnic_odp_page(struct ib_umem_odp *umem, size_t index, dma_addr_t *bus,
				  bool *writable)
{
	struct device *dev = umem->umem.ibdev->dma_device;
	unsigned long pfn = umem->map.pfn_list[index];
	struct pci_p2pdma_map_state p2p = {};

	if (!(pfn & HMM_PFN_VALID))
		return -ENOENT;
	*bus = hmm_dma_map_pfn(dev, &umem->map, index, &p2p);
	if (dma_mapping_error(dev, *bus))
		return -ENOMEM;
	umem->npages += !(pfn & HMM_PFN_DMA_MAPPED);
	*writable = pfn & HMM_PFN_WRITE;
	return 0;
}
#else
static inline u64 qprnic_odp_access(bool write)
{
	return ODP_READ_ALLOWED_BIT | (write ? ODP_WRITE_ALLOWED_BIT : 0);
}

static inline int qprnic_odp_page(struct ib_umem_odp *umem, size_t index, dma_addr_t *bus,
				  bool *writable)
{
	*bus = umem->dma_list[index] & ODP_DMA_ADDR_MASK;
	*writable = umem->dma_list[index] & ODP_WRITE_ALLOWED_BIT;
	return umem->dma_list[index] ? 0 : -ENOENT;
}
#endif

/* Calls inet_lookup() or inet6_lookup(), which in older kernels must be given TCP's table. */
#ifdef QPRNIC_NO_HASHINFO_PARAM
#define qprnic_tcp_lookup(lookup, ...)	lookup(__VA_ARGS__)
#else
#define qprnic_tcp_lookup(lookup, where, ...) ({ \
	struct net *__net = (where); \
	lookup(__net, __net->ipv4.tcp_death_row.hashinfo, __VA_ARGS__); \
})
#endif

/* Older kernels take a health reporter's grace period as an argument, and not from its ops. */
#ifdef QPRNIC_NO_DEFAULT_GRACE
#define qprnic_health_reporter_create(devlink, ops, priv) \
	devl_health_reporter_create(devlink, ops, 0, priv)
#else
#define qprnic_health_reporter_create	devl_health_reporter_create
#endif

/* Newer cores derive the port's events from the netdev's carrier themselves. */
#define QPRNIC_SENDS_PORT_EVENTS	__is_defined(QPRNIC_NO_PORT_EVENTS)

#endif
