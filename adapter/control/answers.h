/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The answers of the control socket, as JSON. The caller owns each. */
#ifndef QPRNIC_CONTROL_ANSWERS_H
#define QPRNIC_CONTROL_ANSWERS_H

#include <json-c/json_object.h>

#include "control/ports.h"

#define ALL_FAULTS 0
#define NO_FAULT UINT64_MAX

json_object *answer_list(struct ports ports);
json_object *answer_stats(struct ports ports);
json_object *answer_links(struct ports ports);
json_object *answer_faults(struct ports ports, uint64_t id);
json_object *answer_refusal(const struct errmsg *errmsg, bool usage);

#endif
