// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Every on-demand MR, implicit or not, is an array of chunks, each of which exists only while it
 * has pages. A chunk is one leaf of the adapter's page table, and one child umem with its MMU
 * notifier. So the unused addresses of an MR cost nothing.
 */
#include <linux/sched/mm.h>
#include <net/netlink.h>
#include <rdma/restrack.h>

#include "ib_explain.h"
#include "ib_odp.h"
#include "qplib_table.h"

#define CHUNK_PAGES		QPLIB_TABLE_ENTRIES
/* One fault maps at most this many pages, so that its QP soon resumes. */
#define MAX_FAULT_PAGES		(SZ_4M / PAGE_SIZE)
/* With more jobs than this queued for an MR, ibv_advise_mr() does its work synchronously. */
#define MAX_QUEUED_ADVICE	256
/* An empty chunk is kept this long, since unmapped addresses are often reused at once. */
#define REAP_DELAY		HZ

enum want {
	WANT_PRESENT,	/* map the resident pages, and fault none in */
	WANT_READABLE,
	WANT_WRITABLE,
};

enum odp_stat {
	STAT_FAULTS,
	STAT_FAULTS_HANDLED,
	STAT_INVALIDATIONS,
	STAT_INVALIDATIONS_HANDLED,
	STAT_PREFETCH,
	STATS
};

struct qprnic_odp {
	struct qprnic_dev *dev;
	struct qprnic_mr *mr;
	struct ib_pd *ibpd;
	struct ib_umem_odp *root;
	unsigned long base;	/* the address of its first page */
	unsigned long pages;

	/* Serialises faults, and protects @chunks and @tables. Invalidations never take it. */
	struct mutex lock;
	struct xarray chunks;
	struct qplib_tables tables;
	struct delayed_work reap_work;

	refcount_t users;
	struct completion unused;
	bool withdrawn;
	atomic64_t stats[STATS];
};

/* The umem's mutex protects the entries of @leaf, and @present. */
struct chunk {
	struct qprnic_odp *odp;
	struct ib_umem_odp *umem;
	struct qplib_buffer leaf;
	unsigned int present;
};

/* A page fault, or an asynchronous prefetch. It holds a reference to @odp. */
struct job {
	struct work_struct work;
	struct qprnic_odp *odp;
	unsigned long page;
	unsigned long count;
	enum want want;
	u32 qpn;
	__le32 token;
};

static __le64 *entries_of(const struct chunk *chunk)
{
	return chunk->leaf.cpu;
}

