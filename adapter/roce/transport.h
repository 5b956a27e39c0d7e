/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A RoCE QP's protocol state, and the parts of the engine that work on it.
 *
 * The RC requester is go-back-N. Its marks keep this order, in the SQ and among the PSNs:
 *
 *	sq.index <= sq_next <= sq_fresh
 *	oldest_psn <= unacked_psn <= next_psn <= fresh_psn
 *
 * The cursor (sq_next, next_psn) is at the fresh marks unless a NAK, a missing response or a
 * timeout has moved it back to unacked_psn. Then it reads the WQEs again, and in_flight[] proves
 * that they have not changed. The requester is sending, waiting out an RNR NAK (rnr_wait), or
 * overdue: its timeout has passed, and it retries once every other task has had a turn. Only the
 * oldest WQE completes, with success or an error, and an ACK never stands in for a response.
 *
 * The responder executes only the packet at expected_psn, so each request runs once and in order.
 * An earlier packet is a duplicate, and is answered again. A later one starts discarding, with one
 * NAK, until the expected one comes. A refusal starts failing: nothing more is executed, and the QP
 * enters the error state as the NAK leaves.
 *
 * A page fault pauses whatever met it. The requester stops at that packet, or drops the response
 * and asks again afterwards. The responder answers a request with an RNR NAK, and holds a reply
 * back.
 *
 * XRC is RC with the two halves in QPs of their own, and an SRQ named in each request.
 *
 * Receiving never sends. It records what is owed, and the QP's own turn sends the replies in PSN
 * order, then the one ACK or NAK, and then new requests. So no call chain runs through two QPs'
 * transmit code, and an ACK cannot overtake a reply.
 */
#ifndef QPRNIC_ROCE_TRANSPORT_H
#define QPRNIC_ROCE_TRANSPORT_H

#include "core/admission.h"
#include "roce/dcqcn.h"
#include "roce/network.h"

enum {
	MAX_IN_FLIGHT = 64,
	RNR_FOR_EVER = 7,
	MIN_PATH_MTU = 256,
	MAX_PATH_MTU = 4096
};

/* A WQE that was started and is not complete. Its PSNs follow those of the one before. */
struct in_flight {
	uint32_t end_psn : 24;
	uint32_t opcode : 8;
};

struct requester {
	/* The cursor. In RC it goes back to resend. */
	uint32_t sq_next;
	uint32_t next_psn;
	bool loaded;   /* @request is the WQE at sq_next */
	uint32_t sent; /* its bytes that need no sending */
	struct send_request request;

	/* RC only. What was never sent starts at sq_fresh and fresh_psn. */
	uint32_t sq_fresh;
	uint32_t fresh_psn;
	uint32_t oldest_psn; /* the first of the oldest WQE */
	uint32_t unacked_psn;
	uint32_t asked_psn; /* past the last packet that asked for an ACK */
	uint32_t awaited;   /* requests before the cursor that need a response of their own */
	struct in_flight in_flight[MAX_IN_FLIGHT];
	struct carry carry; /* of the read response that is coming in */

	struct timer timer;
	uint64_t progress_at; /* by roce_now() */
	bool rnr_wait;
	bool page_wait; /* it has dropped a response, and sends nothing while the QP waits */
	bool went_back; /* and has made no progress since */
	bool timed_out; /* likewise */
	bool overdue;
	uint64_t overdue_ticket; /* the loop's last ticket at the first overdue turn, or zero */
	uint8_t retries_used;
	uint8_t rnr_retries_used;

	/* These only serve to explain failures. */
	bool answered; /* the peer has acknowledged something */
	bool rnr_in_journal;
	uint64_t busy_since;	/* when every packet was last acknowledged */
	uint64_t waiting_since; /* as progress_at, but a retry does not move it */
	uint64_t rnr_since;	/* zero unless the last answer was an RNR NAK */
				/* Until @answered: the peer has named a PSN that we never sent. */
	struct reason disagreement;
};

/* The answer to a read or an atomic. It is kept, in case the request comes again. */
struct reply {
	uint64_t value; /* a read's address, or what an atomic found */
	uint32_t key;
	uint32_t length;
	uint32_t fresh_offset; /* what was never sent starts here */
	uint32_t first_psn;
	/* A repeated request may ask for any part, and the ones behind it for the next parts. */
	uint32_t resume_psn; /* where the part that is due starts */
	uint32_t part_end;   /* as an offset */
	uint32_t asked_end;  /* that of the last part */
	uint32_t msn;
	uint32_t srq; /* XRC */
	bool atomic;
};

struct responder {
	uint32_t expected_psn;
	uint32_t msn;
	bool heard;		/* a packet has come */
	bool executed;		/* and one had the expected PSN */
	uint64_t starved_since; /* zero unless the last answer was an RNR NAK */
	bool counted;		/* the expected packet came before, and had to wait for a page */
	uint8_t page_naks;	/* in a row */
	bool reply_stalled;	/* the one that is due waits for a page */
	bool stall_nak_due;	/* and the requester has asked again */
	uint32_t srq;		/* XRC: of the request that was executed last */

