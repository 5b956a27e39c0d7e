// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A terminal that is redrawn in place. */
#include <curses.h>
#include <json-c/linkhash.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <term.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timer.h"
#include "cli/cli.h"

/* getch() sleeps through a resize that comes just before it, so it never waits longer than this. */
#define LONGEST_WAIT (100 * MILLISECONDS)

/* It exits by itself, since the signal may come while the program waits for qprnicd. */
static void end_by_signal(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): ncurses' own handlers also call endwin(). */
	endwin();
	if (number == SIGINT || number == SIGTERM)
		_exit(EXIT_SUCCESS);
	signal(number, SIG_DFL);
	raise(number);
}

void quit_on_signals(void)
{
	signal(SIGINT, end_by_signal);
	signal(SIGTERM, end_by_signal);
}

bool screen_open(void)
{
	const char *kind = getenv("TERM"), *substitute = NULL;

	/* A background job, as under timeout(1), would be stopped for setting the terminal's mode. */
	if (!isatty(STDOUT_FILENO) || tcgetpgrp(STDIN_FILENO) != getpgrp() || !kind || !*kind ||
	    strcmp(kind, "dumb") == 0)
		return false;
	signal(SIGHUP, end_by_signal);
	signal(SIGQUIT, end_by_signal);
	/* The terminal knows its size better than LINES and COLUMNS, which no resize changes. */
	unsetenv("LINES");
	unsetenv("COLUMNS");
	/* A guest may have no description of the user's terminal. */
	if (setupterm(NULL, STDOUT_FILENO, &(int){ 0 }) == OK)
		del_curterm(cur_term);
	else
		substitute = "vt100";
	if (!newterm(substitute, stdout, stdin))
		return false;
	cbreak();
	noecho();
	return true;
}

void screen_close(void)
{
	if (!stdscr || isendwin())
		return;
	erase();
	refresh();
	endwin();
}

enum {
	MAX_TABLES = 8,
	/* A blank line and the heading. */
	LINES_ABOVE_ROWS = 2,
};

/*
 * The tables get one row each in turn, so that no long table can push another off the screen. The
 * first table's rows and the moving ones come before all others. Returns how many rows have found no room.
 */
static size_t share_lines(json_object *tables, size_t room, size_t shown[MAX_TABLES])
{
	struct json_object_iter table;
	size_t missing = 0, index = 0;

	for (int only_moving = 1; only_moving >= 0; only_moving--) {
		for (size_t before = 0; before != room;) {
			before = room;
			index = 0;
			json_object_object_foreachC(tables, table) {
				size_t *rows = &shown[index++];
				size_t cost = 1 + (*rows ? 0 : LINES_ABOVE_ROWS);
				json_object *next = json_object_array_get_idx(table.val, *rows);

				if (!next || cost > room ||
				    (only_moving && index > 1 && !row_is_moving(next)))
					continue;
				++*rows;
				room -= cost;
			}
		}
	}
	index = 0;
	json_object_object_foreachC(tables, table)
		missing += json_object_array_length(table.val) - shown[index++];
	return missing;
}

/* The caller frees the text. Its last line has no newline, and says only what is missing. */
static char *lay_out(const char *title, json_object *tables)
{
	size_t shown[MAX_TABLES] = {}, index = 0, length;
	size_t missing = share_lines(tables, MAX(LINES - 2, 0), shown);
	struct json_object_iter table;
	char *text;
	FILE *page = open_memstream(&text, &length);

	if (!page)
		fail(EXIT_FAILURE, "cannot lay out the tables: %m");
	fprintf(page, "%.*s\n", COLS, title);
	json_object_object_foreachC(tables, table) {
		if (shown[index]) {
			fputc('\n', page);
			show_table_within(page, table.val, shown[index], COLS);
		}
		index++;
	}
	if (missing)
		fprintf(page, "%.*s", COLS - 1, text_of("(%zu more rows)", missing).text);
	if (fclose(page))
		fail(EXIT_FAILURE, "cannot lay out the tables: %m");
	return text;
}

static void draw(const char *title, json_object *tables)
{
	char *text = lay_out(title, tables);
	sigset_t all, before;
	int row = 0;

	erase();
	for (char *rest = text; rest && LINES > 1;)
		mvaddstr(row++, 0, strsep(&rest, "\n"));
	free(text);
	clrtobot();
	/* While ncurses writes, it would ignore Ctrl-Z, and endwin() in a handler would garble it. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	refresh();
	sigprocmask(SIG_SETMASK, &before, NULL);
}

bool screen_show(const char *title, json_object *tables, uint64_t nanoseconds)
{
	uint64_t end = clock_update() + nanoseconds;
	int key = KEY_RESIZE;

	do {
		if (key == KEY_RESIZE)
			draw(title, tables);
		timeout((int)howmany(MIN(end - clock_now(), LONGEST_WAIT), MILLISECONDS));
		key = getch();
		/* After a hang-up stdin is no terminal, and getch() no longer waits. */
		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
	} while (clock_update() < end);
	return true;
}
