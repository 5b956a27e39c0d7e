// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Answers as text. No key is named here, so the text always holds all that the JSON does. */
#include <ctype.h>
#include <json-c/linkhash.h>
#include <libsmartcols/libsmartcols.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/cli.h"

enum {
	KEY_WIDTH = 22
};

static struct text text_of_value(json_object *value)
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
		return text_of_value(value);
	for (rate = json_object_get_double(value); rate >= 999.5 && prefix[1]; prefix++)
		rate /= 1000;
	decimals = rate > 0 ? (rate < 99.95) + (rate < 9.995) : 0;
	snprintf(cell.bytes, sizeof(cell.bytes), "%.*f%.*s", decimals, rate, *prefix != ' ',
		 prefix);
	return cell;
}

/* There is a column for each key that any row has. */
static struct libscols_table *table_of(json_object *rows, size_t most)
{
	struct libscols_table *table = scols_new_table();
	json_object *keys = json_object_new_object();
	struct json_object_iter field;

	for (size_t i = 0; i < json_object_array_length(rows); i++)
		json_object_object_foreachC(json_object_array_get_idx(rows, i), field)
			json_object_object_add(keys, field.key, NULL);
	json_object_object_foreachC(keys, field) {
		struct text heading = text_for_terminal(field.key);

		for (char *letter = heading.bytes; *letter; letter++)
			*letter = (char)toupper((unsigned char)*letter);
		if (!scols_table_new_column(table, heading.bytes, 0, 0))
			fail(EXIT_FAILURE, "cannot lay out the table");
	}
	for (size_t i = 0; i < json_object_array_length(rows) && i < most; i++) {
		struct libscols_line *line = scols_table_new_line(table, NULL);
		json_object *row = json_object_array_get_idx(rows, i);
		size_t column = 0;

		json_object_object_foreachC(keys, field)
			scols_line_set_data(
				line, column++,
				text_of_cell(json_object_object_get(row, field.key)).bytes);
	}
	scols_table_set_column_separator(table, "  ");
	/* The cells are escaped already, and a narrow terminal must not cut them short. */
	scols_table_enable_noencoding(table, true);
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	json_object_put(keys);
	return table;
}

/* Half a number would be read as a smaller one, so a column is shown whole or not at all. */
static void fit_columns(struct libscols_table *table, size_t width)
{
	size_t columns = scols_table_get_ncols(table), used = 0;
	char *text = NULL;

	/* Only printing gives the columns their widths. */
	scols_print_table_to_string(table, &text);
	free(text);
	for (size_t i = 0; i < columns; i++)
		used += scols_column_get_width(scols_table_get_column(table, i));
	if (used + 2 * (columns - 1) <= width)
		return;
	scols_table_set_column_separator(table, " ");
	while (columns > 1 && used + columns - 1 > width) {
		struct libscols_column *last = scols_table_get_column(table, --columns);

		used -= scols_column_get_width(last);
		scols_column_set_flags(last, SCOLS_FL_HIDDEN);
	}
}

void show_table_within(FILE *out, json_object *rows, size_t most, size_t width)
{
	struct libscols_table *table = table_of(rows, most);

	if (width != SIZE_MAX)
		fit_columns(table, width);
	scols_table_set_stream(table, out);
	scols_print_table(table);
	scols_unref_table(table);
}

void show_table(FILE *out, json_object *rows)
{
	show_table_within(out, rows, SIZE_MAX, SIZE_MAX);
}

static void show_group(const char *name, json_object *group)
{
	struct json_object_iter member, field;

	json_object_object_foreachC(group, member) {
		printf("%-*s%s", KEY_WIDTH, name, member.key);
		if (json_object_is_type(member.val, json_type_object)) {
			json_object_object_foreachC(member.val, field)
				printf(" %s %s", field.key, text_of_value(field.val).bytes);
		} else {
			printf(" %s", text_of_value(member.val).bytes);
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
				printf("%-*s%s\n", KEY_WIDTH, field.key,
				       text_of_value(field.val).bytes);
		}
	}
}
