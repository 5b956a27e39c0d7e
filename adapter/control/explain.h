/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The answers to "why" and "qps": what has gone wrong, and what is waiting. The caller owns each. */
#ifndef QPRNIC_CONTROL_EXPLAIN_H
#define QPRNIC_CONTROL_EXPLAIN_H

#include "control/json.h"
#include "control/request.h"

json_object *answer_reasons(struct ports ports, struct selection selection);
json_object *answer_qps(struct ports ports, struct selection selection);
/* For "stats". */
void put_processes(json_object *row, const struct nic *nic);

#endif
