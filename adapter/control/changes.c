// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The requests that change something: faults and links. */
#include <inttypes.h>

#include "control/answers.h"

static bool find_peer(struct fault_spec *spec, const struct port *own, struct ports all,
		      struct errmsg *errmsg)
{
	if (!(spec->given & SET_PEER))
		return true;
	if (!ports_select(&all, spec->peer_name, errmsg))
		return false;
	spec->peer = port_on_switch(all.first);
	return all.first != own || errmsg_set(errmsg, "peer must be another port than the fault's");
}

json_object *handle_fault_add(const struct request *request, struct ports ports, struct ports all)
{
	struct fault_spec spec = request->fault;
	struct errmsg errmsg;
	struct fault *added;

	if (ports.first->tap)
		errmsg_set(&errmsg, "%s is a tap, and faults are for adapters", ports.first->name);
	else if (find_peer(&spec, ports.first, all, &errmsg) &&
		 faults_add(ports.first->faults, &spec, &added, &errmsg))
		return answer_faults(ports, added ? added->id : NO_FAULT);
	return answer_refusal(&errmsg, false);
}

static json_object *clear_one(struct ports ports, uint64_t id)
{
	struct fault *fault = ports.first->faults ? faults_find(ports.first->faults, id) : NULL;
	struct errmsg errmsg;
	json_object *answer;

	if (!fault) {
		errmsg_set(&errmsg, "port %u has no fault %" PRIu64 "; 'fault list' shows them",
			   ports.first->number, id);
		return answer_refusal(&errmsg, false);
	}
	answer = answer_faults(ports, id);
	fault_clear(fault);
	return answer;
}

json_object *handle_fault_clear(const struct request *request, struct ports ports)
{
	json_object *answer;
	struct port *port;

	if (request->fault_id)
		return clear_one(ports, request->fault_id);
	answer = answer_faults(ports, ALL_FAULTS);
	ports_for_each(ports, port)
		if (port->faults)
			faults_clear(port->faults);
	return answer;
}

json_object *handle_link_set(const struct request *request, struct ports ports)
{
	struct switch_port *port = port_on_switch(ports.first);
	struct link_settings settings = link_change_apply(&request->link, port->link.settings);
	struct errmsg errmsg;

	if (!link_settings_check(&settings, &errmsg))
		return answer_refusal(&errmsg, true);
	link_configure(port, settings);
	return answer_links(ports);
}

json_object *handle_link_clear(struct ports ports)
{
	const struct port *port;

	ports_for_each(ports, port)
		link_configure(port_on_switch(port), (struct link_settings){});
	return answer_links(ports);
}
