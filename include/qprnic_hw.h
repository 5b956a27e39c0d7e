/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The adapter's registers, rings and fast-path descriptors, as specified in
 * Documentation/hardware.md. Reserved fields are written as zero.
 */
#ifndef QPRNIC_HW_H
#define QPRNIC_HW_H

#include "qprnic_platform.h"

#define QPRNIC_PCI_VENDOR		0x1af4
#define QPRNIC_PCI_DEVICE		0x10f4
#define QPRNIC_MAGIC			0x4e525051	/* "QPRN" */

/*
 * The driver and the adapter work together only if their versions are equal. The provider writes
 * WQEs and reads CQEs too, so QPRNIC_ABI_VERSION must rise whenever this version does.
 */
#define QPRNIC_VERSION_MAJOR		2
#define QPRNIC_VERSION_MINOR		0
#define QPRNIC_INTERFACE_VERSION	(QPRNIC_VERSION_MAJOR << 16 | QPRNIC_VERSION_MINOR)

enum {
	QPRNIC_MAX_NQS			= 64,
	QPRNIC_MAX_QPS			= 1 << 16,
	QPRNIC_MAX_CQS			= 1 << 16,
	QPRNIC_MAX_SRQS			= 1 << 14,
	QPRNIC_MAX_KEYS			= 1 << 18,
	QPRNIC_MAX_PDS			= 1 << 16,
	QPRNIC_MAX_XRCDS		= 1 << 16,
	QPRNIC_MAX_LISTENERS		= 1 << 14,
	QPRNIC_MAX_CONNECTIONS		= 1 << 16,
	QPRNIC_MAX_CQES			= 1 << 20,
	QPRNIC_MAX_WRS			= 1 << 15,
	QPRNIC_MAX_SGES			= 16,
	QPRNIC_MAX_INLINE		= 448,
	QPRNIC_MAX_MESSAGE		= 1 << 30,
	QPRNIC_MAX_READS		= 32,
	QPRNIC_MAX_FAST_REG_PAGES	= 512,
	QPRNIC_MAX_PRIVATE_DATA		= 255,
	QPRNIC_MAX_GIDS			= 128,
	QPRNIC_MAX_ADDRESSES		= 1024,
	QPRNIC_MAX_MEMBERSHIPS		= 1024,
	QPRNIC_MIN_MTU			= 576,
	QPRNIC_MAX_MTU			= 9000,
	/* The Ethernet header and eight VLAN tags, which is more than Linux stacks. */
	QPRNIC_FRAME_OVERHEAD		= 46,
};

#define QPRNIC_MAX_MR_SIZE		0x1000000000ULL	/* 64 GiB */

/* The adapter's clock counts nanoseconds. */
#define QPRNIC_CLOCK_KHZ		1000000

/* QP numbers 0 and 1 have a meaning of their own in InfiniBand. */
#define QPRNIC_GSI_QPN			1
#define QPRNIC_FIRST_QPN		2

enum {
	QPRNIC_BAR_REGISTERS		= 0,
	QPRNIC_BAR_DOORBELLS		= 2,
	QPRNIC_BAR_MEMORY		= 4,
	QPRNIC_REGISTERS_SIZE		= 0x4000,
	QPRNIC_MSIX_TABLE		= 0x1000,
	QPRNIC_MSIX_PBA			= 0x2000,
	QPRNIC_CONTROL_VECTOR		= 0,
	QPRNIC_DOORBELL_PAGE_SIZE	= 0x1000,
	QPRNIC_DOORBELL_PAGES		= 4096,
	QPRNIC_DRIVER_DOORBELL_PAGE	= 0,
	/* The offset, in every doorbell page, at which a 64-bit read returns the clock. */
	QPRNIC_DOORBELL_CLOCK		= 8,
};

