/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The verbs objects, and what the files that implement them share. */
#ifndef QPRNIC_IB_VERBS_H
#define QPRNIC_IB_VERBS_H

#include "compat.h"
#include "ib_neigh.h"
#include "include/uapi/qprnic-abi.h"
#include "qplib_res.h"
#include "qprnic.h"

#define QPRNIC_PAGE_SIZES	GENMASK(QPRNIC_MAX_PAGE_SHIFT, QPRNIC_MIN_PAGE_SHIFT)

#define QPRNIC_ASSERT_SAME(ours, theirs)	static_assert((int)(ours) == (int)(theirs))

struct qprnic_ibdev {
	struct ib_device ibdev;
	struct qprnic_dev *dev;
	struct qprnic_neigh_replay neigh_replay;
};

/* Pages of a BAR that a process may map. They are freed when their last mapping has gone. */
struct qprnic_mapping {
	struct rdma_user_mmap_entry entry;
	int bar;
	u32 host_page;
};

struct qprnic_ucontext {
	struct ib_ucontext ibcontext;
	struct qprnic_mapping *doorbell;
	struct qprnic_slot_client slot_client;
	bool has_notes;
};

struct qprnic_pd {
	struct ib_pd ibpd;
	u32 number;
};

struct qprnic_xrcd {
	struct ib_xrcd ibxrcd;
	u32 number;
};

struct qprnic_cq {
	struct ib_cq ibcq;
	struct qplib_cq hw;
	/* Protects @umem and hw.mem, which a resize replaces. */
	struct mutex resize_lock;
	bool created;	/* gates events, which the core cannot cancel if creation fails */
	struct ib_umem *umem;
};

struct qprnic_ah {
	struct ib_ah ibah;
	struct qprnic_address address;
	bool used;	/* a kernel QP has sent with it; see qprnic_dead_takes_send() */
};

struct qprnic_srq {
	struct ib_srq ibsrq;
	struct qplib_srq hw;
	/* Protects @umem and hw.wq.mem, which a resize replaces. */
	struct mutex resize_lock;
	struct ib_umem *umem;
};

struct qprnic_qp {
	struct ib_qp ibqp;
	struct qplib_qp hw;
	struct ib_umem *sq_umem;
	struct ib_umem *rq_umem;
	unsigned long memberships;	/* the core serialises a QP's attaches and detaches */
	bool signal_all;
	bool has_rdma_ctxs;	/* see qprnic_dead_takes_send() */
};

struct qprnic_mr {
	struct ib_mr ibmr;
	u32 key;
	enum qprnic_mr_type type;
	int access;
	/* The address space and address of a user MR. */
	struct mm_struct *mm;
	u64 start;
	struct qprnic_odp *odp;
	struct ib_umem *umem;
	struct qplib_pages pages;
	struct qprnic_unmap_watch *watch;
	/* Fast registration: the page list that the driver fills, then the adapter's copy of it. */
	struct qplib_buffer lists;
	u32 max_pages;
	u32 staged_pages;
};

static inline struct qprnic_dev *to_qprnic(struct ib_device *ibdev)
{
	return container_of(ibdev, struct qprnic_ibdev, ibdev)->dev;
}

static inline struct qprnic_ucontext *to_qprnic_ucontext(struct ib_ucontext *ibcontext)
{
	return container_of(ibcontext, struct qprnic_ucontext, ibcontext);
}

static inline struct qprnic_pd *to_qprnic_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct qprnic_pd, ibpd);
}

static inline struct qprnic_xrcd *to_qprnic_xrcd(struct ib_xrcd *ibxrcd)
{
	return container_of(ibxrcd, struct qprnic_xrcd, ibxrcd);
}

static inline struct qprnic_cq *to_qprnic_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct qprnic_cq, ibcq);
}

static inline struct qprnic_srq *to_qprnic_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct qprnic_srq, ibsrq);
}

static inline struct qprnic_qp *to_qprnic_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct qprnic_qp, ibqp);
}

