/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Faults on demand. They outlast a reset of the card, and stay listed once they are spent. */
#ifndef QPRNIC_FAULTS_FAULTS_H
#define QPRNIC_FAULTS_FAULTS_H

#include "faults/held.h"
#include "faults/spec.h"
#include "faults/tally.h"
#include "observers/records.h"
#include "pci/function.h"

enum {
	MAX_FAULTS = 32,
	REMEMBERED_REQUESTS = 64,
};

struct fault {
	TAILQ_ENTRY(fault) link;
	struct faults *set;
	struct fault_spec spec;
	uint64_t id;
	uint64_t seen;
	uint64_t hits;
	uint64_t random;
	uint32_t struck_pid;	  /* at the last hit; zero for the kernel, or if it is not known */
	struct tally tally;	  /* only FAULT_TALLY uses it */
	struct timer start_timer; /* until that expires, it sees nothing */

	/* A link stays down, a card away or a command stalled, until this ends. */
	bool holding;
	struct timer hold_timer;
	/* RoCE: the latest requests that were stalled, by hit. */
	struct stalled_request {
		uint64_t transaction;
		uint64_t until;
	} stalled[REMEMBERED_REQUESTS];
};

/* What faults have chosen for a QP's next WQE, which may have to wait until it is the oldest. */
struct injected_error {
	enum qprnic_wc_status status;
	struct reason reason;
	bool fatal; /* the completion comes with QP_FATAL */
};

struct faults {
	struct function *function;
	TAILQ_HEAD(, fault) all;
	unsigned int count;
	struct fault_hooks hooks;
	struct table injected_errors; /* by QP number */
	struct port_filter filter;
	struct held_frames held;
	/* By direction: the QP, if its fault names one, of the frame that waits to be overtaken. */
	uint32_t overtaken_qp[PORT_LOOPBACK + 1];
};

static inline bool fault_is_spent(const struct fault *fault)
{
	return fault->hits >= fault->spec.count;
}

static inline bool fault_is_waiting(const struct fault *fault)
{
	return fault->start_timer.pending;
}

static inline bool fault_is_over(const struct fault *fault)
{
	return fault_is_spent(fault) && !fault->holding;
}

static inline struct stalled_request *fault_last_stalled(struct fault *fault)
{
	return &fault->stalled[(fault->hits - 1) % REMEMBERED_REQUESTS];
}

/* Whether the fault has this setting, and its value is not @equal to the event's. */
static inline bool fault_excludes(const struct fault *fault, enum setting setting, bool equal)
{
	return (fault->spec.given & setting) && !equal;
}

/* set.c */
uint64_t fault_random(struct fault *fault);
struct reason fault_reason(const struct fault *fault);
/* Enters a hit in the journal. */
void fault_journal(const struct fault *fault);

/* Counts an event that the fault applies to, and says whether it fires. */
bool fault_fires(struct fault *fault);

/* Attaches the hooks and the filter only while some fault needs them. */
void faults_attach(struct faults *faults);

/* faults.c */
void faults_init(struct faults *faults, struct function *function);

/* @added is NULL for link-up, which only clears. */
bool faults_add(struct faults *faults, const struct fault_spec *spec, struct fault **added,
		struct errmsg *errmsg);
/* NULL if there is none. */
struct fault *faults_find(struct faults *faults, uint64_t id);
void fault_clear(struct fault *fault);
void faults_clear(struct faults *faults);

/* card.c */
extern const struct fault_hooks card_hooks;

/* For an immediate fault. Fails if there is nothing to act on. */
bool card_inject_now(struct fault *fault, struct errmsg *errmsg);
/* Lets the link, the card or the command go on, if the fault holds one up. */
void card_release(struct fault *fault);

/* packets.c: the filter of a struct faults. */
void packets_intercept(struct port_filter *filter, enum port_direction dir,
		       const struct frame *frame);

#endif
