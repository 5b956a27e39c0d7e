// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "iwarp/connection.h"
#include "roce/transport.h"
#include "support/testbed.h"

#include "support/clock.h"

enum {
	DRIVER_MEMORY = 76 * PAGE,
	WQE_SGES = 4,
	NEIGHBOUR_BYTE = 0xa5,
	TURNS_PER_REQUEST = 256,

	CONNECTION_ATTRS = (QPRNIC_QP_ATTR_DRAIN_EVENT - 1) & ~QPRNIC_QP_ATTR_COUNTER_SET,
};

struct testbed_options small_testbed(bool roce)
{
	return (struct testbed_options){
		.roce = roce,
		.data_length = 4 * PAGE,
		.attr = { .ord = 2,
			  .ird = 2,
			  .mtu = 256,
			  .timeout = 10,
			  .retries = 2,
			  .rnr_retries = 2,
			  .rnr_timer = 1 },
	};
}

static void create_key(struct side *side, uint32_t key, struct qprnic_cmd_create_mr request)
{
	request.access = QPRNIC_MR_ACCESS;
	request.pages.page_shift = request.type == QPRNIC_MR_DEVICE ? 0 : QPRNIC_MIN_PAGE_SHIFT;
	guest_command(&side->guest, (struct qprnic_cmd){ .opcode = QPRNIC_CMD_CREATE_MR,
							 .id = key,
							 .create_mr = request });
}

static void make_on_demand(struct side *side, struct qprnic_cmd_create_mr *data)
{
	struct guest *guest = &side->guest;
	uint32_t root = guest_allocate(guest, PAGE), leaf = guest_allocate(guest, PAGE);

	assert(data->length / PAGE <= 1 << QPRNIC_LEAF_SHIFT);
	*(uint64_t *)(guest->memory + root) = leaf | QPRNIC_PAGE_PRESENT;
	side->leaf = (uint64_t *)(guest->memory + leaf);
	data->type = QPRNIC_MR_ON_DEMAND;
	data->pages = (struct qprnic_page_list){ .addr = root, .levels = 2 };
	data->unmapped = 0;
}

static void create_keys(struct side *side, const struct testbed_options *options)
{
	uint32_t length = options->data_length;
	struct guest *guest = &side->guest;
	uint32_t around = guest_allocate(guest, length + 2 * PAGE);
	uint32_t table = guest_allocate(guest, length / PAGE * sizeof(uint64_t));
	struct qprnic_cmd_create_mr data = { .pages = { .addr = table, .levels = 1 },
					     .length = length,
					     .pd = TESTBED_PD };
	struct qprnic_cmd_create_mr other = { .pages.addr = around,
					      .length = PAGE,
					      .pd = NEIGHBOUR_PD };
	struct qprnic_cmd_create_mr empty = { .pages.addr = guest_allocate(guest, PAGE),
					      .pd = TESTBED_PD,
					      .max_pages = 4 };

	side->data = guest->memory + around + PAGE;
	side->leaf = NULL;
	memset(side->data - PAGE, NEIGHBOUR_BYTE, PAGE);
	memset(side->data + length, NEIGHBOUR_BYTE, PAGE);
	/* One entry more than the MR has, so that an overrun would land on the neighbour. */
	for (uint32_t page = 0; page <= length / PAGE; page++)
		((uint64_t *)(guest->memory + table))[page] = around + (page + 1) * PAGE;
	if (guest->function.nic.strict) {
		data.flags = QPRNIC_MR_RELAXED;
		/* Any bits will do. */
		data.unmapped = table;
	}
	if (options->on_demand)
		make_on_demand(side, &data);
	create_key(side, DATA_KEY, data);
	create_key(side, DEVICE_KEY,
		   (struct qprnic_cmd_create_mr){
			   .length = PAGE, .pd = TESTBED_PD, .type = QPRNIC_MR_DEVICE });
	create_key(side, NEIGHBOUR_KEY, other);
	empty.type = QPRNIC_MR_WINDOW_1;
	create_key(side, WINDOW_1_KEY, empty);
	empty.type = QPRNIC_MR_WINDOW_2;
	create_key(side, WINDOW_2_KEY, empty);
	empty.type = QPRNIC_MR_FAST_REG;
	create_key(side, FAST_REG_KEY, empty);
}

