// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Lets any number of clients read and write one buffer. It sleeps meanwhile. */
#include "link.h"

static void admit(const struct side *side, struct rdma_cm_id *id, struct ibv_cq *cq)
{
	struct window window = { (uintptr_t)side->buffer->addr, side->buffer->rkey };
	struct rdma_conn_param terms = {
		.private_data = &window,
		.private_data_len = sizeof(window),
		.responder_resources = 1,
	};
	struct ibv_qp_init_attr shape = qp_shape(cq, 1);

	NEED(!rdma_create_qp(id, side->pd, &shape));
	NEED(!rdma_accept(id, &terms));
}

int main(int argc, char **argv)
{
	struct rdma_cm_event *event;
	struct side side = {};
	struct ibv_cq *cq;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bench-server ADDRESS BYTES");
	side_listen(&side, argv[1], parse_count(argv[2]));
	cq = side_cq(&side, 1, NULL);
	while (!rdma_get_cm_event(side.channel, &event)) {
		enum rdma_cm_event_type type = event->event;
		struct rdma_cm_id *id = event->id;

		rdma_ack_cm_event(event);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			admit(&side, id, cq);
		} else if (type == RDMA_CM_EVENT_DISCONNECTED) {
			rdma_disconnect(id);
			rdma_destroy_qp(id);
			rdma_destroy_id(id);
		}
	}
	err(EXIT_FAILURE, "rdma_get_cm_event");
}
