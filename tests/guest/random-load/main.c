// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Endless random requests in both directions, of which every byte and completion is checked.
 *
 *   random-load                         is the server
 *   random-load SERVER SEED [MISTAKE]   is the client. MISTAKE is wrong-bit or stray-byte
 *
 * Each connection has a process of its own, and a new one follows however it ends. So the load
 * outlives any fault, and the card itself. Only a wrong result ends it, with a message.
 *
 * For each line of input, which is a number, it waits until so many more rounds have been checked.
 * Then it prints "done", and names with counts. It ends with its input.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "connection.h"
#include "rounds.h"

enum {
	LOOK_MS = 30,
	/* The RDMA CM repeats a lost request only after 4.6 s, so a new one is quicker. */
	LEAST_PATIENCE_MS = 1500,
	MOST_PATIENCE_MS = 24000,
};

static struct settings settings = { .patience_ms = LEAST_PATIENCE_MS };
static struct tally *tally;
static unsigned long finished, lost;

static pid_t start_connection(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child)
		return child;
	CHECK_EQUAL(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
	run_rounds(&settings, tally);
	exit(FINISHED);
}

static void take_outcome(int status)
{
	if (WIFSIGNALED(status))
		FAIL("the process of a connection got signal %d", WTERMSIG(status));
	switch (WEXITSTATUS(status)) {
	case NO_ANSWER:
		if (settings.patience_ms < MOST_PATIENCE_MS)
			settings.patience_ms *= 2;
		return;
	case NOT_CONNECTED:
		return;
	case LOST:
		lost++;
		break;
	case FINISHED:
		finished++;
		break;
	default:
		exit(EXIT_FAILURE);
	}
	settings.seed++;
	settings.patience_ms = LEAST_PATIENCE_MS;
}

static void report(void)
{
	printf("done rounds %lu bytes %lu finished %lu lost %lu", tally->rounds, tally->bytes,
	       finished, lost);
	for (enum feature feature = PINNED; feature < FEATURES; feature++)
		printf(" %s %lu", feature_names[feature], tally->uses[feature]);
	printf("\n");
	fflush(stdout);
}

static void parse_arguments(int argc, char **argv)
{
	if (argc == 2 || argc > 4)
		FAIL("give no arguments, or SERVER SEED [MISTAKE]");
	if (argc > 2) {
		settings.server = argv[1];
		settings.seed = parse_number(argv[2]);
	}
	if (argc < 4)
		return;
	if (strcmp(argv[3], "wrong-bit") == 0)
		settings.mistake = WRONG_BIT;
	else if (strcmp(argv[3], "stray-byte") == 0)
		settings.mistake = STRAY_BYTE;
	else
		FAIL("there is no mistake %s", argv[3]);
}

int main(int argc, char **argv)
{
	unsigned long goal = 0;
	char line[32];
	pid_t child;
	int status;

	parse_arguments(argc, argv);
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(tally != MAP_FAILED);
	CHECK_EQUAL(setvbuf(stdin, NULL, _IONBF, 0), 0);
	for (child = start_connection();;) {
		if (readable_within(STDIN_FILENO, LOOK_MS)) {
			if (!fgets(line, sizeof(line), stdin))
				break;
			goal = tally->rounds + parse_number(strtok(line, "\n"));
		}
		if (waitpid(child, &status, WNOHANG) == child) {
			take_outcome(status);
			child = start_connection();
		}
		if (goal && tally->rounds >= goal) {
			report();
			goal = 0;
		}
	}
	kill(child, SIGKILL);
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		take_outcome(status);
	return EXIT_SUCCESS;
}
