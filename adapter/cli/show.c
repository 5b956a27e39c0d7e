// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Answers as text. It knows no key by name, so the text always holds what the JSON does. */
#include <ctype.h>
#include <json-c/linkhash.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/cli.h"

enum {
	GAP = 2,
	KEY_WIDTH = 22
};

static struct text text_of(json_object *value)
{
	return text_for_terminal(value ? json_object_get_string(value) : "-");
}

/* A fraction is a rate, and gets three digits and an SI prefix. */
static struct text text_of_cell(json_object *value)
{
	struct text cell;
	const char *prefix = " kMGTPEZY";
	double rate;
	int decimals;

	if (!json_object_is_type(value, json_type_double))
		return text_of(value);
	for (rate = json_object_get_double(value); rate >= 999.5 && prefix[1]; prefix++)
		rate /= 1000;
	decimals = rate > 0 ? (rate < 99.95) + (rate < 9.995) : 0;
	snprintf(cell.bytes, sizeof(cell.bytes), "%.*f%.*s", decimals, rate, *prefix != ' ',
		 prefix);
	return cell;
}

/* Each key that any row has, with the width of its column. */
static json_object *measure(json_object *rows)
{
	json_object *widths = json_object_new_object();
	struct json_object_iter field;

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object_object_foreachC(json_object_array_get_idx(rows, i), field) {
			size_t width =
				json_object_get_int(json_object_object_get(widths, field.key));

			width = MAX(width, strlen(field.key));
			width = MAX(width, strlen(text_of_cell(field.val).bytes));
			json_object_object_add(widths, field.key, json_object_new_int((int)width));
		}
	}
	return widths;
}

/* With no row, the headings. */
static void show_row(FILE *out, json_object *widths, json_object *row)
{
	struct json_object_iter column;
	int owed = 0;

	json_object_object_foreachC(widths, column) {
		json_object *value = json_object_object_get(row, column.key);
		struct text cell = text_of_cell(value);
		const char *text = row ? cell.bytes : column.key;

		fprintf(out, "%*s", owed, "");
		for (const char *letter = text; *letter; letter++)
			fputc(row ? *letter : toupper((unsigned char)*letter), out);
		owed = json_object_get_int(column.val) + GAP - (int)strlen(text);
	}
	fputc('\n', out);
}

void show_table(FILE *out, json_object *rows)
{
	json_object *widths = measure(rows);

	if (json_object_array_length(rows))
		show_row(out, widths, NULL);
	for (size_t i = 0; i < json_object_array_length(rows); i++)
		show_row(out, widths, json_object_array_get_idx(rows, i));
	json_object_put(widths);
}

static void show_group(const char *name, json_object *group)
{
	struct json_object_iter member, field;

	json_object_object_foreachC(group, member) {
		printf("%-*s%s", KEY_WIDTH, name, member.key);
		if (json_object_is_type(member.val, json_type_object)) {
			json_object_object_foreachC(member.val, field)
				printf(" %s %s", field.key, text_of(field.val).bytes);
		} else {
			printf(" %s", text_of(member.val).bytes);
		}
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
				printf("%-*s%s\n", KEY_WIDTH, field.key, text_of(field.val).bytes);
		}
	}
}