enum qprnic_register {
	QPRNIC_REG_MAGIC		= 0x00,
	QPRNIC_REG_VERSION		= 0x04,	/* the adapter's QPRNIC_INTERFACE_VERSION */
	QPRNIC_REG_FEATURES		= 0x08,
	QPRNIC_REG_DRIVER_VERSION	= 0x0c,	/* the driver's, written before ENABLE */
	QPRNIC_REG_CONTROL		= 0x10,
	QPRNIC_REG_STATUS		= 0x14,
	QPRNIC_REG_FAULT		= 0x18,
	QPRNIC_REG_HEARTBEAT		= 0x1c,
	QPRNIC_REG_CMD_RING_LO		= 0x20,
	QPRNIC_REG_CMD_RING_HI		= 0x24,
	QPRNIC_REG_COUNTERS_LO		= 0x28,
	QPRNIC_REG_COUNTERS_HI		= 0x2c,
	QPRNIC_REG_FACTORY_MAC_LO	= 0x30,
	QPRNIC_REG_FACTORY_MAC_HI	= 0x34,
	QPRNIC_REG_PORT_MAC_LO		= 0x38,
	QPRNIC_REG_PORT_MAC_HI		= 0x3c,
	QPRNIC_REG_PORT_MTU		= 0x40,
	QPRNIC_REG_PORT_CONTROL		= 0x44,
	QPRNIC_REG_OPTIONAL_COUNTERS	= 0x48,
	QPRNIC_REG_LINK_SPEED		= 0x4c,	/* Mbit/s; zero if the link has no rate */
	QPRNIC_REG_LINK_PAUSE		= 0x50,
	/* A read returns zero once the adapter has stopped using every page it has looked up. */
	QPRNIC_REG_INVALIDATE		= 0x54,
};

/* QPRNIC_REG_FEATURES is read-only, and names exactly one of the two protocols. */
enum {
	QPRNIC_FEATURE_IWARP		= 1 << 0,
	QPRNIC_FEATURE_ROCE		= 1 << 1,
	QPRNIC_FEATURE_STRICT		= 1 << 2,
	QPRNIC_FEATURE_XRC		= 1 << 3,
	QPRNIC_FEATURE_ON_DEMAND	= 1 << 4,
};

enum {
	QPRNIC_CONTROL_ENABLE		= 1 << 0,
	/* With ENABLE: this driver has run the adapter before, so count one in card_resets. */
	QPRNIC_CONTROL_RESTART		= 1 << 1,
};

enum {
	QPRNIC_STATUS_RUNNING		= 1 << 0,
	QPRNIC_STATUS_LINK_UP		= 1 << 1,
};

enum {
	QPRNIC_PORT_UP			= 1 << 0,
	QPRNIC_PORT_PROMISCUOUS		= 1 << 1,
	QPRNIC_PORT_RX_OFFLOAD		= 1 << 2,
};

enum {
	QPRNIC_PAUSE_RX			= 1 << 0,
	QPRNIC_PAUSE_TX			= 1 << 1,
};

/* Why the adapter refused to start, or stopped. */
enum qprnic_fault {
	QPRNIC_FAULT_NONE		= 0,
	QPRNIC_FAULT_VERSION		= 1,
	QPRNIC_FAULT_BUS_MASTER		= 2,
	QPRNIC_FAULT_MEMORY		= 3,
	QPRNIC_FAULT_RING		= 4,
	QPRNIC_FAULT_INTERNAL		= 5,
};

/* A doorbell is a 32-bit write of kind << 24 | number. */
enum qprnic_doorbell_kind {
	QPRNIC_DOORBELL_QP		= 0,
	QPRNIC_DOORBELL_CMD		= 1,
	QPRNIC_DOORBELL_EQ		= 2,
	QPRNIC_DOORBELL_NQ		= 3,
	QPRNIC_DOORBELL_ETH_TX		= 4,
	QPRNIC_DOORBELL_POLL		= 5,	/* needs QPRNIC_FEATURE_STRICT */
};

#define QPRNIC_DOORBELL_KIND_SHIFT	24

static inline __u32 qprnic_doorbell(enum qprnic_doorbell_kind kind, __u32 number)
{
	return (__u32)kind << QPRNIC_DOORBELL_KIND_SHIFT | number;
}

