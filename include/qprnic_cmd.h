/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The control path: commands to the adapter and events from it. */
#ifndef QPRNIC_CMD_H
#define QPRNIC_CMD_H

#include "qprnic_note.h"

enum {
	QPRNIC_CMD_DEPTH_SHIFT		= 2,
	QPRNIC_CMD_SHIFT		= 9,
	QPRNIC_EVENT_SHIFT		= 9,
};

/* A comment says what @id holds, in that command and in those below it. */
enum qprnic_cmd_opcode {
	QPRNIC_CMD_CREATE_EQ		= 0x01,
	QPRNIC_CMD_CREATE_NQ		= 0x02,	/* NQ number, which is its vector */
	QPRNIC_CMD_START_ETH		= 0x03,
	QPRNIC_CMD_STOP_ETH		= 0x04,
	QPRNIC_CMD_CREATE_PD		= 0x08,	/* PD number */
	QPRNIC_CMD_CREATE_CQ		= 0x10,	/* CQ number */
	QPRNIC_CMD_DESTROY_CQ		= 0x11,
	QPRNIC_CMD_RESIZE_CQ		= 0x12,
	QPRNIC_CMD_MODERATE_CQ		= 0x13,
	QPRNIC_CMD_CREATE_SRQ		= 0x18,	/* SRQ number */
	QPRNIC_CMD_DESTROY_SRQ		= 0x19,
	QPRNIC_CMD_ARM_SRQ		= 0x1a,
	QPRNIC_CMD_QUERY_SRQ		= 0x1b,
	QPRNIC_CMD_RESIZE_SRQ		= 0x1c,
	QPRNIC_CMD_CREATE_QP		= 0x20,	/* QP number */
	QPRNIC_CMD_DESTROY_QP		= 0x21,
	QPRNIC_CMD_MODIFY_QP		= 0x22,
	QPRNIC_CMD_QUERY_QP		= 0x23,
	QPRNIC_CMD_RESUME_QP		= 0x24,
	QPRNIC_CMD_CREATE_MR		= 0x30,	/* key */
	QPRNIC_CMD_DESTROY_MR		= 0x31,
	QPRNIC_CMD_MODIFY_MR		= 0x32,
	QPRNIC_CMD_QUERY_MR		= 0x33,
	QPRNIC_CMD_COPY_DM		= 0x38,	/* offset in the device memory */
	QPRNIC_CMD_CREATE_LISTENER	= 0x40,	/* listener number */
	QPRNIC_CMD_DESTROY_LISTENER	= 0x41,
	QPRNIC_CMD_CONNECT		= 0x42,	/* connection number, chosen by the adapter */
	QPRNIC_CMD_ACCEPT		= 0x43,
	QPRNIC_CMD_REJECT		= 0x44,
	QPRNIC_CMD_RELEASE_CONNECTION	= 0x45,
	QPRNIC_CMD_SET_ADDRESSES	= 0x46,
	QPRNIC_CMD_ADD_GID		= 0x50,	/* GID index */
	QPRNIC_CMD_DELETE_GID		= 0x51,
	QPRNIC_CMD_JOIN_GROUP		= 0x52,	/* QP number */
	QPRNIC_CMD_LEAVE_GROUP		= 0x53,
	QPRNIC_CMD_NOTE			= 0x60,	/* nothing */
};

enum qprnic_cmd_status {
	QPRNIC_CMD_OK			= 0,
	QPRNIC_CMD_UNSUPPORTED		= 1,
	QPRNIC_CMD_BAD_PARAMETER	= 2,
	QPRNIC_CMD_BAD_MEMORY		= 3,
	QPRNIC_CMD_BAD_STATE		= 4,
	QPRNIC_CMD_NOT_FOUND		= 5,
	QPRNIC_CMD_EXISTS		= 6,
	QPRNIC_CMD_IN_USE		= 7,
	QPRNIC_CMD_NO_RESOURCES		= 8,
	QPRNIC_CMD_ADDRESS_IN_USE	= 9,
	QPRNIC_CMD_PEER_GONE		= 10,
};

/* The process or module for which an object is made, so that the journal can name it. */
struct qprnic_owner {
	__le32 pid;		/* zero: the kernel */
	__u8 name[20];		/* of the process or the module, padded with zeros */
};

