// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Usage: hello [SERVER]. The client writes a greeting into the server's memory. */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

#define TRY(call) ((call) < 0 ? err(1, #call) : (void)0)

/* The server tells the client where to write, as it accepts the connection. */
struct target {
	uint64_t address;
	uint64_t rkey;
};

static void serve(struct rdma_cm_id *listener)
{
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	static char inbox[16];
	struct rdma_cm_event *disconnect;
	struct rdma_cm_id *id;

	TRY(rdma_listen(listener, 1));
	TRY(rdma_get_request(listener, &id));
	struct ibv_mr *mr = ibv_reg_mr(id->pd, inbox, sizeof(inbox), access);

	if (!mr)
		err(1, "ibv_reg_mr");
	struct target target = { (uintptr_t)inbox, mr->rkey };
	struct rdma_conn_param reply = { .private_data = &target,
					 .private_data_len = sizeof(target) };

	TRY(rdma_accept(id, &reply));
	TRY(rdma_get_cm_event(id->channel, &disconnect));
	printf("the server got \"%s\"\n", inbox);
}

static void greet(struct rdma_cm_id *id)
{
	char greeting[] = "hello";
	struct ibv_wc wc;

	TRY(rdma_connect(id, NULL));
	const struct target *target = id->event->param.conn.private_data;

	TRY(rdma_post_write(id, NULL, greeting, sizeof(greeting), NULL, IBV_SEND_INLINE,
			    target->address, target->rkey));
	TRY(rdma_get_send_comp(id, &wc));
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "the write failed: %s", ibv_wc_status_str(wc.status));
	TRY(rdma_disconnect(id));
}

int main(int argc, char **argv)
{
	const int is_server = argc == 1;
	struct rdma_addrinfo hints = { .ai_flags = is_server ? RAI_PASSIVE : 0,
				       .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp = { .cap = { 1, 1, 1, 1, .max_inline_data = 16 },
				       .sq_sig_all = 1 };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *id;

	TRY(rdma_getaddrinfo(is_server ? "0.0.0.0" : argv[1], "7471", &hints, &address));
	TRY(rdma_create_ep(&id, address, NULL, &qp));
	if (is_server)
		serve(id);
	else
		greet(id);
	return 0;
}
