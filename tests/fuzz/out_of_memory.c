// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Runs each scenario again and again, with memory running out at its first allocation, then at
 * its second, and so on: once for a moment, and once for good. Whatever is refused says so,
 * nothing leaks, and the neighbours' connection works afterwards.
 */
#include <limits.h>
#include <sanitizer/allocator_interface.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/client.h"
#include "iwarp/stream.h"
#include "support/clock.h"
#include "support/heap.h"
#include "support/tcp.h"
#include "support/testbed.h"

enum {
	/* In a leaf of its table that the testbed has not used, so that takes memory too. */
	FAR_NUMBER = TABLE_LEAF_SIZE,
	TURNS = 64,
};

/* The linker sends the hand-over's question here, so that it can move onto the simulated TCP. */
const char *working_gateway(void) __asm__("__wrap_gateway_failure");
const char *working_gateway(void)
{
	return NULL;
}

static bool is_granted(struct side *side, const struct qprnic_cmd *cmd)
{
	const struct qprnic_cmd *answer = guest_try(&side->guest, cmd);

	assert(answer);
	assert(answer->status == QPRNIC_CMD_OK || answer->status == QPRNIC_CMD_NO_RESOURCES);
	return answer->status == QPRNIC_CMD_OK;
}

static struct qprnic_ring_desc spare_ring(uint8_t stride_shift)
{
	return (struct qprnic_ring_desc){ .pages.page_shift = QPRNIC_MIN_PAGE_SHIFT,
					  .stride_shift = stride_shift };
}

/* Each scenario says whether it got all that it asked for. */
static bool create_objects(struct testbed *testbed)
{
	const struct qprnic_cmd commands[] = {
		{ .opcode = QPRNIC_CMD_CREATE_CQ,
		  .id = FAR_NUMBER,
		  .create_cq = { .ring = spare_ring(QPRNIC_CQE_SHIFT), .nq = GUEST_NQ } },
		{ .opcode = QPRNIC_CMD_CREATE_SRQ,
		  .id = FAR_NUMBER,
		  .create_srq.ring = spare_ring(QPRNIC_MIN_RQ_STRIDE_SHIFT) },
		{ .opcode = QPRNIC_CMD_CREATE_MR,
		  .id = FAR_NUMBER << QPRNIC_KEY_INDEX_SHIFT,
		  .create_mr.type = QPRNIC_MR_DMA },
		{ .opcode = QPRNIC_CMD_CREATE_QP,
		  .id = FAR_NUMBER,
		  .create_qp = { .sq = spare_ring(QPRNIC_MIN_SQ_STRIDE_SHIFT),
				 .rq = spare_ring(QPRNIC_MIN_RQ_STRIDE_SHIFT),
				 .send_cq = QPRNIC_FIRST_QPN,
				 .recv_cq = QPRNIC_FIRST_QPN } },
		{ .opcode = QPRNIC_CMD_CREATE_LISTENER,
		  .id = FAR_NUMBER,
		  .create_listener.local.port = LISTENER_PORT + 1 },
	};
	bool all = true;

	/* Only iWARP has the last. A refusal must leave the number free, so it is tried again. */
	for (size_t i = 0; i < ARRAY_SIZE(commands) - testbed->options.roce; i++) {
		if (is_granted(&testbed->sides[0], &commands[i]))
			continue;
		all = false;
		is_granted(&testbed->sides[0], &commands[i]);
	}
	return all;
}

static bool start_a_third_adapter(struct testbed *testbed)
{
	static uint64_t memory[QPRNIC_COUNTER_SETS * QPRNIC_COUNTER_SLOTS];
	static struct ethernet_switch ethernet;
	static struct function function;
	struct function_config config = { .name = "third",
					  .protocol =
						  testbed->sides[0].guest.function.nic.protocol };
	struct qprnic_ring_control *control;
	bool running;

	function = (struct function){ .bus_master = true };
	switch_init(&ethernet);
	function_init(&function, &config, &ethernet);
	dma_add_region(&function.nic.dma, 0, sizeof(memory), memory);
	/* The command ring is at address zero, and this is its control block. */
	control = (void *)((uint8_t *)memory + (1 << (QPRNIC_CMD_DEPTH_SHIFT + QPRNIC_CMD_SHIFT)));
	control->lease = 1;
	function_write(&function, QPRNIC_REG_DRIVER_VERSION, QPRNIC_INTERFACE_VERSION);
	function_write(&function, QPRNIC_REG_CONTROL, QPRNIC_CONTROL_ENABLE);
	running = function_read(&function, QPRNIC_REG_STATUS);
	assert(function_read(&function, QPRNIC_REG_FAULT) == (running ? 0 : QPRNIC_FAULT_INTERNAL));
	function_reset(&function);
	return running;
}

