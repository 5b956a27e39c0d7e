// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The rates of small writes to two servers, in turns so short that both meet the same noise. */
#include "link.h"

#define TURN_SECONDS 0.01

enum {
	SERVERS = 2,
	TURNS = 200,
	DEPTH = 128,
};

struct contender {
	struct side side;
	struct ibv_qp *qp;
	double writes;
	double seconds;
};

static void take_turn(struct contender *contender)
{
	struct ibv_wc completions[DEPTH];
	double start = seconds_now();
	int outstanding = 0;

	while (seconds_now() < start + TURN_SECONDS) {
		for (; outstanding < DEPTH; outstanding++, contender->writes++)
			post(&contender->side, contender->qp, IBV_WR_RDMA_WRITE, sizeof(uint64_t),
			     0);
		outstanding -= take(contender->qp->send_cq, completions, DEPTH);
	}
	while (outstanding)
		outstanding -= take(contender->qp->send_cq, completions, DEPTH);
	contender->seconds += seconds_now() - start;
}

int main(int argc, char **argv)
{
	static struct contender contenders[SERVERS];

	if (argc != 1 + SERVERS)
		errx(EXIT_FAILURE, "usage: bench-compare ADDRESS ADDRESS");
	for (int i = 0; i < SERVERS; i++) {
		struct side *side = &contenders[i].side;

		side_open(side, argv[1 + i], sizeof(uint64_t));
		contenders[i].qp = side_connect(side, side_cq(side, DEPTH, NULL), DEPTH);
	}
	for (int turn = 0; turn < TURNS * SERVERS; turn++)
		take_turn(&contenders[turn % SERVERS]);
	printf("{\"first\": %f, \"second\": %f}\n", contenders[0].writes / contenders[0].seconds,
	       contenders[1].writes / contenders[1].seconds);
	return EXIT_SUCCESS;
}
