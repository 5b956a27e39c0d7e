// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Usage: hello [SERVER]. The client sends one message, and the server sends it back. */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

#define TRY(call) ((call) < 0 ? err(1, #call) : (void)0)

static void await(int (*get)(struct rdma_cm_id *, struct ibv_wc *), struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	TRY(get(id, &wc));
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "%s", ibv_wc_status_str(wc.status));
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct ibv_qp_init_attr qp = { .cap = { 1, 1, 1, 1, 16 }, .sq_sig_all = 1 };
	char hello[16] = "hello", inbox[16] = "";
	const int is_server = argc == 1;
	struct rdma_cm_id *id;

	hints.ai_flags = is_server ? RAI_PASSIVE : 0;
	TRY(rdma_getaddrinfo(is_server ? "0.0.0.0" : argv[1], "7471", &hints, &address));
	TRY(rdma_create_ep(&id, address, NULL, &qp));
	if (is_server) {
		TRY(rdma_listen(id, 1));
		TRY(rdma_get_request(id, &id));
	}
	struct ibv_mr *mr = rdma_reg_msgs(id, inbox, sizeof(inbox));

	if (!mr)
		err(1, "rdma_reg_msgs");
	TRY(rdma_post_recv(id, NULL, inbox, sizeof(inbox), mr));
	TRY(is_server ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	if (is_server)
		await(rdma_get_recv_comp, id);
	TRY(rdma_post_send(id, NULL, is_server ? inbox : hello, 16, NULL, IBV_SEND_INLINE));
	await(rdma_get_send_comp, id);
	if (!is_server)
		await(rdma_get_recv_comp, id);
	printf("the %s got \"%s\"\n", is_server ? "server" : "client", inbox);
	return 0;
}
