// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Both ends of an RC connection post random requests over a bad network. A model of the memory
 * says what each must do, once and in order. Usage: rc_model FIRST-SEED SEEDS
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "support/clock.h"
#include "support/network.h"
#include "support/pager.h"

enum {
	REQUESTS = 300,
	SLOT_SIZE = 2048,
	MAX_INLINE = 64,
	TURNS_PER_TOGGLE = 20,
	MAX_TURNS = 10000000,
	PSNS = 1 << 24,
	RETIRED = 0xee, /* fills a buffer whose request is over, so that a late write shows */
};

/* Each request has a slot in each of these areas of memory. */
enum area {
	LOCAL,
	REMOTE,
	RECEIVED,
	ATOMIC_WORD,
	AREAS
};

struct request {
	uint8_t opcode;
	uint32_t length;
	uint64_t found; /* by an atomic */
	uint8_t data[SLOT_SIZE];
};

/* What one end posts, and what becomes of it at the other. */
struct flow {
	struct side *from;
	struct side *to;
	struct bad_link link;
	struct request requests[REQUESTS];
	uint32_t posted;
	uint32_t completed;
	uint32_t receives_posted;
	uint32_t receives_completed;
	uint32_t heard; /* the requests before this one have been seen to arrive */
	uint64_t word;
	uint64_t sends, writes, reads, atomics;
	uint64_t page_faults; /* that @from has answered */
};

static const uint32_t writes = 1 << QPRNIC_WQE_WRITE | 1 << QPRNIC_WQE_WRITE_IMM;
static const uint32_t sends = 1 << QPRNIC_WQE_SEND | 1 << QPRNIC_WQE_SEND_IMM;
static const uint32_t immediates = 1 << QPRNIC_WQE_SEND_IMM | 1 << QPRNIC_WQE_WRITE_IMM;

static uint32_t below(uint32_t limit)
{
	return lrand48() % limit;
}

static uint32_t offset_of(enum area area, uint32_t index)
{
	return (area * TESTBED_DEPTH + index % TESTBED_DEPTH) * SLOT_SIZE;
}

static uint8_t *slot(const struct flow *flow, enum area area, uint32_t index)
{
	return (area == LOCAL ? flow->from : flow->to)->data + offset_of(area, index);
}

/* The slot must hold these bytes and nothing more. */
static void retire(uint8_t *buffer, const void *expected, uint32_t length)
{
	assert(memcmp(buffer, expected, length) == 0);
	memset(buffer, RETIRED, length);
	assert(buffer[0] == RETIRED && memcmp(buffer, buffer + 1, SLOT_SIZE - 1) == 0);
}

static void plan_atomic(struct flow *flow, struct request *request, struct qprnic_send_wqe *wqe)
{
	wqe->rdma.addr = offset_of(ATOMIC_WORD, 0);
	wqe->rdma.operand = lrand48();
	wqe->rdma.compare = flow->word + below(2);
	request->length = sizeof(request->found);
	request->found = flow->word;
	if (request->opcode == QPRNIC_WQE_FETCH_ADD)
		flow->word += wqe->rdma.operand;
	else if (wqe->rdma.compare == flow->word)
		flow->word = wqe->rdma.operand;
	flow->atomics++;
}

static void plan_data(struct flow *flow, struct request *request, uint32_t index)
{
	bool is_read = request->opcode == QPRNIC_WQE_READ;

	request->length = below(below(2) ? SLOT_SIZE + 1 : MAX_INLINE);
	for (uint32_t i = 0; i < request->length; i += sizeof(uint32_t))
		memcpy(request->data + i, &(uint32_t){ mrand48() }, sizeof(uint32_t));
	memcpy(slot(flow, is_read ? REMOTE : LOCAL, index), request->data, request->length);
	flow->reads += is_read;
	flow->sends += qprnic_opcode_in(request->opcode, sends);
	flow->writes += qprnic_opcode_in(request->opcode, writes);
}