static inline struct qprnic_ah *to_qprnic_ah(struct ib_ah *ibah)
{
	return container_of(ibah, struct qprnic_ah, ibah);
}

static inline struct qprnic_mr *to_qprnic_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct qprnic_mr, ibmr);
}

static inline bool qprnic_is_datagram(struct ib_qp *ibqp)
{
	return to_qprnic_qp(ibqp)->hw.type == QPRNIC_QP_UD;
}

/* A host page may span several of the adapter's doorbell pages. A context uses the first. */
static inline u16 qprnic_doorbell_page(const struct qprnic_ucontext *context)
{
	return context->doorbell->host_page * (PAGE_SIZE / QPRNIC_DOORBELL_PAGE_SIZE);
}

/* The adapter's flags have the values of the verbs API. */
static inline u32 qprnic_access(int ib_access)
{
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_LOCAL_WRITE, IB_ACCESS_LOCAL_WRITE);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_WRITE);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_READ);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_ATOMIC);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_BIND, IB_ACCESS_MW_BIND);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_ZERO_BASED, IB_ZERO_BASED);
	QPRNIC_ASSERT_SAME(QPRNIC_ACCESS_FLUSH, IB_ACCESS_FLUSH_GLOBAL);

	/* The other flags are either refused by the core, or hints such as relaxed ordering. */
	return ib_access & (QPRNIC_MR_ACCESS | QPRNIC_ACCESS_ZERO_BASED);
}

/* ib_verbs.c */
int qprnic_ib_register(struct qprnic_dev *dev);
/* Keeps a reference to the device's namespace, for qprnic_ib_register() or qprnic_ib_put_net(). */
void qprnic_ib_unregister(struct qprnic_dev *dev);
void qprnic_ib_put_net(struct qprnic_dev *dev);

/* ib_port.c */
enum ib_mtu qprnic_active_mtu(const struct qprnic_dev *dev);
int qprnic_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr);
int qprnic_iwarp_get_port_immutable(struct ib_device *ibdev, u32 port,
				    struct ib_port_immutable *immutable);
int qprnic_iwarp_query_gid(struct ib_device *ibdev, u32 port, int index, union ib_gid *gid);
int qprnic_roce_get_port_immutable(struct ib_device *ibdev, u32 port,
				   struct ib_port_immutable *immutable);
enum rdma_link_layer qprnic_roce_get_link_layer(struct ib_device *ibdev, u32 port);
int qprnic_roce_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey);
int qprnic_roce_add_gid(const struct ib_gid_attr *attr, void **context);
int qprnic_roce_del_gid(const struct ib_gid_attr *attr, void **context);

/* ib_ah.c */
void qprnic_to_address(const struct rdma_ah_attr *attr, struct qprnic_address *address);
void qprnic_from_address(const struct qprnic_address *address, struct rdma_ah_attr *attr);
int qprnic_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
int qprnic_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr);
int qprnic_destroy_ah(struct ib_ah *ibah, u32 flags);
int qprnic_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid);
int qprnic_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid);

/* ib_cq.c */
void qprnic_close_user_cqs(struct qplib *hw);
int qprnic_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs);
int qprnic_resize_user_cq(struct ib_cq *ibcq, QPRNIC_CQE_COUNT entries, struct ib_udata *udata);
int qprnic_modify_cq(struct ib_cq *ibcq, u16 count, u16 period);
int qprnic_pre_destroy_cq(struct ib_cq *ibcq);
int qprnic_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);

/* ib_qp.c */
void qprnic_get_qp_cap(const struct qplib_qp *qp, struct ib_qp_cap *cap);
int qprnic_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int qprnic_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);

/* ib_qp_attr.c */
void qprnic_translate_qp_attr(const struct ib_qp_attr *attr, int mask, bool roce,
			      struct qprnic_qp_attr *hw_attr);
int qprnic_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int qprnic_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init);

/* ib_srq.c */
int qprnic_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int qprnic_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);
int qprnic_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata);
int qprnic_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);

/* ib_mr.c */
struct ib_mr *qprnic_get_dma_mr(struct ib_pd *ibpd, int access);
struct ib_mr *qprnic_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
				 QPRNIC_DMAH_PARAM struct ib_udata *udata);
