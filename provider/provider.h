/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The libibverbs provider. Posting and polling never enter the kernel.
 *
 * Lock order: a CQ's batch_lock, the context's qps_lock, a CQ's lock, an SRQ's lock. The provider
 * takes no other lock while it holds the lock of a QP's send or receive queue, except the lock of
 * the records, which comes last of all.
 */
#ifndef QPRNIC_PROVIDER_PROVIDER_H
#define QPRNIC_PROVIDER_PROVIDER_H

#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>

#include "compat.h"
#include "explain.h"
#include "lock.h"
#include "qprnic_queue.h"
#include "uapi/qprnic-abi.h"

/* For a function whose constant argument selects one of two versions. */
#define always_inline inline __attribute__((__always_inline__))

struct qprnic_context {
	struct verbs_context verbs;
	uint64_t features;
	void *doorbell; /* NULL for a card in the software slot */
	/* A strict card delays posted requests until the program polls or arms a CQ. */
	atomic_bool has_held_posts;
	/* By QP number. A QP's CQEs are purged before it leaves, so polling needs no lock here. */
	struct qprnic_qp **qps;
	/* Serialises changes to @qps. */
	pthread_mutex_t qps_lock;
	/* See sanitizer.h. */
	bool is_tracked;
	bool is_checked;
	atomic_bool is_numbered;
	void *sites;
};

struct qprnic_td {
	struct ibv_td verbs;
	atomic_uint users; /* parent domains */
};

/* A protection domain, or a parent domain, which wraps one and may have a ring allocator. */
struct qprnic_pd {
	struct ibv_pd verbs;
	struct qprnic_pd *protection_domain;
	struct qprnic_td *thread_domain;
	/* Rings and parent domains, which the kernel does not count for us. */
	atomic_uint users;
	typeof(((struct ibv_parent_domain_init_attr *)0)->alloc) alloc;
	typeof(((struct ibv_parent_domain_init_attr *)0)->free) free;
	void *allocator_context;
};

struct qprnic_ah {
	struct ibv_ah verbs;
	struct qprnic_address address;
};

/* A ring in pages of its own, which the driver pins. */
struct qprnic_ring_memory {
	struct qprnic_pd *domain; /* set before mapping, or NULL */
	void *start;
	size_t size;
	bool custom_alloc;
};

struct qprnic_cq {
	struct verbs_cq verbs;
	/* Protects the ring and the lists, and retiring from the queues that complete here. */
	struct qprnic_lock lock;
	struct qprnic_ring ring;
	struct qprnic_ring_memory memory;
	struct list_head queues;
	struct list_head xrc_srqs;

	/*
	 * Protects @current and @timestamp from ibv_start_poll() to ibv_end_poll(). It is apart
	 * from @lock so that the program can call other verbs in between.
	 */
	struct qprnic_lock batch_lock;
	struct ibv_wc current;
	uint64_t timestamp;

	pid_t owner; /* in a tracked context */
};

struct qprnic_work_queue {
	/* Protects posting to @queue. In an SRQ it also protects retiring requests. */
	struct qprnic_lock lock;
	struct qprnic_wq queue;
	struct qprnic_ring_memory memory;
	struct qprnic_qp *qp;	  /* NULL in an SRQ */
	struct list_node cq_link; /* an SRQ has a CQ only in XRC */
	/* In a tracked context: its process, and for a memory checker its receives, by tag. */
	pid_t owner;
	uint32_t posted_count;
	struct qprnic_posted *posted;
};

struct qprnic_srq {
	struct verbs_srq verbs;
	struct qprnic_work_queue wq;
};

/* The send WQEs that are being built, under the send queue's lock. */
struct qprnic_batch {
	struct qprnic_send_wqe *wqe;
	uint32_t start;
	int error;
	struct qprnic_send_wqe dummy_wqe;
};

struct qprnic_qp {
	struct verbs_qp verbs;
	uint32_t opcodes; /* a bit for each WQE opcode that it may post */
	bool has_port;	  /* a modify_qp has given it a port */
	struct qprnic_batch batch;
	struct qprnic_work_queue sq;
	struct qprnic_work_queue rq;
	struct qprnic_srq *srq;
};

static inline struct qprnic_context *to_context(struct ibv_context *context)
{
	return container_of(context, struct qprnic_context, verbs.context);
}

static inline bool has_feature(struct ibv_context *context, enum qprnic_context_features feature)
{
	return to_context(context)->features & feature;
}

static inline bool is_strict(struct ibv_context *context)
{
	return has_feature(context, QPRNIC_CONTEXT_STRICT);
}

