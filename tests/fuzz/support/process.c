// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/process.h"

#include "core/mr.h"
#include "support/clock.h"
#include "support/pager.h"

enum {
	TURNS_PER_ACTION = 64
};

enum testbed_qp_kind process_pick(const struct testbed *testbed, struct input *input)
{
	enum testbed_qp_kind kind = input_byte(input) % TESTBED_NEIGHBOUR;

	return testbed_has(testbed, kind) ? kind : TESTBED_RC;
}

static uint32_t any_key(struct input *input)
{
	return input_byte(input) % (key_index(NEIGHBOUR_KEY) + 1) << QPRNIC_KEY_INDEX_SHIFT;
}

static struct qprnic_send_wqe sound_wqe(uint8_t opcode, uint32_t length)
{
	struct qprnic_send_wqe wqe = {
		.opcode = opcode,
		.flags = QPRNIC_WQE_SIGNALED,
		.sge_count = 1,
		.key = WINDOW_2_KEY,
		.srq = SRQ_NUMBER,
		.rdma = { .key = DATA_KEY, .flush_type = 1 },
	};

	if (opcode == QPRNIC_WQE_BIND) {
		wqe.bind = (struct qprnic_wqe_bind){ 0, length, DATA_KEY, QPRNIC_ACCESS_REMOTE };
	} else if (opcode == QPRNIC_WQE_FAST_REG) {
		wqe.key = FAST_REG_KEY;
		wqe.fast_reg = (struct qprnic_wqe_fast_reg){
			.length = length,
			.page_count = 4,
			.access = QPRNIC_MR_ACCESS,
			.page_shift = QPRNIC_MIN_PAGE_SHIFT,
		};
	}
	return wqe;
}

static void post_send(struct testbed *testbed, unsigned int index, enum testbed_qp_kind kind,
		      struct input *input)
{
	struct testbed_qp *qp = &testbed->sides[index].qps[kind];
	struct qprnic_send_wqe *wqe = qprnic_ring_entry(&qp->sq.host, qp->sq.host.index++);
	struct qprnic_sge *sge = (void *)(wqe + 1);
	__le32 *keys[] = { &sge->key, &wqe->key, &wqe->rdma.key };
	uint8_t opcode = input_byte(input) % QPRNIC_WQE_OPCODES;
	uint32_t length = qprnic_opcode_in(opcode, QPRNIC_WQES_ATOMIC) ?
				  sizeof(uint64_t) :
				  input_length(input, testbed->options.data_length);

	*wqe = sound_wqe(opcode, length);
	*sge = (struct qprnic_sge){ 0, length, DATA_KEY };
	if (input_rarely(input))
		*keys[input_byte(input) % ARRAY_SIZE(keys)] = any_key(input);
	if (kind == TESTBED_UD)
		wqe->datagram = (struct qprnic_wqe_datagram){ testbed->sides[!index].address,
							      qp->number, 0 };
	input_patch_rarely(input, wqe, qprnic_ring_stride(qp->sq.host.shape));
	side_submit(&testbed->sides[index], qp);
}

static void post_receive(const struct testbed *testbed, struct testbed_qp *qp, struct input *input)
{
	struct qprnic_ring *ring = &qp->rq->host;

	side_receive(qp, 0, testbed->options.data_length);
	input_patch_rarely(input, qprnic_ring_entry(ring, ring->index - 1),
			   qprnic_ring_stride(ring->shape));
}

static void page(const struct testbed *testbed, struct side *side, struct input *input)
{
	uint8_t choice = input_byte(input);

	if (choice % 4 == 0)
		pager_evict(side, choice / 4 % (testbed->options.data_length / PAGE));
	else
		pager_answer(side, input_rarely(input) ? choice / 4 % 5 : QPRNIC_PAGE_FAULT_SERVED);
}

struct testbed_options process_testbed(uint8_t choice)
{
	struct testbed_options options = small_testbed(choice % 2);

	options.on_demand = options.roce && choice / 2 % 2;
	options.xrc = options.roce && choice / 4 % 2;
	return options;
}

void process_start(struct testbed *testbed)
{
	for (int index = 0; index < SIDES; index++)
		for (int kind = 0; kind < TESTBED_NEIGHBOUR; kind++)
			if (testbed_has(testbed, kind))
				side_receive(&testbed->sides[index].qps[kind], 0,
					     testbed->options.data_length);
}

void process_act(struct testbed *testbed, struct input *input)
{
	uint8_t choice = input_byte(input);
	unsigned int index = choice % SIDES;
	enum testbed_qp_kind kind = process_pick(testbed, input);
	struct testbed_qp *qp = &testbed->sides[index].qps[kind];
	struct qprnic_cqe cqe;

	if (testbed->options.on_demand && choice / 16 % 4 == 0) {
		page(testbed, &testbed->sides[index], input);
		return;
	}
	switch (choice / SIDES % 8) {
	default:
		post_send(testbed, index, kind, input);
		break;
	case 1:
		post_receive(testbed, qp, input);
		break;
	case 2:
		qprnic_ring_arm(&qp->cq.host, input_byte(input) % 2);
		if (testbed->options.strict)
			side_release(&testbed->sides[index], qp);
		while (side_poll(qp, &cqe))
			;
		break;
	case 3:
		sim_sleep();
		break;
	case 4:
		sim_run(input_byte(input) % TURNS_PER_ACTION);
	}
}