struct qprnic_cmd_create_eq {
	struct qprnic_ring_desc ring;
};

struct qprnic_cmd_create_nq {
	struct qprnic_ring_desc ring;
	__le64 opcode_block;
};

struct qprnic_cmd_start_eth {
	struct qprnic_ring_desc tx;
	struct qprnic_ring_desc rx;
};

enum {
	QPRNIC_CQ_TIMESTAMPS		= 1 << 0,
	QPRNIC_CQ_OUTLIVES_OVERRUN	= 1 << 1,
};

/* RESIZE_CQ uses only the ring and the entries. */
struct qprnic_cmd_create_cq {
	struct qprnic_ring_desc ring;
	__le32 nq;
	__le32 flags;
	__le32 entries;		/* a strict card's limit; zero: as many as the ring has */
	__le32 reserved;
};

/* A notification is held back for @count completions, but at most @period microseconds. */
struct qprnic_cmd_moderate_cq {
	__le16 count;		/* zero: only @period ends the wait */
	__le16 period;
};

enum {
	QPRNIC_SRQ_XRC			= 1 << 0,	/* needs QPRNIC_FEATURE_XRC */
};

/* RESIZE_SRQ uses only the ring. */
struct qprnic_cmd_create_srq {
	struct qprnic_ring_desc ring;
	__le32 pd;
	__le32 flags;
	/* With QPRNIC_SRQ_XRC. */
	__le32 xrcd;
	__le32 cq;
};

struct qprnic_srq_attr {
	__le32 limit;		/* zero: not armed */
};

enum {
	QPRNIC_QP_PRIVILEGED		= 1 << 0,	/* may post fast registrations */
	QPRNIC_QP_SIGNAL_ALL		= 1 << 1,
	QPRNIC_QP_HAS_SRQ		= 1 << 2,
};

struct qprnic_cmd_create_qp {
	struct qprnic_ring_desc sq;
	struct qprnic_ring_desc rq;
	__le32 pd;
	__le32 send_cq;
	__le32 recv_cq;
	__le32 srq;
	__le16 doorbell_page;
	__u8 type;
	__u8 flags;
	__le32 reserved;
	struct qprnic_owner owner;
	/* QPRNIC_QP_XRC_RECV: its domain, and the NQ whose opcode block counts its packets. */
	__le32 xrcd;
	__le32 nq;
};

static_assert(sizeof(struct qprnic_cmd_create_qp) == 104);

enum qprnic_page_fault_result {
	QPRNIC_PAGE_FAULT_SERVED	= 0,	/* the adapter retries the translation */
	QPRNIC_PAGE_FAULT_UNMAPPED	= 1,	/* no mapping allows the access */
	QPRNIC_PAGE_FAULT_NO_MEMORY	= 2,
	QPRNIC_PAGE_FAULT_NO_PROCESS	= 3,
};

struct qprnic_cmd_resume_qp {
	__le32 token;		/* from the PAGE_FAULT event */
	__le32 result;
};

enum {
	QPRNIC_QP_ATTR_STATE		= 1 << 0,
	QPRNIC_QP_ATTR_ACCESS		= 1 << 1,
	QPRNIC_QP_ATTR_COUNTER_SET	= 1 << 2,
	QPRNIC_QP_ATTR_ORD		= 1 << 3,
	QPRNIC_QP_ATTR_IRD		= 1 << 4,
	/* The rest are for RoCE. */
	QPRNIC_QP_ATTR_ADDRESS		= 1 << 5,
	QPRNIC_QP_ATTR_PEER_QPN		= 1 << 6,
	QPRNIC_QP_ATTR_QKEY		= 1 << 7,
	QPRNIC_QP_ATTR_SEND_PSN		= 1 << 8,
	QPRNIC_QP_ATTR_RECV_PSN		= 1 << 9,
	QPRNIC_QP_ATTR_MTU		= 1 << 10,
	QPRNIC_QP_ATTR_TIMEOUT		= 1 << 11,
	QPRNIC_QP_ATTR_RETRIES		= 1 << 12,
	QPRNIC_QP_ATTR_RNR_RETRIES	= 1 << 13,
	QPRNIC_QP_ATTR_RNR_TIMER	= 1 << 14,
	QPRNIC_QP_ATTR_DRAIN_EVENT	= 1 << 15,	/* with a move to SQD; it has no field */
};

