// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * One end of a connection between guests, which does what its input says.
 *
 *   peer VECTOR ADDRESS        listens, and prints "listening PORT"
 *   peer VECTOR ADDRESS PORT   connects
 *
 * Then it prints "connected QPN", and "done" after each line of input:
 *
 *   send|write|read COUNT SIZE
 *   receive COUNT SIZE         checks messages that have arrived, or will
 *   unsignaled                 sends one byte without asking for a completion
 *   flood                      writes until a write fails; prints "flooding" first
 *   add COUNT                  RoCE: adds one to the peer's counter, and checks each old value
 *   outlive                    awaits the disconnect and the flush of its receives
 *   orphaned                   checks that its device has been removed, and its receives flushed
 *   sleep                      blocks on its CQ's and its CM channel; "sleeping", "woken by ..."
 */
#include <pthread.h>
#include <unistd.h>

#include "../support/connect.h"

enum {
	RECEIVES = 1024,
	BUFFER_SIZE = 1 << 20,
	BACKLOG = 5
};

static struct end end;
/* Both ends draw the same bytes, so each knows what must arrive. */
static struct buffer pattern, inbox, tally;
static struct {
	struct ibv_sge pattern, inbox, tally;
} own, remote;
static uint32_t received;

static void connect_or_accept(const char *address, const char *port)
{
	struct cm_event event;

	if (port) {
		start_connect(&end, address, parse_number(port), parameters(&own, sizeof(own)));
		event = expect_cm_event(end.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	} else {
		struct rdma_cm_id *listener = listener_new(address, BACKLOG);

		printf("listening %u\n", port_of(listener));
		event = take_request(listener);
		accept_request(&end, event.id, parameters(&own, sizeof(own)));
		expect_cm_event(end.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	}
	CHECK(event.length >= sizeof(remote));
	memcpy(&remote, event.data, sizeof(remote));
	printf("connected %u\n", end.qp->qp_num);
}

static void expect_pattern(uint32_t size)
{
	CHECK(memcmp(inbox.bytes, pattern.bytes, size) == 0);
	memset(inbox.bytes, UNTOUCHED, size);
}

static void issue(enum ibv_wr_opcode opcode, uint32_t count, uint32_t size)
{
	bool reading = opcode == IBV_WR_RDMA_READ;

	for (uint32_t i = 0; i < count; i++)
		post(end.qp, i, opcode, piece(reading ? &inbox : &pattern, 0, size),
		     reading ? remote.pattern : remote.inbox);
	for (uint32_t i = 0; i < count; i++)
		expect_completion(end.send_cq, i, IBV_WC_SUCCESS);
	if (reading)
		expect_pattern(size);
}

static void receive(uint32_t count, uint32_t size)
{
	while (count--)
		CHECK_EQUAL(expect_completion(end.recv_cq, received++, IBV_WC_SUCCESS).byte_len,
			    size);
	expect_pattern(size);
}

/* An addition that was lost, or made twice, would shift every later value. */
static void add(uint32_t count)
{
	static uint64_t expected;
	uint64_t *values = (uint64_t *)inbox.bytes;

	for (uint32_t i = 0; i < count; i++) {
		struct ibv_sge sge = piece(&inbox, i * sizeof(*values), sizeof(*values));
		struct ibv_send_wr wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, &sge, NOWHERE);

		wr.wr.atomic = (typeof(wr.wr.atomic)){ remote.tally.addr, 1, 0, remote.tally.lkey };
		CHECK_EQUAL(try_post(end.qp, wr), 0);
	}
	for (uint32_t i = 0; i < count; i++) {
		expect_completion(end.send_cq, 0, IBV_WC_SUCCESS);
		CHECK_EQUAL(values[i], expected++);
	}
}

static void unsignaled(void)
{
	struct ibv_sge sge = piece(&pattern, 0, 1);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, NOWHERE);

	wr.wr_id = UINT64_MAX;
	wr.send_flags = 0;
	CHECK_EQUAL(try_post(end.qp, wr), 0);
}

/* A test may pause the card for longer than our usual timeout, so the test bounds this wait. */
static void flood(void)
{
	struct ibv_wc wc;
	int polled;

	puts("flooding");
	do {
		post(end.qp, 0, IBV_WR_RDMA_WRITE, own.pattern, remote.inbox);
		while (!(polled = ibv_poll_cq(end.send_cq, 1, &wc)))
			usleep(100);
		CHECK_EQUAL(polled, 1);
	} while (wc.status == IBV_WC_SUCCESS);
}

