// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What a later provider relies on: each verb refuses unknown request bytes, and zeroes the rest. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../include/uapi/qprnic-abi.h"
#include "../support/counters.h"
#include "../support/doorbell.h"

enum {
	ROOM = 128,
	STALE = 0xff,
	CQE_SHIFT = 5,
	SEND_WQE_SHIFT = 7,
	RECV_WQE_SHIFT = 5,
};

struct bytes {
	const void *at;
	size_t length;
};

#define BYTES(object) ((struct bytes){ &(object), sizeof(object) })
#define NONE ((struct bytes){})

struct verb {
	uint32_t command;
	struct bytes request, response; /* the core's */
	struct bytes driver_request;
	size_t driver_response_length;
};

static int fd;
static uint8_t driver_response[ROOM];

static int invoke(const struct verb *verb, struct bytes in, struct bytes out)
{
	/* Linux 7.3 takes a wrapped GET_CONTEXT's own number for a list of file descriptors. */
	bool wrapped = verb->command != IB_USER_VERBS_CMD_GET_CONTEXT;
	uint64_t command = verb->command;
	const struct {
		uint16_t id;
		struct bytes bytes;
		bool is_input;
	} parts[] = {
		{ UVERBS_ATTR_WRITE_CMD, wrapped ? BYTES(command) : NONE, true },
		{ UVERBS_ATTR_CORE_IN, verb->request, true },
		{ UVERBS_ATTR_CORE_OUT, verb->response, false },
		{ UVERBS_ATTR_UHW_IN, in, true },
		{ UVERBS_ATTR_UHW_OUT, out, false },
	};
	uint64_t room[ROOM] = {};
	struct ib_uverbs_ioctl_hdr *header = (void *)room;

	header->object_id = UVERBS_OBJECT_DEVICE;
	header->method_id = wrapped ? UVERBS_METHOD_INVOKE_WRITE : UVERBS_METHOD_GET_CONTEXT;
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		struct bytes bytes = parts[i].bytes;
		struct ib_uverbs_attr *attr = &header->attrs[header->num_attrs];

		if (!bytes.length)
			continue;
		header->num_attrs++;
		attr->attr_id = parts[i].id;
		attr->len = bytes.length;
		if (parts[i].is_input && bytes.length <= sizeof(attr->data))
			memcpy(&attr->data, bytes.at, bytes.length);
		else
			attr->data = (uintptr_t)bytes.at;
	}
	header->length = sizeof(*header) + header->num_attrs * sizeof(header->attrs[0]);
	return ioctl(fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}

/* The verb takes effect once: with a request and a response that are both longer than it knows. */
static void check(const char *name, struct verb verb)
{
	size_t known = verb.driver_request.length, answered = verb.driver_response_length;
	uint8_t request[ROOM] = {};

	note_step("%s", name);
	if (known) {
		memcpy(request, verb.driver_request.at, known);
		CHECK_EQUAL(invoke(&verb, (struct bytes){ request, known - 1 }, NONE), EINVAL);
	}
	request[known] = 1;
	CHECK_EQUAL(invoke(&verb, BYTES(request), BYTES(driver_response)), EOPNOTSUPP);
	request[known] = 0;
	memset(driver_response, STALE, ROOM);
	CHECK_EQUAL(invoke(&verb, BYTES(request), BYTES(driver_response)), 0);
	CHECK(untouched(driver_response + answered, ROOM - answered));
}

#define CHECK_VERB(name, ...) check(#name, (struct verb){ IB_USER_VERBS_CMD_##name, __VA_ARGS__ })