	/* The message that is coming in. */
	unsigned int message; /* IS_SEND, IS_WRITE, or zero between messages */
	uint64_t write_addr;
	uint32_t write_key;
	uint32_t write_length;
	uint32_t written;
	struct carry carry;

	/* RC only. The replies from reply_next up to reply_end are to be sent. */
	struct reply *replies; /* QPRNIC_MAX_READS of them, once the first is needed */
	uint32_t reply_count;
	uint32_t reply_fresh; /* the first that was never sent to its end */
	uint32_t reply_next;
	uint32_t reply_end;
	uint32_t reply_sent; /* packets of reply_next, from its resume_psn */

	/* One acknowledgement covers all that came since the last. It follows the replies. */
	bool ack_due;
	uint8_t syndrome;
	bool discarding; /* after a NAK, until the expected PSN comes */
	bool failing;	 /* the NAK that is due ends the QP */
	struct reason refusal;
	uint32_t nak_psn;
	bool discard_needs_nak; /* packets up to discarded_psn, and their NAK has not left yet */
	uint32_t discarded_psn;
};

struct congestion {
	struct dcqcn dcqcn;
	struct timer timer; /* by the links' clock, for a CNP or for DCQCN's next packet */
	bool cnp_due;
	uint64_t next_cnp;
};

struct roce_qp {
	struct qp *qp;
	struct qprnic_qp_attr attr; /* those that are RoCE's own */
	bool drain_event;
	uint32_t bytes_this_turn;
	struct path path;
	struct requester requester;
	struct responder responder;
	struct congestion congestion;
};

struct membership {
	struct in6_addr group;
	struct qp *qp;
};

struct roce {
	struct gid_table gids;
	uint32_t membership_count;
	struct membership memberships[QPRNIC_MAX_MEMBERSHIPS];
};

static inline struct roce *nic_roce(const struct nic *nic)
{
	return nic->protocol_state;
}

static inline uint32_t packets_for(const struct roce_qp *roce, uint32_t length)
{
	return length ? (length - 1) / roce->attr.mtu + 1 : 1;
}

static inline bool roce_is_sending(const struct roce_qp *roce)
{
	return roce->qp->state == QPRNIC_QP_RTS || roce->qp->state == QPRNIC_QP_SQD;
}

/* Some request is started and not complete. */
static inline bool roce_is_busy(const struct roce_qp *roce)
{
	return roce->requester.sq_fresh != roce->qp->sq.index;
}

/* The links' time, so that a packet which is late only with the data thread is not missed. */
static inline uint64_t roce_now(const struct roce_qp *roce)
{
	return link_clock_now(&roce->qp->nic->port.owner->clock);
}

static inline struct link_path roce_link_path(const struct roce_qp *roce)
{
	struct switch_port *port = &roce->qp->nic->port;

	return link_in_use(port) ? link_path_to(port, roce->path.head) : (struct link_path){};
}

/* NULL unless the SRQ with that number is in the XRC domain of the QP. */
static inline struct srq *xrc_srq(const struct qp *qp, uint32_t number)
{
	struct srq *srq = table_get(&qp->nic->srqs, number);

	return srq && srq->cq && srq->xrcd == qp->xrcd ? srq : NULL;
}

/* A request counts with its first packet. */
static inline void count_request(struct qp *qp, enum qprnic_direction direction,
				 const struct packet *packet)
{
	union qprnic_counter_set *set = qp->counters;
	unsigned int traits = packet_traits(packet);
	bool rx = direction == QPRNIC_RX;

	if (!(traits & IS_FIRST))
		return;
	if (traits & IS_SEND)
		count(rx ? &set->rx_send_requests : &set->tx_send_requests, 1);
	else if (traits & IS_WRITE)
		count(rx ? &set->rx_write_requests : &set->tx_write_requests, 1);
	else if (traits & IS_READ)
		count(rx ? &set->rx_read_requests : &set->tx_read_requests, 1);
	else
		count(rx ? &set->rx_atomic_requests : &set->tx_atomic_requests, 1);
}

static inline void count_arrival(struct roce_qp *roce, const struct packet *packet)
{
	if (!roce->responder.counted)
		count_request(roce->qp, QPRNIC_RX, packet);
	roce->responder.counted = false;
}

/* congestion.c */
bool congestion_admits(struct roce_qp *roce);
void congestion_marked(struct roce_qp *roce, uint32_t packets);
void congestion_send_cnp(struct roce_qp *roce);
void congestion_notified(struct roce_qp *roce);
void congestion_abandon(struct roce_qp *roce);
/* DCQCN's, in bits a second. Zero if the QP is free. */
uint64_t congestion_rate_limit(const struct roce_qp *roce);