struct ib_mr *qprnic_reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova,
					int fd, int access,
					QPRNIC_DMAH_PARAM struct uverbs_attr_bundle *attrs);
struct ib_mr *qprnic_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *attrs);
struct ib_mr *qprnic_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *ibpd, struct ib_udata *udata);
struct ib_mr *qprnic_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages);
int qprnic_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int entries, unsigned int *offset);
int qprnic_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);
int qprnic_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata);
int qprnic_dealloc_mw(struct ib_mw *ibmw);

/* ib_dm.c */
extern const struct uapi_definition qprnic_dm_uapi[];
extern const struct uapi_definition qprnic_doorbell_uapi[];
u64 qprnic_max_dm_size(const struct qplib *hw);
struct ib_dm *qprnic_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
			      struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs);
int qprnic_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs);
u64 qprnic_dm_offset(struct ib_dm *ibdm);
void qprnic_dm_free_pages(struct qprnic_dev *dev, u32 first, u32 count);

/* ib_note.c */
extern const struct uapi_definition qprnic_note_uapi[];
void qprnic_note_closed(struct qprnic_ucontext *context);

/* ib_post.c */
int qprnic_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad_wr);
int qprnic_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr);
int qprnic_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr);

/* ib_poll.c */
int qprnic_poll_cq(struct ib_cq *ibcq, int entries, struct ib_wc *wc);
int qprnic_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);

/* ib_counters.c */
struct rdma_hw_stats *qprnic_alloc_hw_port_stats(struct ib_device *ibdev, u32 port);
int qprnic_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index);
int qprnic_modify_hw_stat(struct ib_device *ibdev, u32 port, unsigned int index, bool enable);
struct rdma_hw_stats *qprnic_counter_alloc_stats(struct rdma_counter *counter);
int qprnic_counter_update_stats(struct rdma_counter *counter);
int qprnic_counter_bind_qp(struct rdma_counter *counter, QPRNIC_AND_PORT(struct ib_qp *ibqp));
int qprnic_counter_unbind_qp(QPRNIC_AND_PORT(struct ib_qp *ibqp));
int qprnic_counter_dealloc(struct rdma_counter *counter);

/* ib_restrack.c */
int qprnic_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq);
int qprnic_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr);
int qprnic_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp);

/* ib_pin.c: the caller frees the page list, and then releases the umem. */
struct ib_umem *qprnic_pin(struct ib_device *ibdev, u64 start, u64 length, u64 iova, int access,
			   struct qplib_pages *pages);
struct ib_umem *qprnic_pin_dmabuf(struct ib_device *ibdev, int fd, u64 offset, u64 length,
				  u64 iova, int access, struct qplib_pages *pages);
void qprnic_unpin(struct ib_umem *umem);
int qprnic_pin_ring(struct ib_device *ibdev, const struct qprnic_user_ring *ring,
		    struct qprnic_ring_shape shape, struct qplib_ring_mem *mem,
		    struct ib_umem **umem);
int qprnic_pin_udata_ring(struct ib_device *ibdev, struct ib_udata *udata,
			  struct qprnic_ring_shape shape, struct qplib_ring_mem *mem,
			  struct ib_umem **umem);

/* ib_dead.c */
int qprnic_dead_modify_qp(struct ib_qp *ibqp, bool to_error, bool user);
void qprnic_dead_set_status(const struct qplib_cq *cq, struct qplib_completion *completion);
bool qprnic_dead_takes_send(struct ib_qp *ibqp, const struct ib_send_wr *wr);
bool qprnic_dead_takes_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr);
void qprnic_dead_notify_consumers(struct qprnic_dev *dev);
void qprnic_dead_wait_for_consumers(struct qplib *hw);

/* ib_events.c */
void qprnic_ib_event(struct qprnic_dev *dev, const struct qprnic_event *event);
void qprnic_qp_event(struct ib_qp *ibqp, enum ib_event_type type);

/* mad.c */
int qprnic_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index);

#endif
