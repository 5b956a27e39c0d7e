/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The RDMAP and DDP engine of one connection. It knows the stream below only by its operations.
 *
 * The stream is reliable, so nothing is sent twice. The WQEs from sq.index up to sq_next have left,
 * and complete in that order once no read response or receipt is missing. An end that refuses a
 * segment is terminating: it places nothing more, answers the reads that it has accepted, and only
 * then sends its Terminate, so that the peer's oldest WQE is the one at fault. An end that knows of
 * such a refusal sends nothing more. Any send may close the connection, which clears @qp.
 */
#ifndef QPRNIC_IWARP_RDMAP_H
#define QPRNIC_IWARP_RDMAP_H

#include "core/sq.h"
#include "iwarp/wire.h"

struct rdmap;
struct receipts;

enum stream_readiness {
	STREAM_READY,
	STREAM_BUSY, /* the peer waits for a receive, and itself limits for how long */
	STREAM_DOWN,
	STREAM_FULL, /* it will call rdmap_resume() */
};

struct stream_ops {
	/* Optional, and asked while links are in use. With none, the QP gets a turn later. */
	bool (*link_has_room)(struct rdmap *rdmap);
	enum stream_readiness (*ready)(struct rdmap *rdmap, const struct segment *segment);
	/* False if the peer refused the segment; its Terminate will follow. */
	bool (*send)(struct rdmap *rdmap, const struct segment *segment);
	/* Whether send() may be called at once for a last segment, however full the stream is. */
	bool (*is_open)(struct rdmap *rdmap);
	/* Ends the connection, and with it the QP. The engine's memory outlives this turn. */
	void (*close)(struct rdmap *rdmap, enum qprnic_close_reason how, struct reason reason);
	/* Whether send() knows what the peer made of a segment, or only that it is on its way. */
	bool knows_refusals;
	/* In bytes of payload. While links are in use, SHORT_TRAIN takes its place. */
	uint32_t longest_train;
};

struct inbound_read {
	uint64_t sink_offset;
	uint64_t source_offset;
	uint32_t sink_stag;
	uint32_t source_stag;
	uint32_t size;
};

/* A message of which some segments have come. */
struct inbound_message {
	bool open;
	enum rdmap_opcode opcode;
	uint32_t received;
	struct carry carry;
	/* A write: where its last segment ended. */
	uint32_t stag;
	uint64_t end;
};

enum rdmap_activity {
	SENDING_NOTHING,
	SENDING_REQUEST,
	SENDING_RESPONSE
};

struct rdmap {
	const struct stream_ops *stream;
	struct qp *qp;			 /* NULL unless the connection is established */
	const struct receipts *receipts; /* optional */
	uint32_t max_segment;
	bool used; /* a message has begun, in either direction */
	/* Those that have begun. A trace knows a request by its place among them. */
	uint32_t requests[QPRNIC_DIRECTIONS];

	/* Sending. Messages do not interleave, and requests and responses take turns. */
	enum rdmap_activity activity;
	bool response_is_next;
	bool refused;
	bool stream_full;
	uint32_t sent; /* of the current message */
	uint32_t bytes_this_turn;
	uint32_t sq_next;
	uint32_t send_msn[DDP_QUEUES];
	struct send_request request;
	struct timer retry;
	uint64_t stalled_since;

	/* Our reads that await their response, as SQ indices. */
	uint32_t reads[QPRNIC_MAX_READS];
	uint32_t reads_issued;
	uint32_t reads_done;

	/* The peer's reads that await ours. */
	struct inbound_read *responses; /* QPRNIC_MAX_READS of them, once the first is needed */
	uint32_t responses_queued;
	uint32_t responses_done;

	/* Receiving. A peer may interleave the segments of a tagged message and an untagged one. */
	struct inbound_message tagged;
	struct inbound_message untagged;
	uint32_t receive_msn[DDP_QUEUES];
	uint64_t starved_since;

	/* We refused a segment. The Terminate goes out after the responses that we owe. */
	bool terminating;
	enum terminate_code code;
	struct __attribute__((packed)) {
		__be16 length; /* zero if there is nothing to quote */
		struct segment_header header;
	} offender;

	/* Set by the observers: why this end is ending the connection, and why the far end is. */
	struct reason failure;
	struct reason far_failure;
};

/* A read names its first SGE as the sink. We scatter the response over all of them. */
static inline struct qprnic_sge read_sink(const struct sgl *sgl)
{
	return sgl->count ? sgl->sge[0] : (struct qprnic_sge){};
}

static always_inline void count_segment(struct qp *qp, enum qprnic_direction direction,
					const struct segment *segment)
{
	qp_count_packets(qp, direction, segment_opcode(segment), segment->extra_segments + 1,
			 segment_length(segment));
}

/* Only requests have counters. */
static inline void count_message(struct rdmap *rdmap, enum qprnic_direction direction,
				 enum rdmap_opcode opcode)
{
	union qprnic_counter_set *set = rdmap->qp->counters;
	bool rx = direction == QPRNIC_RX;

	rdmap->used = true;
	if (opcode_is_send(opcode))
		count(rx ? &set->rx_send_requests : &set->tx_send_requests, 1);
	else if (opcode == RDMAP_WRITE)
		count(rx ? &set->rx_write_requests : &set->tx_write_requests, 1);
	else if (opcode == RDMAP_READ_REQUEST)
		count(rx ? &set->rx_read_requests : &set->tx_read_requests, 1);
	else
		return;
	rdmap->requests[direction]++;
}

/* rdmap.c */
void rdmap_start(struct rdmap *rdmap, const struct stream_ops *stream, struct qp *qp,
		 uint32_t max_segment);
void rdmap_stop(struct rdmap *rdmap);
/* The stream may have room again. */
void rdmap_resume(struct rdmap *rdmap);
/* Completes, in order, what was sent and awaits neither a response nor a receipt. */
void rdmap_retire(struct rdmap *rdmap);
/* Fails the oldest WQE, if there is one, and resets the connection. */
void rdmap_abort(struct rdmap *rdmap, struct result failure);
/* Tells the peer, if the stream allows, that we cannot go on. A hand-over closes as it does so. */
void rdmap_send_terminate(struct rdmap *rdmap, enum terminate_code code, struct reason reason);
/* Sends a Terminate and aborts, for an error in our own oldest WQE. */
void rdmap_fail(struct rdmap *rdmap, struct result failure);
/* Each stops accepting segments, and queues a Terminate. Each always says false. */
bool rdmap_refuse(struct rdmap *rdmap, enum terminate_code code, struct reason reason);
bool rdmap_refuse_key(struct rdmap *rdmap, struct result translation, bool tagged);

/* transmit.c */
bool rdmap_transmit(struct rdmap *rdmap);

/* receive.c */
/* Refuses and counts a segment whose header is wrong for this point of the stream. */
bool rdmap_check_header(struct rdmap *rdmap, const struct segment *segment);
bool rdmap_can_receive(struct rdmap *rdmap, const struct segment *segment);
bool rdmap_receive(struct rdmap *rdmap, const struct segment *segment);

/* rtr.c */
void rtr_send(struct rdmap *rdmap, enum rdmap_opcode opcode);
/* Takes that message, or the answer to ours. Refuses anything but an empty one with @opcode. */
bool rtr_receive(struct rdmap *rdmap, enum rdmap_opcode opcode, const struct segment *segment);

#endif