static void post(struct flow *flow)
{
	static const uint8_t opcodes[] = {
		QPRNIC_WQE_SEND, QPRNIC_WQE_SEND_IMM, QPRNIC_WQE_WRITE,	    QPRNIC_WQE_WRITE_IMM,
		QPRNIC_WQE_READ, QPRNIC_WQE_READ,     QPRNIC_WQE_FETCH_ADD, QPRNIC_WQE_COMPARE_SWAP,
	};
	uint32_t index = flow->posted++;
	struct request *request = &flow->requests[index];
	struct qprnic_send_wqe wqe = {
		.immediate = index, .rdma = { .addr = offset_of(REMOTE, index), .key = DATA_KEY }
	};
	uint32_t local = offset_of(LOCAL, index);
	struct qprnic_sge sges[2];
	uint32_t cut;

	request->opcode = opcodes[below(ARRAY_SIZE(opcodes))];
	if (below(16) == 0) {
		/* A bind and a local invalidate take no PSN, and change nothing in the model. */
		request->opcode = below(4) ? QPRNIC_WQE_BIND : QPRNIC_WQE_LOCAL_INV;
		wqe = (struct qprnic_send_wqe){ .key = request->opcode == QPRNIC_WQE_BIND ?
							       WINDOW_1_KEY :
							       WINDOW_2_KEY };
	} else if (qprnic_opcode_in(request->opcode, QPRNIC_WQES_ATOMIC)) {
		plan_atomic(flow, request, &wqe);
	} else {
		plan_data(flow, request, index);
	}
	wqe.opcode = request->opcode;
	wqe.srq = SRQ_NUMBER;
	wqe.flags = below(16) ? 0 : QPRNIC_WQE_FENCE;
	if (below(2) || index % 16 == 0 || index == REQUESTS - 1)
		wqe.flags |= QPRNIC_WQE_SIGNALED;

	cut = below(request->length + 1);
	sges[0] = (struct qprnic_sge){ local, cut, DATA_KEY };
	sges[1] = (struct qprnic_sge){ local + cut, request->length - cut, DATA_KEY };
	if (request->length <= MAX_INLINE && qprnic_opcode_in(wqe.opcode, sends | writes)) {
		wqe.flags |= QPRNIC_WQE_INLINE;
		wqe.inline_length = request->length;
	} else {
		wqe.sge_count = ARRAY_SIZE(sges);
	}
	side_send(flow->from, &flow->from->qps[TESTBED_RC], &wqe,
		  wqe.sge_count ? (void *)sges : request->data);
}

static void check_completed(struct flow *flow, uint32_t index)
{
	const struct request *request = &flow->requests[index];
	bool atomic = qprnic_opcode_in(request->opcode, QPRNIC_WQES_ATOMIC);
	bool remote = qprnic_opcode_in(request->opcode, writes | QPRNIC_WQES_READ);

	retire(slot(flow, LOCAL, index), atomic ? (void *)&request->found : request->data,
	       request->length);
	retire(slot(flow, REMOTE, index), request->data, remote ? request->length : 0);
}

static void send_completed(struct flow *flow, const struct qprnic_cqe *cqe)
{
	assert(cqe->tag >= flow->completed && cqe->tag < flow->posted);
	while (flow->completed <= cqe->tag)
		check_completed(flow, flow->completed++);
}

/* Whoever sees a receive complete may rely on every write before it. */
static const struct request *next_heard(struct flow *flow)
{
	for (;;) {
		uint32_t index = flow->heard++;
		const struct request *request = &flow->requests[index];

		assert(index < flow->posted);
		if (qprnic_opcode_in(request->opcode, writes) && index >= flow->completed)
			assert(!memcmp(slot(flow, REMOTE, index), request->data, request->length));
		if (qprnic_opcode_in(request->opcode, sends | immediates))
			return request;
	}
}

