// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Answers as text. It knows no key by name, so the text always holds what the JSON does. */
#include <ctype.h>
#include <json-c/linkhash.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/ctl.h"

enum {
	GAP = 2,
	KEY_WIDTH = 22
};

static const char *text_of(json_object *value)
{
	return value ? json_object_get_string(value) : "-";
}

/* Each key that any row has, with the width of its column. */
static json_object *measure(json_object *rows)
{
	json_object *widths = json_object_new_object();
	struct json_object_iter cell;

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object_object_foreachC(json_object_array_get_idx(rows, i), cell) {
			size_t width =
				json_object_get_int(json_object_object_get(widths, cell.key));

			width = MAX(width, MAX(strlen(cell.key), strlen(text_of(cell.val))));
			json_object_object_add(widths, cell.key, json_object_new_int((int)width));
		}
	}
	return widths;
}

/* With no row, the headings. */
static void show_row(json_object *widths, json_object *row)
{
	struct json_object_iter column;
	int owed = 0;

	json_object_object_foreachC(widths, column) {
		const char *text =
			row ? text_of(json_object_object_get(row, column.key)) : column.key;

		printf("%*s", owed, "");
		for (const char *letter = text; *letter; letter++)
			putchar(row ? *letter : toupper((unsigned char)*letter));
		owed = json_object_get_int(column.val) + GAP - (int)strlen(text);
	}
	putchar('\n');
}

void show_table(json_object *rows)
{
	json_object *widths = measure(rows);

	if (json_object_array_length(rows))
		show_row(widths, NULL);
	for (size_t i = 0; i < json_object_array_length(rows); i++)
		show_row(widths, json_object_array_get_idx(rows, i));
	json_object_put(widths);
}

static void show_group(const char *name, json_object *group)
{
	struct json_object_iter member, field;

	json_object_object_foreachC(group, member) {
		printf("%-*s%s", KEY_WIDTH, name, member.key);
		json_object_object_foreachC(member.val, field)
			printf(" %s %s", field.key, text_of(field.val));
		putchar('\n');
	}
}

void show_blocks(json_object *rows)
{
	struct json_object_iter field;

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		if (i)
			putchar('\n');
		json_object_object_foreachC(json_object_array_get_idx(rows, i), field) {
			if (json_object_is_type(field.val, json_type_object))
				show_group(field.key, field.val);
			else
				printf("%-*s%s\n", KEY_WIDTH, field.key, text_of(field.val));
		}
	}
}
