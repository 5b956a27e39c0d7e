/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a fault needs to know of a frame: whose it is, and what it carries. */
#ifndef QPRNIC_FAULTS_DISSECTOR_H
#define QPRNIC_FAULTS_DISSECTOR_H

#include "observers/cm_watch.h"
#include "roce/wire.h"

/* It is parsed only once a question needs that. */
struct dissector {
	const struct nic *nic;
	const struct frame *frame;
	bool parsed;
	const struct frame *roce; /* NULL unless it is a sound RoCE frame */
	struct arrival arrival;
	struct checked_frame checked;
};

void dissector_init(struct dissector *dissector, const struct nic *nic, const struct frame *frame);

/* Where a QP's frames go. NULL unless it is connected. */
const uint8_t *qp_peer_mac(const struct qp *qp);

bool dissector_has_opcode(struct dissector *dissector, uint32_t opcode_or_class);
bool dissector_is_of_qp(struct dissector *dissector, uint32_t qpn, enum qprnic_direction direction);
/* Whether it is the RoCE CM's request for a connection. If so, copies its MAD. */
bool dissector_is_connect_request(struct dissector *dissector, uint8_t mad[MAD_LENGTH]);

#endif
