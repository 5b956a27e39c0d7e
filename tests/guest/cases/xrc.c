// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* XRC domains, within a process and between two. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/roce.h"

enum {
	DEPTH = 4
};

struct receiver {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	uint32_t number;
};

static struct ibv_xrcd *xrcd_open(struct ibv_context *context, int fd)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   O_CREAT };
	struct ibv_xrcd *xrcd = ibv_open_xrcd(context, &attr);

	CHECK(xrcd);
	return xrcd;
}

static struct ibv_qp *target_new(struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = xrcd };
	struct ibv_qp *qp = ibv_create_qp_ex(xrcd->context, &init);

	CHECK(qp);
	return qp;
}

static struct ibv_qp *sender_to(struct ibv_qp *target)
{
	struct ibv_qp_init_attr init = { .send_cq = cq_new(DEPTH, 0),
					 .cap = { .max_send_wr = DEPTH, .max_send_sge = 1 },
					 .qp_type = IBV_QPT_XRC_SEND };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	CHECK(qp);
	connect_by_hand(qp, target->qp_num);
	connect_by_hand(target, qp->qp_num);
	return qp;
}

static void sender_free(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	CHECK_EQUAL(ibv_destroy_qp(qp), 0);
	cq_free(cq);
}

static struct receiver receiver_new(struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = xrcd,
		.cq = cq,
	};
	struct receiver receiver = { cq, ibv_create_srq_ex(device, &init), 0 };

	CHECK(receiver.srq);
	CHECK_EQUAL(ibv_get_srq_num(receiver.srq, &receiver.number), 0);
	return receiver;
}

static void receive(const struct receiver *receiver, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = sge.length != 0 }, *bad;

	CHECK_EQUAL(ibv_post_srq_recv(receiver->srq, &wr, &bad), 0);
}

static void send_to(struct ibv_qp *qp, uint32_t srq, struct ibv_sge sge, enum ibv_wc_status status)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, NOWHERE);

	wr.qp_type.xrc.remote_srqn = srq;
	CHECK_EQUAL(try_post(qp, wr), 0);
	expect_completion(qp->send_cq, 0, status);
}

CASE(srqs_share_a_cq_and_take_their_completions_with_them)
{
	struct ibv_xrcd *xrcd = xrcd_open(device, -1);
	struct ibv_qp *target = target_new(xrcd), *sender = sender_to(target);
	struct ibv_cq *cq = cq_new(2 * DEPTH, 0);
	struct receiver receivers[] = { receiver_new(xrcd, cq), receiver_new(xrcd, cq) };

	for (int i = 0; i < 2 * DEPTH; i++) {
		receive(&receivers[i % 2], i, NOWHERE);
		send_to(sender, receivers[i % 2].number, NOWHERE, IBV_WC_SUCCESS);
	}
	CHECK_EQUAL(ibv_destroy_cq(cq), EBUSY);
	CHECK_EQUAL(ibv_destroy_srq(receivers[0].srq), 0);
	for (int i = 1; i < 2 * DEPTH; i += 2)
		CHECK_EQUAL(expect_completion(cq, i, IBV_WC_SUCCESS).qp_num, target->qp_num);
	expect_empty(cq);

	send_to(sender, receivers[0].number, NOWHERE, IBV_WC_REM_INV_REQ_ERR);
	expect_async_event(IBV_EVENT_QP_REQ_ERR, target);
	CHECK_EQUAL(qp_state(target), IBV_QPS_ERR);
	CHECK_EQUAL(ibv_close_xrcd(xrcd), EBUSY);
	sender_free(sender);
	CHECK_EQUAL(ibv_destroy_qp(target), 0);
	CHECK_EQUAL(ibv_destroy_srq(receivers[1].srq), 0);
	cq_free(cq);
	CHECK_EQUAL(ibv_close_xrcd(xrcd), 0);
}