static void *new_page(int protection)
{
	void *page = mmap(NULL, getpagesize(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

/* Makes a ring that has one entry. */
static struct qprnic_user_ring new_ring(uint8_t stride_shift)
{
	return (struct qprnic_user_ring){
		.addr = (uintptr_t)new_page(PROT_READ | PROT_WRITE),
		.stride_shift = stride_shift,
	};
}

static void open_context(void)
{
	char path[100];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", device->device->dev_name);
	fd = open(path, O_RDWR);
	CHECK(fd >= 0);
	CHECK_VERB(GET_CONTEXT, NONE, NONE, NONE, sizeof(struct qprnic_context_resp));
}

static uint32_t new_pd(void)
{
	struct ib_uverbs_alloc_pd request = {};
	struct ib_uverbs_alloc_pd_resp made;

	CHECK_VERB(ALLOC_PD, BYTES(request), BYTES(made), NONE, 0);
	return made.pd_handle;
}

CASE(the_context_tells_its_features)
{
	struct qprnic_context_resp told;

	open_context();
	memcpy(&told, driver_response, sizeof(told));
	if (in_slot())
		CHECK_EQUAL(told.features,
			    QPRNIC_CONTEXT_SLOT | (on_roce() ? QPRNIC_CONTEXT_XRC : 0));
	else
		CHECK_EQUAL(told.features,
			    on_roce() ? QPRNIC_CONTEXT_XRC | QPRNIC_CONTEXT_ON_DEMAND : 0);
	/* Only a card in the slot has the method that rings its doorbell. No QP has this number. */
	CHECK_EQUAL(try_ring(device, 0), in_slot() ? 0 : EOPNOTSUPP);
	close(fd);
}

CASE(an_imported_context_can_register_memory)
{
	struct ibv_context *imported = ibv_import_device(dup(device->cmd_fd));
	struct ibv_pd *domain = imported ? ibv_import_pd(imported, pd->handle) : NULL;
	struct ibv_mr *mr;

	CHECK(domain);
	mr = ibv_reg_mr(domain, driver_response, ROOM, IBV_ACCESS_ZERO_BASED);
	CHECK(mr);
	CHECK_EQUAL(ibv_dereg_mr(mr), 0);
	ibv_unimport_pd(domain);
	CHECK_EQUAL(ibv_close_device(imported), 0);
}

CASE(the_verbs_of_the_device_and_of_memory_check_their_udata)
{
	uint64_t page = (uintptr_t)new_page(PROT_READ | PROT_WRITE);
	struct ib_uverbs_reg_mr reg = { .start = page, .hca_va = page, .length = 1 };
	struct ib_uverbs_rereg_mr rereg = { .flags = IBV_REREG_MR_CHANGE_ACCESS };
	struct ib_uverbs_alloc_mw window = { .mw_type = IBV_MW_TYPE_2 };
	struct ib_uverbs_ex_query_device query = {};
	struct ib_uverbs_ex_query_device_resp limits;
	struct ib_uverbs_alloc_mw_resp mw;
	struct ib_uverbs_rereg_mr_resp keys;
	struct ib_uverbs_reg_mr_resp mr;
	uint32_t unused_pd;

	open_context();
	check("EX_QUERY_DEVICE",
	      (struct verb){ IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
			     BYTES(query), BYTES(limits), NONE, 0 });
	reg.pd_handle = window.pd_handle = new_pd();
	CHECK_VERB(REG_MR, BYTES(reg), BYTES(mr), NONE, 0);
	rereg.mr_handle = mr.mr_handle;
	CHECK_VERB(REREG_MR, BYTES(rereg), BYTES(keys), NONE, 0);
	CHECK_VERB(DEREG_MR, BYTES(mr.mr_handle), NONE, NONE, 0);
	CHECK_VERB(ALLOC_MW, BYTES(window), BYTES(mw), NONE, 0);
	unused_pd = new_pd();
	CHECK_VERB(DEALLOC_PD, BYTES(unused_pd), NONE, NONE, 0);
	close(fd);
}

static void check_qp(const struct ib_uverbs_create_qp *create)
{
	struct qprnic_create_qp_req rings = { new_ring(SEND_WQE_SHIFT), new_ring(RECV_WQE_SHIFT) };
	struct ib_uverbs_modify_qp modify = { .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_destroy_qp destroy = {};
	struct ib_uverbs_destroy_qp_resp events;
	struct ib_uverbs_create_qp_resp qp;
	struct verb verb = { IB_USER_VERBS_CMD_CREATE_QP, BYTES(*create), BYTES(qp), BYTES(rings),
			     0 };

	if (create->is_srq) {
		CHECK_EQUAL(invoke(&verb, BYTES(rings), NONE), EINVAL);
		rings.rq = (struct qprnic_user_ring){};
	}
	check("CREATE_QP", verb);
	modify.qp_handle = destroy.qp_handle = qp.qp_handle;
	CHECK_VERB(MODIFY_QP, BYTES(modify), NONE, NONE, 0);
	CHECK_VERB(DESTROY_QP, BYTES(destroy), BYTES(events), NONE, 0);
}

static void check_srq(struct ib_uverbs_create_qp *qp)
{
	struct ib_uverbs_create_srq create = { .pd_handle = qp->pd_handle, .max_wr = 1 };
	struct ib_uverbs_modify_srq modify = { .attr_mask = IBV_SRQ_LIMIT };
	struct qprnic_ring_req ring = { new_ring(RECV_WQE_SHIFT) };
	struct ib_uverbs_destroy_srq destroy = {};
	struct ib_uverbs_destroy_srq_resp events;
	struct ib_uverbs_create_srq_resp srq;

	CHECK_VERB(CREATE_SRQ, BYTES(create), BYTES(srq), BYTES(ring), 0);
	qp->srq_handle = modify.srq_handle = destroy.srq_handle = srq.srq_handle;
	qp->is_srq = true;
	check_qp(qp);
	CHECK_VERB(MODIFY_SRQ, BYTES(modify), NONE, NONE, 0);
	CHECK_VERB(DESTROY_SRQ, BYTES(destroy), BYTES(events), NONE, 0);
}

CASE(the_verbs_of_queues_check_their_udata)
{
	struct qprnic_ring_req first = { new_ring(CQE_SHIFT) }, second = { new_ring(CQE_SHIFT) };
	struct ib_uverbs_create_cq create = { .cqe = 1, .comp_channel = -1 };
	struct ib_uverbs_create_qp qp = { .qp_type = IBV_QPT_RC };
	struct ib_uverbs_resize_cq resize = { .cqe = 1 };
	struct ib_uverbs_destroy_cq destroy = {};
	struct ib_uverbs_destroy_cq_resp events;
	struct ib_uverbs_resize_cq_resp size;
	struct ib_uverbs_create_cq_resp cq;

	open_context();
	qp.pd_handle = new_pd();
	CHECK_VERB(CREATE_CQ, BYTES(create), BYTES(cq), BYTES(first), 0);
	qp.send_cq_handle = qp.recv_cq_handle = resize.cq_handle = destroy.cq_handle = cq.cq_handle;
	CHECK_VERB(RESIZE_CQ, BYTES(resize), BYTES(size), BYTES(second), 0);
	check_qp(&qp);
	check_srq(&qp);
	CHECK_VERB(DESTROY_CQ, BYTES(destroy), BYTES(events), NONE, 0);
	close(fd);
}

CASE(an_srq_keeps_its_ring_if_the_limit_that_comes_with_a_resize_is_refused)
{
	struct qprnic_ring_req ring = { new_ring(RECV_WQE_SHIFT) },
			       deeper = { new_ring(RECV_WQE_SHIFT) };
	struct ib_uverbs_modify_srq modify = { .attr_mask = IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT,
					       .max_wr = 2,
					       .srq_limit = 3 };
	struct ib_uverbs_create_srq create = { .max_wr = 1 };
	struct ib_uverbs_query_srq query = {};
	struct ib_uverbs_query_srq_resp now;
	struct ib_uverbs_create_srq_resp srq;
	struct verb resize = { IB_USER_VERBS_CMD_MODIFY_SRQ, BYTES(modify), NONE, NONE, 0 };
	struct verb ask = { IB_USER_VERBS_CMD_QUERY_SRQ, BYTES(query), BYTES(now), NONE, 0 };

	open_context();
	create.pd_handle = new_pd();
	CHECK_VERB(CREATE_SRQ, BYTES(create), BYTES(srq), BYTES(ring), 0);
	modify.srq_handle = query.srq_handle = srq.srq_handle;
	deeper.ring.depth_shift = 1;
	CHECK_EQUAL(invoke(&resize, BYTES(deeper), NONE), EINVAL);
	CHECK_EQUAL(invoke(&ask, NONE, NONE), 0);
	CHECK_EQUAL(now.max_wr, 1);

	modify.srq_limit = 0;
	CHECK_EQUAL(invoke(&resize, BYTES(deeper), NONE), 0);
	CHECK_EQUAL(invoke(&ask, NONE, NONE), 0);
	CHECK_EQUAL(now.max_wr, 2);
	close(fd);
}

CASE(an_address_handle_checks_its_udata_or_is_not_supported)
{
	struct ib_uverbs_create_ah create = { .attr = { .is_global = true, .port_num = 1 } };
	struct ib_uverbs_create_ah_resp ah;
	struct verb verb = { IB_USER_VERBS_CMD_CREATE_AH, BYTES(create), BYTES(ah), NONE,
			     sizeof(struct qprnic_create_ah_resp) };
	union ibv_gid gid;

	open_context();
	create.pd_handle = new_pd();
	CHECK_EQUAL(ibv_query_gid(device, 1, 0, &gid), 0);
	memcpy(create.attr.grh.dgid, gid.raw, sizeof(gid));
	if (on_roce())
		check("CREATE_AH", verb);
	else
		CHECK_EQUAL(invoke(&verb, NONE, NONE), EOPNOTSUPP);
	close(fd);
}

/* The core then destroys the CQ itself, and Linux 6.12 passes the creation's udata to that. */
CASE(a_creation_that_cannot_be_answered_leaves_nothing)
{
	struct ib_uverbs_create_cq create = { .cqe = 1, .comp_channel = -1 };
	struct qprnic_ring_req ring = { new_ring(CQE_SHIFT) };
	struct bytes read_only = { new_page(PROT_READ), sizeof(struct ib_uverbs_create_cq_resp) };
	struct verb verb = { IB_USER_VERBS_CMD_CREATE_CQ, BYTES(create), read_only, NONE, 0 };
	uint64_t cqs = counter("active_cqs");

	open_context();
	CHECK_EQUAL(invoke(&verb, BYTES(ring), NONE), EFAULT);
	CHECK_EQUAL(counter("active_cqs"), cqs);
	close(fd);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
