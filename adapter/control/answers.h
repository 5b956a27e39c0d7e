/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The answers of the control socket, as JSON. The caller owns each. */
#ifndef QPRNIC_CONTROL_ANSWERS_H
#define QPRNIC_CONTROL_ANSWERS_H

#include <json-c/json_object.h>

#include "control/ports.h"
#include "control/request.h"

#define ALL_FAULTS 0
#define NO_FAULT UINT64_MAX

/* What each slot of a counter set holds. A slot that is not in use has no flags. */
extern struct counter {
	const char *name;
	unsigned int flags;
} counters_by_slot[QPRNIC_COUNTER_SLOTS];

/* Whether the slot has a counter with that flag, and the adapter's protocol has that counter. */
static inline bool has_counter(const struct nic *nic, size_t slot, unsigned int flag)
{
	unsigned int flags = counters_by_slot[slot].flags;

	return (flags & flag) && !(flags & (nic_is_roce(nic) ? COUNTER_IWARP : COUNTER_ROCE));
}

json_object *answer_list(struct ports ports);
json_object *answer_stats(struct ports ports);
json_object *answer_links(struct ports ports);
json_object *answer_faults(struct ports ports, uint64_t id);
json_object *answer_events(struct ports ports);
json_object *answer_refusal(const struct errmsg *errmsg, bool usage);

/* explain.c: what has gone wrong, what is waiting, and the processes' part of "stats". */
json_object *answer_reasons(struct ports ports, struct selection selection);
json_object *answer_qps(struct ports ports, struct selection selection);
json_object *handle_expect(const struct expectation *change, struct ports all);
void put_processes(json_object *row, const struct nic *nic);

/* activity.c */
void put_activity(json_object *row, const struct qp *qp);
void put_card_activity(json_object *row, const struct nic *nic);
void put_pausers(json_object *row, struct switch_port *port);

/* objects.c */
json_object *answer_objects(struct ports ports);

/* metrics.c: Prometheus' text format, under the key "metrics". */
json_object *answer_metrics(struct ports ports);

/* changes.c: each answers with the faults or the links that it has changed, or with a refusal. */
json_object *handle_fault_add(const struct request *request, struct ports ports, struct ports all);
json_object *handle_fault_clear(const struct request *request, struct ports ports);
json_object *handle_link_set(const struct request *request, struct ports ports);
json_object *handle_link_clear(struct ports ports);

/* opcodes.c: takes any opcode, since the counters are in a guest's memory. */
struct short_text opcode_name(bool roce, uint8_t opcode);

#endif