static void drop_pages(struct chunk *chunk, unsigned long start, unsigned long end)
{
	unsigned long base = ib_umem_start(chunk->umem);
	struct qprnic_odp *odp = chunk->odp;
	unsigned int i, dropped = 0;

	for (i = PFN_DOWN(start - base); i < PFN_UP(end - base); i++) {
		dropped += entries_of(chunk)[i] != 0;
		WRITE_ONCE(entries_of(chunk)[i], 0);
	}
	if (!dropped)
		return;
	qplib_invalidate(&odp->dev->hw);
	atomic64_add(dropped, &odp->stats[STAT_INVALIDATIONS]);
	atomic64_inc(&odp->stats[STAT_INVALIDATIONS_HANDLED]);
	WRITE_ONCE(chunk->present, chunk->present - dropped);
	if (!chunk->present)
		queue_delayed_work(odp->dev->paging_wq, &odp->reap_work, REAP_DELAY);
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct ib_umem_odp *umem = container_of(notifier, struct ib_umem_odp, notifier);
	unsigned long start = max(range->start, ib_umem_start(umem));
	unsigned long end = min(range->end, ib_umem_end(umem));

	if (!mmu_notifier_range_blockable(range))
		return false;

	guard(mutex)(&umem->umem_mutex);

	mmu_interval_set_seq(notifier, sequence);
	if (umem->private)
		drop_pages(umem->private, start, end);
	ib_umem_odp_unmap_dma_pages(umem, start, end);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

static void free_chunk(struct qprnic_odp *odp, unsigned long index)
{
	struct chunk *chunk = xa_erase(&odp->chunks, index);

	if (chunk->umem)
		ib_umem_odp_release(chunk->umem);
	qplib_buffer_free(odp->dev->hw.dev, &chunk->leaf);
	kfree(chunk);
}

static int open_chunk(struct qprnic_odp *odp, struct chunk *chunk, unsigned long index)
{
	unsigned long first = index * CHUNK_PAGES;
	struct ib_umem_odp *umem;
	int err;

	chunk->odp = odp;
	err = qplib_buffer_alloc(odp->dev->hw.dev, &chunk->leaf, QPLIB_TABLE_SIZE);
	if (err)
		return err;
	umem = ib_umem_odp_alloc_child(odp->root, odp->base + first * PAGE_SIZE,
				       min(odp->pages - first, CHUNK_PAGES) * PAGE_SIZE,
				       &notifier_ops);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	chunk->umem = umem;
	scoped_guard(mutex, &umem->umem_mutex)
		umem->private = chunk;
	return qplib_tables_link(&odp->tables, index, chunk->leaf.bus);
}

static struct chunk *get_chunk(struct qprnic_odp *odp, unsigned long index)
{
	struct chunk *chunk = xa_load(&odp->chunks, index);
	int err;

	if (chunk)
		return chunk;
	chunk = kzalloc_obj(*chunk);
	if (!chunk || xa_insert(&odp->chunks, index, chunk, GFP_KERNEL)) {
		kfree(chunk);
		return ERR_PTR(-ENOMEM);
	}
	err = open_chunk(odp, chunk, index);
	if (!err)
		return chunk;
	free_chunk(odp, index);
	return ERR_PTR(err);
}

/* Frees the chunk if it is empty. Adding a page needs odp->lock, so it stays empty meanwhile. */
static void reap(struct qprnic_odp *odp, const struct chunk *chunk, unsigned long index)
{
	lockdep_assert_held(&odp->lock);

	if (READ_ONCE(chunk->present))
		return;
	qplib_tables_unlink(&odp->tables, index);
	free_chunk(odp, index);
}

static void reap_work(struct work_struct *work)
{
	struct qprnic_odp *odp = container_of(work, struct qprnic_odp, reap_work.work);
	struct chunk *chunk;
	unsigned long index;

	guard(mutex)(&odp->lock);

	xa_for_each(&odp->chunks, index, chunk)
		reap(odp, chunk, index);
}

static int enter_page(struct chunk *chunk, unsigned int i, atomic64_t *stat)
{
	dma_addr_t bus;
	bool writable;
	int err;

	err = qprnic_odp_page(chunk->umem, i, &bus, &writable);
	if (err)
		return err == -ENOENT ? 0 : err;
	if (!entries_of(chunk)[i])
		WRITE_ONCE(chunk->present, chunk->present + 1);
	WRITE_ONCE(entries_of(chunk)[i],
		   cpu_to_le64(bus | QPRNIC_PAGE_PRESENT | (writable ? QPRNIC_PAGE_WRITABLE : 0)));
	atomic64_inc(stat);
	return 0;
}

static int map_run(struct chunk *chunk, unsigned int i, unsigned int end, enum want want,
		   atomic64_t *stat)
{
	struct ib_umem_odp *umem = chunk->umem;
	int err;

	err = ib_umem_odp_map_dma_and_lock(umem, ib_umem_start(umem) + i * PAGE_SIZE,
					   (end - i) * PAGE_SIZE,
					   qprnic_odp_access(want == WANT_WRITABLE),
					   want != WANT_PRESENT);
	if (err < 0)
		return err;
	for (err = 0; i < end && !err; i++)
		err = enter_page(chunk, i, stat);
	mutex_unlock(&umem->umem_mutex);
	return err;
}

/* This takes no lock. If it misses an invalidation, the adapter faults again. */
static bool is_missing(const struct chunk *chunk, unsigned int i, enum want want)
{
	u64 entry = le64_to_cpu(READ_ONCE(entries_of(chunk)[i]));

	return !(entry & (want == WANT_WRITABLE ? QPRNIC_PAGE_WRITABLE : QPRNIC_PAGE_PRESENT));
}

/*
 * Maps only the missing pages. If the core mapped a writable one again for reading, it would forget
 * that the page may be dirty.
 */
static int map_in_chunk(struct qprnic_odp *odp, unsigned long index, unsigned int i,
			unsigned int end, enum want want, atomic64_t *stat)
{
	struct chunk *chunk;
	unsigned int next;
	int err = 0;

	guard(mutex)(&odp->lock);

	chunk = get_chunk(odp, index);
	if (IS_ERR(chunk))
		return PTR_ERR(chunk);
	for (; i < end && !err; i = next + 1) {
		for (next = i; next < end && is_missing(chunk, next, want); next++)
			;
		if (next > i)
			err = map_run(chunk, i, next, want, stat);
	}
	reap(odp, chunk, index);
	return err;
}

static int map_pages(struct qprnic_odp *odp, unsigned long page, unsigned long count,
		     enum want want, enum odp_stat stat)
{
	unsigned long end = min(page + count, odp->pages);
	int err = page < end ? 0 : -EFAULT;

	while (page < end && !err && !READ_ONCE(odp->withdrawn)) {
		unsigned long first = round_down(page, CHUNK_PAGES);

		err = map_in_chunk(odp, page / CHUNK_PAGES, page - first,
				   min(end - first, CHUNK_PAGES), want, &odp->stats[stat]);
		page = first + CHUNK_PAGES;
		cond_resched();
	}
	return err;
}

static struct qprnic_odp *get_odp(struct qprnic_dev *dev, u32 key)
{
	struct qprnic_odp *odp;

	xa_lock(&dev->odp_mrs);
	odp = xa_load(&dev->odp_mrs, key);
	if (odp)
		refcount_inc(&odp->users);
	xa_unlock(&dev->odp_mrs);
	return odp;
}

static void put_odp(struct qprnic_odp *odp)
{
	if (refcount_dec_and_test(&odp->users))
		complete(&odp->unused);
}

static enum qprnic_page_fault_result handle_fault(const struct job *job)
{
	struct qprnic_odp *odp = job->odp;
	int err = map_pages(odp, job->page, job->count, job->want, STAT_FAULTS);

	/* The failed page may lie beyond the request, so try the first page alone. */
	if (err && job->count > 1)
		err = map_pages(odp, job->page, 1, job->want, STAT_FAULTS);
	/* These errors mean a race with invalidations, so the adapter should just try again. */
	if (!err || err == -EBUSY || err == -EAGAIN) {
		atomic64_inc(&odp->stats[STAT_FAULTS_HANDLED]);
		return QPRNIC_PAGE_FAULT_SERVED;
	}
	if (!atomic_read(&odp->root->umem.owning_mm->mm_users))
		return QPRNIC_PAGE_FAULT_NO_PROCESS;
	return err == -ENOMEM ? QPRNIC_PAGE_FAULT_NO_MEMORY : QPRNIC_PAGE_FAULT_UNMAPPED;
}

static void fault_work(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);

	qplib_qp_resume(&job->odp->dev->hw, job->qpn, job->token, handle_fault(job));
	put_odp(job->odp);
	kfree(job);
}

