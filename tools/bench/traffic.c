// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The mixtures of traffic that perftest cannot make. Each round prints a line. */
#include <pthread.h>
#include <sys/param.h>

#include "link.h"

#define ROUND_SECONDS 1.0
/* Guests that share a few cores start some tenths of a second apart. */
#define SHARED_ROUND_SECONDS 5.0

enum {
	BATCH = 32,

	MANY_QPS = 1000,
	BULK_SIZE = 64 << 10,
	LONE_DEPTH = 128,
	CROWD_DEPTH = 8,

	HUGE_SIZE = 1 << 30,
	HUGE_DEPTH = 2,
	MAX_SAMPLES = 1 << 20,

	SLEEPERS = 8,
	MAX_SERVERS = 64,
};

static struct side side;

struct tally {
	double rate;  /* of all the QPs together, in MiB/s */
	double least; /* the slowest QP's part of an equal share */
};

static void post_bulk(struct ibv_qp **qps, uint64_t number)
{
	post(qps[number]->qp_context, qps[number], IBV_WR_RDMA_WRITE, BULK_SIZE, number);
}

static struct tally keep_busy(struct ibv_qp **qps, int count, int depth, double seconds)
{
	static unsigned int done[MANY_QPS];
	struct ibv_wc completions[BATCH];
	int outstanding = count * depth;
	unsigned int total = 0;
	unsigned int least = UINT_MAX;
	double end = seconds_now() + seconds;

	memset(done, 0, sizeof(done));
	for (int i = 0; i < outstanding; i++)
		post_bulk(qps, i % count);
	while (seconds_now() < end) {
		int taken = take(qps[0]->send_cq, completions, BATCH);

		for (int i = 0; i < taken; i++) {
			uint64_t number = completions[i].wr_id;

			done[number]++;
			post_bulk(qps, number);
		}
		total += taken;
	}
	while (outstanding)
		outstanding -= take(qps[0]->send_cq, completions, BATCH);
	for (int i = 0; i < count; i++)
		least = MIN(least, done[i]);
	return (struct tally){ total * (BULK_SIZE / MIB) / seconds, (double)least * count / total };
}

/* One QP and then a thousand, all between the same two buffers. */
static void crowd(const char *address, unsigned long rounds)
{
	static struct ibv_qp *qps[MANY_QPS];
	struct ibv_cq *cq;

	side_open(&side, address, BULK_SIZE);
	cq = side_cq(&side, MANY_QPS * CROWD_DEPTH, NULL);
	for (int i = 0; i < MANY_QPS; i++)
		qps[i] = side_connect(&side, cq, i ? CROWD_DEPTH : LONE_DEPTH);
	while (rounds--) {
		struct tally one = keep_busy(qps, 1, LONE_DEPTH, ROUND_SECONDS);
		struct tally many = keep_busy(qps, MANY_QPS, CROWD_DEPTH, ROUND_SECONDS);

		printf("{\"one\": %f, \"many\": %f, \"least\": %f}\n", one.rate, many.rate,
		       many.least);
	}
}

/* A QP to each of the addresses, which commas divide. Each round starts with a line of input. */
static void all(char *addresses, unsigned long rounds)
{
	static struct side sides[MAX_SERVERS];
	struct ibv_qp *qps[MAX_SERVERS];
	struct ibv_cq *cq = NULL;
	int count = 0;

	do {
		side_open(&sides[count], strsep(&addresses, ","), BULK_SIZE);
		cq = cq ?: side_cq(&sides[count], MAX_SERVERS * LONE_DEPTH, NULL);
		qps[count] = side_connect(&sides[count], cq, LONE_DEPTH);
	} while (++count < MAX_SERVERS && addresses);
	printf("{\"servers\": %d}\n", count);
	while (rounds--) {
		struct tally tally;

		await_line();
		tally = keep_busy(qps, count, LONE_DEPTH, SHARED_ROUND_SECONDS);
		printf("{\"rate\": %f, \"least\": %f}\n", tally.rate, tally.least);
	}
}

static int compare(const void *one, const void *other)
{
	double difference = *(const double *)one - *(const double *)other;

	return (difference > 0) - (difference < 0);
}

