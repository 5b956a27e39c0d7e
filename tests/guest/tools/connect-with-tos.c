// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* connect-with-tos LISTENER CLIENT: one message over iWARP, with that TOS at each end. */
#include <arpa/inet.h>

#include "../support/connect.h"

static void set_tos(struct rdma_cm_id *id, const char *text)
{
	uint8_t tos = parse_number(text);

	CHECK_EQUAL(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)), 0);
}

int main(int argc, char **argv)
{
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };
	const char *address = lab_variable("QPRNIC_ADDR");
	struct sockaddr_in local = { .sin_family = AF_INET, .sin_addr = { inet_addr(address) } };
	struct rdma_cm_id *listener;

	CHECK_EQUAL(argc, 3);
	CHECK_EQUAL(rdma_create_id(channel_new(), &listener, NULL, RDMA_PS_TCP), 0);
	set_tos(listener, argv[1]);
	CHECK_EQUAL(rdma_bind_addr(listener, (struct sockaddr *)&local), 0);
	CHECK_EQUAL(rdma_listen(listener, 1), 0);

	pair.active.id = resolve(channel_new(), address, port_of(listener));
	set_tos(pair.active.id, argv[2]);
	attach(pair.active.id, pair.active.qp);
	CHECK_EQUAL(rdma_connect(pair.active.id, parameters(NULL, 0)), 0);
	accept_request(&pair.passive, take_request(listener).id, parameters(NULL, 0));
	expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_cm_event(pair.passive.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_working(&pair);
	printf("%u\n", port_of(listener));
	return EXIT_SUCCESS;
}
