/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * What the provider and the driver pass each other.
 *
 * The provider works only with a driver that has the same QPRNIC_ABI_VERSION. The driver refuses
 * a request whose unknown or reserved bytes are not zero, and fills the unknown end of a response
 * with zeros.
 */
#ifndef QPRNIC_ABI_USER_H
#define QPRNIC_ABI_USER_H

#include <linux/types.h>

#define QPRNIC_ABI_VERSION	2

/* Where a context's doorbell page is mapped. It is fixed, so that a context can be imported. */
#define QPRNIC_DOORBELL_MMAP_OFFSET	0

enum qprnic_context_features {
	QPRNIC_CONTEXT_STRICT		= 1 << 0,	/* the card is a strict one */
	QPRNIC_CONTEXT_XRC		= 1 << 1,
	QPRNIC_CONTEXT_ON_DEMAND	= 1 << 2,
	QPRNIC_CONTEXT_CARD_FAILED	= 1 << 3,	/* as of this response */
	QPRNIC_CONTEXT_SLOT		= 1 << 4,	/* no doorbell page can be mapped */
};

struct qprnic_context_resp {
	__aligned_u64 features;
};

/* Of UVERBS_METHOD_QUERY_CONTEXT, by which a process that imports a context gets the response. */
enum qprnic_query_context_attrs {
	QPRNIC_ATTR_QUERY_CONTEXT_RESP	= 1 << 12,	/* the first id that is a driver's own */
};

/* Of UVERBS_OBJECT_DEVICE. With QPRNIC_CONTEXT_SLOT, they stand for the doorbell page. */
enum qprnic_doorbell_methods {
	QPRNIC_METHOD_RING_DOORBELL	= 1 << 12,
	QPRNIC_METHOD_READ_CLOCK,
};

enum qprnic_ring_doorbell_attrs {
	QPRNIC_ATTR_RING_DOORBELL_VALUE	= 1 << 12,	/* __u32 */
};

enum qprnic_read_clock_attrs {
	QPRNIC_ATTR_READ_CLOCK_VALUE	= 1 << 12,	/* __u64 */
};

/* Of UVERBS_OBJECT_DEVICE. They help the card to find a program's bugs. */
enum qprnic_note_methods {
	QPRNIC_METHOD_NOTE		= QPRNIC_METHOD_READ_CLOCK + 1,
	QPRNIC_METHOD_SYNC_UNMAPS,	/* waits until the card knows of each lost page */
};

/* Like a WQE, a note is in the card's own format. */
enum qprnic_note_attrs {
	QPRNIC_ATTR_NOTE		= 1 << 12,
	QPRNIC_ATTR_NOTE_ANSWER,
};

/* Of UVERBS_OBJECT_DM, for the owner of device memory or for an importer. */
enum qprnic_dm_methods {
	QPRNIC_METHOD_QUERY_DM		= 1 << 12,	/* tells where to map it */
	QPRNIC_METHOD_COPY_DM,				/* has the card copy by DMA */
};

enum qprnic_query_dm_attrs {
	QPRNIC_ATTR_QUERY_DM_HANDLE	= 1 << 12,
	QPRNIC_ATTR_QUERY_DM_RESP,
};

struct qprnic_query_dm_resp {
	__aligned_u64 mmap_offset;
	__aligned_u64 length;
};

enum qprnic_copy_dm_attrs {
	QPRNIC_ATTR_COPY_DM_HANDLE	= 1 << 12,
	QPRNIC_ATTR_COPY_DM_REQ,
};

struct qprnic_copy_dm_req {
	__aligned_u64 addr;	/* in the process */
	__u32 offset;
	__u32 length;
	__u32 to_host;
	__u32 reserved;
};

/* A ring in the process's memory: page-aligned, and zeroed. */
struct qprnic_user_ring {
	__aligned_u64 addr;
	__u8 depth_shift;
	__u8 stride_shift;
	__u8 reserved[6];
};

/* To create a CQ or an SRQ, to resize a CQ, and to resize an SRQ beyond the depth of its ring. */
struct qprnic_ring_req {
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