/* Rounds a hugetlb range out to huge pages, so that each of them costs one fault. */
static void choose_pages(struct job *job, u64 offset, u64 length)
{
	const struct qprnic_odp *odp = job->odp;
	unsigned long align = odp->mr->access & IB_ACCESS_HUGETLB ? PMD_SIZE : PAGE_SIZE;
	u64 addr = odp->base + min_t(u64, offset, odp->pages * PAGE_SIZE);
	u64 end = round_up(addr + clamp_t(u64, length, 1, MAX_FAULT_PAGES * PAGE_SIZE), align);

	job->page = PFN_DOWN(max_t(u64, round_down(addr, align), odp->base) - odp->base);
	job->count = PFN_DOWN(end - odp->base) - job->page;
}

/* Defers the fault, which may wait for a disk or for mmap_lock, so that events go on. */
void qprnic_odp_event(struct qprnic_dev *dev, const struct qprnic_event *event)
{
	const struct qprnic_page_fault *fault = &event->page_fault;
	bool write = le32_to_cpu(fault->flags) & QPRNIC_PAGE_FAULT_WRITE;
	struct job *job = kzalloc_obj(*job);
	u32 qpn = le32_to_cpu(event->id);

	if (job)
		job->odp = get_odp(dev, le32_to_cpu(fault->key));
	/* The MR is being created or destroyed, or memory is short. The adapter tries again. */
	if (!job || !job->odp) {
		kfree(job);
		qplib_qp_resume(&dev->hw, qpn, fault->token, QPRNIC_PAGE_FAULT_SERVED);
		return;
	}
	choose_pages(job, le64_to_cpu(fault->offset), le64_to_cpu(fault->length));
	job->want = write ? WANT_WRITABLE : WANT_READABLE;
	job->qpn = qpn;
	job->token = fault->token;
	INIT_WORK(&job->work, fault_work);
	queue_work(dev->paging_wq, &job->work);
}

