// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "command.h"

#include <argz.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	/* More than a pipe or a terminal can hold. A terminal gives 4 KiB for each read. */
	LAST_READS = 64,
	CANNOT_START = 126,
	KILLED = 128,
};

/* The first three have the numbers that the process knows them by. */
enum descriptor {
	INPUT,
	OUTPUT,
	ERRORS,
	PROCESS,
	DESCRIPTORS
};

struct command {
	LIST_ENTRY(command) link;
	uint32_t number;
	pid_t pid;	      /* it leads a process group; zero for a connection */
	int fds[DESCRIPTORS]; /* -1 once closed */
	/* The lab has had its EXIT. Processes in the background may still hold its outputs. */
	bool has_ended;
	long under_way;			  /* bytes of output that the lab has not DRAINED */
	long drained;			  /* bytes of input passed on since the lab was last told */
	struct frame *input, **input_end; /* a queue of what must wait */
	size_t input_written;		  /* of the first frame */
};

static LIST_HEAD(, command) commands;
static size_t command_count;

static struct command *add_command(uint32_t number)
{
	struct command *command = malloc(sizeof(*command));

	if (!command)
		err(EXIT_FAILURE, "cannot add a command");
	*command = (struct command){ .number = number, .fds = { -1, -1, -1, -1 } };
	command->input_end = &command->input;
	LIST_INSERT_HEAD(&commands, command, link);
	command_count++;
	return command;
}

static struct command *find_running(uint32_t number)
{
	struct command *command;

	LIST_FOREACH(command, &commands, link)
		if (command->number == number && !command->has_ended)
			return command;
	return NULL;
}

static void close_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void drop_first_input(struct command *command)
{
	struct frame *first = command->input;

	command->input = first->next;
	if (!command->input)
		command->input_end = &command->input;
	command->input_written = 0;
	free(first);
}

static void close_input(struct command *command)
{
	while (command->input)
		drop_first_input(command);
	if (!command->pid && command->fds[INPUT] >= 0)
		shutdown(command->fds[INPUT], SHUT_WR);
	close_descriptor(&command->fds[INPUT]);
}

static void end(struct command *command, int status)
{
	close_input(command);
	command->has_ended = true;
	frame_send_decimal(FRAME_EXIT, command->number, status);
}

/* An empty frame ends the input, and so does a reader that has gone. */
static void write_input(struct command *command)
{
	size_t left = command->input->length - command->input_written;
	const char *bytes = command->input->payload + command->input_written;
	ssize_t written = left ? write(command->fds[INPUT], bytes, left) : 0;

	if (written < 0 && errno == EAGAIN)
		return;
	if (written <= 0) {
		close_input(command);
		return;
	}
	command->input_written += written;
	if (command->input_written == command->input->length)
		drop_first_input(command);
	command->drained += written;
	if (command->drained >= WINDOW / 4) {
		frame_send_decimal(FRAME_DRAINED, command->number, command->drained);
		command->drained = 0;
	}
}

/* Passes on one read, and returns whether there may be more. A terminal ends with an error. */
static bool relay(struct command *command, enum descriptor stream)
{
	static char bytes[MAX_PAYLOAD];
	ssize_t got = read(command->fds[stream], bytes, sizeof(bytes));

	if (got < 0 && errno == EAGAIN)
		return false;
	if (got <= 0) {
		close_descriptor(&command->fds[stream]);
		if (!command->pid)
			end(command, 0);
		return false;
	}
	/* Nobody reads what comes from the background, so it must not wait. */
	if (!command->has_ended) {
		command->under_way += got;
		frame_send(stream == OUTPUT ? FRAME_STDOUT : FRAME_STDERR, command->number, bytes,
			   got);
	}
	return true;
}

/* The streams may never end, since a process that is left in the background still holds them. */
static void finish(struct command *command)
{
	int status = 0;

	close_descriptor(&command->fds[PROCESS]);
	for (enum descriptor stream = OUTPUT; stream <= ERRORS; stream++)
		for (int reads = 0; reads < LAST_READS && command->fds[stream] >= 0; reads++)
			if (!relay(command, stream))
				break;
	waitpid(command->pid, &status, 0);
	end(command, WIFEXITED(status) ? WEXITSTATUS(status) : KILLED + WTERMSIG(status));
}

static bool open_terminal(struct command *command, posix_spawn_file_actions_t *actions)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	command->fds[OUTPUT] = master;
	if (master < 0 || unlockpt(master))
		return false;
	command->fds[INPUT] = fcntl(master, F_DUPFD_CLOEXEC, 0);
	/* Opening it by name, in the new session, makes it the controlling terminal. */
	posix_spawn_file_actions_addopen(actions, INPUT, ptsname(master), O_RDWR, 0);
	posix_spawn_file_actions_adddup2(actions, INPUT, OUTPUT);
	posix_spawn_file_actions_adddup2(actions, INPUT, ERRORS);
	return command->fds[INPUT] >= 0;
}

