/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The ready-to-receive message of peer-to-peer mode (RFC 6581): an empty write, read or send,
 * after which the responder may send. It counts as a packet, but is no program's request.
 */
#ifndef QPRNIC_IWARP_RTR_H
#define QPRNIC_IWARP_RTR_H

#include "iwarp/rdmap.h"

void rtr_send(struct rdmap *rdmap, enum rdmap_opcode opcode);
/* Takes that message, or the answer to ours. Refuses anything but an empty one with @opcode. */
bool rtr_receive(struct rdmap *rdmap, enum rdmap_opcode opcode, const struct segment *segment);

#endif
