/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What the provider and the driver pass each other. Structures grow only at their end. */
#ifndef QPRNIC_ABI_H
#define QPRNIC_ABI_H

#include "qprnic_hw.h"

#define QPRNIC_ABI_VERSION	1

/* Where a context's doorbell page is mapped. It is fixed, so that a context can be imported. */
#define QPRNIC_DOORBELL_MMAP_OFFSET	0

/* A ring in the process's memory: page-aligned, and zeroed. */
struct qprnic_user_ring {
	__aligned_u64 addr;
	__u8 depth_shift;
	__u8 stride_shift;
	__u8 reserved[6];
};

/* For resizing too. */
struct qprnic_create_cq_req {
	struct qprnic_user_ring ring;
};

struct qprnic_create_srq_req {
	struct qprnic_user_ring ring;
};

struct qprnic_create_qp_req {
	struct qprnic_user_ring sq;
	struct qprnic_user_ring rq;	/* zero with an SRQ */
};

struct qprnic_create_ah_resp {
	struct qprnic_address address;
};

#endif