static void time_reads(struct ibv_qp *reader, struct ibv_qp *writer)
{
	static double samples[MAX_SAMPLES];
	double end = seconds_now() + ROUND_SECONDS;
	struct ibv_wc completion;
	size_t count = 0;

	for (int i = 0; i < HUGE_DEPTH; i++)
		post(&side, writer, IBV_WR_RDMA_WRITE, HUGE_SIZE, 0);
	for (double start; count < MAX_SAMPLES && (start = seconds_now()) < end;) {
		post(&side, reader, IBV_WR_RDMA_READ, sizeof(uint64_t), 0);
		while (!take(reader->send_cq, &completion, 1))
			;
		samples[count++] = seconds_now() - start;
		if (take(writer->send_cq, &completion, 1))
			post(&side, writer, IBV_WR_RDMA_WRITE, HUGE_SIZE, 0);
	}
	for (int left = HUGE_DEPTH; left;)
		left -= take(writer->send_cq, &completion, 1);
	qsort(samples, count, sizeof(samples[0]), compare);
	printf("{\"p99\": %f}\n", samples[count * 99 / 100] * 1e6);
}

/* Small reads on one QP, while another never stops writing a gibibyte. */
static void beside(const char *address, unsigned long rounds)
{
	struct ibv_qp *reader, *writer;

	side_open(&side, address, HUGE_SIZE);
	reader = side_connect(&side, side_cq(&side, 1, NULL), 1);
	writer = side_connect(&side, side_cq(&side, HUGE_DEPTH, NULL), HUGE_DEPTH);
	while (rounds--)
		time_reads(reader, writer);
}

struct sleeper {
	pthread_t thread;
	struct ibv_qp *qp;
	unsigned int events;
};

static void *read_and_sleep(void *argument)
{
	struct sleeper *sleeper = argument;
	struct ibv_cq *cq = sleeper->qp->send_cq;
	double end = seconds_now() + ROUND_SECONDS;
	struct ibv_wc completion;
	void *unused;

	for (sleeper->events = 0; seconds_now() < end; sleeper->events++) {
		NEED(!ibv_req_notify_cq(cq, false));
		post(&side, sleeper->qp, IBV_WR_RDMA_READ, sizeof(uint64_t), 0);
		NEED(!ibv_get_cq_event(cq->channel, &cq, &unused));
		NEED(take(cq, &completion, 1));
	}
	ibv_ack_cq_events(cq, sleeper->events);
	return NULL;
}

/* Threads that each sleep on a CQ of their own, for every read. */
static void events(const char *address, unsigned long rounds)
{
	static struct sleeper sleepers[SLEEPERS];

	side_open(&side, address, sizeof(uint64_t));
	for (int i = 0; i < SLEEPERS; i++) {
		struct ibv_comp_channel *channel = ibv_create_comp_channel(side.device);

		NEED(channel);
		sleepers[i].qp = side_connect(&side, side_cq(&side, 1, channel), 1);
	}
	while (rounds--) {
		double total = 0;

		for (int i = 0; i < SLEEPERS; i++)
			NEED(!pthread_create(&sleepers[i].thread, NULL, read_and_sleep,
					     &sleepers[i]));
		for (int i = 0; i < SLEEPERS; i++) {
			pthread_join(sleepers[i].thread, NULL);
			total += sleepers[i].events;
		}
		printf("{\"rate\": %f}\n", total / ROUND_SECONDS);
	}
}

int main(int argc, char **argv)
{
	const char *mixture = argc == 4 ? argv[2] : "";

	if (strcmp(mixture, "crowd") == 0)
		crowd(argv[1], parse_count(argv[3]));
	else if (strcmp(mixture, "all") == 0)
		all(argv[1], parse_count(argv[3]));
	else if (strcmp(mixture, "beside") == 0)
		beside(argv[1], parse_count(argv[3]));
	else if (strcmp(mixture, "events") == 0)
		events(argv[1], parse_count(argv[3]));
	else
		errx(EXIT_FAILURE, "usage: bench-traffic ADDRESS crowd|all|beside|events ROUNDS");
	return EXIT_SUCCESS;
}
