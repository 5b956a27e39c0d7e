// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: resolve-afresh ADDRESS TIMES
 *
 * Resolves an IPv4 address, each time with its neighbour forgotten. The timeout is longer than the
 * program waits, so it fails if Linux misses a reply.
 */
#include <arpa/inet.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include "../support/connect.h"

int main(int argc, char **argv)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	int any_socket = socket(AF_INET, SOCK_DGRAM, 0);
	struct arpreq neighbour = {};

	CHECK(argc == 3 && inet_pton(AF_INET, argv[1], &peer.sin_addr) == 1);
	memcpy(&neighbour.arp_pa, &peer, sizeof(peer));
	for (uint32_t round = 0; round < parse_number(argv[2]); round++) {
		struct rdma_cm_id *id;

		note_step("round %u", round);
		CHECK(!ioctl(any_socket, SIOCDARP, &neighbour) || (!round && errno == ENXIO));
		CHECK_EQUAL(rdma_create_id(channel_new(), &id, NULL, RDMA_PS_TCP), 0);
		CHECK_EQUAL(rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, 10 * TIMEOUT_MS),
			    0);
		expect_cm_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
		id_free(id);
	}
	return 0;
}
