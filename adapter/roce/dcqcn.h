/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * DCQCN's reaction point: the rate of one QP, which CNPs cut and time restores.
 *
 * A CNP makes the present rate the target, and cuts the rate by up to half, the more so the more
 * CNPs have come lately. Each period without a cut halves the gap to the target. After a few the
 * target rises too, first slowly and then fast, and at the line rate the QP is free again.
 * Periods are reckoned up when the QP next sends, so an idle QP needs no timer.
 */
#ifndef QPRNIC_ROCE_DCQCN_H
#define QPRNIC_ROCE_DCQCN_H

#include "switch/link.h"

struct dcqcn {
	bool limited; /* nothing else counts unless it is */
	double rate;  /* bits a second */
	double target;
	double alpha;
	uint32_t quiet_periods;
	uint64_t period_start;
	uint64_t next_send;

	/* Taken from the path at each CNP. */
	double line_rate;
	double path_rate;
	uint64_t period;
};

void dcqcn_notified(struct dcqcn *dcqcn, struct link_path path, uint32_t mtu, uint64_t now);
/* For how long a limited QP must wait before it sends more. */
uint64_t dcqcn_wait(struct dcqcn *dcqcn, uint64_t now);
/* In bits a second, or zero for a QP that is free. */
uint64_t dcqcn_limit(struct dcqcn dcqcn, uint64_t now);
void dcqcn_sent(struct dcqcn *dcqcn, uint32_t link_bytes, uint64_t now);

#endif
