/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Building the answers of the control socket. */
#ifndef QPRNIC_CONTROL_JSON_H
#define QPRNIC_CONTROL_JSON_H

#include "base/json.h"
#include "control/ports.h"

static inline void put_owner(json_object *row, const struct qprnic_owner *owner)
{
	put_short_text(row, "process", text_of("%.*s", (int)sizeof(owner->name), owner->name));
	put(row, "pid", owner->pid ? json_object_new_uint64(owner->pid) : NULL);
}

static inline json_object *add_row(json_object *rows, const struct port *port)
{
	json_object *row = append_object(rows);

	put_number(row, "port", port->number);
	put_text(row, "name", port->name);
	return row;
}

#endif