enum {
	QPRNIC_MIN_PAGE_SHIFT		= 12,
	QPRNIC_MAX_PAGE_SHIFT		= 30,
	/* A leaf of a two-level page list holds 512 addresses. */
	QPRNIC_LEAF_SHIFT		= 9,
};

/* Memory that need not be contiguous. @levels counts the tables between @addr and the data. */
struct qprnic_page_list {
	__le64 addr;
	__u8 levels;
	__u8 page_shift;
	__u8 reserved[6];
};

static_assert(sizeof(struct qprnic_page_list) == 16);

/*
 * An on-demand MR has a page table of up to QPRNIC_MAX_TABLE_LEVELS levels. Each table has as many
 * entries as a leaf, and each entry has the QPRNIC_PAGE_ flags in the low bits of its address.
 */
enum {
	QPRNIC_MAX_TABLE_LEVELS		= 5,
	QPRNIC_PAGE_PRESENT		= 1 << 0,
	QPRNIC_PAGE_WRITABLE		= 1 << 1,	/* only in a leaf */
};

struct qprnic_ring_desc {
	struct qprnic_page_list pages;
	__u8 depth_shift;
	__u8 stride_shift;
	__u8 reserved[6];
};

static_assert(sizeof(struct qprnic_ring_desc) == 24);

/*
 * The driver puts a lease, which is any number but zero, into the command ring before ENABLE.
 * If it cannot reach the adapter to reset it, it changes that number. The adapter stops touching
 * memory at most this long after the change.
 */
#define QPRNIC_LEASE_MS			100

/*
 * Follows a ring's entries. Each side writes its own cache line only, so no
 * word needs an atomic read-modify-write. Indices run freely and wrap at 2^32.
 */
struct qprnic_ring_control {
	__le32 host_index;
	__le32 arm;		/* the host changes it to ask for one notification */
	__le32 arm_solicited;	/* CQ: like @arm, but for a solicited or failed completion */
	__le32 lease;		/* command ring: see QPRNIC_LEASE_MS */
	__le32 host_reserved[12];

	__le32 adapter_index;
	__le32 watching;	/* zero: ring the doorbell after moving host_index */
	__le32 qp_state;	/* SQ and RQ: enum qprnic_qp_state */
	__le32 closed;		/* SQ, RQ or a process's CQ: no more completions will come */
	__le32 adapter_reserved[12];
};

static_assert(sizeof(struct qprnic_ring_control) == 128);

enum qprnic_qp_type {
	QPRNIC_QP_RC			= 0,
	QPRNIC_QP_UC			= 1,
	QPRNIC_QP_UD			= 2,	/* the one numbered QPRNIC_GSI_QPN is the GSI QP */
	/* These two need QPRNIC_FEATURE_XRC. */
	QPRNIC_QP_XRC_SEND		= 3,	/* has no RQ */
	QPRNIC_QP_XRC_RECV		= 4,	/* has no ring, no CQ and no PD */
};

enum qprnic_qp_state {
	QPRNIC_QP_RESET			= 0,
	QPRNIC_QP_INIT			= 1,
	QPRNIC_QP_RTR			= 2,
	QPRNIC_QP_RTS			= 3,
	QPRNIC_QP_SQD			= 4,
	QPRNIC_QP_SQE			= 5,
	QPRNIC_QP_ERROR			= 6,
};

enum {
	QPRNIC_ACCESS_LOCAL_WRITE	= 1 << 0,
	QPRNIC_ACCESS_REMOTE_WRITE	= 1 << 1,
	QPRNIC_ACCESS_REMOTE_READ	= 1 << 2,
	QPRNIC_ACCESS_REMOTE_ATOMIC	= 1 << 3,
	QPRNIC_ACCESS_BIND		= 1 << 4,
	QPRNIC_ACCESS_ZERO_BASED	= 1 << 5,
	QPRNIC_ACCESS_FLUSH		= 1 << 8,

