// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A process fills its own rings with anything, and rings any doorbell. It harms only itself. */
#include "support/clock.h"
#include "support/process.h"

static void scribble(struct testbed_qp *qp, struct input *input)
{
	struct guest_ring *rings[] = { &qp->sq, qp->rq, &qp->cq };
	struct guest_ring *ring = rings[input_byte(input) % ARRAY_SIZE(rings)];

	if (input_byte(input) % 2)
		input_patch(input, ring->host.control, sizeof(*ring->host.control));
	else
		input_patch(input, ring->memory, qprnic_ring_size(ring->host.shape));
}

static void change_state(struct side *side, const struct testbed_qp *qp, struct input *input)
{
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_MODIFY_QP, .id = qp->number };

	cmd.qp_attr.mask = QPRNIC_QP_ATTR_STATE;
	cmd.qp_attr.state = input_byte(input) % (QPRNIC_QP_ERROR + 1);
	assert(guest_try(&side->guest, &cmd));
}

static void misbehave(struct testbed *testbed, struct input *input)
{
	struct side *side = &testbed->sides[input_byte(input) % SIDES];
	enum testbed_qp_kind kind = process_pick(testbed, input);
	struct testbed_qp *qp = &side->qps[kind];

	switch (input_byte(input) % 4) {
	case 0:
		scribble(qp, input);
		break;
	case 1:
		function_doorbell(&side->guest.function, qp->page, input_number(input, 4));
		break;
	case 2:
		change_state(side, qp, input);
		break;
	default:
		/* iWARP would need a driver that attends to its events. */
		if (testbed->options.roce)
			testbed_connect(testbed, kind);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	uint8_t card = input_byte(&input);
	struct testbed_options options = process_testbed(card);
	struct testbed *testbed;

	options.strict = card / 8 % 2;
	testbed = testbed_open(options);
	process_start(testbed);
	while (input.left) {
		if (input_rarely(&input))
			misbehave(testbed, &input);
		else
			process_act(testbed, &input);
		sim_turn();
	}
	sim_run(64);
	testbed_check_neighbours(testbed);
	testbed_close(testbed);
	return 0;
}
