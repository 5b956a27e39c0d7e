/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* An uplink: a port of the switch whose link is a tap device of the host. */
#ifndef QPRNIC_SWITCH_TAP_H
#define QPRNIC_SWITCH_TAP_H

#include "switch/switch.h"

struct tap_config {
	const char *name;
	bool trains; /* the host's segmentation is known to increment the IPv4 ID */
};

struct tap {
	const char *name;
	bool trains;
	struct switch_port port;
	int fd;
	struct watch watch;
	uint64_t bad_lengths; /* frames from the host that no adapter could take */
	uint64_t refused;     /* frames that the host did not take */
};

/* Opens the tap device, and creates it if it does not exist. Logs any failure. */
bool tap_open(struct tap *tap, const struct tap_config *config, struct ethernet_switch *ethernet);

#endif