struct qprnic_qp_attr {
	__le32 mask;
	__le32 access;
	__le16 counter_set;
	__u8 state;
	__u8 ord;		/* RDMA reads that this QP may have outstanding */
	__u8 ird;		/* RDMA reads that its peer may have outstanding */
	__u8 reserved[3];

	/* QUERY_QP alone fills these in. */
	__le32 sq_posted;
	__le32 sq_completed;
	__le32 rq_posted;
	__le32 rq_completed;

	struct qprnic_address address;
	__le32 peer_qpn;
	__le32 qkey;
	__le32 send_psn;
	__le32 recv_psn;
	__le16 mtu;		/* bytes */
	/* These four are encoded as in InfiniBand. */
	__u8 timeout;
	__u8 retries;
	__u8 rnr_retries;
	__u8 rnr_timer;
	__u8 draining;		/* QUERY_QP: in SQD, with requests under way */
	__u8 reserved1;
};

static_assert(sizeof(struct qprnic_qp_attr) == 88);

enum qprnic_mr_type {
	QPRNIC_MR_PAGED			= 0,
	QPRNIC_MR_DMA			= 1,	/* all memory, by bus address */
	QPRNIC_MR_FAST_REG		= 2,	/* invalid until a WQE registers it */
	QPRNIC_MR_WINDOW_1		= 3,	/* invalid until a WQE binds it */
	QPRNIC_MR_WINDOW_2		= 4,
	QPRNIC_MR_ON_DEMAND		= 5,	/* needs QPRNIC_FEATURE_ON_DEMAND */
	QPRNIC_MR_DEVICE		= 6,	/* at pages.addr in QPRNIC_BAR_MEMORY */
};

/* These need QPRNIC_FEATURE_STRICT, and an MR of the type PAGED, ON_DEMAND or DEVICE. */
enum {
	QPRNIC_MR_OWN_RKEY		= 1 << 0,
	QPRNIC_MR_RELAXED		= 1 << 1,	/* a write's bytes may land in any order */
};

struct qprnic_cmd_create_mr {
	struct qprnic_page_list pages;
	__le64 iova;
	__le64 length;
	__le32 pd;
	__le32 access;
	__le32 max_pages;	/* QPRNIC_MR_FAST_REG: the room at pages.addr */
	__u8 type;
	__u8 flags;
	__u8 reserved[2];
	struct qprnic_owner owner;
	__le64 unmapped;	/* PAGED: address of a bitmap of 4 KiB pages since unmapped */
};

static_assert(sizeof(struct qprnic_cmd_create_mr) == 80);

struct qprnic_mr_attr {
	__le32 windows;		/* the number of memory windows bound to the MR */
};

#define QPRNIC_NO_VLAN			0xffff

struct qprnic_cmd_copy_dm {
	__le64 addr;		/* of contiguous host memory */
	__le32 length;
	__le32 to_host;
};

/* JOIN_GROUP and LEAVE_GROUP use only the GID. */
struct qprnic_cmd_gid {
	__u8 gid[16];
	__u8 mac[6];
	__le16 vlan;
};

/* An IPv4 address is mapped into IPv6, as ::ffff:a.b.c.d. */
struct qprnic_endpoint {
	__u8 addr[16];
	__be16 port;
	__le16 reserved;
};

enum {
	QPRNIC_LISTENER_V6_ONLY		= 1 << 0,
};

struct qprnic_cmd_create_listener {
	struct qprnic_endpoint local;
	__le32 flags;
	__u8 tos;
	__u8 reserved[3];
};

/* @count addresses of 16 bytes each, as in an endpoint. The adapter copies them. */
struct qprnic_cmd_set_addresses {
	__le64 addr;
	__le32 count;
	__le32 reserved;
};

/* What one end tells the other as they connect. */
struct qprnic_conn_param {
	__u8 ord;
	__u8 ird;
	__le16 length;
	__u8 private_data[QPRNIC_MAX_PRIVATE_DATA + 1];
};

/* ACCEPT uses @qpn and @conn_param, REJECT only the private data. */
struct qprnic_cmd_connect {
	__le32 qpn;
	struct qprnic_endpoint local;
	struct qprnic_endpoint remote;
	__u8 next_hop[6];
	__le16 vlan;		/* zero: untagged */
	struct qprnic_conn_param conn_param;
	__u8 tos;
	__u8 reserved[3];
};

