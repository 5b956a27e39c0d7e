// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: refusals NAME...
 *
 * Each case calls a verb that is refused before it reaches the card. The process takes the case's
 * name for that call, so that the explanation shows whose it is.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../support/roce.h"

enum {
	PAGE = 4096,
	TWO_PAGES = 2 * PAGE,
	LINK_LOCAL_GID = 0,
	IPV4_GID = 1,
	TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
};

#define REFUSED(call) (prctl(PR_SET_NAME, __func__), CHECK((call) != 0))
#define NOT_MADE(call) REFUSED(!(call))

static struct ibv_qp *try_qp(enum ibv_qp_type type, struct ibv_cq *cq, struct ibv_srq *srq)
{
	return ibv_create_qp(pd,
			     &(struct ibv_qp_init_attr){
				     .qp_type = type, .send_cq = cq, .recv_cq = cq, .srq = srq });
}

static struct ibv_qp *fresh_qp(enum ibv_qp_type type)
{
	struct ibv_qp *qp = try_qp(type, cq_new(1, 0), NULL);

	CHECK(qp);
	return qp;
}

static struct ibv_context *second_context(void)
{
	struct ibv_context *context = ibv_open_device(device->device);

	CHECK(context);
	return context;
}

/* Root's capabilities lift the limits of a process. It stays root, which may write to /dev/kmsg. */
static void use_capabilities(bool use)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	CHECK_EQUAL(syscall(SYS_capget, &header, sets), 0);
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		sets[i].effective = use ? sets[i].permitted : 0;
	CHECK_EQUAL(syscall(SYS_capset, &header, sets), 0);
}

static struct ibv_ah_attr address(int sgid_index, const char *dgid)
{
	struct ibv_ah_attr attr = { .is_global = 1, .port_num = 1, .grh.sgid_index = sgid_index };

	CHECK_EQUAL(inet_pton(AF_INET6, dgid, &attr.grh.dgid), 1);
	return attr;
}

static int modify(struct ibv_qp_attr attr, int mask)
{
	return ibv_modify_qp(fresh_qp(IBV_QPT_RC), &attr, mask);
}

static int connect_to(struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .ah_attr = path };
	struct ibv_qp *qp = fresh_qp(IBV_QPT_RC);

	CHECK_EQUAL(ibv_modify_qp(qp, &attr, TO_INIT | IBV_QP_ACCESS_FLAGS), 0);
	attr.qp_state = IBV_QPS_RTR;
	attr.path_mtu = IBV_MTU_1024;
	return ibv_modify_qp(qp, &attr, TO_RTR);
}

static struct ibv_ah *try_ah(struct ibv_ah_attr attr)
{
	return ibv_create_ah(pd, &attr);
}

CASE(qp_family)
{
	REFUSED(connect_to(address(LINK_LOCAL_GID, "::ffff:10.71.0.2")));
}

CASE(ah_family)
{
	NOT_MADE(try_ah(address(LINK_LOCAL_GID, "::ffff:10.71.0.2")));
}

CASE(ah_ipv6)
{
	NOT_MADE(try_ah(address(IPV4_GID, "fe80::1")));
}

CASE(no_gid)
{
	REFUSED(connect_to(address(99, "::ffff:10.71.0.2")));
}

CASE(no_dgid)
{
	REFUSED(connect_to(address(IPV4_GID, "::")));
}

CASE(path_port)
{
	REFUSED(connect_to((struct ibv_ah_attr){ .is_global = 1 }));
}

CASE(ah_port)
{
	NOT_MADE(try_ah((struct ibv_ah_attr){ .is_global = 1 }));
}

CASE(ah)
{
	NOT_MADE(try_ah(address(IPV4_GID, "::ffff:10.71.0.2")));
}

CASE(qp_port)
{
	REFUSED(modify((struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT },
		       TO_INIT | IBV_QP_ACCESS_FLAGS));
}

CASE(no_init)
{
	REFUSED(modify((struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR,
					     .ah_attr = address(IPV4_GID, "::ffff:10.71.0.2") },
		       TO_RTR));
}

CASE(state)
{
	REFUSED(modify((struct ibv_qp_attr){ .qp_state = IBV_QPS_UNKNOWN }, IBV_QP_STATE));
}

CASE(cur_state)
{
	REFUSED(modify((struct ibv_qp_attr){ .cur_qp_state = IBV_QPS_UNKNOWN }, IBV_QP_CUR_STATE));
}

CASE(alt_path)
{
	REFUSED(modify((struct ibv_qp_attr){}, IBV_QP_ALT_PATH));
}