	QPRNIC_ACCESS_REMOTE		= QPRNIC_ACCESS_REMOTE_WRITE | QPRNIC_ACCESS_REMOTE_READ |
					  QPRNIC_ACCESS_REMOTE_ATOMIC | QPRNIC_ACCESS_FLUSH,
	QPRNIC_MR_ACCESS		= QPRNIC_ACCESS_REMOTE | QPRNIC_ACCESS_LOCAL_WRITE |
					  QPRNIC_ACCESS_BIND,
	QPRNIC_WINDOW_ACCESS		= QPRNIC_ACCESS_REMOTE | QPRNIC_ACCESS_ZERO_BASED,
};

/* A key is an index in its upper 24 bits and a variant, of the owner's choice, in the rest. */
#define QPRNIC_KEY_INDEX_SHIFT		8
/* No index reaches this bit. It is set in the rkey of an MR that has QPRNIC_MR_OWN_RKEY. */
#define QPRNIC_RKEY_BIT			0x80000000

struct qprnic_sge {
	__le64 addr;
	__le32 length;
	__le32 key;
};

static_assert(sizeof(struct qprnic_sge) == 16);

enum qprnic_wqe_opcode {
	QPRNIC_WQE_SEND			= 0,
	QPRNIC_WQE_SEND_INV		= 1,
	QPRNIC_WQE_WRITE		= 2,
	QPRNIC_WQE_READ			= 3,
	QPRNIC_WQE_READ_INV		= 4,
	QPRNIC_WQE_LOCAL_INV		= 5,
	QPRNIC_WQE_FAST_REG		= 6,
	QPRNIC_WQE_BIND			= 7,
	QPRNIC_WQE_SEND_IMM		= 8,
	QPRNIC_WQE_WRITE_IMM		= 9,
	QPRNIC_WQE_COMPARE_SWAP		= 10,
	QPRNIC_WQE_FETCH_ADD		= 11,
	QPRNIC_WQE_ATOMIC_WRITE		= 12,
	QPRNIC_WQE_FLUSH		= 13,
	QPRNIC_WQE_OPCODES
};

/* Sets of opcodes. */
enum {
	QPRNIC_WQES_LOCAL	= 1 << QPRNIC_WQE_LOCAL_INV | 1 << QPRNIC_WQE_FAST_REG |
				  1 << QPRNIC_WQE_BIND,
	QPRNIC_WQES_READ	= 1 << QPRNIC_WQE_READ | 1 << QPRNIC_WQE_READ_INV,
	QPRNIC_WQES_ATOMIC	= 1 << QPRNIC_WQE_COMPARE_SWAP | 1 << QPRNIC_WQE_FETCH_ADD,
	/* These write to their local buffers, so they cannot be inline. */
	QPRNIC_WQES_FETCHING	= QPRNIC_WQES_READ | QPRNIC_WQES_ATOMIC,
	QPRNIC_WQES_NO_PAYLOAD	= QPRNIC_WQES_LOCAL | 1 << QPRNIC_WQE_ATOMIC_WRITE |
				  1 << QPRNIC_WQE_FLUSH,

	QPRNIC_WQES_UD		= 1 << QPRNIC_WQE_SEND | 1 << QPRNIC_WQE_SEND_IMM,
	QPRNIC_WQES_UC		= QPRNIC_WQES_UD | QPRNIC_WQES_LOCAL | 1 << QPRNIC_WQE_WRITE |
				  1 << QPRNIC_WQE_WRITE_IMM,
	QPRNIC_WQES_RC		= ((1 << QPRNIC_WQE_OPCODES) - 1) & ~(1 << QPRNIC_WQE_READ_INV),
	QPRNIC_WQES_XRC		= QPRNIC_WQES_RC & ~(1 << QPRNIC_WQE_ATOMIC_WRITE) &
				  ~(1 << QPRNIC_WQE_FLUSH),
	QPRNIC_WQES_IWARP	= QPRNIC_WQES_LOCAL | QPRNIC_WQES_READ | 1 << QPRNIC_WQE_SEND |
				  1 << QPRNIC_WQE_SEND_INV | 1 << QPRNIC_WQE_WRITE,
};

static inline bool qprnic_opcode_in(__u32 opcode, __u32 set)
{
	return opcode < QPRNIC_WQE_OPCODES && (set >> opcode & 1);
}

