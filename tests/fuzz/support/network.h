/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A bad network between the ports of a testbed. Its faults follow from drand48()'s seed. */
#ifndef QPRNIC_FUZZ_NETWORK_H
#define QPRNIC_FUZZ_NETWORK_H

#include "switch/switch.h"

struct network {
	/* The share of the frames that each fault strikes. */
	double loss;
	double reordering;
	double duplication;
	uint64_t latency;
};

struct bad_link {
	struct port_filter filter;
	struct switch_port *port;
	struct network network;
	uint64_t last_arrival;
	uint64_t faults;
};

/* The link acts on the frames that the port sends. Those that it delays wait on timers. */
void bad_link_attach(struct bad_link *link, struct switch_port *port, struct network network);

#endif