static void prefetch_work(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);

	map_pages(job->odp, job->page, job->count, job->want, STAT_PREFETCH);
	put_odp(job->odp);
	kfree(job);
}

static bool prefetch_later(const struct job *wanted)
{
	struct qprnic_odp *odp = wanted->odp;
	struct job *job;

	if (refcount_read(&odp->users) > MAX_QUEUED_ADVICE)
		return false;
	job = kmemdup(wanted, sizeof(*job), GFP_KERNEL);
	if (!job)
		return false;
	refcount_inc(&odp->users);
	INIT_WORK(&job->work, prefetch_work);
	return queue_work(odp->dev->paging_wq, &job->work);
}

static int prefetch_sge(struct qprnic_odp *odp, const struct ib_sge *sge, enum want want,
			bool flush)
{
	const struct qprnic_mr *mr = odp->mr;
	u64 iova = mr->access & IB_ZERO_BASED ? 0 : mr->ibmr.iova;
	struct job job = { .odp = odp, .want = want };
	u64 offset = sge->addr - iova;
	int err;

	if (sge->addr < iova || offset > mr->ibmr.length || sge->length > mr->ibmr.length - offset)
		return qprnic_refuse(-EFAULT, QPRNIC_REASON_OUT_OF_BOUNDS, "advise_mr",
				     "key %#x covers %llu bytes at %#llx, and not %u at %#llx",
				     sge->lkey, mr->ibmr.length, iova, sge->length, sge->addr);
	if (want == WANT_WRITABLE && !odp->root->umem.writable)
		return qprnic_refuse(-EPERM, QPRNIC_REASON_MR_ACCESS, "advise_mr",
				     "key %#x lacks LOCAL_WRITE", sge->lkey);
	if (!sge->length)
		return 0;
	offset += offset_in_page(mr->start);
	job.page = PFN_DOWN(offset);
	job.count = PFN_DOWN(offset + sge->length - 1) + 1 - job.page;
	if (!flush && prefetch_later(&job))
		return 0;
	err = map_pages(odp, job.page, job.count, want, STAT_PREFETCH);
	if (!err || !flush)
		return 0;
	return qprnic_refuse(err, QPRNIC_REASON_PAGE_UNAVAILABLE, "advise_mr",
			     "the %u bytes at %#llx are not all mapped, with that right",
			     sge->length, sge->addr);
}

static int advise(struct ib_pd *ibpd, const struct ib_sge *sge, enum want want, bool flush)
{
	struct qprnic_odp *odp = get_odp(to_qprnic(ibpd->device), sge->lkey);
	int err;

	/* Do not reveal that the key exists in another PD. */
	if (odp && odp->ibpd == ibpd)
		err = prefetch_sge(odp, sge, want, flush);
	else
		err = qprnic_refuse(-ENOENT, QPRNIC_REASON_BAD_LKEY, "advise_mr",
				    "the PD has no on-demand key %#x", sge->lkey);
	if (odp)
		put_odp(odp);
	return err;
}

int qprnic_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *sges, u32 count, struct uverbs_attr_bundle *attrs)
{
	static const enum want wants[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = WANT_READABLE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] = WANT_WRITABLE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] = WANT_PRESENT,
	};
	int err = qprnic_require(ibpd->device, QPRNIC_FEATURE_ON_DEMAND, "advise_mr",
				 "on-demand MRs");

	if (!err && (u32)advice >= ARRAY_SIZE(wants))
		err = qprnic_refuse(-EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "advise_mr",
				    "the card knows no advice %u", advice);
	for (; count && !err; count--, sges++)
		err = fatal_signal_pending(current) ? -EINTR :
		      advise(ibpd, sges, wants[advice], flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH);
	return err;
}

