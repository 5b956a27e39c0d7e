// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Times the making of a tenth of COUNT objects, and after a line of input that of the rest. */
#include "link.h"

enum {
	BUFFER_SIZE = 4096
};

static struct side side;
static struct ibv_cq *cq;

static void make_qp(void)
{
	struct ibv_qp_init_attr shape = qp_shape(cq, 1);

	NEED(ibv_create_qp(side.pd, &shape));
}

static void make_cq(void)
{
	side_cq(&side, 1, NULL);
}

static void make_mr(void)
{
	NEED(ibv_reg_mr(side.pd, side.buffer->addr, BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE));
}

/* The connection carries one request, so that the adapter has polled its queue. */
static void make_connection(void)
{
	struct ibv_wc completion;

	post(&side, side_connect(&side, cq, 1), IBV_WR_RDMA_WRITE, sizeof(uint64_t), 0);
	while (take(cq, &completion, 1))
		;
}

static const struct kind {
	const char *name;
	void (*make)(void);
} kinds[] = {
	{ "QPs", make_qp },
	{ "CQs", make_cq },
	{ "MRs", make_mr },
	{ "connections", make_connection },
	{},
};

static void time_making(const struct kind *kind, unsigned long count)
{
	double start = seconds_now();

	while (count--)
		kind->make();
	printf("{\"seconds\": %f}\n", seconds_now() - start);
	await_line();
}

int main(int argc, char **argv)
{
	const struct kind *kind = kinds;
	unsigned long count;

	while (argc == 4 && kind->name && strcmp(kind->name, argv[2]) != 0)
		kind++;
	if (argc != 4 || !kind->name)
		errx(EXIT_FAILURE, "usage: bench-create ADDRESS QPs|CQs|MRs|connections COUNT");
	count = parse_count(argv[3]);
	side_open(&side, argv[1], BUFFER_SIZE);
	cq = side_cq(&side, (int)count, NULL);
	/* The first object is not timed, since QEMU translates the code for it. */
	kind->make();
	time_making(kind, count / 10);
	time_making(kind, count - count / 10);
	return EXIT_SUCCESS;
}
