// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "objects", as a table. */
#include <err.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

enum {
	SHOWN_FRAMES = 2
};

/* Replaces an array by its first items, as one string. */
static void join(json_object *row, const char *key, size_t most, const char *separator,
		 const char *ending)
{
	json_object *items = json_object_object_get(row, key);
	struct text text = {};
	size_t used = 0;

	for (size_t i = 0; i < most && i < json_object_array_length(items); i++) {
		snprintf(text.bytes + used, sizeof(text.bytes) - used, "%s%s", i ? separator : "",
			 json_object_get_string(json_object_array_get_idx(items, i)));
		used = strlen(text.bytes);
	}
	snprintf(text.bytes + used, sizeof(text.bytes) - used, "%s", ending);
	json_object_object_add(row, key, used ? json_object_new_string(text.bytes) : NULL);
}

void objects_show(json_object *answer)
{
	json_object *rows = rows_of(answer, "objects");

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *row = json_object_array_get_idx(rows, i);
		size_t listed = json_object_array_length(rows_of(row, "numbers"));

		join(row, "numbers", listed, ",", listed < number_at(row, "count") ? ",..." : "");
		join(row, "made_at", SHOWN_FRAMES, ", from ", "");
	}
	show_table(stdout, rows);
	fflush(stdout);
	if (number_at(answer, "omitted"))
		warnx("%" PRIu64 " more objects did not fit; name a port",
		      number_at(answer, "omitted"));
}
