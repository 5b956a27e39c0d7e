/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What protocol code tells the observers, and what it gets back.
 *
 * Protocol code holds no sentences. It names a kind of fact, and gives the numbers and objects
 * that belong to it. The table of wordings in observers/ shows what each kind needs.
 */
#ifndef QPRNIC_BASE_FACTS_H
#define QPRNIC_BASE_FACTS_H

#include <stdint.h>

/*
 * The explanation of a failure, or all zeros for none. A failure often shows long after it was
 * found, and on another adapter, so this is a small value that anyone may copy and nobody frees.
 * Protocol code keeps it and passes it on, but never decides anything by it.
 */
struct reason {
	uint32_t serial;     /* finds its sentence */
	uint32_t topic;	     /* keeps the journal from taking it for a repeat of an unrelated one */
	uint16_t number;     /* an enum qprnic_reason */
	uint16_t vendor_err; /* the number, unless that would give a secret away to a program */
};

/* A WHY_ asks for a reason. A NOTE_ says that something has happened. */
enum fact {
	NO_FACT,

	/* Work requests and QPs. */
	WHY_SQ_OUTSIDE_MEMORY,
	WHY_WQE_OPCODE,
	WHY_WQE_FLAGS,
	WHY_WQE_INLINE_LENGTH,
	WHY_WQE_SGE_COUNT,
	WHY_WQE_CHANGED,
	WHY_SGES_SHRUNK,
	WHY_PAYLOAD_LOST,
	WHY_KERNEL_ONLY,
	WHY_ATOMIC_LENGTH,
	WHY_MESSAGE_TOO_LONG,
	WHY_NO_READS_ALLOWED,
	WHY_TOO_MANY_READS,
	WHY_NO_RECEIVE,
	WHY_RECEIVE_TOO_SHORT,
	WHY_RECEIVE_UNUSABLE,
	WHY_BAD_RING,
	WHY_SRQ_DESTROYED,
	WHY_QP_RESET,
	WHY_QP_DESTROYED,
	WHY_QP_MOVED_TO_ERROR,
	WHY_FLUSHED,
	NOTE_SEND_FAILED,
	NOTE_RECEIVE_FAILED,
	NOTE_COMPLETION_LOST,
	NOTE_QP_BROKEN,
	NOTE_FOREIGN_DOORBELL,

	/* Keys and pages. */
	WHY_KEY_REFUSED,
	WHY_QP_ACCESS,
	WHY_INVALIDATION_REFUSED,
	WHY_NO_FAST_REG_MR,
	WHY_STILL_REGISTERED,
	WHY_UNKNOWN_ACCESS,
	WHY_PAGES_DO_NOT_FIT,
	WHY_PAGE_LIST_OUTSIDE_MEMORY,
	WHY_NO_WINDOW,
	WHY_WINDOW_BOUND,
	WHY_WINDOW_ZERO_BASED,
	WHY_WINDOW_EMPTY,
	WHY_WINDOW_ACCESS,
	WHY_PAGE_FAULT,
	WHY_PAGE_UNAVAILABLE,
	WHY_NO_MEMORY_FOR_FAULT,
	NOTE_PEER_WRITES,

	/* Commands, and the card as a whole. */
	WHY_CQ_TOO_SMALL,
	WHY_SRQ_LIMIT,
	WHY_STATE_CHANGE,
	WHY_READ_DEPTHS,
	WHY_ATTRIBUTE_RANGE,
	WHY_QP_NOT_IDLE,
	WHY_CARD_STOPPING,
	NOTE_COMMAND_STARTING,
	NOTE_COMMAND_ENDED,
	NOTE_FROM_PROCESS,
	NOTE_QP_FREED,
	NOTE_KEY_FREED,
	NOTE_COUNTER_SET_CHANGING,
	NOTE_OPCODE_BLOCK_ADDED,
	NOTE_CARD_STARTED,
	NOTE_CARD_STOPPED,
	NOTE_CARD_FAILED,
	NOTE_UNKNOWN_DOORBELL,