static void receive_completed(struct flow *flow, const struct qprnic_cqe *cqe)
{
	const struct request *request = next_heard(flow);
	bool immediate = qprnic_opcode_in(request->opcode, immediates);

	assert(cqe->tag == flow->receives_completed && cqe->length == request->length);
	flow->receives_completed++;
	assert(immediate == !!(cqe->flags & QPRNIC_CQE_IMMEDIATE));
	assert(!immediate || cqe->immediate == request - flow->requests);
	retire(slot(flow, RECEIVED, cqe->tag), request->data,
	       qprnic_opcode_in(request->opcode, sends) ? request->length : 0);
}

static void poll(struct flow *outward, struct flow *inward)
{
	struct qprnic_cqe cqe;

	while (side_poll(&outward->from->qps[TESTBED_RC], &cqe)) {
		if (cqe.status)
			fprintf(stderr, "request %u ended with status %u\n", cqe.tag, cqe.status);
		assert(cqe.status == QPRNIC_WC_SUCCESS);
		if (cqe.kind == QPRNIC_CQE_SEND)
			send_completed(outward, &cqe);
		else
			receive_completed(inward, &cqe);
	}
}

static bool can_post(const struct flow *flow)
{
	return flow->posted < REQUESTS && flow->posted - flow->completed < TESTBED_DEPTH;
}

/* Both come in bursts, so that queues fill up, run dry and cause RNR NAKs. */
static void act(struct flow *flow)
{
	for (uint32_t n = below(8) ? 0 : below(24); n && can_post(flow); n--)
		post(flow);
	for (uint32_t n = below(16) ? 0 : below(16);
	     n && flow->receives_posted - flow->receives_completed < TESTBED_DEPTH; n--)
		side_receive(&flow->to->qps[TESTBED_RC],
			     offset_of(RECEIVED, flow->receives_posted++), SLOT_SIZE);
}

/* Pages go at any time, and some faults take longer than every retry together. */
static void page(struct flow *flow)
{
	if (below(4) == 0)
		pager_evict(flow->from, below(offset_of(AREAS, 0) / PAGE));
	if (below(8) == 0)
		flow->page_faults += pager_answer(flow->from, QPRNIC_PAGE_FAULT_SERVED);
}

static void check_at_rest(struct flow *flow)
{
	const union qprnic_counter_set *sender = flow->from->guest.counters;
	const union qprnic_counter_set *receiver = flow->to->guest.counters;

	for (uint32_t index = 0; index < TESTBED_DEPTH; index++)
		for (int area = LOCAL; area < ATOMIC_WORD; area++)
			retire(slot(flow, area, index), "", 0);
	assert(memcmp(slot(flow, ATOMIC_WORD, 0), &flow->word, sizeof(flow->word)) == 0);
	for (uint32_t index = flow->heard; index < REQUESTS; index++)
		assert(!qprnic_opcode_in(flow->requests[index].opcode, sends | immediates));

	assert(sender->tx_send_requests == flow->sends &&
	       receiver->rx_send_requests == flow->sends);
	assert(sender->tx_write_requests == flow->writes &&
	       receiver->rx_write_requests == flow->writes);
	assert(sender->tx_read_requests == flow->reads &&
	       receiver->rx_read_requests == flow->reads);
	assert(sender->tx_atomic_requests == flow->atomics &&
	       receiver->rx_atomic_requests == flow->atomics);
	assert(sender->recoverable_errors == sender->packet_seq_err + sender->implied_nak_seq_err +
						     sender->local_ack_timeout_err +
						     sender->rnr_nak_retry_err);
	assert(flow->link.faults || flow->to->guest.function.nic.port.link.counters.queue_drops ||
	       sender->tx_bytes == receiver->rx_bytes);
	assert(!flow->link.network.loss || sender->recoverable_errors > sender->rnr_nak_retry_err);
	assert(sender->num_page_faults == flow->page_faults && !sender->page_fault_errors);
	assert(!flow->from->leaf || flow->page_faults > REQUESTS / 10);
	guest_check_sums(&flow->from->guest);
}

static struct testbed_options random_options(long seed)
{
	struct testbed_options options = { .roce = true,
					   .ipv6 = below(2),
					   .on_demand = seed % 3 == 1,
					   .xrc = seed % 5 == 2,
					   .data_length = offset_of(AREAS, 0) };
	struct qprnic_qp_attr *attr = &options.attr;