static bool is_xrc(const struct testbed_options *options, enum testbed_qp_kind kind)
{
	return options->xrc && kind <= TESTBED_RC_WITH_SRQ;
}

static enum qprnic_qp_type type_of(const struct testbed_options *options, enum testbed_qp_kind kind)
{
	static const uint8_t types[TESTBED_QPS] = {
		[TESTBED_UC] = QPRNIC_QP_UC, [TESTBED_UD] = QPRNIC_QP_UD
	};

	if (is_xrc(options, kind))
		return kind == TESTBED_RC ? QPRNIC_QP_XRC_SEND : QPRNIC_QP_XRC_RECV;
	return options->incast ? QPRNIC_QP_RC : types[kind];
}

static enum testbed_qp_kind peer_kind(const struct testbed *testbed, enum testbed_qp_kind kind)
{
	return is_xrc(&testbed->options, kind) ? TESTBED_RC_WITH_SRQ - kind : kind;
}

static void create_qp(struct side *side, enum testbed_qp_kind kind,
		      const struct testbed_options *options)
{
	uint32_t pd = kind == TESTBED_NEIGHBOUR ? NEIGHBOUR_PD : TESTBED_PD;
	uint32_t number = QPRNIC_FIRST_QPN + kind;
	struct qprnic_cmd cq = { .opcode = QPRNIC_CMD_CREATE_CQ,
				 .id = number,
				 .create_cq.nq = GUEST_NQ };
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_CREATE_QP, .id = number };
	struct testbed_qp *qp = &side->qps[kind];
	struct guest *guest = &side->guest;

	*qp = (struct testbed_qp){ .number = number, .page = pd, .rq = &qp->own_rq };
	cq.create_cq.ring =
		guest_ring_open(guest, &qp->cq, qprnic_shape(2 * TESTBED_DEPTH, QPRNIC_CQE_SHIFT));
	cmd.create_qp = (struct qprnic_cmd_create_qp){
		.pd = pd,
		.send_cq = number,
		.recv_cq = number,
		.srq = SRQ_NUMBER,
		.doorbell_page = qp->page,
		.type = type_of(options, kind),
		.nq = GUEST_NQ,
	};
	cmd.create_qp.sq =
		guest_ring_open(guest, &qp->sq, qprnic_sq_shape(TESTBED_DEPTH, WQE_SGES, 0));
	if (is_xrc(options, kind)) {
		qp->rq = &side->srq;
	} else if (kind == TESTBED_RC_WITH_SRQ) {
		cmd.create_qp.flags = QPRNIC_QP_HAS_SRQ;
		qp->rq = &side->srq;
	} else {
		cmd.create_qp.rq = guest_ring_open(guest, qp->rq, side->srq.host.shape);
	}
	guest_command(guest, cq);
	guest_command(guest, cmd);
}

static struct qprnic_address address_of(unsigned int index, bool ipv6)
{
	struct qprnic_address v4 = { .gid = { [10] = 0xff, 0xff, 10, 0, 0, index + 1 } };
	struct qprnic_address v6 = { .gid = { 0xfd, [15] = index + 1 } };
	struct qprnic_address address = ipv6 ? v6 : v4;

	address.mac[0] = 2;
	address.mac[ETH_ALEN - 1] = index + 1;
	return address;
}

static void give_address(struct side *side, bool roce)
{
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_CREATE_LISTENER,
				  .create_listener.local.port = LISTENER_PORT };

	if (roce) {
		cmd = (struct qprnic_cmd){ .opcode = QPRNIC_CMD_ADD_GID,
					   .gid.vlan = QPRNIC_NO_VLAN };
		memcpy(cmd.gid.gid, side->address.gid, sizeof(cmd.gid.gid));
		memcpy(cmd.gid.mac, side->address.mac, sizeof(cmd.gid.mac));
	} else {
		uint32_t addr = guest_allocate(&side->guest, sizeof(side->address.gid));

		memcpy(side->guest.memory + addr, side->address.gid, sizeof(side->address.gid));
		guest_command(&side->guest, (struct qprnic_cmd){ .opcode = QPRNIC_CMD_SET_ADDRESSES,
								 .set_addresses = { addr, 1 } });
	}
	guest_command(&side->guest, cmd);
}

