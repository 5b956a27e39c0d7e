// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A guest's kernel does anything at all to its adapter, which must survive, as must the other. */
#include "core/qp.h"
#include "support/clock.h"
#include "support/heap.h"
#include "support/process.h"

static struct qprnic_ring_desc spare_ring(uint8_t stride_shift)
{
	return (struct qprnic_ring_desc){ .pages.page_shift = QPRNIC_MIN_PAGE_SHIFT,
					  .depth_shift = 1,
					  .stride_shift = stride_shift };
}

static void make_unpinned(struct qprnic_cmd_create_mr *request, struct input *input)
{
	uint8_t choice = input_byte(input);

	if (choice % 2) {
		request->type = QPRNIC_MR_DEVICE;
		request->pages = (struct qprnic_page_list){ .addr = choice };
		request->length = PAGE - input_byte(input);
	} else {
		request->type = QPRNIC_MR_ON_DEMAND;
		request->pages.levels = choice / 2 % (QPRNIC_MAX_TABLE_LEVELS + 2);
		request->length = UINT64_MAX;
	}
}

static void make_sound(struct qprnic_cmd *cmd, const struct side *peer, struct input *input)
{
	switch (cmd->opcode) {
	case QPRNIC_CMD_CREATE_EQ:
		cmd->create_eq.ring = spare_ring(QPRNIC_EVENT_SHIFT);
		break;
	case QPRNIC_CMD_CREATE_SRQ:
	case QPRNIC_CMD_RESIZE_SRQ:
		cmd->create_srq.ring = spare_ring(QPRNIC_MIN_RQ_STRIDE_SHIFT);
		cmd->create_srq.ring.depth_shift = input_byte(input) % 9;
		cmd->create_srq.flags = input_byte(input) % 2;
		cmd->create_srq.cq = QPRNIC_FIRST_QPN;
		break;
	case QPRNIC_CMD_MODERATE_CQ:
		cmd->moderate_cq.count = input_byte(input) % 4;
		cmd->moderate_cq.period = input_byte(input);
		break;
	case QPRNIC_CMD_RESUME_QP:
		cmd->resume_qp.token = input_byte(input) % 4;
		cmd->resume_qp.result = input_byte(input) % 5;
		break;
	case QPRNIC_CMD_CREATE_NQ:
		cmd->create_nq.ring = spare_ring(QPRNIC_NQE_SHIFT);
		break;
	case QPRNIC_CMD_CREATE_CQ:
	case QPRNIC_CMD_RESIZE_CQ:
		cmd->create_cq =
			(struct qprnic_cmd_create_cq){ spare_ring(QPRNIC_CQE_SHIFT), GUEST_NQ, 0 };
		break;
	case QPRNIC_CMD_CREATE_QP:
		cmd->create_qp = (struct qprnic_cmd_create_qp){
			.sq = spare_ring(QPRNIC_MIN_SQ_STRIDE_SHIFT),
			.rq = spare_ring(QPRNIC_MIN_RQ_STRIDE_SHIFT),
			.pd = TESTBED_PD,
			.send_cq = QPRNIC_FIRST_QPN,
			.recv_cq = QPRNIC_FIRST_QPN,
			.type = input_byte(input) % (QPRNIC_QP_XRC_RECV + 1),
			.nq = GUEST_NQ,
		};
		break;
	case QPRNIC_CMD_MODIFY_QP:
		cmd->qp_attr.mask = QPRNIC_QP_ATTR_STATE;
		cmd->qp_attr.state = input_byte(input) % (QPRNIC_QP_ERROR + 1);
		cmd->qp_attr.address = peer->address;
		break;
	case QPRNIC_CMD_CREATE_MR:
	case QPRNIC_CMD_MODIFY_MR:
		cmd->create_mr = (struct qprnic_cmd_create_mr){
			.pages.page_shift = QPRNIC_MIN_PAGE_SHIFT,
			.length = QPRNIC_MAX_MESSAGE,
			.pd = TESTBED_PD,
			.access = QPRNIC_MR_ACCESS,
		};
		if (input_rarely(input))
			make_unpinned(&cmd->create_mr, input);
		/* fallthrough */
	case QPRNIC_CMD_DESTROY_MR:
		cmd->id <<= QPRNIC_KEY_INDEX_SHIFT;
		break;
	case QPRNIC_CMD_COPY_DM:
		cmd->copy_dm.length = input_byte(input);
		cmd->copy_dm.to_host = input_byte(input) % 2;
		break;
	case QPRNIC_CMD_JOIN_GROUP:
	case QPRNIC_CMD_LEAVE_GROUP:
		cmd->gid.gid[0] = 0xff;
		break;
	case QPRNIC_CMD_CONNECT:
	case QPRNIC_CMD_ACCEPT:
		cmd->connect.qpn = QPRNIC_FIRST_QPN;
		cmd->connect.remote.port = LISTENER_PORT;
		memcpy(cmd->connect.next_hop, peer->address.mac, ETH_ALEN);
		break;
	}
}