/* @domain may be NULL. */
static inline bool needs_locks(const struct qprnic_pd *domain)
{
	return !domain || !domain->thread_domain;
}

void qprnic_slot_ring_doorbell(struct qprnic_context *context, uint32_t value);
uint64_t qprnic_slot_read_clock(struct qprnic_context *context);

static inline void ring_doorbell(struct qprnic_context *context, enum qprnic_doorbell_kind kind,
				 uint32_t number)
{
	if (context->doorbell)
		*(volatile uint32_t *)context->doorbell = htole32(qprnic_doorbell(kind, number));
	else
		qprnic_slot_ring_doorbell(context, qprnic_doorbell(kind, number));
}

/* Like any read from the card, this returns only after the earlier doorbells have arrived. */
static inline uint64_t read_clock(struct qprnic_context *context)
{
	const uint8_t *page = context->doorbell;

	if (!page)
		return qprnic_slot_read_clock(context);
	return le64toh(*(const volatile uint64_t *)(page + QPRNIC_DOORBELL_CLOCK));
}

static inline bool is_roce(const struct ibv_context *context)
{
	return context->device->transport_type == IBV_TRANSPORT_IB;
}

static inline struct qprnic_pd *to_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct qprnic_pd, verbs);
}

static inline struct qprnic_ah *to_ah(struct ibv_ah *ah)
{
	return container_of(ah, struct qprnic_ah, verbs);
}

static inline struct qprnic_cq *to_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct qprnic_cq, verbs.cq);
}

static inline struct qprnic_srq *to_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct qprnic_srq, verbs.srq);
}

static inline struct qprnic_qp *to_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct qprnic_qp, verbs.qp);
}

/* For a verb that returns a pointer: sets errno, and returns NULL. */
static inline void *fail_with(int error)
{
	errno = error;
	return NULL;
}

/* For a verb that returns an error: sets errno too, since programs read either. */
static inline int set_errno(int error)
{
	if (error)
		errno = error;
	return error;
}

/* address.c */
struct address_use {
	struct ibv_context *context;
	const struct ibv_ah_attr *attr;
	const char *verb;   /* the verb */
	const char *prefix; /* the path to @attr in the verb's argument, such as "ah_attr." */
	bool is_resolved;   /* the core looks for its route and its neighbour */
};

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

/* For a verb that has failed. Returns @error if it has explained it, and otherwise zero. */
int qprnic_explain_address(int error, const struct address_use *use);
struct gid_text qprnic_gid_text(const union ibv_gid *gid);
bool qprnic_is_multicast(const union ibv_gid *gid);

/* device.c. This makes a system call. */
bool qprnic_card_has_failed(struct ibv_context *context);

/* qp_attr.c. Both explain and return the kernel's @error, which may be zero. */
int qprnic_explain_modify_qp(int error, struct qprnic_qp *qp, const struct ibv_qp_attr *attr,
			     int mask);
int qprnic_explain_qp_mask(int error, const char *verb, int mask);

/* memory.c. Like qprnic_explain_address(), for the access flags of a registration. */
int qprnic_explain_access(int error, const char *verb, struct ibv_context *context,
			  unsigned int access);

/* ring.c. These return an errno value, and describe the ring for the driver. */
int qprnic_ring_map(struct qprnic_ring *ring, struct qprnic_ring_memory *memory,
		    struct qprnic_ring_shape shape, struct qprnic_user_ring *description);
void qprnic_ring_unmap(struct qprnic_ring_memory *memory);
int qprnic_work_queue_init(struct qprnic_work_queue *wq, struct qprnic_ring_shape shape,
			   bool shared, struct qprnic_user_ring *description);
void qprnic_work_queue_free(struct qprnic_work_queue *wq);

/* poll.c */
void qprnic_set_poll_ops(struct ibv_cq_ex *cq);

/* post_ex.c */
bool qprnic_has_send_ops(uint32_t opcodes, uint64_t wanted);
void qprnic_set_send_ops(struct ibv_qp_ex *qp);

extern const struct verbs_context_ops qprnic_ah_ops;
extern const struct verbs_context_ops qprnic_cq_ops;
extern const struct verbs_context_ops qprnic_dm_ops;
extern const struct verbs_context_ops qprnic_memory_ops;
extern const struct verbs_context_ops qprnic_pd_ops;
extern const struct verbs_context_ops qprnic_poll_ops;
extern const struct verbs_context_ops qprnic_post_ops;
extern const struct verbs_context_ops qprnic_qp_ops;
extern const struct verbs_context_ops qprnic_srq_ops;

#endif
