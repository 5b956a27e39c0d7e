// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* ssh between a lab's guests. The lab starts the command, so no key, server or link is needed. */
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#include "relay.h"

#define OPTIONS "+46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
/* These ask for more than a command, or for a server that the user has started. */
#define FOR_OPENSSH "DGJLNOQRVWfpsw"
#define OPENSSH "/usr/bin/ssh"
#define LAB_SOCKET "/run/qprnic/lab"

struct invocation {
	char **all;
	bool flags[UCHAR_MAX + 1];
	const char *user;
	const char *host;
	char **command;
};

static struct termios terminal;

static char *__attribute__((format(printf, 1, 2))) text_of(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		err(SSH_FAILED, "cannot read the command");
	va_end(arguments);
	return text;
}

static void __attribute__((noreturn)) leave_to_openssh(const struct invocation *invocation,
						       const char *reason)
{
	invocation->all[0] = "ssh";
	execv(OPENSSH, invocation->all);
	errx(SSH_FAILED, "%s, and there is no " OPENSSH, reason);
}

/* As for OpenSSH, the first user that is named counts. False for an option that ssh lacks. */
static bool read_options(struct invocation *invocation, int argc)
{
	int flag;

	while ((flag = getopt(argc, invocation->all, OPTIONS)) != -1 && flag != '?') {
		if (flag != 'p' || strcmp(optarg, "22") != 0)
			invocation->flags[flag] = true;
		if (flag == 'l' && !invocation->user)
			invocation->user = optarg;
		if (flag == 'o' && !invocation->user && strncasecmp(optarg, "user", 4) == 0 &&
		    strspn(optarg + 4, "= "))
			invocation->user = optarg + 4 + strspn(optarg + 4, "= ");
	}
	return flag != '?';
}

static void read_destination(struct invocation *invocation, const char *destination)
{
	static char own_name[HOST_NAME_MAX + 1];
	const char *at = strrchr(destination, '@');

	invocation->host = at ? at + 1 : destination;
	if (strcmp(invocation->host, "localhost") == 0 ||
	    strcmp(invocation->host, "127.0.0.1") == 0)
		invocation->host = gethostname(own_name, sizeof(own_name)) ? "" : own_name;
	if (!invocation->user && at && at != destination)
		invocation->user = text_of("%.*s", (int)(at - destination), destination);
	if (!invocation->user)
		invocation->user = text_of("%u:%u", geteuid(), getegid());
}

/* Options may stand before and after the destination. */
static void read_arguments(struct invocation *invocation, int argc)
{
	const char *destination = NULL;

	opterr = 0;
	if (read_options(invocation, argc) && optind < argc)
		destination = invocation->all[optind++];
	if (!destination || !read_options(invocation, argc))
		leave_to_openssh(invocation, "usage: ssh [OPTION]... guestN [COMMAND]...");
	for (const char *flag = FOR_OPENSSH; *flag; flag++)
		if (invocation->flags[(unsigned char)*flag])
			leave_to_openssh(
				invocation,
				text_of("the lab's ssh only runs commands, and has no -%c", *flag));
	invocation->command = invocation->all + optind;
	read_destination(invocation, destination);
}

/* Whether it needs no quoting in JSON, as the name of any guest or user. */
static bool is_plain(const char *word)
{
	while (isprint((unsigned char)*word) && *word != '"' && *word != '\\')
		word++;
	return !*word;
}

/* Returns a connection on which the lab takes a command for that guest. */
static int reach_guest(const struct invocation *invocation)
{
	static const struct sockaddr_un address = { AF_UNIX, LAB_SOCKET };
	int lab = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char answer[BUFSIZ] = {}, error[BUFSIZ];

	if (lab < 0 || connect(lab, (const struct sockaddr *)&address, sizeof(address)))
		err(SSH_FAILED, "cannot reach the lab at " LAB_SOCKET);
	if (is_plain(invocation->host) && is_plain(invocation->user)) {
		size_t length = 0;
		ssize_t got;

		dprintf(lab, "[\"ssh\", \"%s\", \"%s\"]\n", invocation->host, invocation->user);
		/* Nothing follows the answer until we send more. */
		while (!strchr(answer, '\n') &&
		       (got = read(lab, answer + length, sizeof(answer) - 1 - length)) > 0)
			length += got;
	}
	if (sscanf(answer, "{\"error\": \"%[^\"]", error) == 1)
		errx(SSH_FAILED, "%s", error);
	if (!strstr(answer, "true"))
		leave_to_openssh(invocation,
				 text_of("'%s' is no guest of this lab",
					 is_plain(invocation->host) ? invocation->host : "?"));
	return lab;
}

/* The words as one line for the shell. Under a sweep, the other guest's watcher must see it too. */
static char *command_line(char **words)
{
	const char *watcher = *words ? getenv("QPRNIC_WATCHER") : NULL;
	bool is_watched = watcher && *watcher;
	size_t length;
	char *line;
	FILE *out = open_memstream(&line, &length);

	if (!out)
		err(SSH_FAILED, "cannot read the command");
	if (is_watched)
		fprintf(out, "exec %s join \"$0\" -c '", watcher);
	for (; *words; words++) {
		for (const char *at = *words; *at; at++) {
			if (is_watched && *at == '\'')
				fputs("'\\'", out);
			fputc(*at, out);
		}
		fputs(words[1] ? " " : "", out);
	}
	fputs(is_watched ? "'" : "", out);
	fclose(out);
	return line;
}

static void restore_terminal(void)
{
	tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal);
}

static void make_terminal_raw(void)
{
	struct termios raw;

	tcgetattr(STDIN_FILENO, &terminal);
	raw = terminal;
	cfmakeraw(&raw);
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw);
	atexit(restore_terminal);
}

int main(int argc, char **argv)
{
	static struct invocation invocation;
	const bool *flags = invocation.flags;
	bool on_terminal, has_input = fcntl(STDIN_FILENO, F_GETFD) >= 0;
	int lab, status;
	char *line;

	invocation.all = argv;
	read_arguments(&invocation, argc);
	lab = reach_guest(&invocation);
	on_terminal = isatty(STDIN_FILENO) && !flags['T'] && (flags['t'] || !*invocation.command);
	if (on_terminal)
		make_terminal_raw();
	line = command_line(invocation.command);
	status = relay_command(lab, line, on_terminal, on_terminal || (has_input && !flags['n']));
	free(line);
	return status;
}
