// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: hang CASE
 *
 * Prints its pid, and then waits for ever in the way that the case is named after.
 */
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/roce.h"

static void announce(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
}

static void await_event(struct ibv_cq *cq)
{
	void *context;

	announce();
	ibv_get_cq_event(cq->channel, &cq, &context);
}

static void await_cm_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	announce();
	rdma_get_cm_event(channel, &event);
}

/* Its completion waits in the passive end's CQ when this returns. */
static void send_message(struct pair *pair)
{
	post_receive(pair->passive.qp, 0, NOWHERE);
	post(pair->active.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
	expect_completion(pair->active.send_cq, 0, IBV_WC_SUCCESS);
}

static void arm(struct ibv_cq *cq)
{
	CHECK_EQUAL(ibv_req_notify_cq(cq, 0), 0);
}

CASE(lost_event)
{
	struct pair pair = pair_new((struct shape){});

	send_message(&pair);
	arm(pair.passive.recv_cq);
	await_event(pair.passive.recv_cq);
}

CASE(not_armed)
{
	struct pair pair = pair_new((struct shape){});

	send_message(&pair);
	await_event(pair.passive.recv_cq);
}

CASE(not_armed_again)
{
	struct pair pair = pair_new((struct shape){});

	arm(pair.passive.recv_cq);
	expect_working(&pair);
	expect_cq_event(pair.passive.recv_cq);
	send_message(&pair);
	await_event(pair.passive.recv_cq);
}

CASE(not_armed_in_poll)
{
	struct pair pair = pair_new((struct shape){});

	send_message(&pair);
	announce();
	poll(&(struct pollfd){ .fd = pair.passive.recv_cq->channel->fd, .events = POLLIN }, 1, -1);
}

/* This one ends with EINTR once its stack has been read. */
CASE(not_armed_again_in_epoll)
{
	struct pair pair = pair_new((struct shape){});
	struct epoll_event event = { .events = EPOLLIN };
	int loop = epoll_create1(0);

	CHECK(!epoll_ctl(loop, EPOLL_CTL_ADD, pair.passive.recv_cq->channel->fd, &event));
	arm(pair.passive.recv_cq);
	expect_working(&pair);
	expect_cq_event(pair.passive.recv_cq);
	send_message(&pair);
	announce();
	epoll_wait(loop, &event, 1, -1);
}

CASE(unsolicited)
{
	struct pair pair = pair_new((struct shape){});

	CHECK_EQUAL(ibv_req_notify_cq(pair.passive.recv_cq, 1), 0);
	send_message(&pair);
	await_event(pair.passive.recv_cq);
}

CASE(unread_event)
{
	struct pair pair = pair_new((struct shape){});

	arm(pair.passive.recv_cq);
	send_message(&pair);
	CHECK(readable_within(pair.passive.recv_cq->channel->fd, TIMEOUT_MS));
	await_event(pair.passive.send_cq);
}

CASE(unread_event_of_a_listener)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);
	struct end end = end_new((struct shape){});

	start_connect(&end, lab_variable("QPRNIC_ADDR"), port_of(listener), parameters(NULL, 0));
	CHECK(readable_within(listener->channel->fd, TIMEOUT_MS));
	announce();
	pause();
}

CASE(unacknowledged_event)
{
	struct pair pair = pair_new((struct shape){});
	struct ibv_cq *cq = pair.passive.recv_cq;
	void *context;

	arm(cq);
	send_message(&pair);
	CHECK(!ibv_get_cq_event(cq->channel, &cq, &context));
	announce();
	pair_free(&pair);
}

CASE(unacknowledged_event_of_the_cm)
{
	struct pair pair = pair_new((struct shape){});
	struct rdma_cm_event *event;

	CHECK(!rdma_disconnect(pair.active.id));
	CHECK(!rdma_get_cm_event(pair.passive.id->channel, &event));
	announce();
	rdma_destroy_id(pair.passive.id);
}

CASE(unsignalled)
{
	struct pair pair = pair_new((struct shape){});
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NOWHERE);

	wr.send_flags = 0;
	while (!try_post(pair.active.qp, wr))
		;
	arm(pair.active.send_cq);
	await_event(pair.active.send_cq);
}

CASE(unpolled)
{
	struct pair pair = pair_new((struct shape){});
	struct ibv_wc wc;

	send_message(&pair);
	announce();
	while (!ibv_poll_cq(pair.passive.send_cq, 1, &wc))
		sleep(1);
}

CASE(unpolled_full_queue)
{
	struct pair pair = pair_new((struct shape){ .depth = 4, .cq_depth = 64 });
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NOWHERE);

	while (!try_post(pair.active.qp, wr))
		;
	announce();
	while (try_post(pair.active.qp, wr))
		;
}

