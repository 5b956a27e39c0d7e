/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What an operator asks of a fault. Parsing it touches nothing but its arguments. */
#ifndef QPRNIC_FAULTS_SPEC_H
#define QPRNIC_FAULTS_SPEC_H

#include "base/words.h"

struct switch_port;

enum {
	LONGEST_FAULT_VALUE = 32
};

enum fault_kind {
	FAULT_DROP,
	FAULT_DELAY,
	FAULT_REORDER,
	FAULT_DUPLICATE,
	FAULT_CORRUPT,
	FAULT_LINK_DOWN,
	FAULT_LINK_UP,
	FAULT_FAIL_WR,
	FAULT_RNR,
	FAULT_QP_ERROR,
	FAULT_CQ_OVERRUN,
	FAULT_REFUSE_CONNECTION,
	FAULT_STALL_CONNECTION,
	FAULT_FAIL_COMMAND,
	FAULT_STALL_COMMAND,
	FAULT_LOSE_INTERRUPT,
	FAULT_FATAL,
	FAULT_VANISH,
	FAULT_DELAY_PAGE_FAULT,
	FAULT_FAIL_PAGE_FAULT,
	FAULT_TALLY,
	FAULT_KINDS
};

/* What a fault counts, and may fire at. */
enum trigger {
	ON_PACKET,
	ON_WORK_REQUEST,
	ON_RECEIVE,  /* a message needs a receive */
	ON_RECEIVED, /* a message has filled a receive */
	ON_CONNECTION,
	ON_COMMAND,
	ON_INTERRUPT,
	ON_PAGE_FAULT,
	ON_NOTHING,
};

enum setting {
	SET_PROBABILITY = 1 << 0,
	SET_SEED = 1 << 1,
	SET_COUNT = 1 << 2,
	SET_NTH = 1 << 3,
	SET_QP = 1 << 4,
	SET_OPCODE = 1 << 5,
	SET_DIRECTION = 1 << 6,
	SET_TIME = 1 << 7,
	SET_STATUS = 1 << 8,
	SET_VECTOR = 1 << 9,
	SET_PEER = 1 << 10,
	SET_AFTER = 1 << 11,
	SET_TYPE = 1 << 12,
	SET_STATE = 1 << 13,
};

enum {
	/* The state of a modify-qp that changes only attributes. */
	SAME_STATE = 0x100
};

/* A packet fault's opcode is a BTH's, or one of these. */
enum packet_class {
	PACKETS_SEND = 0x100,
	PACKETS_WRITE,
	PACKETS_READ,
	PACKETS_READ_RESPONSE,
	PACKETS_ATOMIC,
	PACKETS_ACK,
};

struct fault_spec {
	enum fault_kind kind;
	enum trigger trigger;
	unsigned int given; /* settings */

	double probability;
	uint64_t seed;
	uint64_t count; /* the most hits */
	uint64_t nth;	/* the first event that may be a hit */
	uint64_t qp;
	uint64_t vector;
	uint64_t time;
	uint64_t after;
	uint32_t opcode; /* for work requests, a set of them */
	uint32_t direction;
	uint32_t status;
	uint32_t type;
	uint32_t state;
	char peer_name[LONGEST_FAULT_VALUE + 1];
	const struct switch_port *peer; /* whoever knows the ports finds it by that name */

	char text[512]; /* the settings, in a form that can be typed again */
};

const char *fault_kind_name(enum fault_kind kind);

/* Reads a kind and its settings, to the end of the line. */
bool fault_spec_parse(struct fault_spec *spec, struct words *words);
void fault_spec_note(struct fault_spec *spec, const char *key, const char *value);
/* It changes a state now, since no setting picks a work request to wait for. */
bool fault_spec_is_immediate(const struct fault_spec *spec);

/* names.c */
extern const struct named qp_types[], qp_states[];

/* The opcode decides the trigger of a fault that can wait for more than one kind of event. */
bool read_opcode(struct errmsg *errmsg, struct fault_spec *spec, const char *text);
bool read_status(struct errmsg *errmsg, enum trigger trigger, const char *text, uint32_t *status);
/* These give NULL for a value that has no name. */
const char *setting_for(const struct named *table, uint32_t value);
const char *opcode_setting(enum trigger trigger, uint32_t opcode);

#endif