/* NULL if the command is refused. */
static struct connection *connect_to(struct testbed *testbed, const uint8_t *next_hop)
{
	struct side *side = &testbed->sides[0];
	struct nic *nic = &side->guest.function.nic;
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_CONNECT };

	cmd.connect.qpn = side->qps[TESTBED_RC].number;
	cmd.connect.remote.port = LISTENER_PORT;
	memcpy(cmd.connect.next_hop, next_hop, ETH_ALEN);
	guest_command(&side->guest, (struct qprnic_cmd){ .opcode = QPRNIC_CMD_MODIFY_QP,
							 .id = cmd.connect.qpn,
							 .qp_attr = { .mask = QPRNIC_QP_ATTR_STATE,
								      .state = QPRNIC_QP_RESET } });
	return is_granted(side, &cmd) ? connection_find(nic, nic_iwarp(nic)->last_number) : NULL;
}

static bool is_connecting(const struct connection *connection)
{
	sim_run(TURNS);
	assert(!connection || connection->state == CONNECTION_CONNECTING ||
	       connection->state == CONNECTION_CLOSED);
	return connection && connection->state == CONNECTION_CONNECTING;
}

static bool connect_by_handover(struct testbed *testbed)
{
	return is_connecting(connect_to(testbed, testbed->sides[1].address.mac));
}

/* The peer hangs up on MPA's revision 2, so a second flow is needed. */
static bool connect_over_tcp(struct testbed *testbed)
{
	static const uint8_t router[ETH_ALEN] = { 2, 1 };
	struct connection *connection;

	testbed->ethernet.has_uplink = true;
	connection = connect_to(testbed, router);
	if (is_connecting(connection))
		connection->stream->reader->ended(connection->stream, 0);
	return is_connecting(connection);
}

static bool arrive_over_tcp(struct testbed *testbed)
{
	struct tcp_host *host = &nic_iwarp(&testbed->sides[0].guest.function.nic)->tcp;
	struct flow *flow = flow_new(host, &(struct tcp_route){ .local.port = LISTENER_PORT });

	if (!flow)
		return false;
	tcp_attach(flow, -1);
	host->accepted(host, flow);
	assert(flow->state == (flow->user ? FLOW_OPEN : FLOW_CLOSED));
	return flow->user;
}

static void post(struct testbed *testbed, uint8_t opcode)
{
	struct qprnic_send_wqe wqe = { .opcode = opcode, .flags = QPRNIC_WQE_SIGNALED };

	side_send(&testbed->sides[0], &testbed->sides[0].qps[TESTBED_RC], &wqe, NULL);
	sim_run(TURNS);
}

/* A responder takes the memory for its replies when the first read comes. */
static bool answer_a_read(struct testbed *testbed)
{
	struct qprnic_cqe cqe;

	post(testbed, QPRNIC_WQE_READ);
	assert(side_poll(&testbed->sides[0].qps[TESTBED_RC], &cqe));
	assert(cqe.status == QPRNIC_WC_SUCCESS || cqe.status == QPRNIC_WC_REMOTE_OPERATION);
	assert(cqe.reason == (cqe.status ? QPRNIC_REASON_OUT_OF_MEMORY : 0));
	return cqe.status == QPRNIC_WC_SUCCESS;
}

static void ignore_frame(struct port_observer *observer, const struct frame *frame)
{
}

/* The simulated TCP never answers, so the write waits unless the connection has failed. */
static bool move_onto_tcp(struct testbed *testbed)
{
	struct port_observer observer = { .observe = ignore_frame };
	struct side *side = &testbed->sides[0];
	struct qprnic_cqe cqe;

	LIST_INSERT_HEAD(&side->guest.function.nic.port.observers, &observer, link);
	post(testbed, QPRNIC_WQE_WRITE);
	LIST_REMOVE(&observer, link);
	if (!side_poll(&side->qps[TESTBED_RC], &cqe))
		return true;
	assert(cqe.status == QPRNIC_WC_FLUSHED);
	return false;
}

/* A refusal may have no words, for want of memory to hold them. */
static bool ask(struct ports ports, const char *line)
{
	static struct client client;
	char answer[MAX_REQUEST] = {};
	ssize_t length;
	int ends[2];

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	assert(write(ends[0], line, strlen(line)) == (ssize_t)strlen(line));
	client_open(&client, ends[1], ports);
	client.watch.ready(&client.watch);
	sim_run(TURNS);
	length = read(ends[0], answer, sizeof(answer) - 1);
	assert(length >= 0);
	close(ends[0]);
	client_close(&client);
	return length && !strstr(answer, "\"error\"");
}

