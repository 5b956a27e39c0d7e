// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Asks a running qprnicd, which parses the words of every command but top, metrics and trace. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <json-c/linkhash.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/words.h"
#include "cli/cli.h"
#include "control/protocol.h"
#include "qprnic_hw.h"

static const char usage[] =
	"Usage: qprnicctl [OPTION]... COMMAND\n"
	"Inspects and disturbs a running qprnicd. PORT is a number or a name that 'list' shows.\n"
	"\n"
	"  list [PORT]           show the adapters and taps\n"
	"  stats [PORT]          show their counters\n"
	"  top [PORT] [--interval SECONDS] [--count N]\n"
	"                        show rates, errors, processes and opcodes each second, until q\n"
	"  why [PORT] [qp=N] [after=ID] [--follow]\n"
	"                        say what has failed or was dropped, and why\n"
	"  qps [PORT] [qp=N]     show each QP with its process, and what it waits for\n"
	"  objects [PORT]        show what each process holds, and where it was made\n"
	"  expect [REASON... | none]\n"
	"                        say which reasons a test provokes, so that they are no findings\n"
	"  metrics [PORT] [--listen [[ADDRESS:]NUMBER]]\n"
	"                        print Prometheus metrics, or serve them (default: 127.0.0.1:9477)\n"
	"  capture PORT -w FILE [count=N] [snaplen=BYTES]\n"
	"                        write the port's frames as pcap, until Ctrl-C\n"
	"  trace -w FILE [time=5s] [events=N]\n"
	"                        write a timeline of all ports for Perfetto, until Ctrl-C;\n"
	"                        with --json, print the run's figures\n"
	"  fault add PORT FAULT [SETTING]...\n"
	"                        as in: fault add 1 drop 1%, or: fault add 1 delay 5ms qp=2\n"
	"  fault list [PORT]     show the faults, and how often each has struck\n"
	"  fault clear [PORT [ID]]\n"
	"  fault events [PORT]   show what the fault 'tally' has counted\n"
	"  link set PORT SETTING...\n"
	"                        as in: link set 1 rate=400mbit delay=2ms ecn=on\n"
	"  link show [PORT]      show the settings of the links\n"
	"  link clear [PORT]\n"
	"\n"
	"Faults:   drop delay reorder duplicate corrupt link-down link-up\n"
	"          fail-wr rnr qp-error cq-overrun refuse-connection stall-connection\n"
	"          fail-command stall-command lose-interrupt fatal vanish\n"
	"          delay-page-fault fail-page-fault tally\n"
	"Settings: probability=1% seed=N count=N nth=N time=5ms after=5s status=NAME\n"
	"          qp=N peer=PORT opcode=NAME type=NAME state=NAME direction=rx|tx vector=N\n"
	"Links:    rate=10gbit delay=2ms jitter=100us buffer=1mib ecn=on|off pfc=on|off\n"
	"\n"
	"  -s, --socket PATH     qprnicd's --control socket (default: $QPRNIC_CONTROL,\n"
	"                        or that of the cards in this machine's slot)\n"
	"  -w, --write FILE      where a capture or a trace goes; - is standard output\n"
	"  -f, --follow          go on showing reasons as they come, until Ctrl-C\n"
	"  -j, --json            answer in JSON\n"
	"  -h, --help            show this text\n"
	"  -V, --version         show the version\n";

struct invocation {
	const char *socket;
	const char *file;
	const char *command;
	bool json;
	bool follow;
	char line[MAX_REQUEST + 1];
};

void fail(int status, const char *format, ...)
{
	struct text text;
	va_list arguments;

	va_start(arguments, format);
	text = text_format(format, arguments);
	va_end(arguments);
	screen_close();
	errx(status, "%s", text.bytes);
}

static void __attribute__((noreturn)) show_usage(void)
{
	fputs(usage, stdout);
	exit(EXIT_SUCCESS);
}

static void add_word(struct invocation *invocation, const char *word)
{
	const char *line = invocation->line;
	size_t used = strlen(line);

	/* Anywhere but in the place of a command, "help" may be the name of a port. */
	if (strcmp(word, "help") == 0 &&
	    (!*line || same_name(line, "fault ") || same_name(line, "link ")))
		show_usage();
	/* An empty word would get lost, and "drop" without its probability drops every frame. */
	if (!word[strspn(word, BLANKS)])
		errx(EXIT_USAGE, "an argument is empty; is a variable unset?");
	if (strchr(word, '\n'))
		errx(EXIT_USAGE, "an argument holds a line break");
	if (used + strlen(word) + 1 > MAX_REQUEST)
		errx(EXIT_USAGE, "a request has at most %d bytes", MAX_REQUEST - 1);
	if (!invocation->command)
		invocation->command = word;
	snprintf(invocation->line + used, sizeof(invocation->line) - used, "%s ", word);
}

