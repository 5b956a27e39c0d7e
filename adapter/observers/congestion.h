/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Which queue holds a QP back, and which senders have filled that queue. */
#ifndef QPRNIC_OBSERVERS_CONGESTION_H
#define QPRNIC_OBSERVERS_CONGESTION_H

#include "observers/qps.h"

enum {
	MAX_BUSIEST_QPS = 16
};

/* At most one of a pause and DCQCN is named, and a pause comes first. */
struct hindrance {
	struct switch_port *by; /* NULL if nothing holds the QP back, or if it is not known what */
	bool is_paused;
	uint64_t rate_limit; /* DCQCN's, in bits a second, or zero */
};

struct hindrance qp_hindrance(const struct qp *qp);
/* No reason unless the QP is paused or throttled, or was a moment ago. */
struct reason hindrance_reason(const struct qp *qp);
/* No reason unless the port is paused now. */
struct reason pause_reason(struct switch_port *port);

/* As "guest1 (52%) and guest2 (48%)", of what has lately met congestion at the port's queue. */
struct short_text queue_senders_text(const struct switch_port *port);

/* Those that were lately held back or had to resend, and then the fastest. Returns how many. */
unsigned int busiest_qps(const struct nic *nic, const struct qp *qps[MAX_BUSIEST_QPS]);

#endif