CASE(rate_limit)
{
	REFUSED(modify((struct ibv_qp_attr){}, IBV_QP_RATE_LIMIT));
}

CASE(qkey)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = 0x80010000 };
	struct ibv_qp *qp = fresh_qp(IBV_QPT_UD);

	use_capabilities(false);
	REFUSED(ibv_modify_qp(qp, &attr, TO_INIT | IBV_QP_QKEY));
	use_capabilities(true);
}

CASE(query_mask)
{
	REFUSED(ibv_query_qp(fresh_qp(IBV_QPT_RC), &(struct ibv_qp_attr){}, IBV_QP_RATE_LIMIT,
			     &(struct ibv_qp_init_attr){}));
}

CASE(query_port)
{
	REFUSED(ibv_query_port(device, 0, &(struct ibv_port_attr){}));
}

static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

CASE(unicast_group)
{
	REFUSED(ibv_attach_mcast(fresh_qp(IBV_QPT_UD), &(union ibv_gid){ .raw[15] = 1 }, 0));
}

CASE(rc_in_group)
{
	REFUSED(ibv_attach_mcast(fresh_qp(IBV_QPT_RC), &group, 0));
}

CASE(not_in_group)
{
	REFUSED(ibv_detach_mcast(fresh_qp(IBV_QPT_UD), &group, 0));
}

CASE(foreign_cq)
{
	NOT_MADE(try_qp(IBV_QPT_RC, ibv_create_cq(second_context(), 1, NULL, NULL, 0), NULL));
}

CASE(foreign_channel)
{
	NOT_MADE(ibv_create_cq(device, 1, NULL, ibv_create_comp_channel(second_context()), 0));
}

CASE(create_flags)
{
	struct ibv_cq *cq = cq_new(1, 0);
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.create_flags = IBV_QP_CREATE_SCATTER_FCS,
	};

	NOT_MADE(ibv_create_qp_ex(device, &init));
}

CASE(comp_vector)
{
	NOT_MADE(ibv_create_cq(device, 1, NULL, NULL, 99));
}

CASE(cq_mask)
{
	REFUSED(ibv_modify_cq(cq_new(1, 0), &(struct ibv_modify_cq_attr){}));
}

CASE(srq_limit)
{
	struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr.max_wr = 4 });

	CHECK(srq);
	REFUSED(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 5 }, IBV_SRQ_LIMIT));
}

static struct ibv_xrcd *try_xrcd(int fd, int oflags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   oflags };

	return ibv_open_xrcd(device, &attr);
}

CASE(xrcd_mask)
{
	NOT_MADE(ibv_open_xrcd(device, &(struct ibv_xrcd_init_attr){}));
}

CASE(xrcd_fd)
{
	NOT_MADE(try_xrcd(999, O_CREAT));
}

CASE(xrcd_absent)
{
	NOT_MADE(try_xrcd(memfd_create("xrcd", 0), 0));
}

CASE(xrcd_present)
{
	int fd = memfd_create("xrcd", 0);

	CHECK(try_xrcd(fd, O_CREAT));
	NOT_MADE(try_xrcd(fd, O_CREAT | O_EXCL));
}

CASE(xrc_srq)
{
	struct ibv_srq_init_attr_ex init = {
		.attr.max_wr = 1,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = try_xrcd(-1, O_CREAT),
		.cq = cq_new(1, 0),
	};

	NOT_MADE(try_qp(IBV_QPT_RC, init.cq, ibv_create_srq_ex(device, &init)));
}

CASE(open_qp)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = 4321,
		.xrcd = try_xrcd(-1, O_CREAT),
		.qp_type = IBV_QPT_XRC_RECV,
	};

	NOT_MADE(ibv_open_qp(device, &attr));
}

CASE(cgroup)
{
	prctl(PR_SET_NAME, __func__);
	while (ibv_alloc_pd(device))
		continue;
	CHECK_EQUAL(errno, EAGAIN);
}

CASE(window_type)
{
	NOT_MADE(ibv_alloc_mw(pd, 3));
}

CASE(import_mr)
{
	NOT_MADE(ibv_import_mr(pd, 4321));
}

CASE(iova)
{
	NOT_MADE(ibv_reg_mr_iova2(pd, map_fresh(NULL, PAGE), PAGE, 0x10, 0));
}

CASE(access_flag)
{
	NOT_MADE(ibv_reg_mr_iova2(pd, map_fresh(NULL, PAGE), PAGE, 0, 1 << 15));
}

