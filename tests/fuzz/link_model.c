// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * One or three guests keep requests under way to another, over links with the given settings.
 * It checks the data, and prints as JSON what it measured by the simulated clock.
 *
 * Usage: link_model "SETTINGS OF EACH SENDER" "OF THE RECEIVER" [NAME=NUMBER]...
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/clock.h"
#include "support/testbed.h"

enum {
	SLOT_SIZE = 256 << 10,
	SAMPLES = 100
};

enum parameter {
	SENDERS,
	IWARP,
	READS,
	MTU,
	SIZE,
	DEPTH,
	TIMEOUT,
	DURATION_MS,
	STALL_MS, /* the data thread stands still for this long, and then works for four times that */
	PARAMETERS
};

static uint64_t parameters[PARAMETERS] = {
	[SENDERS] = 1,	     [MTU] = 4096,   [SIZE] = 64 << 10, [DEPTH] = TESTBED_DEPTH,
	[DURATION_MS] = 100, [TIMEOUT] = 14, /* 67 ms, as in perftest and most other programs */
};

struct flow {
	struct side *side;
	struct testbed_qp *qp;
	uint32_t offset;
	uint64_t posted;
	uint64_t completed;
	uint64_t posted_at; /* the latest, so the next two hold for a depth of one */
	uint64_t shortest;
	uint64_t longest;
};

static void read_parameter(char *word)
{
	static const struct named names[] = {
		{ "senders", SENDERS }, { "iwarp", IWARP },
		{ "reads", READS },	{ "mtu", MTU },
		{ "size", SIZE },	{ "depth", DEPTH },
		{ "timeout", TIMEOUT }, { "ms", DURATION_MS },
		{ "stall", STALL_MS },	{},
	};
	const char *key = strsep(&word, "=");
	struct errmsg errmsg;
	uint32_t index;

	assert(word && read_name(&errmsg, "parameter", key, names, &index));
	assert(read_number(&errmsg, key, word, 0, SLOT_SIZE, &parameters[index]));
}

static struct switch_port *port_of(struct side *side)
{
	return &side->guest.function.nic.port;
}

static void set_link(struct side *side, const char *text)
{
	struct link_change change;
	struct errmsg errmsg;
	char *line = strdup(text);

	assert(link_change_parse(&change, &(struct words){ line, &errmsg }));
	link_configure(port_of(side), change.settings);
	free(line);
}

static void post(struct flow *flow)
{
	struct qprnic_send_wqe wqe = {
		.opcode = parameters[READS] ? QPRNIC_WQE_READ : QPRNIC_WQE_WRITE,
		.flags = QPRNIC_WQE_SIGNALED,
		.sge_count = 1,
		.rdma = { .addr = flow->offset, .key = DATA_KEY },
	};

	side_send(flow->side, flow->qp, &wqe,
		  &(struct qprnic_sge){ flow->offset, parameters[SIZE], DATA_KEY });
	flow->posted++;
	flow->posted_at = clock_now();
}

static void poll(struct flow *flow)
{
	struct qprnic_cqe cqe;

	while (side_poll(flow->qp, &cqe)) {
		assert(cqe.status == QPRNIC_WC_SUCCESS && cqe.tag == (uint16_t)flow->completed);
		flow->completed++;
		flow->shortest = MIN(flow->shortest, clock_now() - flow->posted_at);
		flow->longest = MAX(flow->longest, clock_now() - flow->posted_at);
	}
}

static void run_until(struct flow *flows, uint64_t end)
{
	static uint64_t next_stall;

	while (clock_now() < end) {
		for (uint64_t i = 0; i < parameters[SENDERS]; i++) {
			poll(&flows[i]);
			while (flows[i].posted - flows[i].completed < parameters[DEPTH])
				post(&flows[i]);
		}
		if (parameters[STALL_MS] && clock_now() >= next_stall) {
			sim_advance(parameters[STALL_MS] * MILLISECONDS);
			next_stall = clock_now() + 4 * parameters[STALL_MS] * MILLISECONDS;
		}
		if (!sim_turn())
			sim_advance(MIN(MAX(timers_next_deadline(), clock_now()), end) -
				    clock_now());
	}
}

