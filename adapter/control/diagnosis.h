/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The answers to "why" and "qps": what has gone wrong, and what is waiting. The caller owns each. */
#ifndef QPRNIC_CONTROL_DIAGNOSIS_H
#define QPRNIC_CONTROL_DIAGNOSIS_H

#include "control/json.h"
#include "control/request.h"

json_object *report_reasons(struct ports ports, struct selection selection);
json_object *report_qps(struct ports ports, struct selection selection);
/* For "stats". */
void put_processes(json_object *row, const struct nic *nic);

#endif