int qprnic_fill_stat_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr)
{
	static const char *const names[STATS] = {
		[STAT_FAULTS] = "page_faults",
		[STAT_FAULTS_HANDLED] = "page_faults_handled",
		[STAT_INVALIDATIONS] = "page_invalidations",
		[STAT_INVALIDATIONS_HANDLED] = "page_invalidations_handled",
		[STAT_PREFETCH] = "page_prefetch",
	};
	const struct qprnic_odp *odp = to_qprnic_mr(ibmr)->odp;
	struct nlattr *table;
	size_t i;

	if (!odp)
		return 0;
	table = nla_nest_start(msg, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	if (!table)
		return -EMSGSIZE;
	for (i = 0; i < STATS; i++) {
		if (rdma_nl_stat_hwcounter_entry(msg, names[i], atomic64_read(&odp->stats[i]))) {
			nla_nest_cancel(msg, table);
			return -EMSGSIZE;
		}
	}
	nla_nest_end(msg, table);
	return 0;
}

static int check_range(struct ib_device *ibdev, const struct qprnic_mr *mr)
{
	u64 length = mr->ibmr.length;

	if (qprnic_check_limit("reg_mr", "the length", length, 1, QPRNIC_MAX_MR_SIZE))
		return -EINVAL;
	return qprnic_check_limit("reg_mr", "the address", mr->start, 0, TASK_SIZE_MAX - length);
}

int qprnic_odp_create(struct ib_pd *ibpd, struct qprnic_mr *mr, struct qprnic_page_list *pages)
{
	bool implicit = !mr->start && !mr->ibmr.iova && mr->ibmr.length == U64_MAX;
	struct ib_umem_odp *root;
	struct qprnic_odp *odp;
	int err;

	err = implicit ? 0 : check_range(ibpd->device, mr);
	if (err)
		return err;
	odp = kzalloc_obj(*odp);
	if (!odp)
		return -ENOMEM;
	root = ib_umem_odp_alloc_implicit(ibpd->device, mr->access & ~IB_ACCESS_HUGETLB);
	if (IS_ERR(root)) {
		kfree(odp);
		return PTR_ERR(root);
	}
	/* Only the notifier of a chunk holds the mm, and there may be no chunk. */
	mmgrab(root->umem.owning_mm);
	odp->root = root;
	odp->dev = to_qprnic(ibpd->device);
	odp->mr = mr;
	odp->ibpd = ibpd;
	odp->base = mr->start & PAGE_MASK;
	odp->pages = PFN_UP(implicit ? TASK_SIZE_MAX : offset_in_page(mr->start) + mr->ibmr.length);
	mutex_init(&odp->lock);
	xa_init(&odp->chunks);
	INIT_DELAYED_WORK(&odp->reap_work, reap_work);
	refcount_set(&odp->users, 1);
	init_completion(&odp->unused);
	mr->odp = odp;
	mr->mm = root->umem.owning_mm;

	err = qplib_tables_init(&odp->dev->hw, &odp->tables, DIV_ROUND_UP(odp->pages, CHUNK_PAGES));
	*pages = odp->tables.desc;
	return err;
}

int qprnic_odp_publish(struct qprnic_mr *mr)
{
	return mr->odp ? xa_insert(&mr->odp->dev->odp_mrs, mr->key, mr->odp, GFP_KERNEL) : 0;
}

void qprnic_odp_withdraw(struct qprnic_mr *mr)
{
	if (!mr->odp)
		return;
	WRITE_ONCE(mr->odp->withdrawn, true);
	xa_erase(&mr->odp->dev->odp_mrs, mr->key);
}

void qprnic_odp_free(struct qprnic_mr *mr)
{
	struct qprnic_odp *odp = mr->odp;
	struct chunk *chunk;
	unsigned long index;

	if (!odp)
		return;
	put_odp(odp);
	wait_for_completion(&odp->unused);
	disable_delayed_work_sync(&odp->reap_work);
	xa_for_each(&odp->chunks, index, chunk) {
		free_chunk(odp, index);
		cond_resched();
	}
	qplib_tables_free(&odp->tables);
	ib_umem_odp_release(odp->root);
	mmdrop(mr->mm);
	kfree(odp);
}
