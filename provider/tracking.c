// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The verbs that make and destroy objects in a tracked context. Each calls the plain one. */
#include <stdlib.h>
#include <string.h>

#include "sanitizer.h"
#include "valgrind.h"

static void tell_card(struct qprnic_record *record)
{
	unsigned int written_by_peers =
		IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
	bool wants_arrivals = (record->region.access & written_by_peers) && under_valgrind();
	struct qprnic_note note = {
		.kind = QPRNIC_NOTE_MADE,
		.flags = wants_arrivals ? QPRNIC_NOTE_WANTS_ARRIVALS : 0,
		.object = record->kind,
		.made_at = htole16(record->made_at),
		.id = htole32(record->id),
		.number = htole32(record->number),
	};

	if (qprnic_send_note(reveal(record->context), &note))
		record->id = le32toh(note.id);
}

/* libibverbs opens the async_fd only after the provider has opened the context. */
static void number_context(struct ibv_context *context)
{
	struct qprnic_record *record;

	if (atomic_exchange(&to_context(context)->is_numbered, true))
		return;
	record = qprnic_record_take(context);
	if (!record)
		return;
	record->number = context->async_fd;
	tell_card(record);
	qprnic_record_add(record);
}

/* For want of memory, an object simply goes without a record. */
static void track(const void *object, struct ibv_context *context, struct qprnic_record facts)
{
	struct qprnic_record *record = malloc(sizeof(*record));

	if (!record)
		return;
	*record = facts;
	record->object = hide(object);
	record->context = hide(context);
	record->maker = qprnic_pid;
	/* The card keeps the numbers of its sites only while it knows of an object. */
	if (record->kind == QPRNIC_OBJECT_CONTEXT)
		tell_card(record);
	else
		number_context(context);
	record->made_at = qprnic_site(context);
	tell_card(record);
	qprnic_record_add(record);
}