static void outlive(void)
{
	expect_cm_event(end.id->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_EQUAL(rdma_disconnect(end.id), 0);
	while (received < RECEIVES)
		expect_completion(end.recv_cq, received++, IBV_WC_WR_FLUSH_ERR);
}

static void await_removal(void)
{
	struct ibv_async_event event;

	/* The core delivers the port's event and the device's in either order. */
	do {
		CHECK(readable_within(device->async_fd, TIMEOUT_MS));
		CHECK_EQUAL(ibv_get_async_event(device, &event), 0);
	} while (event.event_type == IBV_EVENT_PORT_ERR);
	CHECK_EQUAL(event.event_type, IBV_EVENT_DEVICE_FATAL);
	while (received < RECEIVES)
		expect_completion(end.recv_cq, received++, IBV_WC_WR_FLUSH_ERR);
	/* The doorbell has been revoked, and ringing it must do no harm. */
	post(end.qp, 0, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
	expect_completion(end.send_cq, 0, IBV_WC_WR_FLUSH_ERR);
}

static void *sleep_on_cm_channel(void *channel)
{
	struct rdma_cm_event *event;

	CHECK_EQUAL(rdma_get_cm_event(channel, &event), 0);
	CHECK(event->event == RDMA_CM_EVENT_DISCONNECTED ||
	      event->event == RDMA_CM_EVENT_DEVICE_REMOVAL);
	rdma_ack_cm_event(event);
	return NULL;
}

/* Both waits are without a limit, as a program's would be. The test sets one. */
static void sleep_on_channels(void)
{
	struct ibv_cq *cq;
	pthread_t thread;
	void *context;

	CHECK_EQUAL(ibv_req_notify_cq(end.recv_cq, 0), 0);
	CHECK_EQUAL(pthread_create(&thread, NULL, sleep_on_cm_channel, end.id->channel), 0);
	puts("sleeping");
	if (ibv_get_cq_event(end.recv_cq->channel, &cq, &context)) {
		CHECK_EQUAL(errno, EIO);
		puts("woken by an error");
	} else {
		ibv_ack_cq_events(cq, 1);
		puts("woken by an event");
	}
	CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void obey(char *line)
{
	const char *verb = strtok(line, " \n") ?: "";
	uint32_t count = parse_number(strtok(NULL, " \n") ?: "0");
	uint32_t size = parse_number(strtok(NULL, " \n") ?: "0");

	note_step("%s %u %u", verb, count, size);
	if (strcmp(verb, "send") == 0)
		issue(IBV_WR_SEND, count, size);
	else if (strcmp(verb, "write") == 0)
		issue(IBV_WR_RDMA_WRITE, count, size);
	else if (strcmp(verb, "read") == 0)
		issue(IBV_WR_RDMA_READ, count, size);
	else if (strcmp(verb, "receive") == 0)
		receive(count, size);
	else if (strcmp(verb, "add") == 0)
		add(count);
	else if (strcmp(verb, "unsignaled") == 0)
		unsignaled();
	else if (strcmp(verb, "flood") == 0)
		flood();
	else if (strcmp(verb, "outlive") == 0)
		outlive();
	else if (strcmp(verb, "orphaned") == 0)
		await_removal();
	else if (strcmp(verb, "sleep") == 0)
		sleep_on_channels();
	else
		FAIL("unknown command");
	puts("done");
}

int main(int argc, char **argv)
{
	char line[100];

	CHECK(argc == 3 || argc == 4);
	setlinebuf(stdout);
	pattern = buffer_random(BUFFER_SIZE);
	inbox = buffer_new(BUFFER_SIZE);
	own.pattern = piece(&pattern, 0, BUFFER_SIZE);
	own.inbox = piece(&inbox, 0, BUFFER_SIZE);
	tally = buffer_new(sizeof(uint64_t));
	own.tally = piece(&tally, 0, tally.size);
	end = end_new((struct shape){ .depth = RECEIVES, .vector = parse_number(argv[1]) });
	move_qp(end.qp, IBV_QPS_INIT);
	for (int i = 0; i < RECEIVES; i++)
		post_receive(end.qp, i, own.inbox);
	connect_or_accept(argv[2], argv[3]);
	while (fgets(line, sizeof(line), stdin))
		obey(line);
	return EXIT_SUCCESS;
}
