// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A terminal that is redrawn in place. */
#include <curses.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <term.h>
#include <unistd.h>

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

/* Half a number would be read as a smaller one, so a line is cut between its columns. */
static int length_that_fits(const char *line)
{
	int length = (int)strcspn(line, "\n");

	if (length <= COLS)
		return length;
	for (length = COLS; length && strncmp(line + length, "  ", 2) != 0;)
		length--;
	return length ?: COLS;
}

static void draw(const char *text)
{
	int total = 0, shown;
	sigset_t all, before;

	for (const char *at = text; *at; at++)
		total += *at == '\n';
	/* The cursor rests on the last row, and the one above it may have to say what is missing. */
	shown = total < LINES ? total : MAX(LINES - 2, 0);
	erase();
	for (int row = 0; row < shown; row++, text = strchr(text, '\n') + 1)
		mvaddnstr(row, 0, text, length_that_fits(text));
	if (shown < total && LINES > 1)
		mvprintw(shown++, 0, "(%d more)", total - (LINES - 2));
	move(shown, 0);
	clrtobot();
	/* While ncurses writes, it would ignore Ctrl-Z, and endwin() in a handler would garble it. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	refresh();
	sigprocmask(SIG_SETMASK, &before, NULL);
}

bool screen_show(const char *text, uint64_t nanoseconds)
{
	uint64_t end = clock_update() + nanoseconds;
	int key = KEY_RESIZE;

	do {
		if (key == KEY_RESIZE)
			draw(text);
		timeout((int)howmany(MIN(end - clock_now(), LONGEST_WAIT), MILLISECONDS));
		key = getch();
		/* After a hang-up stdin is no terminal, and getch() no longer waits. */
		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
	} while (clock_update() < end);
	return true;
}
