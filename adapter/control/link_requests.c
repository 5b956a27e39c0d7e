// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/link_requests.h"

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
