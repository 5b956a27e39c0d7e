// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* exhaust KIND: creates objects until one is refused for want of room, and prints how many. */
#include "../support/verbs.h"

static struct ibv_cq *shared_cq;

static void *create_context(void)
{
	return ibv_open_device(device->device);
}

static void *create_pd(void)
{
	return ibv_alloc_pd(device);
}

static void *create_cq(void)
{
	return ibv_create_cq(device, 1, NULL, NULL, 0);
}

static void *create_srq(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 1, .max_sge = 1 } };

	return ibv_create_srq(pd, &init);
}

static void *create_qp(void)
{
	struct ibv_qp_init_attr init = {
		.send_cq = shared_cq,
		.recv_cq = shared_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(pd, &init);
}

static void *create_mw(void)
{
	return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void *(*create)(void);
	} kinds[] = {
		{ "ctx", create_context }, { "pd", create_pd }, { "cq", create_cq },
		{ "srq", create_srq },	   { "qp", create_qp }, { "mw", create_mw },
	};

	CHECK(argc == 2);
	shared_cq = cq_new(1, 0);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		unsigned int count = 0;

		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		while (kinds[i].create())
			count++;
		CHECK_EQUAL(errno, ENOMEM);
		printf("%u\n", count);
		return EXIT_SUCCESS;
	}
	FAIL("unknown kind");
}
