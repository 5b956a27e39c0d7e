/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Building objects with json-c. */
#ifndef QPRNIC_BASE_JSON_H
#define QPRNIC_BASE_JSON_H

#include <json-c/json.h>

#include "base/text.h"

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

static inline json_object *append_object(json_object *array)
{
	json_object *object = json_object_new_object();

	json_object_array_add(array, object);
	return object;
}

#endif
