/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Carries out the requests about faults. */
#ifndef QPRNIC_CONTROL_FAULT_REQUESTS_H
#define QPRNIC_CONTROL_FAULT_REQUESTS_H

#include "control/answers.h"
#include "control/request.h"

/* Each answers with the faults that it added or cleared, or with a refusal. */
json_object *handle_fault_add(const struct request *request, struct ports ports, struct ports all);
json_object *handle_fault_clear(const struct request *request, struct ports ports);

#endif