static_assert(sizeof(struct qprnic_cmd_connect) == 316);

struct qprnic_cmd_note {
	struct qprnic_note note;
	struct qprnic_owner owner;
	__le16 doorbell_page;	/* stands for the process's context */
	__u8 reserved[6];
};

/* The adapter writes the status and any results into the same ring entry. */
struct qprnic_cmd {
	__le16 opcode;
	__le16 status;
	__le32 id;
	union {
		struct qprnic_cmd_create_eq create_eq;
		struct qprnic_cmd_create_nq create_nq;
		struct qprnic_cmd_start_eth start_eth;
		struct qprnic_cmd_create_cq create_cq;
		struct qprnic_cmd_moderate_cq moderate_cq;
		struct qprnic_cmd_create_srq create_srq;
		struct qprnic_srq_attr srq_attr;
		struct qprnic_cmd_create_qp create_qp;
		struct qprnic_qp_attr qp_attr;
		struct qprnic_cmd_resume_qp resume_qp;
		struct qprnic_cmd_create_mr create_mr;
		struct qprnic_mr_attr mr_attr;
		struct qprnic_cmd_copy_dm copy_dm;
		struct qprnic_cmd_create_listener create_listener;
		struct qprnic_cmd_set_addresses set_addresses;
		struct qprnic_cmd_connect connect;
		struct qprnic_cmd_gid gid;
		struct qprnic_cmd_note note;
		__u8 operands[496];
	};
	__le32 exiting_pid;	/* not zero: the command cleans up after that process */
	__le32 pid;		/* the process in whose system call it is sent, or zero */
};

static_assert(sizeof(struct qprnic_cmd) == 1 << QPRNIC_CMD_SHIFT);

/*
 * One object's pending events are delivered in this order. A comment says what @id holds, in that
 * event and in those below it.
 */
enum qprnic_event_type {
	QPRNIC_EVENT_LINK		= 0,
	QPRNIC_EVENT_CQ_OVERRUN		= 1,	/* CQ number */
	QPRNIC_EVENT_SRQ_LIMIT		= 2,	/* SRQ number */
	QPRNIC_EVENT_QP_FIRST_PACKET	= 6,	/* QP number */
	QPRNIC_EVENT_QP_DRAINED		= 7,
	QPRNIC_EVENT_QP_FATAL		= 8,
	QPRNIC_EVENT_QP_BAD_REQUEST	= 9,
	QPRNIC_EVENT_QP_ACCESS		= 10,
	QPRNIC_EVENT_QP_LAST_WQE	= 11,
	QPRNIC_EVENT_PAGE_FAULT		= 12,
	QPRNIC_EVENT_CONNECT_REQUEST	= 16,	/* connection number */
	QPRNIC_EVENT_ESTABLISHED	= 17,
	QPRNIC_EVENT_CLOSED		= 18,
};

enum qprnic_close_reason {
	QPRNIC_CLOSE_ORDERLY		= 0,
	QPRNIC_CLOSE_REFUSED		= 1,
	QPRNIC_CLOSE_TIMEOUT		= 2,
	QPRNIC_CLOSE_RESET		= 3,
};

struct qprnic_connection_event {
	__le32 listener;	/* CONNECT_REQUEST */
	__le32 reason;		/* CLOSED */
	struct qprnic_endpoint local;
	struct qprnic_endpoint remote;
	struct qprnic_conn_param conn_param;	/* the peer's */
};

static_assert(sizeof(struct qprnic_connection_event) == 308);

enum {
	QPRNIC_PAGE_FAULT_WRITE		= 1 << 0,
};

/* The QP stalls on the first page of the range. The other pages are a hint for prefetching. */
struct qprnic_page_fault {
	__le64 offset;		/* from the start of the MR's first page */
	__le64 length;
	__le32 key;
	__le32 flags;
	__le32 token;
	__le32 reserved;
};

struct qprnic_event {
	__le16 type;
	__le16 reserved;
	__le32 id;
	union {
		struct qprnic_connection_event connection;
		struct qprnic_page_fault page_fault;
		__u8 operands[504];
	};
};

static_assert(sizeof(struct qprnic_event) == 1 << QPRNIC_EVENT_SHIFT);

#endif