static void command(struct side *side, const struct side *peer, struct input *input)
{
	struct qprnic_cmd cmd = { .opcode = input_byte(input) % 0x58 };

	cmd.id = input_byte(input) % 8;
	make_sound(&cmd, peer, input);
	/* Only those of iWARP have more operands than CREATE_QP. */
	if (input_byte(input) % 2)
		input_patch(input, &cmd,
			    cmd.opcode & 0x40 ?
				    sizeof(cmd) :
				    offsetof(struct qprnic_cmd, create_qp) + sizeof(cmd.create_qp));
	if (input_rarely(input))
		heap_run_short(input_byte(input) % 4, 1);
	guest_try(&side->guest, &cmd);
	heap_recover();
}

static void start_ethernet(struct guest *guest, struct guest_ring *tx)
{
	struct qprnic_ring_shape shape = qprnic_shape(4, QPRNIC_ETH_DESC_SHIFT);
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_START_ETH };
	struct guest_ring rx;

	cmd.start_eth.tx = guest_ring_open(guest, tx, shape);
	cmd.start_eth.rx = guest_ring_open(guest, &rx, shape);
	for (; rx.host.index < qprnic_ring_depth(shape); rx.host.index++)
		((struct qprnic_eth_desc *)qprnic_ring_entry(&rx.host, rx.host.index))->length =
			PAGE;
	qprnic_ring_publish(&rx.host);
	guest_command(guest, cmd);
}

static void transmit(struct guest *guest, struct guest_ring *tx, struct input *input)
{
	struct qprnic_eth_desc *desc = qprnic_ring_entry(&tx->host, tx->host.index++);

	*desc = (struct qprnic_eth_desc){ .length = ETH_ZLEN };
	input_patch_rarely(input, desc, sizeof(*desc));
	input_patch(input, guest->memory, ETH_ZLEN);
	guest_submit(guest, tx, QPRNIC_DRIVER_DOORBELL_PAGE,
		     qprnic_doorbell(QPRNIC_DOORBELL_ETH_TX, 0));
}

static void meddle(struct guest *guest, struct input *input)
{
	struct function *function = &guest->function;
	uint8_t choice = input_byte(input);
	uint8_t where = input_byte(input);
	uint32_t value = input_number(input, 4);

	switch (choice % 6) {
	case 0:
		function_write(function, where, value);
		function_read(function, where);
		break;
	case 1:
		function_doorbell(function, where, value);
		break;
	case 2:
		input_patch(input, guest->memory + where * PAGE % guest->size, PAGE);
		break;
	case 3:
		function_set_bus_master(function, where % 2);
		break;
	case 4:
		function_remove_memory(function, 0, false);
		dma_add_region(&function->nic.dma, 0, guest->size, guest->memory);
		break;
	default:
		/* The testbed's QPs are a process's, but a kernel's may register memory as well. */
		if (table_get(&function->nic.qps, where))
			((struct qp *)table_get(&function->nic.qps, where))->flags |=
				QPRNIC_QP_PRIVILEGED;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct testbed *testbed = testbed_open(process_testbed(input_byte(&input)));
	struct side *side = &testbed->sides[0];
	struct side *peer = &testbed->sides[1];
	struct guest_ring tx[SIDES];

	for (int index = 0; index < SIDES; index++)
		start_ethernet(&testbed->sides[index].guest, &tx[index]);
	process_start(testbed);
	while (input.left) {
		uint8_t choice = input_byte(&input) % 8;

		if (choice < 4)
			command(side, peer, &input);
		else if (choice < 6)
			process_act(testbed, &input);
		else if (choice == 6 || !input_rarely(&input))
			transmit(&side->guest, &tx[0], &input);
		else
			meddle(&side->guest, &input);
		sim_turn();
	}
	sim_run(64);
	assert(function_read(&peer->guest.function, QPRNIC_REG_STATUS) & QPRNIC_STATUS_RUNNING);
	guest_check_sums(&peer->guest);
	testbed_close(testbed);
	return 0;
}