static void open_side(struct testbed *testbed, unsigned int index)
{
	const struct testbed_options *options = &testbed->options;
	struct function_config config = { .name = "testbed",
					  .strict = options->strict,
					  .protocol = options->roce ? &roce_protocol :
								      &iwarp_protocol };
	struct qprnic_cmd srq = { .opcode = QPRNIC_CMD_CREATE_SRQ,
				  .id = SRQ_NUMBER,
				  .create_srq.pd = TESTBED_PD };
	struct side *side = &testbed->sides[index];

	side->address = address_of(index, options->ipv6);
	memcpy(config.mac, side->address.mac, ETH_ALEN);
	guest_start(&side->guest, &config, &testbed->ethernet,
		    DRIVER_MEMORY + options->data_length);
	give_address(side, options->roce);
	create_keys(side, options);
	srq.create_srq.ring =
		guest_ring_open(&side->guest, &side->srq, qprnic_rq_shape(TESTBED_DEPTH, 3));
	/* An XRC SRQ completes into the first QP's CQ. */
	create_qp(side, TESTBED_RC, options);
	srq.create_srq.flags = options->xrc ? QPRNIC_SRQ_XRC : 0;
	srq.create_srq.cq = side->qps[TESTBED_RC].number;
	guest_command(&side->guest, srq);
	for (int kind = TESTBED_RC + 1; kind < TESTBED_QPS; kind++)
		if (testbed_has(testbed, kind))
			create_qp(side, kind, options);
}

static void modify(struct side *side, enum testbed_qp_kind kind, enum qprnic_qp_state state,
		   struct qprnic_qp_attr attr)
{
	attr.mask |= QPRNIC_QP_ATTR_STATE;
	attr.state = state;
	guest_command(&side->guest, (struct qprnic_cmd){ .opcode = QPRNIC_CMD_MODIFY_QP,
							 .id = side->qps[kind].number,
							 .qp_attr = attr });
}

static void connect_roce(const struct testbed *testbed, struct side *side, const struct side *peer,
			 enum testbed_qp_kind kind)
{
	struct qprnic_qp_attr attr = testbed->options.attr;

	attr.mask = CONNECTION_ATTRS;
	attr.access = QPRNIC_ACCESS_REMOTE;
	attr.address = peer->address;
	attr.peer_qpn = side->qps[peer_kind(testbed, kind)].number;
	modify(side, kind, QPRNIC_QP_INIT, (struct qprnic_qp_attr){});
	modify(side, kind, QPRNIC_QP_RTR, attr);
	modify(side, kind, QPRNIC_QP_RTS, (struct qprnic_qp_attr){});
}

static void connect_iwarp(struct testbed *testbed, enum testbed_qp_kind kind)
{
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_CONNECT };
	struct qprnic_cmd_connect *request = &cmd.connect;
	struct side *client = &testbed->sides[0];
	struct side *server = &testbed->sides[1];

	request->qpn = client->qps[kind].number;
	request->conn_param.ord = testbed->options.attr.ord;
	request->conn_param.ird = testbed->options.attr.ird;
	request->local.port = request->qpn;
	request->remote.port = LISTENER_PORT;
	memcpy(request->local.addr, client->address.gid, sizeof(request->local.addr));
	memcpy(request->remote.addr, server->address.gid, sizeof(request->remote.addr));
	memcpy(request->next_hop, server->address.mac, ETH_ALEN);
	guest_command(&client->guest, cmd);
	cmd.opcode = QPRNIC_CMD_ACCEPT;
	cmd.id = guest_event(&server->guest, QPRNIC_EVENT_CONNECT_REQUEST)->id;
	guest_command(&server->guest, cmd);
}

void testbed_connect(struct testbed *testbed, enum testbed_qp_kind kind)
{
	struct side *ends[SIDES] = { testbed_client(testbed, kind), &testbed->sides[1] };
	enum testbed_qp_kind kinds[SIDES] = { kind, peer_kind(testbed, kind) };

	for (int index = 0; index < SIDES; index++)
		modify(ends[index], kinds[index], QPRNIC_QP_ERROR, (struct qprnic_qp_attr){});
	for (int index = 0; index < SIDES; index++)
		modify(ends[index], kinds[index], QPRNIC_QP_RESET, (struct qprnic_qp_attr){});
	if (!testbed->options.roce)
		connect_iwarp(testbed, kind);
	for (int index = 0; testbed->options.roce && index < SIDES; index++)
		connect_roce(testbed, ends[index], ends[!index], kinds[index]);
}

