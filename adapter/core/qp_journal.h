/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A QP's entries in its port's journal, and the words for QPs and their requests. */
#ifndef QPRNIC_CORE_QP_JOURNAL_H
#define QPRNIC_CORE_QP_JOURNAL_H

#include "core/qp.h"

/* As "guest2 QP 18 (server, pid 412)". */
struct phrase phrase_qp(const struct qp *qp);
/* As "write, wr_id 42", for the WQE at that index of the SQ. */
struct phrase phrase_request(const struct qp *qp, uint32_t index);

/* Its peer has asked for more reads at once than it allows. */
struct cause qp_read_depth_cause(const struct qp *qp, uint32_t outstanding);
struct cause qp_disconnected_cause(const struct qp *qp);
/* For its peer, whose connection ends because the QP has failed. */
struct cause qp_failed_cause(const struct qp *qp, struct cause failure);

/* Repeats fold into one entry until the QP changes its state. */
struct journal_entry *qp_report(const struct qp *qp, struct cause cause, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));
/* On a strict card, for a reason that is not a finding wherever it comes up. */
void qp_mark_finding(const struct qp *qp, struct journal_entry *entry);

/* The oldest WQE, or the receive that is held, ends with this error. Returns its vendor_err. */
uint8_t qp_report_completion(const struct qp *qp, enum qprnic_cqe_kind kind,
			     enum qprnic_wc_status status);

#endif