	*attr = (struct qprnic_qp_attr){ .timeout = 10, .retries = 7, .rnr_retries = 7 };
	attr->ord = attr->ird = 1 << below(6);
	attr->mtu = 256 << below(3);
	attr->send_psn = attr->recv_psn = PSNS - 1 - below(REQUESTS);
	attr->rnr_timer = 1 + below(12);
	return options;
}

static void start_flow(struct flow *flow, struct testbed *testbed, int index,
		       struct network network)
{
	memset(flow, 0, sizeof(*flow));
	flow->from = &testbed->sides[index];
	flow->to = &testbed->sides[!index];
	memset(flow->from->data, RETIRED, offset_of(ATOMIC_WORD, 0));
	bad_link_attach(&flow->link, &flow->from->guest.function.nic.port, network);
}

/* The first is the faster, so the second's queue marks, and drops or pauses. */
static void set_links(struct flow *flows)
{
	struct link_settings slow = { .rate = 200 * MBIT,
				      .delay = 50 * MICROSECONDS,
				      .jitter = 20 * MICROSECONDS,
				      .buffer = 32 << 10,
				      .ecn = below(2),
				      .pfc = below(2) };

	link_configure(flows[0].link.port, (struct link_settings){ .rate = 100000 * MBIT });
	link_configure(flows[1].link.port, slow);
}

/* Packets form trains only while neither link has a filter. */
static void toggle_faults(struct flow *flows)
{
	for (int index = 0; index < SIDES; index++) {
		struct bad_link *link = &flows[index].link;

		link->port->filter = link->port->filter ? NULL : &link->filter;
	}
}

static void run(long seed)
{
	static struct flow flows[SIDES];
	/* Each mix of the three faults comes up, with and without a long wire. */
	struct network network = { seed & 1 ? 0.05 : 0, seed & 2 ? 0.05 : 0, seed & 4 ? 0.05 : 0,
				   seed & 8 ? 100 * MICROSECONDS : 0 };
	struct testbed *testbed;

	srand48(seed);
	testbed = testbed_open(random_options(seed));
	for (int index = 0; index < SIDES; index++)
		start_flow(&flows[index], testbed, index, network);
	if (seed & 32)
		set_links(flows);
	for (int turn = 0; flows[0].completed + flows[1].completed < 2 * REQUESTS; turn++) {
		assert(turn < MAX_TURNS);
		if ((seed & 16) && !network.latency && below(TURNS_PER_TOGGLE) == 0)
			toggle_faults(flows);
		act(&flows[turn % SIDES]);
		if (testbed->options.on_demand)
			page(&flows[turn % SIDES]);
		if (!sim_turn())
			sim_sleep();
		poll(&flows[0], &flows[1]);
		poll(&flows[1], &flows[0]);
	}
	/* The stragglers arrive, and must change nothing. */
	do {
		for (int index = 0; index < SIDES; index++)
			flows[index].page_faults +=
				pager_answer(flows[index].from, QPRNIC_PAGE_FAULT_SERVED);
	} while (sim_turn() || sim_sleep());
	for (int index = 0; index < SIDES; index++) {
		poll(&flows[index], &flows[!index]);
		check_at_rest(&flows[index]);
		assert(flows[index].from->qps[TESTBED_RC].sq.host.control->qp_state ==
		       QPRNIC_QP_RTS);
	}
	testbed_close(testbed);
}

int main(int argc, char **argv)
{
	long first;

	if (argc != 3) {
		fputs("Usage: rc_model FIRST-SEED SEEDS\n", stderr);
		return EXIT_FAILURE;
	}
	first = strtol(argv[1], NULL, 0);
	for (long seed = first; seed < first + strtol(argv[2], NULL, 0); seed++) {
		printf("seed %ld\n", seed);
		fflush(stdout);
		run(seed);
	}
	return EXIT_SUCCESS;
}