static int sides_of(const struct testbed *testbed)
{
	return testbed->options.incast ? INCAST_SENDERS + 1 : SIDES;
}

struct testbed *testbed_open(struct testbed_options options)
{
	static struct testbed testbed;

	sim_advance(0);
	testbed.options = options;
	switch_init(&testbed.ethernet);
	for (int index = 0; index < sides_of(&testbed); index++)
		open_side(&testbed, index);
	for (int kind = 0; kind < TESTBED_QPS; kind++)
		if (testbed_has(&testbed, kind))
			testbed_connect(&testbed, kind);
	return &testbed;
}

void testbed_close(struct testbed *testbed)
{
	for (int index = 0; index < sides_of(testbed); index++)
		guest_stop(&testbed->sides[index].guest);
	assert(!sim_turn() && !sim_sleep());
}

void side_send(struct side *side, struct testbed_qp *qp, const struct qprnic_send_wqe *wqe,
	       const void *payload)
{
	struct qprnic_send_wqe *entry = qprnic_ring_entry(&qp->sq.host, qp->sq.host.index++);
	size_t length = wqe->inline_length + wqe->sge_count * sizeof(struct qprnic_sge);

	assert(length <= qprnic_sq_max_inline(qp->sq.host.shape));
	*entry = *wqe;
	if (length)
		memcpy(entry + 1, payload, length);
	side_submit(side, qp);
}

void side_receive(struct testbed_qp *qp, uint32_t offset, uint32_t length)
{
	struct qprnic_ring *ring = &qp->rq->host;
	struct qprnic_recv_wqe *wqe = qprnic_ring_entry(ring, ring->index);

	*wqe = (struct qprnic_recv_wqe){ .tag = ring->index++, .sge_count = 1 };
	*(struct qprnic_sge *)(wqe + 1) = (struct qprnic_sge){ offset, length, DATA_KEY };
	qprnic_ring_publish(ring);
}

void side_release(struct side *side, const struct testbed_qp *qp)
{
	function_doorbell(&side->guest.function, qp->page,
			  qprnic_doorbell(QPRNIC_DOORBELL_POLL, 0));
}

bool side_poll(struct testbed_qp *qp, struct qprnic_cqe *cqe)
{
	struct qprnic_ring *ring = &qp->cq.host;

	if (!qprnic_ring_ready(ring))
		return false;
	memcpy(cqe, qprnic_ring_entry(ring, ring->index++), sizeof(*cqe));
	qprnic_ring_publish(ring);
	return true;
}

static bool is_untouched(const uint8_t *page)
{
	return page[0] == NEIGHBOUR_BYTE && memcmp(page, page + 1, PAGE - 1) == 0;
}

void testbed_check_neighbours(struct testbed *testbed)
{
	struct qprnic_send_wqe wqe = {
		.opcode = QPRNIC_WQE_READ,
		.flags = QPRNIC_WQE_SIGNALED,
		.sge_count = 1,
		.rdma.key = NEIGHBOUR_KEY,
	};
	struct testbed_qp *qp = &testbed->sides[0].qps[TESTBED_NEIGHBOUR];
	struct qprnic_cqe cqe;

	for (int index = 0; index < SIDES; index++) {
		const struct side *side = &testbed->sides[index];

		assert(is_untouched(side->data - PAGE));
		assert(is_untouched(side->data + testbed->options.data_length));
		guest_check_sums(&side->guest);
	}
	side_send(&testbed->sides[0], qp, &wqe, &(struct qprnic_sge){ 0, 1, NEIGHBOUR_KEY });
	if (testbed->options.strict)
		side_release(&testbed->sides[0], qp);
	for (int turn = 0; !side_poll(qp, &cqe); turn++) {
		assert(turn < TURNS_PER_REQUEST);
		if (!sim_turn() && testbed->options.strict)
			sim_advance(MILLISECONDS);
	}
	assert(cqe.status == QPRNIC_WC_SUCCESS);
}
