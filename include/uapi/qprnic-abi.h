/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * What the provider and the driver pass each other.
 *
 * A structure grows only at its end, and zero in a new field means what was done before it
 * existed. The driver refuses a request whose unknown or reserved bytes are not zero, and fills
 * the unknown end of a response with zeros. So the version stays, and a provider learns what it
 * may use from struct qprnic_context_resp.
 */
#ifndef QPRNIC_ABI_USER_H
#define QPRNIC_ABI_USER_H

#include <linux/types.h>

#define QPRNIC_ABI_VERSION	1

/* Where a context's doorbell page is mapped. It is fixed, so that a context can be imported. */
#define QPRNIC_DOORBELL_MMAP_OFFSET	0

enum qprnic_context_features {
	QPRNIC_CONTEXT_ZERO_BASED_MR	= 1 << 0,
	QPRNIC_CONTEXT_WR_IDS		= 1 << 1,	/* WQEs may carry them */
	QPRNIC_CONTEXT_STRICT		= 1 << 2,	/* the card is a strict one */
	QPRNIC_CONTEXT_XRC		= 1 << 3,
	QPRNIC_CONTEXT_DEVICE_MEMORY	= 1 << 4,
	QPRNIC_CONTEXT_RESIZE_SRQ	= 1 << 5,
	QPRNIC_CONTEXT_ON_DEMAND	= 1 << 6,
	QPRNIC_CONTEXT_CARD_FAILED	= 1 << 15,	/* as of this response */
};

/* The first release's driver writes none of this, and does not check requests for unknown bytes. */
struct qprnic_context_resp {
	__aligned_u64 features;
	__u32 max_qps;		/* every QP number is less */
	__u32 max_cqes;
	__u32 max_wrs;
	__u32 max_sges;
	__u32 max_inline;
	__u32 reserved;
};

/* Of UVERBS_METHOD_QUERY_CONTEXT, by which a process that imports a context gets the response. */
enum qprnic_query_context_attrs {
	QPRNIC_ATTR_QUERY_CONTEXT_RESP	= 1 << 12,	/* the first id that is a driver's own */
};

/* Of UVERBS_OBJECT_DM. It tells where to map device memory, to its owner or to an importer. */
enum qprnic_dm_methods {
	QPRNIC_METHOD_QUERY_DM		= 1 << 12,
};

enum qprnic_query_dm_attrs {
	QPRNIC_ATTR_QUERY_DM_HANDLE	= 1 << 12,
	QPRNIC_ATTR_QUERY_DM_RESP,
};

struct qprnic_query_dm_resp {
	__aligned_u64 mmap_offset;
	__aligned_u64 length;
};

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

/* Also for a change of max_wr that needs a deeper ring. */
struct qprnic_create_srq_req {
	struct qprnic_user_ring ring;
};

/* An XRC QP that receives has no request. */
struct qprnic_create_qp_req {
	struct qprnic_user_ring sq;
	struct qprnic_user_ring rq;	/* zero with an SRQ, and in XRC */
};

struct qprnic_create_ah_resp {
	__u32 address[8];	/* for the provider to copy into a datagram's WQE */
};

#endif