CASE(each_half_refuses_the_work_of_the_other)
{
	struct ibv_xrcd *xrcd = xrcd_open(device, -1);
	struct ibv_qp *target = target_new(xrcd), *sender = sender_to(target);
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NOWHERE);

	CHECK_EQUAL(try_post(target, wr), EINVAL);
	CHECK_EQUAL(try_receive(target, 0, NULL, 0), EINVAL);
	CHECK_EQUAL(try_receive(sender, 0, NULL, 0), EINVAL);
	wr.qp_type.xrc.remote_srqn = 1 << 24;
	CHECK_EQUAL(try_post(sender, wr), EINVAL);
	move_qp(target, IBV_QPS_RESET);
	move_qp(sender, IBV_QPS_RESET);
	sender_free(sender);
	CHECK_EQUAL(ibv_destroy_qp(target), 0);
	CHECK_EQUAL(ibv_close_xrcd(xrcd), 0);
}

static void pass_number(int fd, uint32_t number)
{
	CHECK_EQUAL(write(fd, &number, sizeof(number)), sizeof(number));
}

static uint32_t take_number(int fd)
{
	uint32_t number;

	CHECK(readable_within(fd, TIMEOUT_MS));
	CHECK_EQUAL(read(fd, &number, sizeof(number)), sizeof(number));
	return number;
}

/* In a context of its own, it makes the target QP, takes one message, and exits with all that. */
static void be_the_other_process(int file, int parent)
{
	struct receiver receiver;
	struct ibv_xrcd *xrcd;
	struct buffer target;

	device = ibv_open_device(device->device);
	CHECK(device && (pd = ibv_alloc_pd(device)));
	xrcd = xrcd_open(device, file);
	receiver = receiver_new(xrcd, cq_new(DEPTH, 0));
	target = buffer_new(MANY_PACKETS);
	receive(&receiver, 7, piece(&target, 0, target.size));
	pass_number(parent, target_new(xrcd)->qp_num);
	pass_number(parent, receiver.number);
	CHECK_EQUAL(expect_completion(receiver.cq, 7, IBV_WC_SUCCESS).byte_len, MANY_PACKETS);
	_exit(target.bytes[MANY_PACKETS - 1] == UNTOUCHED);
}

CASE(a_target_serves_two_processes_and_outlives_the_one_that_made_it)
{
	struct buffer source = buffer_random(MANY_PACKETS), target = buffer_new(MANY_PACKETS);
	struct ibv_qp_open_attr open = { .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						      IBV_QP_OPEN_ATTR_TYPE,
					 .qp_type = IBV_QPT_XRC_RECV };
	int file = memfd_create("xrcd", 0), numbers[2], status;
	struct ibv_xrcd *xrcd = xrcd_open(device, file), *other = xrcd_open(device, -1);
	struct ibv_cq *cq = cq_new(DEPTH, 0);
	struct receiver own = receiver_new(xrcd, cq), outside = receiver_new(other, cq);
	struct ibv_qp *shared, *sender, *made;
	pid_t child;

	CHECK_EQUAL(pipe(numbers), 0);
	child = fork();
	if (!child)
		be_the_other_process(file, numbers[1]);
	open.qp_num = take_number(numbers[0]);
	open.xrcd = other;
	CHECK(!ibv_open_qp(device, &open));
	open.xrcd = xrcd;
	shared = ibv_open_qp(device, &open);
	CHECK(shared);
	sender = sender_to(shared);
	send_to(sender, take_number(numbers[0]), piece(&source, 0, source.size), IBV_WC_SUCCESS);
	CHECK(waitpid(child, &status, 0) == child && status == 0);

	receive(&own, 1, piece(&target, 0, target.size));
	send_to(sender, own.number, piece(&source, 0, source.size), IBV_WC_SUCCESS);
	expect_completion(cq, 1, IBV_WC_SUCCESS);
	CHECK(memcmp(target.bytes, source.bytes, source.size) == 0);

	/* The RDMA core gives a QP's events only to the process that made it. */
	made = target_new(xrcd);
	receive(&outside, 2, NOWHERE);
	send_to(sender_to(made), outside.number, NOWHERE, IBV_WC_REM_INV_REQ_ERR);
	expect_async_event(IBV_EVENT_QP_REQ_ERR, made);
	expect_empty(cq);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
