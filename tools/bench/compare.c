// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The rates of requests to two servers, in turns so short that both meet the same noise. */
#include "link.h"

#define TURN_SECONDS 0.01

enum {
	SERVERS = 2,
	TURNS = 200,
	MAX_DEPTH = 128,
};

struct contender {
	struct side side;
	struct ibv_qp *qp;
	double requests;
	double seconds;
};

static void take_turn(struct contender *contender, enum ibv_wr_opcode opcode, uint32_t size)
{
	/* Reads go one at a time, so that their rate is the inverse of their latency. */
	int depth = opcode == IBV_WR_RDMA_READ ? 1 : MAX_DEPTH;
	struct ibv_wc completions[MAX_DEPTH];
	double start = seconds_now();

	while (seconds_now() < start + TURN_SECONDS) {
		for (int i = 0; i < depth; i++)
			post(&contender->side, contender->qp, opcode, size, 0);
		contender->requests += depth;
		for (int outstanding = depth; outstanding;)
			outstanding -= take(contender->qp->send_cq, completions, depth);
	}
	contender->seconds += seconds_now() - start;
}

int main(int argc, char **argv)
{
	static struct contender contenders[SERVERS];
	const char *verb = argc == 3 + SERVERS ? argv[1] : "";
	bool reads = strcmp(verb, "read") == 0;
	uint32_t size;

	if (!reads && strcmp(verb, "write") != 0)
		errx(EXIT_FAILURE, "usage: bench-compare read|write BYTES ADDRESS ADDRESS");
	size = parse_count(argv[2]);
	for (int i = 0; i < SERVERS; i++) {
		struct side *side = &contenders[i].side;

		side_open(side, argv[3 + i], size);
		contenders[i].qp = side_connect(side, side_cq(side, MAX_DEPTH, NULL), MAX_DEPTH);
	}
	for (int turn = 0; turn < TURNS * SERVERS; turn++)
		take_turn(&contenders[turn % SERVERS], reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			  size);
	printf("{\"first\": %f, \"second\": %f}\n", contenders[0].requests / contenders[0].seconds,
	       contenders[1].requests / contenders[1].seconds);
	return EXIT_SUCCESS;
}
