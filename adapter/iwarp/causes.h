/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Why an iWARP connection did not come about or has ended, and what its QP waits for. */
#ifndef QPRNIC_IWARP_CAUSES_H
#define QPRNIC_IWARP_CAUSES_H

#include "iwarp/connection.h"

/* As "10.0.0.1 port 7471". */
struct phrase phrase_endpoint(const struct qprnic_endpoint *endpoint);

/* For a connection that closes before it is established. */
void connection_report(const struct connection *connection, struct cause cause,
		       const char *outcome);

/* Why nothing comes from the peer. */
struct cause connection_silence_cause(struct connection *connection);
struct cause connection_no_listener_cause(const struct nic *nic,
					  const struct qprnic_endpoint *endpoint);
/* Why no card took a request, if its next hop listens on that port; or else @otherwise. */
struct cause connection_refusal_cause(const struct connection *connection, struct cause otherwise);

void iwarp_view_qp(const struct qp *qp, struct qp_view *view);

#endif
