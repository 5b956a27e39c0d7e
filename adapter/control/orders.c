// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/orders.h"

#include <inttypes.h>

json_object *order_fault(const struct request *request, struct ports ports)
{
	struct complaint complaint;
	struct fault *added;

	if (ports.first->tap)
		complain(&complaint, "%s is a tap, and faults are for adapters", ports.first->name);
	else if (faults_add(ports.first->faults, &request->fault, &added, &complaint))
		return report_faults(ports, added ? added->id : NO_FAULT);
	return report_refusal(&complaint, false);
}

static json_object *clear_one(struct ports ports, uint64_t id)
{
	struct fault *fault = ports.first->faults ? faults_find(ports.first->faults, id) : NULL;
	struct complaint complaint;
	json_object *answer;

	if (!fault) {
		complain(&complaint, "port %u has no fault %" PRIu64 "; 'fault list' shows them",
			 ports.first->number, id);
		return report_refusal(&complaint, false);
	}
	answer = report_faults(ports, id);
	fault_clear(fault);
	return answer;
}

json_object *order_clearing(const struct request *request, struct ports ports)
{
	json_object *answer;
	struct port *port;

	if (request->fault_id)
		return clear_one(ports, request->fault_id);
	answer = report_faults(ports, ALL_FAULTS);
	ports_for_each(ports, port)
		if (port->faults)
			faults_clear(port->faults);
	return answer;
}
