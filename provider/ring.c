// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The memory of rings and work queues. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "provider.h"

/* No ring is as large as this, so each is one chunk. */
enum {
	WHOLE_RING_SHIFT = 31
};

/* The resource_type for a parent domain's allocator: the driver id, and 1 for a ring. */
#define RING_RESOURCE ((uint64_t)RDMA_DRIVER_UNKNOWN << 32 | 1)

static void *alloc_ring_buffer(struct qprnic_ring_memory *memory)
{
	struct qprnic_pd *domain = memory->domain;
	void *start = IBV_ALLOCATOR_USE_DEFAULT;

	if (domain && domain->alloc)
		start = domain->alloc(&domain->verbs, domain->allocator_context, memory->size,
				      getpagesize(), RING_RESOURCE);
	memory->custom_alloc = start != IBV_ALLOCATOR_USE_DEFAULT;
	if (memory->custom_alloc)
		return start ? memset(start, 0, memory->size) : NULL;

	start = mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (start == MAP_FAILED)
		return NULL;
	if (ibv_dontfork_range(start, memory->size)) {
		munmap(start, memory->size);
		return NULL;
	}
	return start;
}

int qprnic_ring_map(struct qprnic_ring *ring, struct qprnic_ring_memory *memory,
		    struct qprnic_ring_shape shape, struct qprnic_user_ring *description)
{
	memory->size = roundup(qprnic_ring_size(shape), (size_t)getpagesize());
	memory->start = alloc_ring_buffer(memory);
	if (!memory->start)
		return ENOMEM;
	if (memory->domain)
		memory->domain->users++;
	qprnic_ring_init(ring, shape, &memory->start, WHOLE_RING_SHIFT);
	*description = (struct qprnic_user_ring){
		.addr = (uintptr_t)memory->start,
		.depth_shift = shape.depth_shift,
		.stride_shift = shape.stride_shift,
	};
	return 0;
}

void qprnic_ring_unmap(struct qprnic_ring_memory *memory)
{
	struct qprnic_pd *domain = memory->domain;

	if (!memory->start)
		return;
	if (domain && memory->custom_alloc) {
		domain->free(&domain->verbs, domain->allocator_context, memory->start,
			     RING_RESOURCE);
	} else {
		ibv_dofork_range(memory->start, memory->size);
		munmap(memory->start, memory->size);
	}
	if (domain)
		domain->users--;
}

/* Whether or not it succeeds, qprnic_work_queue_free() cleans up. */
int qprnic_work_queue_init(struct qprnic_work_queue *wq, struct qprnic_ring_shape shape,
			   bool shared, struct qprnic_user_ring *description)
{
	int error = qprnic_ring_map(&wq->queue.ring, &wq->memory, shape, description);
	struct qprnic_request *requests;

	if (error)
		return error;
	requests = calloc(qprnic_ring_depth(shape), sizeof(*requests));
	if (!requests)
		return ENOMEM;
	qprnic_wq_init(&wq->queue, requests, shared);
	lock_init(&wq->lock, needs_locks(wq->memory.domain));
	return 0;
}

void qprnic_work_queue_free(struct qprnic_work_queue *wq)
{
	free(wq->posted);
	free(wq->queue.requests);
	qprnic_ring_unmap(&wq->memory);
}
