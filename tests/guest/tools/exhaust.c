// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * exhaust KIND        creates objects until one is refused for want of room, and prints how many
 * exhaust KIND hold   also keeps them until its input ends
 * exhaust KIND COUNT  creates so many, none of which may be refused
 */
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

static struct ibv_qp *create_qp_of(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = {
		.send_cq = shared_cq,
		.recv_cq = shared_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = type,
	};

	return ibv_create_qp(pd, &init);
}

static void *create_qp(void)
{
	return create_qp_of(IBV_QPT_RC);
}

static void *create_mw(void)
{
	return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
}

static void *create_dm(void)
{
	return ibv_alloc_dm(device, &(struct ibv_alloc_dm_attr){ .length = 1 });
}

static void *join_group(void)
{
	static union ibv_gid group = { .raw = { 0xff, 0x0e } };
	static struct ibv_qp *qp;

	qp = qp ?: create_qp_of(IBV_QPT_UD);
	CHECK(qp);
	group.global.interface_id++;
	errno = ibv_attach_mcast(qp, &group, 0);
	return errno ? NULL : qp;
}

static void exhaust(void *(*create)(void), bool holds)
{
	unsigned int count = 0;

	while (create())
		count++;
	CHECK_EQUAL(errno, ENOMEM);
	printf("%u\n", count);
	fflush(stdout);
	while (holds && getchar() != EOF)
		;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void *(*create)(void);
	} kinds[] = {
		{ "ctx", create_context }, { "pd", create_pd },	    { "cq", create_cq },
		{ "srq", create_srq },	   { "qp", create_qp },	    { "mw", create_mw },
		{ "dm", create_dm },	   { "group", join_group },
	};

	CHECK(argc == 2 || argc == 3);
	shared_cq = cq_new(1, 0);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		if (!argv[2] || strcmp(argv[2], "hold") == 0)
			exhaust(kinds[i].create, argv[2]);
		else
			for (uint32_t left = parse_number(argv[2]); left; left--)
				CHECK(kinds[i].create());
		return EXIT_SUCCESS;
	}
	FAIL("unknown kind");
}
