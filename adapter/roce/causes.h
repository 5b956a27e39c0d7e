/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Why a RoCE packet was not carried out, told where that happens and found by its sender. */
#ifndef QPRNIC_ROCE_CAUSES_H
#define QPRNIC_ROCE_CAUSES_H

#include "roce/transport.h"

/* A receive that is missing for this long is no race, and is reported though nothing has failed. */
#define RECEIVE_OVERDUE (1 * SECONDS)

/* The receiver's side. */

/* No QP can take the packet. @qp is the one with its number, or NULL. */
void roce_report_stray(struct nic *nic, const struct qp *qp, const struct arrival *arrival);
/* The card has no GID for the frame, which goes to its guest. That may yet route it. */
void roce_report_foreign(struct nic *nic, const struct frame *frame, const struct route *route);
/* The QP drops a packet of its peer's, with no answer. */
void roce_report_drop(struct roce_qp *roce, uint32_t psn, struct cause cause);
/* A UD QP drops a datagram, for qp->cause. */
void roce_report_datagram(const struct qp *qp, const struct arrival *arrival);
/* The QP answers the packet with a NAK, for qp->cause. */
void roce_note_refusal(struct roce_qp *roce, uint32_t psn);
/* Why a packet to the QP with a PSN from @first to before @end was lost, if that is on record. */
struct cause roce_inward_loss(const struct roce_qp *roce, uint32_t first, uint32_t end);

/* The requester's side. */

/* For a NAK of the oldest packet that is not acknowledged. */
struct cause roce_nak_cause(const struct roce_qp *roce, uint8_t syndrome);
/* What became of the packets that await an answer, or of their answers. */
struct cause roce_silence_cause(const struct roce_qp *roce);

/* As "guest1 QP 19 (server, pid 7)", or "QP 19 at 10.0.0.1" if it is none of this process's. */
struct phrase phrase_peer(const struct roce_qp *roce);
/* The adapter at that next hop, if the route ends there. The next hop may be only a router. */
const struct nic *roce_nic_at(struct nic *from, const uint8_t *next_hop, const struct route *route);
bool roce_peer_is_outside(const struct roce_qp *roce);
void roce_view_qp(const struct qp *qp, struct qp_view *view);

#endif