/* The set of opcodes that a QP of this type can post. Empty if the protocol lacks the type. */
static inline __u32 qprnic_qp_opcodes(bool roce, __u32 type)
{
	if (type == QPRNIC_QP_RC)
		return roce ? QPRNIC_WQES_RC : QPRNIC_WQES_IWARP;
	if (roce && type == QPRNIC_QP_UC)
		return QPRNIC_WQES_UC;
	if (roce && type == QPRNIC_QP_XRC_SEND)
		return QPRNIC_WQES_XRC;
	return roce && type == QPRNIC_QP_UD ? QPRNIC_WQES_UD : 0;
}

enum {
	QPRNIC_WQE_SIGNALED		= 1 << 0,
	QPRNIC_WQE_FENCE		= 1 << 1,
	QPRNIC_WQE_SOLICITED		= 1 << 2,
	QPRNIC_WQE_INLINE		= 1 << 3,
};

struct qprnic_wqe_rdma {
	__le64 addr;
	__le32 key;
	__le32 flush_length;
	__le64 operand;		/* to add, to swap in, or to write atomically */
	__le64 compare;
	__u8 flush_type;	/* as the FLUSH extended transport header has them */
	__u8 flush_level;
	__u8 reserved[6];
};

/* RoCE: where packets go. An IPv4 address is mapped into IPv6, as ::ffff:a.b.c.d. */
struct qprnic_address {
	__u8 gid[16];
	__u8 mac[6];
	__u8 source_gid_index;
	__u8 hop_limit;
	__le32 flow_label;
	__u8 traffic_class;
	__u8 priority;		/* in the VLAN tag */
	__le16 reserved;
};

static_assert(sizeof(struct qprnic_address) == 32);

struct qprnic_wqe_datagram {
	struct qprnic_address address;
	__le32 qpn;
	__le32 qkey;
};

struct qprnic_wqe_bind {
	__le64 addr;
	__le64 length;
	__le32 mr_key;
	__le32 access;
};

struct qprnic_wqe_fast_reg {
	__le64 iova;
	__le64 length;
	__le64 pages;
	__le32 page_count;
	__le32 access;
	__u8 page_shift;
	__u8 reserved[7];
};

/* Followed by @sge_count SGEs, or by @inline_length bytes. */
struct qprnic_send_wqe {
	__u8 opcode;
	__u8 flags;
	__u8 sge_count;
	__u8 reserved0;
	__le16 inline_length;
	__le16 site;		/* of the post, for the journal; see qprnic_note.h */
	union {
		__le32 key;	/* to invalidate, to register or to bind */
		__be32 immediate;
	};
	__le32 srq;		/* XRC: the number of the SRQ at the peer */
	union {
		struct qprnic_wqe_rdma rdma;
		struct qprnic_wqe_fast_reg fast_reg;
		struct qprnic_wqe_datagram datagram;
		struct qprnic_wqe_bind bind;
		__u8 operands[40];
	};
	__le64 wr_id;		/* for the journal; ignored on a privileged QP */
};

static_assert(sizeof(struct qprnic_send_wqe) == 64);

/* Followed by @sge_count SGEs. */
struct qprnic_recv_wqe {
	__le16 tag;		/* returned in the completion */
	__u8 sge_count;
	__u8 reserved[5];
	__le64 wr_id;		/* as in a send WQE */
};

static_assert(sizeof(struct qprnic_recv_wqe) == 16);

enum {
	QPRNIC_MIN_SQ_STRIDE_SHIFT	= 7,
	QPRNIC_MIN_RQ_STRIDE_SHIFT	= 5,
	QPRNIC_MAX_WQE_STRIDE_SHIFT	= 9,
	QPRNIC_CQE_SHIFT		= 5,
	QPRNIC_NQE_SHIFT		= 2,
	QPRNIC_ETH_DESC_SHIFT		= 4,
};