static bool capture_and_delay(struct testbed *testbed)
{
	static struct faults faults;
	struct side *side = &testbed->sides[0];
	struct port port = { .number = 1, .function = &side->guest.function, .faults = &faults };
	struct ports ports = { &port, 1 };
	struct qprnic_cqe cqe;
	bool all;

	faults_init(&faults, port.function);
	all = ask(ports, "capture 1\n");
	all &= ask(ports, "fault add 1 delay 1ms count=1\n");
	/* A frame that cannot be held is lost, and RC sends it again. */
	post(testbed, QPRNIC_WQE_WRITE);
	while (!side_poll(&side->qps[TESTBED_RC], &cqe))
		assert(sim_turn() || sim_sleep());
	assert(cqe.status == QPRNIC_WC_SUCCESS);
	faults_clear(&faults);
	return all && !side->guest.counters->recoverable_errors;
}

/* A frame that cannot be queued, or whose payload cannot be taken back, is lost and sent again. */
static bool cross_a_link(struct testbed *testbed)
{
	struct qprnic_send_wqe wqe = { .opcode = QPRNIC_WQE_WRITE,
				       .flags = QPRNIC_WQE_SIGNALED,
				       .sge_count = 1,
				       .rdma.key = DATA_KEY };
	struct side *side = &testbed->sides[0];
	struct switch_port *port = &side->guest.function.nic.port;
	struct qprnic_cqe cqe;

	link_configure(port, (struct link_settings){ .delay = MILLISECONDS });
	side_send(side, &side->qps[TESTBED_RC], &wqe, &(struct qprnic_sge){ 0, PAGE, DATA_KEY });
	sim_run(2);
	link_return_payloads(port);
	while (!side_poll(&side->qps[TESTBED_RC], &cqe))
		assert(sim_turn() || sim_sleep());
	assert(cqe.reason == (cqe.status ? QPRNIC_REASON_OUT_OF_MEMORY : 0));
	link_configure(port, (struct link_settings){});
	while (sim_turn() || sim_sleep())
		;
	return !side->guest.counters->recoverable_errors;
}

static const struct scenario {
	const char *name;
	bool roce;
	bool (*run)(struct testbed *testbed);
} scenarios[] = {
	{ "roce-start", true, start_a_third_adapter },
	{ "iwarp-start", false, start_a_third_adapter },
	{ "roce-objects", true, create_objects },
	{ "iwarp-objects", false, create_objects },
	{ "roce-read", true, answer_a_read },
	{ "iwarp-read", false, answer_a_read },
	{ "handover", false, connect_by_handover },
	{ "tcp-connect", false, connect_over_tcp },
	{ "tcp-arrive", false, arrive_over_tcp },
	{ "move-onto-tcp", false, move_onto_tcp },
	{ "control", true, capture_and_delay },
	{ "link", true, cross_a_link },
};

/* Says whether the scenario came as far as the shortage. */
static bool play(const struct scenario *scenario, unsigned int granted, unsigned int refused)
{
	struct testbed_options options = small_testbed(scenario->roce);
	struct testbed *testbed;
	bool succeeded, met;

	/* One packet for a page, whose payload is long enough to be lent. */
	options.attr.mtu = PAGE;
	testbed = testbed_open(options);
	heap_run_short(granted, refused);
	succeeded = scenario->run(testbed);
	met = heap_recover();
	assert(succeeded != met);
	testbed_check_neighbours(testbed);
	testbed_close(testbed);
	return met;
}

static unsigned int fail_each_allocation(const struct scenario *scenario)
{
	unsigned int granted = 0;
	size_t allocated;

	/* The testbed keeps some memory from its first run. */
	play(scenario, 0, 0);
	allocated = __sanitizer_get_current_allocated_bytes();
	for (; play(scenario, granted, 1); granted++)
		assert(play(scenario, granted, UINT_MAX));
	assert(__sanitizer_get_current_allocated_bytes() == allocated);
	return granted;
}

int main(void)
{
	assert(loop_init());
	setvbuf(stdout, NULL, _IONBF, 0);
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		unsigned int allocations = fail_each_allocation(&scenarios[i]);

		assert(allocations);
		printf("survived %s: %u allocations\n", scenarios[i].name, allocations);
	}
	return 0;
}
