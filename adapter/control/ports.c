// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/ports.h"

static bool is_called(const struct port *port, const char *wanted)
{
	return strcmp(text_of("%u", port->number).text, wanted) == 0 ||
	       (port->name && strcmp(port->name, wanted) == 0);
}

bool ports_select(struct ports *ports, const char *wanted, struct errmsg *errmsg)
{
	struct port *port;

	if (!wanted)
		return true;
	ports_for_each(*ports, port) {
		if (is_called(port, wanted)) {
			*ports = (struct ports){ port, 1 };
			return true;
		}
	}
	return errmsg_set(errmsg, "there is no port '%.40s'; 'list' shows their numbers and names",
			  wanted);
}