	/* Frames and links. */
	WHY_BUFFER_FULL,
	WHY_LINK_MEMORY,
	NOTE_PAUSED,
	NOTE_THROTTLED,
	NOTE_FRAME_DROPPED,
	NOTE_FRAME_CUT_OFF,
	NOTE_FRAME_WITHOUT_PORT,
	NOTE_LINK_UP,
	NOTE_ETHERNET_NOT_SENT,
	NOTE_ETHERNET_DROPPED,
	NOTE_TCP_NO_ROOM,
	NOTE_TCP_OVER_MTU,
	NOTE_TCP_DAMAGED,
	NOTE_BAD_IP_PACKET,
	NOTE_BAD_ICRC,

	/* RoCE. */
	WHY_BAD_SOURCE_GID,
	WHY_DATAGRAM_TOO_LONG,
	WHY_PACKET_OUT_OF_PLACE,
	WHY_WRITE_LENGTH,
	WHY_READ_TOO_LONG,
	WHY_REQUEST_WITHIN_MESSAGE,
	WHY_FLUSH_LEVEL,
	WHY_FLUSH_TYPE,
	WHY_ATOMIC_ADDRESS,
	WHY_ATOMIC_TARGET,
	WHY_ATOMIC_PAYLOAD,
	WHY_NO_MEMORY_FOR_REPLY,
	WHY_BAD_XRC_SRQ,
	WHY_XRC_SRQ_CHANGED,
	WHY_RESPONSE_OPCODE,
	WHY_RESPONSE_LENGTH,
	WHY_PSN_NEVER_SENT,
	WHY_NAK,
	WHY_NO_ACK,
	NOTE_RNR_NAK,
	NOTE_REQUEST_REFUSED,
	NOTE_REQUEST_DEFERRED,
	NOTE_REPLY_DEFERRED,
	NOTE_FALSE_DUPLICATE,
	NOTE_PACKETS_MISSED,
	NOTE_PACKET_DROPPED,
	NOTE_DATAGRAM_DROPPED,
	NOTE_STRAY_PACKET,
	NOTE_FOREIGN_PACKET,
	NOTE_PACKET_MAYBE_ROUTED,
	NOTE_PACKET_OVER_MTU,
	NOTE_ILL_FORMED_PACKET,
	NOTE_MAD_SENT,
	NOTE_MAD_RECEIVED,

	/* iWARP. */
	WHY_NO_LISTENER,
	WHY_NO_REMOTE_LISTENER,
	WHY_NO_ROOM_FOR_CONNECTION,
	WHY_NOT_ANSWERED,
	WHY_REJECTED,
	WHY_REQUEST_RELEASED,
	WHY_CONNECTION_RELEASED,
	WHY_ABANDONED,
	WHY_DISCONNECTED,
	WHY_PEER_SILENT,
	WHY_NO_TCP_FLOW,
	WHY_TCP_REFUSED,
	WHY_TCP_BROKEN,
	WHY_TCP_CLOSED_EARLY,
	WHY_TCP_CLOSED,
	WHY_FRAME_CUT_SHORT,
	WHY_NOT_MPA,
	WHY_DATA_BEFORE_REPLY,
	WHY_MPA_REFUSED,
	WHY_MPA_REJECTED,
	WHY_FPDU_CRC,
	WHY_FPDU_TOO_SHORT,
	WHY_WRONG_RTR,
	WHY_SEGMENT_FIELD,
	WHY_SEGMENT_OPCODE,
	WHY_BAD_READ_REQUEST,
	WHY_UNASKED_RESPONSE,
	WHY_RESPONSE_MISPLACED,
	WHY_NO_MEMORY_FOR_RESPONSE,
	WHY_TERMINATED,
	NOTE_SEGMENT_REFUSED,
	NOTE_TERMINATING,
	NOTE_CLOSING,
	NOTE_PEER_CLOSING,
	NOTE_CONNECTION_LOST,

	FACT_KINDS
};

struct facts {
	struct switch_port *port;
	const struct qp *qp; /* optional */
	enum fact kind;
	uint64_t values[6];
	struct reason reason; /* one that was given earlier */
	const struct frame *frame;
	union {
		const struct qprnic_address *address;
		const struct arrival *arrival;
		const struct qprnic_cmd *cmd;
		struct connection *connection;
		const struct cq *cq;
		const struct mr *mr;
		struct qprnic_cmd_note *note;
		const struct qprnic_opcode_block *opcodes;
		const struct packet *packet;
		const struct ring *ring;
		const struct route *route;
		const struct segment *segment;
		const struct srq *srq;
		const char *text;
		const struct key_user *user;
	};
};

#endif
