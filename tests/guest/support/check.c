// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "check.h"

#include <poll.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

enum {
	MAX_CASES = 128,
	SEED = 0x51505250
};

static struct {
	const char *name;
	void (*run)(void);
} cases[MAX_CASES];
static int case_count;
static const char *running = "";
static char step[200];
static uint32_t random_state = SEED;

void fail_at(const char *file, int line, const char *format, ...)
{
	int error = errno;
	va_list arguments;

	fprintf(stderr, "%s:%d: %s [%s]: ", file, line, running, step);
	errno = error;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(EXIT_FAILURE);
}

void note_step(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(step, sizeof(step), format, arguments);
	va_end(arguments);
}

void add_case(const char *name, void (*run)(void))
{
	CHECK(case_count < MAX_CASES);
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

static void run_case(const char *name)
{
	int i = 0;

	while (i < case_count && strcmp(cases[i].name, name) != 0)
		i++;
	if (i == case_count)
		FAIL("there is no case %s", name);
	running = name;
	step[0] = '\0';
	random_state = SEED;
	cases[i].run();
	printf("ok %s\n", name);
	fflush(stdout);
}

int run_cases(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		run_case(argv[i]);
	for (int i = 0; argc == 1 && i < case_count; i++)
		run_case(cases[i].name);
	return EXIT_SUCCESS;
}

const char *lab_variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		FAIL("%s is not set; run this in a guest of qprnic-lab", name);
	return value;
}

uint32_t parse_number(const char *text)
{
	unsigned long number;
	char *end;

	CHECK(text);
	number = strtoul(text, &end, 10);
	CHECK(end != text && !*end);
	return number;
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void keep_waiting(int64_t since, const char *what)
{
	if (now_ms() - since > TIMEOUT_MS)
		FAIL("waited in vain for %s", what);
	/* The adapter may need this host CPU. */
	usleep(100);
}

bool readable_within(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) == 1;
}

uint32_t random_below(uint32_t limit)
{
	random_state ^= random_state << 13;
	random_state ^= random_state >> 17;
	random_state ^= random_state << 5;
	return random_state % limit;
}