/* Each sample is the time in microseconds, the receiver's queue, and each flow's bytes so far. */
static void sample(struct flow *flows, struct side *receiver)
{
	uint64_t start = clock_now();

	printf("\"samples\": [");
	for (uint64_t i = 1; i <= SAMPLES; i++) {
		run_until(flows, start + parameters[DURATION_MS] * MILLISECONDS * i / SAMPLES);
		printf("%s[%" PRIu64 ", %" PRIu64, i > 1 ? ", " : "",
		       (clock_now() - start) / MICROSECONDS,
		       transmitter_depth(&port_of(receiver)->link.egress));
		for (uint64_t flow = 0; flow < parameters[SENDERS]; flow++)
			printf(", %" PRIu64, flows[flow].completed * parameters[SIZE]);
		printf("]");
	}
	printf("],\n");
}

static void print_number(const char *name, uint64_t value)
{
	printf("\"%s\": %" PRIu64 ", ", name, value);
}

static void print_side(struct side *side)
{
	const struct link *link = &port_of(side)->link;

	guest_check_sums(&side->guest);
	printf("{");
#define ADAPTER_COUNTER(name, ...) print_number(#name, side->guest.counters->name)
#include "qprnic_counter_list.h"
	print_number("queue_peak", link->counters.queue_peak);
	print_number("queue_drops", link->counters.queue_drops);
	print_number("ecn_marks", link->counters.ecn_marks);
	printf("\"buffer\": %" PRIu64 "}", link->buffer);
}

static void print_sides(struct flow *flows, struct side *receiver)
{
	print_number("shortest_ns", flows[0].shortest);
	print_number("longest_ns", flows[0].longest);
	printf("\n\"receiver\": ");
	print_side(receiver);
	printf(",\n\"senders\": [");
	for (uint64_t i = 0; i < parameters[SENDERS]; i++) {
		printf("%s", i ? ",\n" : "");
		print_side(flows[i].side);
	}
	printf("]");
}

static void start_flow(struct flow *flow, struct testbed *testbed, unsigned int index)
{
	struct side *side = testbed_client(testbed, index);
	uint8_t *source = (parameters[READS] ? &testbed->sides[1] : side)->data;

	*flow = (struct flow){ side, &side->qps[index], index * SLOT_SIZE, .shortest = NEVER };
	for (uint32_t i = 0; i < parameters[SIZE]; i++)
		source[flow->offset + i] = lrand48();
}

static void finish(struct flow *flows, const struct side *receiver)
{
	while (sim_turn() || sim_sleep())
		;
	for (struct flow *flow = flows; flow < flows + parameters[SENDERS]; flow++) {
		flow->posted_at = clock_now() - flow->shortest;
		poll(flow);
		assert(flow->completed == flow->posted);
		assert(!memcmp(flow->side->data + flow->offset, receiver->data + flow->offset,
			       parameters[SIZE]));
	}
}

int main(int argc, char **argv)
{
	struct testbed_options options = {
		.data_length = INCAST_SENDERS * SLOT_SIZE,
		.attr = { .ord = QPRNIC_MAX_READS, .ird = QPRNIC_MAX_READS, .retries = 7 },
	};
	struct flow flows[INCAST_SENDERS] = {};
	struct testbed *testbed;

	assert(argc >= 3);
	for (int i = 3; i < argc; i++)
		read_parameter(argv[i]);
	assert(parameters[SENDERS] <= INCAST_SENDERS);
	options.roce = !parameters[IWARP];
	options.incast = parameters[SENDERS] > 1;
	options.attr.timeout = parameters[TIMEOUT];
	options.attr.mtu = parameters[MTU];
	testbed = testbed_open(options);
	set_link(&testbed->sides[1], argv[2]);
	for (unsigned int i = 0; i < parameters[SENDERS]; i++) {
		start_flow(&flows[i], testbed, i);
		set_link(flows[i].side, argv[1]);
	}

	printf("{");
	sample(flows, &testbed->sides[1]);
	finish(flows, &testbed->sides[1]);
	print_sides(flows, &testbed->sides[1]);
	printf("}\n");
	testbed_close(testbed);
	return EXIT_SUCCESS;
}
