// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig/process.h"

#include "core/mr.h"
#include "rig/clock.h"
#include "rig/pager.h"

enum {
	TURNS_PER_ACTION = 64
};

enum scene_qp_kind process_pick(const struct scene *scene, struct input *input)
{
	enum scene_qp_kind kind = input_byte(input) % SCENE_NEIGHBOUR;

	return scene_has(scene, kind) ? kind : SCENE_RC;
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

static void post_send(struct scene *scene, unsigned int index, enum scene_qp_kind kind,
		      struct input *input)
{
	struct scene_qp *qp = &scene->sides[index].qps[kind];
	struct qprnic_send_wqe *wqe = qprnic_ring_entry(&qp->sq.host, qp->sq.host.index++);
	struct qprnic_sge *sge = (void *)(wqe + 1);
	__le32 *keys[] = { &sge->key, &wqe->key, &wqe->rdma.key };
	uint8_t opcode = input_byte(input) % QPRNIC_WQE_OPCODES;
	uint32_t length = qprnic_opcode_in(opcode, QPRNIC_WQES_ATOMIC) ?
				  sizeof(uint64_t) :
				  input_length(input, scene->options.data_length);

	*wqe = sound_wqe(opcode, length);
	*sge = (struct qprnic_sge){ 0, length, DATA_KEY };
	if (input_rarely(input))
		*keys[input_byte(input) % ARRAY_SIZE(keys)] = any_key(input);
	if (kind == SCENE_UD)
		wqe->datagram =
			(struct qprnic_wqe_datagram){ scene->sides[!index].address, qp->number, 0 };
	input_patch_rarely(input, wqe, qprnic_ring_stride(qp->sq.host.shape));
	side_submit(&scene->sides[index], qp);
}

static void post_receive(const struct scene *scene, struct scene_qp *qp, struct input *input)
{
	struct qprnic_ring *ring = &qp->rq->host;

	side_receive(qp, 0, scene->options.data_length);
	input_patch_rarely(input, qprnic_ring_entry(ring, ring->index - 1),
			   qprnic_ring_stride(ring->shape));
}

static void page(const struct scene *scene, struct side *side, struct input *input)
{
	uint8_t choice = input_byte(input);

	if (choice % 4 == 0)
		pager_evict(side, choice / 4 % (scene->options.data_length / PAGE));
	else
		pager_answer(side, input_rarely(input) ? choice / 4 % 5 : QPRNIC_PAGE_FAULT_SERVED);
}

struct scene_options process_scene(uint8_t choice)
{
	struct scene_options options = small_scene(choice % 2);

	options.on_demand = options.roce && choice / 2 % 2;
	options.xrc = options.roce && choice / 4 % 2;
	return options;
}

void process_start(struct scene *scene)
{
	for (int index = 0; index < SIDES; index++)
		for (int kind = 0; kind < SCENE_NEIGHBOUR; kind++)
			if (scene_has(scene, kind))
				side_receive(&scene->sides[index].qps[kind], 0,
					     scene->options.data_length);
}

void process_act(struct scene *scene, struct input *input)
{
	uint8_t choice = input_byte(input);
	unsigned int index = choice % SIDES;
	enum scene_qp_kind kind = process_pick(scene, input);
	struct scene_qp *qp = &scene->sides[index].qps[kind];
	struct qprnic_cqe cqe;

	if (scene->options.on_demand && choice / 16 % 4 == 0) {
		page(scene, &scene->sides[index], input);
		return;
	}
	switch (choice / SIDES % 8) {
	default:
		post_send(scene, index, kind, input);
		break;
	case 1:
		post_receive(scene, qp, input);
		break;
	case 2:
		qprnic_ring_arm(&qp->cq.host, input_byte(input) % 2);
		if (scene->options.strict)
			side_release(&scene->sides[index], qp);
		while (side_poll(qp, &cqe))
			;
		break;
	case 3:
		rig_sleep();
		break;
	case 4:
		rig_run(input_byte(input) % TURNS_PER_ACTION);
	}
}
