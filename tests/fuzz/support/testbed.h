/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Two guests on a switch, alike in all but their addresses. Each runs a process that has a QP of
 * every kind, and a neighbour whose memory lies on both sides of that process's.
 */
#ifndef QPRNIC_FUZZ_TESTBED_H
#define QPRNIC_FUZZ_TESTBED_H

#include "support/guest.h"

enum testbed_qp_kind {
	TESTBED_RC,
	TESTBED_RC_WITH_SRQ,
	TESTBED_UC, /* these two exist only on RoCE */
	TESTBED_UD,
	TESTBED_NEIGHBOUR,
	TESTBED_QPS,
};

enum {
	SIDES = 2,
	INCAST_SENDERS = 3,
	TESTBED_DEPTH = 64,
	TESTBED_PD = 1,
	NEIGHBOUR_PD = 2,
	LISTENER_PORT = 0x0101,

	DATA_KEY = 0x100, /* its addresses start at zero */
	WINDOW_1_KEY = 0x200,
	WINDOW_2_KEY = 0x300,
	FAST_REG_KEY = 0x400,
	DEVICE_KEY = 0x500,
	NEIGHBOUR_KEY = 0x600,
	SRQ_NUMBER = 1,
};

struct testbed_qp {
	uint32_t number;
	unsigned int page;
	struct guest_ring sq;
	struct guest_ring own_rq;
	struct guest_ring *rq;
	struct guest_ring cq; /* for both queues */
};

struct side {
	struct guest guest;
	struct qprnic_address address; /* how the other side reaches it */
	struct guest_ring srq;
	struct testbed_qp qps[TESTBED_QPS];
	uint8_t *data;
	uint64_t *leaf; /* of the data, if that is on demand */
};

struct testbed_options {
	bool roce;
	bool ipv6;
	bool strict; /* and the data's MR is relaxed, and has a map of unmapped pages */
	/* RoCE: two more guests, and the first three QPs of the second are RC, one for each other. */
	bool incast;
	bool on_demand; /* RoCE: the data's MR is, and has no page at first. See support/pager.h */
	/* RoCE: each first QP is XRC_SEND, and its peer the other side's second, which is XRC_RECV. */
	bool xrc;
	uint32_t data_length;	    /* whole pages, and the same in every run of a program */
	struct qprnic_qp_attr attr; /* of every RoCE connection, without the mask */
};

struct testbed {
	struct testbed_options options;
	struct ethernet_switch ethernet;
	struct side sides[INCAST_SENDERS + 1];
};

/* What the fuzzers use: little memory, short packets and limited retries. */
struct testbed_options small_testbed(bool roce);

/* There is one testbed at a time. */
struct testbed *testbed_open(struct testbed_options options);
/* Asserts that the stopped adapters leave no task and no timer behind. */
void testbed_close(struct testbed *testbed);

/* Resets both QPs of a kind, and connects them. */
void testbed_connect(struct testbed *testbed, enum testbed_qp_kind kind);
/* Asserts that no byte of either neighbour has changed, and that their connection works. */
void testbed_check_neighbours(struct testbed *testbed);

static inline bool testbed_has(const struct testbed *testbed, enum testbed_qp_kind kind)
{
	return testbed->options.roce || (kind != TESTBED_UC && kind != TESTBED_UD);
}

/* The side to which the second side's QP of this kind is connected. */
static inline struct side *testbed_client(struct testbed *testbed, enum testbed_qp_kind kind)
{
	return &testbed->sides[testbed->options.incast && kind && kind < INCAST_SENDERS ? kind + 1 :
											  0];
}

static inline void side_submit(struct side *side, struct testbed_qp *qp)
{
	guest_submit(&side->guest, &qp->sq, qp->page,
		     qprnic_doorbell(QPRNIC_DOORBELL_QP, qp->number));
}

/* @payload holds as many SGEs, or as much inline data, as the WQE says. */
void side_send(struct side *side, struct testbed_qp *qp, const struct qprnic_send_wqe *wqe,
	       const void *payload);
void side_receive(struct testbed_qp *qp, uint32_t offset, uint32_t length);
/* Tells a strict card that the QP's process polls. */
void side_release(struct side *side, const struct testbed_qp *qp);
/* Returns false if the CQ is empty. */
bool side_poll(struct testbed_qp *qp, struct qprnic_cqe *cqe);

#endif
