/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The counters that the adapter keeps in the driver's memory. It is their only
 * writer, with whole 64-bit stores. Documentation/counters.rst says what each means.
 */
#ifndef QPRNIC_COUNTERS_H
#define QPRNIC_COUNTERS_H

#include "qprnic_platform.h"

enum {
	QPRNIC_COUNTER_SETS		= 128,
	QPRNIC_DEFAULT_COUNTER_SET	= 0,
	QPRNIC_COUNTER_SLOTS		= 64,
	QPRNIC_OPCODES			= 256,
};

/* The bits of QPRNIC_REG_OPTIONAL_COUNTERS. A counter stands still while its bit is clear. */
enum {
	QPRNIC_COUNT_DOORBELLS		= 1 << 0,
};

/* A field's name is the name that users see. New counters go at the end. */
union qprnic_counter_set {
	struct {
		__le64 rx_pkts;
		__le64 rx_bytes;
		__le64 tx_pkts;
		__le64 tx_bytes;
		__le64 rx_send_requests;
		__le64 rx_write_requests;
		__le64 rx_read_requests;
		__le64 rx_atomic_requests;
		__le64 tx_send_requests;
		__le64 tx_write_requests;
		__le64 tx_read_requests;
		__le64 tx_atomic_requests;
		__le64 recoverable_errors;
		__le64 out_of_buffer;
		__le64 req_cqe_error;
		__le64 req_cqe_flush_error;
		__le64 req_remote_access_errors;
		__le64 req_remote_invalid_request;
		__le64 req_rnr_retries_exceeded;
		__le64 req_transport_retries_exceeded;
		__le64 resp_cqe_error;
		__le64 resp_cqe_flush_error;
		__le64 resp_remote_access_errors;
		__le64 resp_local_length_error;
		__le64 cq_overruns;
		__le64 eth_rx_dropped;	/* the default set only */
		__le64 rx_drops;	/* likewise */
		__le64 rx_multicast_pkts;
		__le64 tx_multicast_pkts;
		__le64 duplicate_request;
		__le64 out_of_sequence;
		__le64 packet_seq_err;
		__le64 implied_nak_seq_err;
		__le64 local_ack_timeout_err;
		__le64 rnr_nak_retry_err;
		__le64 doorbells;
		__le64 rx_icrc_encapsulated;	/* the default set only */
		__le64 mpa_crc_errors;
		__le64 mpa_stream_errors;
	};
	__le64 slot[QPRNIC_COUNTER_SLOTS];
};

static_assert(sizeof(union qprnic_counter_set) == 512);

struct qprnic_opcode_count {
	__le64 packets;
	__le64 bytes;
};

enum qprnic_direction {
	QPRNIC_RX,
	QPRNIC_TX,
	QPRNIC_DIRECTIONS
};

/* One for each context. */
struct qprnic_opcode_block {
	struct qprnic_opcode_count count[QPRNIC_DIRECTIONS][QPRNIC_OPCODES];
};

static_assert(sizeof(struct qprnic_opcode_block) == 8192);

#endif
