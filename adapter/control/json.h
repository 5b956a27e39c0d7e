/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Building the answers of the control socket. */
#ifndef QPRNIC_CONTROL_JSON_H
#define QPRNIC_CONTROL_JSON_H

#include <json-c/json.h>

#include "control/ports.h"

static inline json_object *put(json_object *object, const char *key, json_object *value)
{
	json_object_object_add(object, key, value);
	return value;
}

static inline void put_text(json_object *object, const char *key, const char *text)
{
	put(object, key, text ? json_object_new_string(text_for_json(text).bytes) : NULL);
}

static inline void put_number(json_object *object, const char *key, uint64_t number)
{
	put(object, key, json_object_new_uint64(number));
}

static inline void put_short_text(json_object *row, const char *key, struct short_text out)
{
	put_text(row, key, *out.text ? out.text : NULL);
}

static inline void put_owner(json_object *row, const struct qprnic_owner *owner)
{
	put_short_text(row, "process", text_of("%.*s", (int)sizeof(owner->name), owner->name));
	put(row, "pid", owner->pid ? json_object_new_uint64(owner->pid) : NULL);
}

static inline json_object *add_row(json_object *rows, const struct port *port)
{
	json_object *row = json_object_new_object();

	json_object_array_add(rows, row);
	put_number(row, "port", port->number);
	put_text(row, "name", port->name);
	return row;
}

#endif