/* The numbers are those of the verbs API, so that no table translates them. */
enum qprnic_wc_status {
	QPRNIC_WC_SUCCESS		= 0,
	QPRNIC_WC_LOCAL_LENGTH		= 1,
	QPRNIC_WC_LOCAL_OPERATION	= 2,
	QPRNIC_WC_LOCAL_PROTECTION	= 4,
	QPRNIC_WC_FLUSHED		= 5,
	QPRNIC_WC_MEMORY_MANAGEMENT	= 6,
	QPRNIC_WC_BAD_RESPONSE		= 7,
	QPRNIC_WC_LOCAL_ACCESS		= 8,
	QPRNIC_WC_REMOTE_INVALID	= 9,
	QPRNIC_WC_REMOTE_ACCESS		= 10,
	QPRNIC_WC_REMOTE_OPERATION	= 11,
	QPRNIC_WC_RETRY_EXCEEDED	= 12,
	QPRNIC_WC_RNR_EXCEEDED		= 13,
	QPRNIC_WC_FATAL			= 19,	/* from here on: only from an injected fault */
	QPRNIC_WC_RESPONSE_TIMEOUT	= 20,
	QPRNIC_WC_GENERAL		= 21,
};

enum qprnic_cqe_kind {
	QPRNIC_CQE_SEND			= 0,
	QPRNIC_CQE_RECV			= 1,
};

enum {
	QPRNIC_CQE_INVALIDATED		= 1 << 0,
	QPRNIC_CQE_SOLICITED		= 1 << 1,
	QPRNIC_CQE_IMMEDIATE		= 1 << 2,
	QPRNIC_CQE_WRITTEN		= 1 << 3,	/* by an RDMA write, not into the receive */
	QPRNIC_CQE_DATAGRAM		= 1 << 4,	/* the data starts with the 40-byte GRH */
	QPRNIC_CQE_IPV4			= 1 << 5,
	QPRNIC_CQE_VLAN			= 1 << 6,
	QPRNIC_CQE_XRC			= 1 << 7,	/* an XRC receive: use @srq, not @qpn */
};

struct qprnic_cqe {
	__le32 qpn;
	__le16 tag;		/* SQ: the low bits of the WQE's index */
	__le16 vlan_tag;
	__le32 length;		/* bytes received */
	union {
		__le32 key;	/* with QPRNIC_CQE_INVALIDATED */
		__be32 immediate;
	};
	__u8 kind;
	__u8 status;
	__u8 flags;
	__u8 reason;		/* of an error: enum qprnic_reason */
	union {
		__le32 source_qpn;
		__le32 srq;	/* with QPRNIC_CQE_XRC */
	};
	__le64 timestamp;	/* only in a CQ with QPRNIC_CQ_TIMESTAMPS */
};

static_assert(sizeof(struct qprnic_cqe) == 1 << QPRNIC_CQE_SHIFT);

struct qprnic_nqe {
	__le32 cqn;
};

static_assert(sizeof(struct qprnic_nqe) == 1 << QPRNIC_NQE_SHIFT);

/* The limits of Ethernet offloads. */
enum {
	QPRNIC_MAX_ETH_DESCS		= 48,		/* of one frame */
	QPRNIC_MAX_OFFLOAD_FRAME	= 65600,
	QPRNIC_MAX_OFFLOAD_HEADERS	= 256,		/* up to the end of TCP's or UDP's */
	QPRNIC_MAX_SEGMENTS		= 2048,
};

enum {
	QPRNIC_ETH_MORE			= 1 << 0,	/* more of the frame follows */
	/* The checksum is not computed yet. Its field holds the sum of the pseudo-header. */
	QPRNIC_ETH_TCP_CHECKSUM		= 1 << 1,
	QPRNIC_ETH_UDP_CHECKSUM		= 1 << 2,
};

struct qprnic_eth_desc {
	__le64 addr;
	__le16 length;
	__le16 segment_size;	/* the payload of each segment; zero: do not segment */
	__le16 received;	/* RX: the bytes in this buffer, written by the adapter */
	__u8 transport;		/* where TCP's or UDP's header starts */
	__u8 flags;
};

static_assert(sizeof(struct qprnic_eth_desc) == 1 << QPRNIC_ETH_DESC_SHIFT);

#endif