CASE(persistent)
{
	NOT_MADE(ibv_reg_mr(pd, map_fresh(NULL, PAGE), PAGE, IBV_ACCESS_FLUSH_PERSISTENT));
}

CASE(implicit)
{
	NOT_MADE(ibv_reg_mr(pd, map_fresh(NULL, PAGE), SIZE_MAX, IBV_ACCESS_ON_DEMAND));
}

CASE(rereg_flags)
{
	REFUSED(ibv_rereg_mr(buffer_new(PAGE).mr, 0, NULL, NULL, 0, 0));
}

CASE(advice_flags)
{
	REFUSED(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 2, &NOWHERE, 1));
}

CASE(dm_bounds)
{
	struct ibv_dm *dm = ibv_alloc_dm(device, &(struct ibv_alloc_dm_attr){ .length = 64 });

	CHECK(dm);
	NOT_MADE(ibv_reg_dm_mr(pd, dm, 32, 64, IBV_ACCESS_ZERO_BASED));
}

static int dmabuf_page(void)
{
	struct udmabuf_create create = { memfd_create("dmabuf", MFD_ALLOW_SEALING), .size = PAGE };
	int memory = (int)create.memfd;

	CHECK(!ftruncate(memory, PAGE) && !fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	return ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
}

CASE(dmabuf_iova)
{
	NOT_MADE(ibv_reg_dmabuf_mr(pd, 0, 64, 0x10, dmabuf_page(), 0));
}

CASE(dmabuf_access)
{
	NOT_MADE(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, dmabuf_page(), IBV_ACCESS_MW_BIND));
}

CASE(dmabuf_short)
{
	NOT_MADE(ibv_reg_dmabuf_mr(pd, 0, TWO_PAGES, 0, dmabuf_page(), 0));
}

CASE(no_dmabuf)
{
	NOT_MADE(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, STDOUT_FILENO, 0));
}

static struct ibv_mr *try_mapping(size_t length, int protection, int flags, int fd)
{
	void *bytes = mmap(NULL, length, protection, flags, fd, 0);

	CHECK(bytes != MAP_FAILED);
	return ibv_reg_mr(pd, bytes, length, IBV_ACCESS_LOCAL_WRITE);
}

CASE(no_bytes)
{
	NOT_MADE(ibv_reg_mr(pd, map_fresh(NULL, PAGE), 0, 0));
}

CASE(empty_in_page)
{
	NOT_MADE(ibv_reg_mr(pd, map_fresh(NULL, PAGE) + 1, 0, 0));
}

CASE(wraps)
{
	NOT_MADE(ibv_reg_mr(pd, (void *)(UINTPTR_MAX - PAGE + 1), TWO_PAGES, 0));
}

CASE(hole)
{
	uint8_t *bytes = map_fresh(NULL, TWO_PAGES);

	munmap(bytes + PAGE, PAGE);
	NOT_MADE(ibv_reg_mr(pd, bytes, TWO_PAGES, 0));
}

CASE(read_only)
{
	NOT_MADE(try_mapping(PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

CASE(unreadable)
{
	void *bytes = map_fresh(NULL, PAGE);

	CHECK_EQUAL(mprotect(bytes, PAGE, PROT_NONE), 0);
	NOT_MADE(ibv_reg_mr(pd, bytes, PAGE, 0));
}

CASE(shared_file)
{
	NOT_MADE(try_mapping(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			     open(lab_variable("DISK"), O_RDWR)));
}

CASE(past_the_end)
{
	int fd = memfd_create("short", 0);

	CHECK_EQUAL(ftruncate(fd, 100), 0);
	NOT_MADE(try_mapping(TWO_PAGES, PROT_READ | PROT_WRITE, MAP_SHARED, fd));
}

CASE(device_memory)
{
	NOT_MADE(try_mapping(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, device->cmd_fd));
}

static struct ibv_mr *try_with_limit(rlim_t bytes)
{
	struct rlimit usual;
	struct ibv_mr *mr;

	CHECK_EQUAL(getrlimit(RLIMIT_MEMLOCK, &usual), 0);
	CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, usual.rlim_max }), 0);
	use_capabilities(false);
	mr = ibv_reg_mr(pd, map_fresh(NULL, TWO_PAGES), TWO_PAGES, 0);
	use_capabilities(true);
	CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &usual), 0);
	return mr;
}

CASE(memlock)
{
	NOT_MADE(try_with_limit(PAGE));
}

CASE(no_memlock)
{
	NOT_MADE(try_with_limit(0));
}

