/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a fault needs to know of a frame: whose it is, and what it carries. */
#ifndef QPRNIC_FAULTS_SIGHTING_H
#define QPRNIC_FAULTS_SIGHTING_H

#include "roce/network.h"
#include "roce/wire.h"

enum {
	CM_MAD_LENGTH = 256
};

/* It is parsed only once a question needs that. */
struct sighting {
	const struct nic *nic;
	const struct frame *frame;
	bool parsed;
	const struct frame *roce; /* NULL unless it is a sound RoCE frame */
	struct arrival arrival;
	struct checked_frame checked;
};

void sighting_init(struct sighting *sighting, const struct nic *nic, const struct frame *frame);

bool sighting_has_opcode(struct sighting *sighting, uint32_t opcode_or_class);
bool sighting_is_of_qp(struct sighting *sighting, uint32_t qpn, enum qprnic_direction direction);
/* Whether it is the RoCE CM's request for a connection. If so, copies its MAD. */
bool sighting_asks_connection(struct sighting *sighting, uint8_t mad[CM_MAD_LENGTH]);

#endif