static void read_arguments(struct invocation *invocation, int argc, char **argv)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "write", required_argument, NULL, 'w' },
		{ "follow", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};
	int option;

	/* The leading "-" keeps the words in their order, so @word is the one that was read. */
	for (const char *word = argv[1];
	     (option = getopt_long(argc, argv, "-:s:w:fjhV", options, NULL)) != -1;
	     word = argv[optind]) {
		if (option == ':' || ((option == 's' || option == 'w') && !*optarg))
			fail(EXIT_USAGE, "%s needs a value", word);
		if (option == '?' && optopt)
			fail(EXIT_USAGE, "there is no option %s; try 'qprnicctl --help'", word);
		switch (option) {
		case 's':
			invocation->socket = optarg;
			break;
		case 'w':
			if (invocation->file)
				errx(EXIT_USAGE, "--write is given twice");
			invocation->file = optarg;
			break;
		case 'f':
			invocation->follow = true;
			break;
		case 'j':
			invocation->json = true;
			break;
		case 'h':
			show_usage();
		case 'V':
			printf("qprnicctl %s, hardware interface %d.%d\n", QPRNIC_RELEASE,
			       QPRNIC_VERSION_MAJOR, QPRNIC_VERSION_MINOR);
			exit(EXIT_SUCCESS);
		default:
			/* An unknown long option is a setting of the command, as in "--count 5". */
			add_word(invocation, word);
		}
	}
	while (optind < argc)
		add_word(invocation, argv[optind++]);
}

static void check(const struct invocation *invocation)
{
	const char *file = invocation->file;

	if (!invocation->command)
		errx(EXIT_USAGE, "give a command; try 'qprnicctl --help'");
	if (invocation->command[0] == '-')
		fail(EXIT_USAGE, "there is no option %s; try 'qprnicctl --help'",
		     invocation->command);
	if (!invocation->socket || !*invocation->socket)
		errx(EXIT_USAGE, "give qprnicd's --control socket, by --socket or QPRNIC_CONTROL");
	if (invocation->follow && !same_name(invocation->command, "why"))
		errx(EXIT_USAGE, "only why takes --follow");
	if (invocation->follow && strcasestr(invocation->line, "after="))
		errx(EXIT_USAGE, "give --follow or after, not both");
	if (same_name(invocation->command, "trace")) {
		if (!file && !invocation->json)
			errx(EXIT_USAGE, "trace needs -w FILE for its timeline, or --json");
		if (file && strcmp(file, "-") == 0 && invocation->json)
			errx(EXIT_USAGE, "--json takes standard output, so -w needs a file");
	} else if (!same_name(invocation->command, "capture")) {
		if (file)
			errx(EXIT_USAGE, "only capture and trace take -w");
	} else if (!file || invocation->json) {
		errx(EXIT_USAGE, "capture writes pcap, and needs -w FILE");
	} else if (strcmp(file, "-") == 0 && isatty(STDOUT_FILENO)) {
		errx(EXIT_USAGE, "pcap is not for a terminal; pipe it, or give -w FILE");
	}
}

static void show(const struct invocation *invocation, json_object *answer)
{
	int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	struct json_object_iter rows;

	if (same_name(invocation->command, "why"))
		why_add_text(answer);
	if (same_name(invocation->command, "objects"))
		resolve_sites(rows_of(answer, "objects"), "made_at");
	if (invocation->json) {
		puts(json_object_to_json_string_ext(answer, style));
		return;
	}
	if (same_name(invocation->command, "why")) {
		why_show(answer);
		return;
	}
	if (same_name(invocation->command, "qps")) {
		qps_show(answer);
		return;
	}
	if (same_name(invocation->command, "objects")) {
		objects_show(answer);
		return;
	}
	json_object_object_foreachC(answer, rows) {
		if (same_name(invocation->command, "stats"))
			show_blocks(rows.val);
		else
			show_table(stdout, rows.val);
	}
}

#define SLOT_FOLDER "/run/qprnicd-slot"

/* "qprnic-lab plug" and qprnicd-slot.service keep their socket in a folder that is root's alone. */
static const char *socket_of_slot(void)
{
	if (!access(SLOT_FOLDER, X_OK))
		return SLOT_FOLDER "/control";
	if (errno == EACCES)
		errx(EXIT_FAILURE, "only root may control the cards in this machine; use sudo");
	return NULL;
}

int main(int argc, char **argv)
{
	struct invocation invocation = { .socket = getenv("QPRNIC_CONTROL") };
	json_object *answer;
	int fd;

	setlocale(LC_CTYPE, TEXT_LOCALE);
	read_arguments(&invocation, argc, argv);
	if (invocation.command && (!invocation.socket || !*invocation.socket))
		invocation.socket = socket_of_slot();
	check(&invocation);
	if (same_name(invocation.command, "top"))
		return top_run(invocation.socket, invocation.line, invocation.json);
	if (same_name(invocation.command, "trace"))
		return trace_run(invocation.socket, invocation.line, invocation.file,
				 invocation.json);
	if (invocation.follow)
		why_follow(invocation.socket, invocation.line, invocation.json);
	if (same_name(invocation.command, "metrics"))
		return metrics_run(invocation.socket, invocation.line, invocation.json);
	invocation.line[strlen(invocation.line) - 1] = '\n';
	answer = ask(invocation.socket, invocation.line, &fd);
	if (!invocation.file)
		show(&invocation, answer);
	json_object_put(answer);
	if (fflush(stdout))
		err(EXIT_FAILURE, "cannot write the answer");
	return invocation.file ? record_capture(fd, invocation.file) : EXIT_SUCCESS;
}