CASE(no_more_pds)
{
	prctl(PR_SET_NAME, __func__);
	while (ibv_alloc_pd(device))
		continue;
	CHECK_EQUAL(errno, ENOMEM);
}

static struct sockaddr *endpoint(const char *text, uint16_t port)
{
	static struct sockaddr_in6 room[2];
	static unsigned int turn;
	struct sockaddr_in6 *v6 = &room[turn++ % COUNT_OF(room)];
	struct sockaddr_in *v4 = (struct sockaddr_in *)v6;

	*v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	if (inet_pton(AF_INET, text, &v4->sin_addr) == 1)
		v4->sin_family = AF_INET;
	else
		CHECK_EQUAL(inet_pton(AF_INET6, text, &v6->sin6_addr), 1);
	return (struct sockaddr *)v6;
}

/* With no channel, so each call waits for its event. */
static struct rdma_cm_id *fresh_id(void)
{
	struct rdma_cm_id *id;

	CHECK_EQUAL(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), 0);
	return id;
}

static struct rdma_cm_id *resolved_id(void)
{
	struct rdma_cm_id *id = fresh_id();

	CHECK_EQUAL(rdma_resolve_addr(id, NULL, endpoint("10.71.0.1", 9), TIMEOUT_MS), 0);
	return id;
}

CASE(bind_taken)
{
	uint16_t port = port_of(listener_new("0.0.0.0", 1));

	REFUSED(rdma_bind_addr(fresh_id(), endpoint("10.71.0.1", port)));
}

CASE(bind_foreign)
{
	REFUSED(rdma_bind_addr(fresh_id(), endpoint("10.71.0.2", 7000)));
}

CASE(bind_low)
{
	use_capabilities(false);
	REFUSED(rdma_bind_addr(fresh_id(), endpoint("10.71.0.1", 80)));
	use_capabilities(true);
}

CASE(bind_scope)
{
	REFUSED(rdma_bind_addr(fresh_id(), endpoint("fe80::1", 0)));
}

CASE(bind_twice)
{
	REFUSED(rdma_bind_addr(listener_new("10.71.0.1", 1), endpoint("10.71.0.1", 7000)));
}

CASE(listen_taken)
{
	struct rdma_cm_id *ids[] = { fresh_id(), fresh_id() };

	for (size_t i = 0; i < COUNT_OF(ids); i++) {
		CHECK_EQUAL(rdma_set_option(ids[i], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR,
					    &(int){ 1 }, sizeof(int)),
			    0);
		CHECK_EQUAL(rdma_bind_addr(ids[i], endpoint("10.71.0.1", 7001)), 0);
	}
	REFUSED(rdma_listen(ids[0], 1));
}

CASE(no_route)
{
	REFUSED(rdma_resolve_addr(fresh_id(), NULL, endpoint("fd71:dead::1", 9), 100));
}

CASE(no_neighbour)
{
	REFUSED(rdma_resolve_addr(fresh_id(), NULL, endpoint("10.71.0.91", 9), 100));
}

CASE(loopback)
{
	struct rdma_cm_id *id = fresh_id();

	REFUSED(rdma_resolve_addr(id, NULL, endpoint("127.0.0.1", 9), 100) ?:
			rdma_resolve_route(id, 100));
}

/* The test gives this address to lo. */
CASE(other_route)
{
	REFUSED(rdma_resolve_addr(fresh_id(), NULL, endpoint("10.99.0.1", 9), 100));
}

CASE(bind_other)
{
	REFUSED(rdma_bind_addr(fresh_id(), endpoint("10.99.0.1", 0)));
}

CASE(two_versions)
{
	REFUSED(rdma_resolve_addr(fresh_id(), endpoint("::", 0), endpoint("10.71.0.2", 9), 100));
}

CASE(no_timeout)
{
	REFUSED(rdma_resolve_route(resolved_id(), 0));
}

CASE(early_connect)
{
	REFUSED(rdma_connect(resolved_id(), parameters(NULL, 0)));
}

static const uint8_t private_data[UINT8_MAX];

CASE(long_request)
{
	REFUSED(rdma_connect(resolve(channel_new(), "10.71.0.1", 9), parameters(private_data, 57)));
}

CASE(long_reply)
{
	struct rdma_cm_id *listener = listener_new("10.71.0.1", 1), *id;
	struct end active = end_new((struct shape){});

	start_connect(&active, "10.71.0.1", port_of(listener), parameters(NULL, 0));
	id = take_request(listener).id;
	REFUSED(rdma_accept(id, parameters(private_data, 197)));
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