/* Ask before each packet but an ACK or a CNP. If it may not, the QP gets a turn once it may. */
static inline bool roce_may_send(struct roce_qp *roce)
{
	return !(link_in_use(&roce->qp->nic->port) || roce->congestion.dcqcn.limited) ||
	       congestion_admits(roce);
}

static inline bool roce_is_held_back(const struct roce_qp *roce)
{
	return roce->qp->waiter.waits_at || roce->congestion.timer.pending ||
	       paging_waits(roce->qp);
}

/* outbound.c: packets that go out. */
void roce_send(struct roce_qp *roce, const struct packet *packet);
/*
 * How many packets can follow a middle one in its train, if the message has @left bytes from that
 * one on. The last packet has other headers, so it is never among them.
 */
uint32_t train_extra_packets(const struct roce_qp *roce, uint32_t left, uint32_t most);
/* Makes the next packet or train of the loaded request. */
struct result request_packet(struct roce_qp *roce, uint32_t most_extra, struct packet *packet,
			     struct pieces *payload);

/* inbound.c: sends and writes that come in, in order. */
enum delivery_status {
	DELIVERED,
	NO_RECEIVE, /* nothing has changed for these two, so the packet may come again */
	NO_PAGE,
	INVALID_REQUEST,
	ACCESS_DENIED,
	NOT_PINNED,	   /* UC: the target of a write is on-demand */
	RECEIVE_TOO_SHORT, /* on RC, the receive has completed with an error for these two */
	RECEIVE_UNUSABLE,
	NO_MEMORY,
};

/* What became of a request's packet at the responder. */
struct delivery {
	enum delivery_status status;
	struct reason reason;
};

static inline struct delivery delivered(void)
{
	return (struct delivery){};
}

static inline struct delivery invalid_request(struct reason reason)
{
	return (struct delivery){ INVALID_REQUEST, reason };
}

/* For the request that is being executed. XRC uses the PD of the SRQ that the request names. */
static inline struct key_user request_key_user(const struct roce_qp *roce, uint32_t access)
{
	struct key_user user = qp_key_user(roce->qp, access);

	if (roce->qp->type == QPRNIC_QP_XRC_RECV)
		user.pd = xrc_srq(roce->qp, roce->responder.srq)->pd;
	return user;
}

/* Counts a request whose key was refused, or that must wait for a page. */
struct delivery delivery_of(struct roce_qp *roce, struct result translation);
struct delivery deliver_message(struct roce_qp *roce, const struct packet *packet);
struct delivery deliver_datagram(struct roce_qp *roce, const struct arrival *arrival);

/* Each step sends at most one packet or train, and says whether it got anywhere. */

/* requester.c and acknowledge.c */
void requester_init(struct roce_qp *roce);
bool requester_step(struct roce_qp *roce);
void requester_receive(struct roce_qp *roce, const struct packet *packet);
void requester_retire(struct roce_qp *roce);
uint64_t requester_timeout(const struct roce_qp *roce);
void requester_start_timeout(struct roce_qp *roce);
/* A packet that ends before @end_psn and asks for an answer is about to leave. */
void requester_asks(struct roce_qp *roce, uint32_t end_psn);
/* Call at the end of each turn. Says whether the QP needs another. */
bool requester_check_timeout(struct roce_qp *roce);
void requester_fail(struct roce_qp *roce, struct result failure);

static inline struct in_flight *in_flight_at(struct requester *requester, uint32_t index)
{
	return &requester->in_flight[index % MAX_IN_FLIGHT];
}

/* responder.c and reply.c */
static inline uint32_t reply_offset(const struct roce_qp *roce, const struct reply *reply,
				    uint32_t psn)
{
	return psn_distance(reply->first_psn, psn) * roce->attr.mtu;
}

/* The syndrome of an RNR NAK for a page fault. */
uint8_t responder_page_nak(struct responder *responder);
void responder_receive(struct roce_qp *roce, const struct packet *packet);
void responder_refuse(struct roce_qp *roce, enum syndrome syndrome, uint32_t psn,
		      struct reason reason);
bool responder_step(struct roce_qp *roce);

/* unreliable.c */
bool unreliable_step(struct roce_qp *roce);
void uc_receive(struct roce_qp *roce, const struct packet *packet);
void ud_receive(struct roce_qp *roce, const struct arrival *arrival);

/* dispatch.c */
void roce_receive(struct switch_port *port, const struct frame *frame);

/* multicast.c */
enum qprnic_cmd_status group_join(struct nic *nic, const struct qprnic_cmd *cmd);
enum qprnic_cmd_status group_leave(struct nic *nic, const struct qprnic_cmd *cmd);
void group_leave_all(struct qp *qp);

/* attributes.c */
enum qprnic_cmd_status roce_modify_qp(struct qp *qp, const struct qprnic_qp_attr *attr,
				      struct reason *reason);
void roce_query_qp(const struct qp *qp, struct qprnic_qp_attr *attr);

/* roce.c */
extern const struct protocol roce_protocol;

#endif
