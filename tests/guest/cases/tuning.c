// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What programs ask for to spare locks and interrupts. */
#include <dlfcn.h>
#include <pthread.h>

#include "../support/connect.h"

enum {
	DEPTH = 16,
	LONGEST_PERIOD_US = UINT16_MAX,
};

static unsigned int locks_taken;

/* The provider finds this before the C library's. */
int pthread_spin_lock(pthread_spinlock_t *lock)
{
	int (*real)(pthread_spinlock_t *) = dlsym(RTLD_NEXT, "pthread_spin_lock");

	locks_taken++;
	return real(lock);
}

/* For a message from the end to itself, by way of an ordinary QP. */
static unsigned int locks_of(struct ibv_pd *domain, struct ibv_cq_init_attr_ex attr)
{
	struct pair pair = { .passive = end_new((struct shape){}) };
	struct ibv_qp_init_attr init = { .cap = { DEPTH, DEPTH, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_cq *cq;
	unsigned int locks;

	attr.cqe = DEPTH;
	cq = init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(device, &attr));
	CHECK(cq && (pair.active.qp = ibv_create_qp(domain, &init)));
	pair_connect(&pair);
	post_receive(pair.passive.qp, 0, NOWHERE);

	locks_taken = 0;
	post_receive(pair.active.qp, 1, NOWHERE);
	post(pair.active.qp, 2, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(cq, 2, IBV_WC_SUCCESS);
	locks = locks_taken;

	pair_hang_up(&pair);
	CHECK_EQUAL(ibv_destroy_qp(pair.active.qp), 0);
	CHECK_EQUAL(ibv_destroy_cq(cq), 0);
	end_free(&pair.passive);
	return locks;
}

CASE(a_thread_domain_and_a_single_threaded_cq_take_no_lock)
{
	struct ibv_td *td = ibv_alloc_td(device, &(struct ibv_td_init_attr){});
	struct ibv_pd *parent = ibv_alloc_parent_domain(
		device, &(struct ibv_parent_domain_init_attr){ .pd = pd, .td = td });
	struct ibv_cq_init_attr_ex single = { .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					      .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED };
	struct ibv_cq_init_attr_ex in_domain = { .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
						 .parent_domain = parent };

	CHECK(td && parent);
	CHECK(locks_of(pd, (struct ibv_cq_init_attr_ex){}) >= 3);
	CHECK_EQUAL(locks_of(pd, single), 2);
	CHECK_EQUAL(locks_of(parent, single), 0);
	CHECK_EQUAL(locks_of(parent, in_domain), 0);
	CHECK_EQUAL(ibv_dealloc_td(td), EBUSY);
	CHECK_EQUAL(ibv_dealloc_pd(parent), 0);
	CHECK_EQUAL(ibv_dealloc_td(td), 0);
}

CASE(a_moderated_cq_holds_its_event_back)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { DEPTH, LONGEST_PERIOD_US } };
	struct pair pair = pair_new((struct shape){});
	struct ibv_device_attr_ex limits;
	int64_t began = now_ms();

	CHECK_EQUAL(ibv_query_device_ex(device, NULL, &limits), 0);
	CHECK_EQUAL(limits.cq_mod_caps.max_cq_period, LONGEST_PERIOD_US);
	CHECK_EQUAL(ibv_modify_cq(pair.active.send_cq, &attr), 0);
	CHECK_EQUAL(ibv_req_notify_cq(pair.active.send_cq, 0), 0);
	post(pair.active.qp, 1, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
	expect_completion(pair.active.send_cq, 1, IBV_WC_SUCCESS);
	expect_cq_event(pair.active.send_cq);
	CHECK(now_ms() - began >= LONGEST_PERIOD_US / 1000);
	pair_free(&pair);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
