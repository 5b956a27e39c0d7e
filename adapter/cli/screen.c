// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * A terminal that is redrawn in place. The last picture stays when the program ends, with the
 * cursor below it, so a message can follow and only the keyboard's mode needs putting back.
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

#include "cli/cli.h"

#define GO_HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"

static struct termios original;
static volatile sig_atomic_t keyboard_is_ours;
static volatile sig_atomic_t stale;

bool screen_exists(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

/* A background job, as under timeout(1), would be stopped for touching the keyboard. */
static void take_keyboard(void)
{
	struct termios by_keys;

	if (keyboard_is_ours || tcgetpgrp(STDIN_FILENO) != getpgrp() ||
	    tcgetattr(STDIN_FILENO, &original))
		return;
	by_keys = original;
	by_keys.c_lflag &= ~(ICANON | ECHO);
	by_keys.c_cc[VMIN] = 1;
	keyboard_is_ours = true;
	tcsetattr(STDIN_FILENO, TCSANOW, &by_keys);
}

static void give_keyboard_back(void)
{
	if (keyboard_is_ours)
		tcsetattr(STDIN_FILENO, TCSANOW, &original);
	keyboard_is_ours = false;
}

static void mark_stale(int number)
{
	stale = true;
}

static void suspend(int number)
{
	give_keyboard_back();
	raise(SIGSTOP);
}

static void die(int number)
{
	give_keyboard_back();
	signal(number, SIG_DFL);
	raise(number);
}

/* At once, since the signal may come while qprnicd keeps us waiting. */
static void quit(int number)
{
	give_keyboard_back();
	_exit(EXIT_SUCCESS);
}

void screen_quit_on_signals(void)
{
	signal(SIGINT, quit);
	signal(SIGTERM, quit);
}

void screen_open(void)
{
	sigset_t redraws;

	/* They come only in screen_wait(), so none slips in just before it. */
	sigemptyset(&redraws);
	sigaddset(&redraws, SIGWINCH);
	sigaddset(&redraws, SIGCONT);
	sigprocmask(SIG_BLOCK, &redraws, NULL);
	atexit(give_keyboard_back);
	signal(SIGWINCH, mark_stale);
	signal(SIGCONT, mark_stale);
	signal(SIGTSTP, suspend);
	signal(SIGQUIT, die);
	signal(SIGHUP, die);
}

bool screen_is_stale(void)
{
	return stale;
}

bool screen_wait(double seconds)
{
	struct pollfd keyboard = { keyboard_is_ours ? STDIN_FILENO : -1, POLLIN, 0 };
	struct timespec timeout = { (time_t)seconds, 0 };
	sigset_t none;

	timeout.tv_nsec = (long)((seconds - (double)timeout.tv_sec) * 1e9);
	sigemptyset(&none);
	return ppoll(&keyboard, 1, &timeout, &none) > 0;
}

static struct winsize measure(void)
{
	struct winsize size;

	/* A serial console has no size. */
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row || !size.ws_col)
		return (struct winsize){ .ws_row = 24, .ws_col = 80 };
	return size;
}

static int count_lines(const char *text)
{
	int lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

/* Half a number would be read as a smaller one, so a line is cut between its columns. */
static void draw_line(const char *line, int length, int columns)
{
	if (length > columns) {
		length = columns;
		while (length && strncmp(line + length, "  ", 2) != 0)
			length--;
		length = length ?: columns;
	}
	printf(ERASE_LINE "%.*s", length, line);
}

void screen_draw(const char *text)
{
	int lines = count_lines(text), shown;
	struct winsize size;

	stale = false;
	take_keyboard();
	size = measure();
	/* The cursor rests on the last row, and the one above it may have to say what is missing. */
	shown = lines < size.ws_row ? lines : MAX(size.ws_row - 2, 0);
	fputs(GO_HOME, stdout);
	for (int i = 0; i < shown; i++) {
		int length = (int)strcspn(text, "\n");

		draw_line(text, length, size.ws_col);
		putchar('\n');
		text += length + 1;
	}
	if (shown < lines && size.ws_row > 1) {
		char note[sizeof("(2147483647 more)")];

		draw_line(note, snprintf(note, sizeof(note), "(%d more)", lines - shown),
			  size.ws_col);
		putchar('\n');
	}
	fputs(ERASE_BELOW, stdout);
}