CASE(cq_overrun)
{
	struct pair pair = pair_new((struct shape){ .depth = 64, .cq_depth = 1 });

	for (int i = 0; i <= pair.active.send_cq->cqe + 1; i++)
		post(pair.active.qp, 0, IBV_WR_RDMA_WRITE, NOWHERE, NOWHERE);
	CHECK(readable_within(device->async_fd, TIMEOUT_MS));
	arm(pair.active.recv_cq);
	await_event(pair.active.recv_cq);
}

CASE(nobody_sends_to_a_poller)
{
	struct pair pair = pair_new((struct shape){});
	struct ibv_wc wc;

	post_receive(pair.passive.qp, 0, NOWHERE);
	announce();
	while (!ibv_poll_cq(pair.passive.recv_cq, 1, &wc))
		;
}

CASE(nothing_posted)
{
	struct pair pair = pair_new((struct shape){});

	arm(pair.active.send_cq);
	await_event(pair.active.send_cq);
}

CASE(nobody_sends)
{
	struct pair pair = pair_new((struct shape){});

	post_receive(pair.passive.qp, 0, NOWHERE);
	arm(pair.passive.recv_cq);
	await_event(pair.passive.recv_cq);
}

CASE(not_connected)
{
	struct end end = end_new((struct shape){});

	move_qp(end.qp, IBV_QPS_INIT);
	post_receive(end.qp, 0, NOWHERE);
	arm(end.recv_cq);
	await_event(end.recv_cq);
}

CASE(not_finished)
{
	struct end end = end_new((struct shape){});

	move_qp(end.qp, IBV_QPS_INIT);
	post(end.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
	arm(end.send_cq);
	await_event(end.send_cq);
}

CASE(not_finished_yet)
{
	struct pair pair = pair_new((struct shape){});

	announce();
	for (;;)
		expect_working(&pair);
}

/* The parent of a vfork() cannot be interrupted until its child has gone. */
CASE(stuck_in_kernel)
{
	posix_spawn_file_actions_t actions;
	char fifo[64];

	snprintf(fifo, sizeof(fifo), "/tmp/hang-%d", getpid());
	CHECK(!mkfifo(fifo, 0600));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, fifo, O_RDONLY, 0);
	announce();
	posix_spawnp(NULL, "true", &actions, NULL, (char *[]){ "true", NULL }, environ);
}

CASE(no_receive)
{
	struct pair pair = patient_pair_new();

	post(pair.active.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
	arm(pair.active.send_cq);
	await_event(pair.active.send_cq);
}

CASE(peer_gone)
{
	struct pair pair = patient_pair_new();

	post_receive(pair.passive.qp, 0, NOWHERE);
	end_free(&pair.active);
	arm(pair.passive.recv_cq);
	await_event(pair.passive.recv_cq);
}

CASE(forked)
{
	struct pair pair = pair_new((struct shape){});

	post_receive(pair.passive.qp, 0, NOWHERE);
	arm(pair.passive.recv_cq);
	if (!fork()) {
		post(pair.active.qp, 0, IBV_WR_SEND, NOWHERE, NOWHERE);
		_exit(0);
	}
	wait(NULL);
	await_event(pair.passive.recv_cq);
}

CASE(unfinished_batch)
{
	struct ibv_cq *cq = cq_new(4, 0);
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 4, 4, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(device, &init);

	CHECK(qp);
	ibv_wr_start(ibv_qp_to_qp_ex(qp));
	announce();
	ibv_wr_start(ibv_qp_to_qp_ex(qp));
}

CASE(no_connection)
{
	await_cm_event(listener_new(lab_variable("QPRNIC_ADDR"), 1)->channel);
}

CASE(no_connection_to_any_address)
{
	await_cm_event(listener_new("0.0.0.0", 1)->channel);
}

CASE(unanswered_request)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);
	struct end end = end_new((struct shape){});

	start_connect(&end, lab_variable("QPRNIC_ADDR"), port_of(listener), parameters(NULL, 0));
	take_request(listener);
	await_cm_event(listener->channel);
}

CASE(no_disconnect)
{
	await_cm_event(pair_new((struct shape){}).passive.id->channel);
}

CASE(nothing_pending)
{
	await_cm_event(resolve(channel_new(), lab_variable("QPRNIC_ADDR"), 9)->channel);
}

CASE(no_async_event)
{
	struct ibv_async_event event;

	announce();
	ibv_get_async_event(device, &event);
}

int main(int argc, char **argv)
{
	CHECK_EQUAL(argc, 2);
	return run_cases(argc, argv);
}