#define TRACK(object, kind_, number_)    \
	track(object, (object)->context, \
	      (struct qprnic_record){ .kind = QPRNIC_OBJECT_##kind_, .number = (number_) })

/* A record must leave before its object does, whose address another thread may then get. */
struct destruction {
	struct ibv_context *context;
	struct qprnic_record *record;
};

static struct destruction begin_destroy(const void *object, struct ibv_context *context)
{
	return (struct destruction){ context, qprnic_record_take(object) };
}

static void report_survivor(struct destruction destruction, const char *verb, int error)
{
	struct qprnic_note note = {
		.flags = QPRNIC_NOTE_FINDING,
		.reason = QPRNIC_REASON_DESTROY_FAILED,
		.site = htole16(qprnic_site(destruction.context)),
		.made_at = htole16(destruction.record ? destruction.record->made_at : 0),
	};

	qprnic_report(destruction.context, note, "%s failed: %s\n%s", verb,
		      strerrorname_np(error) ?: "an unknown error",
		      error == EBUSY ?
			      "another object still uses this one, so both remain" :
			      "the kernel has no such object, or has refused to destroy it");
}

static int end_destroy(struct destruction destruction, const char *verb, int error)
{
	struct qprnic_record *record = destruction.record;
	int saved_errno = errno;

	if (error && error != EIO && is_strict(destruction.context))
		report_survivor(destruction, verb, error);
	if (record && error) {
		qprnic_record_add(record);
	} else if (record) {
		qprnic_check_destroyer(record, verb);
		qprnic_send_note(destruction.context,
				 &(struct qprnic_note){ .kind = QPRNIC_NOTE_DESTROYED,
							.id = htole32(record->id) });
		free(record);
	}
	errno = saved_errno;
	return error;
}

#define DEFINE_DESTROY(table, verb, type, context)                                         \
	static int verb(type(*object))                                                     \
	{                                                                                  \
		struct destruction destruction = begin_destroy(object, object->context);   \
                                                                                           \
		return end_destroy(destruction, #verb, qprnic_##table##_ops.verb(object)); \
	}

DEFINE_DESTROY(pd, dealloc_pd, struct ibv_pd, context)
DEFINE_DESTROY(pd, dealloc_td, struct ibv_td, context)
DEFINE_DESTROY(pd, close_xrcd, struct ibv_xrcd, context)
DEFINE_DESTROY(cq, destroy_cq, struct ibv_cq, context)
DEFINE_DESTROY(srq, destroy_srq, struct ibv_srq, context)
DEFINE_DESTROY(qp, destroy_qp, struct ibv_qp, context)
DEFINE_DESTROY(memory, dereg_mr, struct verbs_mr, ibv_mr.context)
DEFINE_DESTROY(memory, dealloc_mw, struct ibv_mw, context)
DEFINE_DESTROY(ah, destroy_ah, struct ibv_ah, context)
DEFINE_DESTROY(dm, free_dm, struct ibv_dm, context)

static struct ibv_pd *made_pd(struct ibv_pd *pd)
{
	if (pd)
		TRACK(pd, PD, pd->handle);
	return pd;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	return made_pd(qprnic_pd_ops.alloc_pd(context));
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	return made_pd(qprnic_pd_ops.alloc_parent_domain(context, attr));
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct ibv_xrcd *xrcd = qprnic_pd_ops.open_xrcd(context, attr);

	if (xrcd)
		TRACK(xrcd, XRCD, container_of(xrcd, struct verbs_xrcd, xrcd)->handle);
	return xrcd;
}

static struct ibv_cq *made_cq(struct ibv_cq *cq)
{
	if (!cq)
		return NULL;
	to_cq(cq)->owner = qprnic_pid;
	qprnic_set_cq_checks(&to_cq(cq)->verbs.cq_ex, to_context(cq->context)->is_checked);
	TRACK(cq, CQ, cq->handle);
	return cq;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	return made_cq(qprnic_cq_ops.create_cq(context, entries, channel, vector));
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = qprnic_cq_ops.create_cq_ex(context, attr);

	made_cq(ibv_cq_ex_to_cq(cq));
	return cq;
}

static struct ibv_srq *made_srq(struct ibv_srq *srq)
{
	if (!srq)
		return NULL;
	to_srq(srq)->wq.owner = qprnic_pid;
	TRACK(srq, SRQ, srq->handle);
	return srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	return made_srq(qprnic_srq_ops.create_srq(pd, init));
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	return made_srq(qprnic_srq_ops.create_srq_ex(context, init));
}

static struct ibv_qp *made_qp(struct ibv_qp *verbs)
{
	struct qprnic_qp *qp;

	if (!verbs)
		return NULL;
	qp = to_qp(verbs);
	qp->sq.owner = qp->rq.owner = qprnic_pid;
	qprnic_set_send_checks(&qp->verbs.qp_ex, to_context(verbs->context)->is_checked);
	TRACK(verbs, QP, verbs->qp_num);
	return verbs;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	return made_qp(qprnic_qp_ops.create_qp(pd, init));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	return made_qp(qprnic_qp_ops.create_qp_ex(context, init));
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	return made_qp(qprnic_qp_ops.open_qp(context, attr));
}

static struct qprnic_region region_of(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      unsigned int access)
{
	return (struct qprnic_region){ hide(addr), hide(pd),
				       access & IBV_ACCESS_ZERO_BASED ? 0 : iova, length, access };
}

static struct ibv_mr *made_mr(struct ibv_pd *pd, struct ibv_mr *mr, struct qprnic_region region)
{
	if (mr)
		track(mr, pd->context,
		      (struct qprnic_record){
			      .kind = QPRNIC_OBJECT_MR, .number = mr->lkey, .region = region });
	return mr;
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	return made_mr(pd, qprnic_memory_ops.reg_mr(pd, addr, length, iova, access),
		       region_of(pd, addr, length, iova, access));
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access)
{
	return made_mr(pd, qprnic_memory_ops.reg_dmabuf_mr(pd, offset, length, iova, fd, access),
		       (struct qprnic_region){});
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	return made_mr(pd, qprnic_dm_ops.reg_dm_mr(pd, dm, offset, length, access),
		       (struct qprnic_region){});
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	int error = qprnic_memory_ops.rereg_mr(mr, flags, pd, addr, length, access);
	struct qprnic_record *record = error ? NULL : qprnic_record_take(mr);
	struct qprnic_region *region;

	if (!record)
		return error;
	region = &record->region;
	if (flags & IBV_REREG_MR_CHANGE_PD)
		region->pd = hide(pd);
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		region->access = access;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		*region = region_of(reveal(region->pd), addr, length, (uintptr_t)addr,
				    region->access);
		record->made_at = qprnic_site(mr->ibv_mr.context);
		record->maker = qprnic_pid;
	}
	record->number = mr->ibv_mr.lkey;
	tell_card(record);
	qprnic_record_add(record);
	return 0;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = qprnic_memory_ops.alloc_mw(pd, type);

	if (mw)
		TRACK(mw, MW, mw->rkey);
	return mw;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = qprnic_ah_ops.create_ah(pd, attr);

	if (ah)
		TRACK(ah, AH, ah->handle);
	return ah;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct ibv_dm *dm = qprnic_dm_ops.alloc_dm(context, attr);

	if (dm)
		TRACK(dm, DM, container_of(dm, struct verbs_dm, dm)->handle);
	return dm;
}

static const struct verbs_context_ops tracked_ops = {
	.alloc_pd = alloc_pd,
	.alloc_parent_domain = alloc_parent_domain,
	.dealloc_pd = dealloc_pd,
	.dealloc_td = dealloc_td,
	.open_xrcd = open_xrcd,
	.close_xrcd = close_xrcd,
	.create_cq = create_cq,
	.create_cq_ex = create_cq_ex,
	.destroy_cq = destroy_cq,
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.destroy_srq = destroy_srq,
	.create_qp = create_qp,
	.create_qp_ex = create_qp_ex,
	.open_qp = open_qp,
	.destroy_qp = destroy_qp,
	.reg_mr = reg_mr,
	.reg_dmabuf_mr = reg_dmabuf_mr,
	.reg_dm_mr = reg_dm_mr,
	.rereg_mr = rereg_mr,
	.dereg_mr = dereg_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	.alloc_dm = alloc_dm,
	.free_dm = free_dm,
};

void qprnic_start_tracking(struct ibv_context *verbs)
{
	struct qprnic_context *context = to_context(verbs);

	context->is_checked = is_strict(verbs) || under_valgrind();
	context->is_tracked = context->is_checked || qprnic_explains();
	if (!context->is_tracked)
		return;
	qprnic_records_start();
	if (is_strict(verbs))
		qprnic_asan_start();
	verbs_set_ops(&context->verbs, &tracked_ops);
	qprnic_set_post_checks(&context->verbs, context->is_checked);
	qprnic_set_poll_checks(&context->verbs, context->is_checked);
	track(verbs, verbs, (struct qprnic_record){ .kind = QPRNIC_OBJECT_CONTEXT });
}

/* The driver tells the card, once the last process that has the context has closed it. */
void qprnic_stop_tracking(struct ibv_context *context)
{
	if (!to_context(context)->is_tracked)
		return;
	qprnic_records_drop(context);
	qprnic_free_sites(context);
}