static bool open_pipes(struct command *command, posix_spawn_file_actions_t *actions, int *theirs)
{
	for (int stream = INPUT; stream <= ERRORS; stream++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC))
			return false;
		command->fds[stream] = ends[stream == INPUT];
		theirs[stream] = ends[stream != INPUT];
		fcntl(command->fds[stream], F_SETFL, O_NONBLOCK);
		posix_spawn_file_actions_adddup2(actions, theirs[stream], stream);
	}
	return true;
}

/* Returns an errno. */
static int spawn(struct command *command, const struct frame *frame,
		 const posix_spawn_file_actions_t *actions)
{
	size_t size = frame->length + 1;
	char **words = calloc(argz_count(frame->payload, size) + 1, sizeof(*words));
	posix_spawnattr_t attributes;
	sigset_t every_signal;
	int error;

	if (!words)
		return errno;
	argz_extract(frame->payload, size, words);
	sigfillset(&every_signal);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &every_signal);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	error = posix_spawn(&command->pid, frame->payload, actions, &attributes, words,
			    (char *[]){ NULL });
	posix_spawnattr_destroy(&attributes);
	free(words);
	return error;
}

static void refuse(struct command *command, int error)
{
	char text[128];

	for (int index = 0; index < DESCRIPTORS; index++)
		close_descriptor(&command->fds[index]);
	frame_send(FRAME_STDERR, command->number, text,
		   snprintf(text, sizeof(text), "cannot start the command: %s\n", strerror(error)));
	end(command, CANNOT_START);
}

static void start(const struct frame *frame)
{
	struct command *command = add_command(frame->number);
	int theirs[] = { -1, -1, -1 }, error;
	posix_spawn_file_actions_t actions;
	bool has_streams;

	posix_spawn_file_actions_init(&actions);
	has_streams = frame->kind == FRAME_START ? open_pipes(command, &actions, theirs) :
						   open_terminal(command, &actions);
	error = has_streams ? spawn(command, frame, &actions) : errno;
	posix_spawn_file_actions_destroy(&actions);
	for (int stream = INPUT; stream <= ERRORS; stream++)
		close_descriptor(&theirs[stream]);
	if (error) {
		refuse(command, error);
		return;
	}
	command->fds[PROCESS] = pidfd_open(command->pid, 0);
	if (command->fds[PROCESS] >= 0)
		return;
	error = errno;
	killpg(command->pid, SIGKILL);
	waitpid(command->pid, NULL, 0);
	refuse(command, error);
}

void commands_take(struct frame *frame)
{
	struct command *command = find_running(frame->number);

	if (frame->kind == FRAME_INPUT && command && command->fds[INPUT] >= 0) {
		*command->input_end = frame;
		command->input_end = &frame->next;
		return;
	}
	if (frame->kind == FRAME_START || frame->kind == FRAME_START_ON_TERMINAL)
		start(frame);
	else if (frame->kind == FRAME_SIGNAL && command && command->pid)
		killpg(command->pid, (int)strtol(frame->payload, NULL, 10));
	else if (frame->kind == FRAME_DRAINED && command)
		command->under_way -= strtol(frame->payload, NULL, 10);
	free(frame);
}

void commands_add_connection(int fd, const char *name)
{
	static uint32_t next_number = FIRST_CONNECTION;
	struct command *connection = add_command(next_number++);

	connection->fds[OUTPUT] = fd;
	connection->fds[INPUT] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	frame_send(FRAME_CONNECTED, connection->number, name, strlen(name));
}

size_t commands_watch_count(void)
{
	return command_count * DESCRIPTORS;
}

void commands_watch(struct pollfd *watches)
{
	const struct command *command;

	LIST_FOREACH(command, &commands, link) {
		bool may_send = command->has_ended || command->under_way < WINDOW;
		const int *fds = command->fds;

		watches[INPUT] = (struct pollfd){ command->input ? fds[INPUT] : -1, POLLOUT, 0 };
		watches[OUTPUT] = (struct pollfd){ may_send ? fds[OUTPUT] : -1, POLLIN, 0 };
		watches[ERRORS] = (struct pollfd){ may_send ? fds[ERRORS] : -1, POLLIN, 0 };
		watches[PROCESS] = (struct pollfd){ fds[PROCESS], POLLIN, 0 };
		watches += DESCRIPTORS;
	}
}

void commands_serve(const struct pollfd *watches)
{
	struct command *command, *next;

	for (command = LIST_FIRST(&commands); command; command = next, watches += DESCRIPTORS) {
		next = LIST_NEXT(command, link);
		if (watches[INPUT].revents)
			write_input(command);
		for (enum descriptor stream = OUTPUT; stream <= ERRORS; stream++)
			if (watches[stream].revents)
				relay(command, stream);
		if (watches[PROCESS].revents)
			finish(command);
		if (command->has_ended && command->fds[OUTPUT] < 0 && command->fds[ERRORS] < 0) {
			LIST_REMOVE(command, link);
			command_count--;
			free(command);
		}
	}
}
